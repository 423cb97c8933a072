//! Micro-benchmarks of each step on a key's way. `benches/peers` measures whole processes.

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput};
use seenlog::{Digest, Durability, Md5Bitmap, Normalization, Options, Push, Store};
use tempfile::TempDir;

const BATCH_KEYS: usize = 8192;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    hashing(&mut criterion);
    normalizing(&mut criterion);
    bitmaps(&mut criterion);
    lookups(&mut criterion);
    changes(&mut criterion);
    criterion.final_summary();
}

fn hashing(criterion: &mut Criterion) {
    let urls = urls(BATCH_KEYS);
    let mut group = criterion.benchmark_group("md5");
    group.throughput(Throughput::Elements(BATCH_KEYS as u64));
    group.bench_function("one by one", |bencher| {
        bencher.iter(|| urls.iter().map(Digest::of).collect::<Vec<_>>());
    });
    for keys in [4, 8, 64, BATCH_KEYS] {
        group.bench_function(BenchmarkId::new("batches", keys), |bencher| {
            bencher.iter(|| urls.chunks(keys).map(Digest::of_many).collect::<Vec<_>>());
        });
    }
}

fn normalizing(criterion: &mut Criterion) {
    let rules = Normalization::new().sort_query(true).strip_param("utm_*");
    let mut group = criterion.benchmark_group("normalize");
    for (name, url) in [
        ("plain", "https://www.example.com/blog/archive/how-to-crawl.html#comments"),
        ("parameters", "https://www.example.com/search?q=crawl&page=2&utm_source=feed"),
        ("parsed", "HTTPS://www.Example.com:443/blog/../%7earchive/how-to-crawl.html"),
    ] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| rules.apply(black_box(url.as_bytes())))
        });
    }
}

fn bitmaps(criterion: &mut Criterion) {
    let digests = Digest::of_many(&urls(1 << 20));
    let mut group = criterion.benchmark_group("bitmap");
    group.throughput(Throughput::Elements(digests.len() as u64));
    for capacity in [1_000_000, 100_000_000] {
        let mut bitmap = Md5Bitmap::with_capacity(capacity, 0.01).unwrap();
        group.bench_function(BenchmarkId::new("insert", capacity), |bencher| {
            bencher.iter(|| digests.iter().filter(|&&digest| bitmap.insert_digest(digest)).count());
        });
    }
}

fn lookups(criterion: &mut Criterion) {
    let digests = Digest::of_many(&urls(2 << 20));
    let (seen, new) = digests.split_at(1 << 20);
    let (store, _folder) = empty_store();
    store.insert_digests(seen).unwrap();
    let mut group = criterion.benchmark_group("contains");
    group.throughput(Throughput::Elements(BATCH_KEYS as u64));
    for place in ["table", "snapshot"] {
        for (answer, digests) in [("seen", seen), ("new", new)] {
            let mut batches = digests.chunks(BATCH_KEYS).cycle();
            group.bench_function(BenchmarkId::new(place, answer), |bencher| {
                bencher.iter(|| store.contains_digests(batches.next().unwrap()).unwrap());
            });
        }
        store.compact().unwrap();
    }
}

fn changes(criterion: &mut Criterion) {
    let urls = urls(16 * BATCH_KEYS);
    let pushes: Vec<_> = urls.iter().map(Push::new).collect();
    let mut group = criterion.benchmark_group("change");
    group.throughput(Throughput::Elements(urls.len() as u64)).sample_size(20);
    let mut on_empty_store = |name: &str, change: &dyn Fn(&Store)| {
        group.bench_function(name, |bencher| {
            bencher.iter_batched_ref(
                empty_store,
                |(store, _)| change(store),
                BatchSize::PerIteration,
            );
        });
    };
    on_empty_store("insert", &|store| {
        for batch in urls.chunks(BATCH_KEYS) {
            store.insert_many(batch).unwrap();
        }
    });
    on_empty_store("push, lease and complete", &|store| {
        for batch in pushes.chunks(BATCH_KEYS) {
            store.push_many(batch).unwrap();
            store.complete_all(store.lease_many(BATCH_KEYS).unwrap()).unwrap();
        }
    });
}

/// It waits for no sync, which would measure the disk.
fn empty_store() -> (Store, TempDir) {
    let folder = TempDir::new().unwrap();
    let options = Options::new().durability(Durability::Process);
    (options.open(folder.path().join("store")).unwrap(), folder)
}

/// Distinct URLs of one or two MD5 blocks.
fn urls(count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let url = |id| {
        let (host, slug) = (random.u32(..1000), "x".repeat(random.usize(..60)));
        format!("https://www.site{host}.example/{slug}/{id}.html")
    };
    (0..count).map(url).collect()
}
