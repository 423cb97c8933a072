//! Threads that share a handle. A folder is tuned to checkpoint and merge while they work.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use seenlog::internals::{Environment, Tuning};
use seenlog::{Durability, Options, Push};

use crate::place::*;

fn tuned(tuning: Tuning) -> Options {
    Options::new().environment(Environment { tuning, ..Environment::default() })
}

/// A thread for each of `batch_sizes` inserts all the keys, in batches of that size.
fn race_to_insert(place: &Place, options: Options, count: usize, batch_sizes: &[usize]) {
    let (store, keys) = (place.another().open(options), urls(0..count));
    let insert_all =
        |size| Vec::from_iter(keys.chunks(size).flat_map(|batch| insert(&store, batch)));
    let answers = thread::scope(|scope| {
        let spawn = |&size| scope.spawn(move || insert_all(size));
        let threads = Vec::from_iter(batch_sizes.iter().map(spawn));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    assert!((0..count).all(|key| answers.iter().filter(|is_new| is_new[key]).count() == 1));
    assert_eq!(store.stats().unwrap().keys, count as u64);
}

contract! {
    fn of_threads_that_insert_a_key_one_is_told_new(place) {
        race_to_insert(place, Options::new(), 3_000, &[3_000; 4]);
        let tiny =
            Tuning { table_keys: Some(48), section_marks: 16, compaction_width: 3, ..Tuning::default() };
        for durability in [Durability::Sync, Durability::Process] {
            let options = tuned(tiny).durability(durability);
            race_to_insert(place, options, place.many(1_500), &[1, 1, 1, 2, 3, 5, 8, 40]);
        }
    }

    fn workers_complete_each_page_once_keep_to_the_limit_of_each_host_and_all_end(place) {
        const HOSTS: usize = 3;
        let pages = place.many(10_000);
        let url = |page: usize| format!("http://host{}/{page}", page % HOSTS);
        let small =
            Tuning { journal_limit_bytes: 128 << 10, chunk_bytes: 32 << 10, ..Tuning::default() };
        let options = tuned(small).durability(Durability::Process).per_host(2);
        let store = place.open(options.rest_after_failures(0).max_attempts(u32::MAX).backoff(Duration::ZERO));
        let completions = Vec::from_iter((0..pages).map(|_| AtomicU32::new(0)));
        let busy = [const { AtomicU32::new(0) }; HOSTS];

        push(&store, &[url(0)]);
        let work = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            while let Some(mut leases) = store.lease_within(1, Duration::MAX).unwrap() {
                let lease = leases.remove(0);
                let page: usize = text(lease.url()).rsplit('/').next().unwrap().parse().unwrap();
                assert!(busy[page % HOSTS].fetch_add(1, SeqCst) < 2);
                let links = [2 * page + 1, 2 * page + 2, page / 2].map(|link| url(link % pages));
                busy[page % HOSTS].fetch_sub(1, SeqCst);
                match random.u32(..20) {
                    0 => drop(lease),
                    1 => assert!(store.fail(lease, "flaky").unwrap()),
                    2 => assert!(store.defer(lease, Duration::from_millis(1)).unwrap()),
                    _ => {
                        completions[page].fetch_add(1, SeqCst);
                        store.complete(lease, &links.each_ref().map(Push::new)).unwrap();
                    }
                }
            }
            // No worker is sent home while another may yet find links.
            assert!(completions.iter().all(|count| count.load(SeqCst) == 1));
        };
        thread::scope(|scope| (0..8).for_each(|seed| _ = scope.spawn(move || work(seed))));
        assert_eq!(store.stats().unwrap().keys, pages as u64);
    }
}

contract! {
    fn a_clone_that_closes_leaves_the_store_and_its_leases_to_the_others(place) {
        let store = place.open(Options::new());
        push(&store, &["a", "b"]);
        let clone = store.clone();
        let (first, _second) = (lease(&clone), lease(&clone));
        clone.close().unwrap();
        store.complete(first, &[]).unwrap();
        assert_eq!((store.stats().unwrap().done, counts(&store)), (1, [0, 1, 0]));
        store.close().unwrap();
        assert_eq!(counts(&place.open(Options::new())), [1, 0, 0]);
    }
}
