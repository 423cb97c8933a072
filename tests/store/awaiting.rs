//! The async store, under tokio.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use seenlog::aio::{Entries, OutputFile, Store};
use seenlog::internals::{CallKind, Environment, PowerCut, SimDisk};
use seenlog::{Completion, Error, Options, Push, Revisit};
use tokio::task::JoinSet;

use crate::{scratch, urls};

async fn push_all(store: &Store, urls: &[String]) {
    store.push_many(&Vec::from_iter(urls.iter().map(Push::new))).await.unwrap();
}

/// Done, pending and leased.
async fn counts(store: &Store) -> [u64; 3] {
    store.call(|store| store.stats()).await.map(|it| [it.done, it.pending, it.leased]).unwrap()
}

/// Begins a call, and drops it a moment later.
fn cancel(call: impl Future, moment: Duration) {
    let mut call = Box::pin(call);
    drop(call.as_mut().poll(&mut Context::from_waker(Waker::noop())));
    std::thread::sleep(moment);
}

#[tokio::test]
async fn a_thousand_waiting_tasks_on_one_thread_crawl_a_chain() {
    let (_guard, path) = scratch();
    // The second store is a client of the first.
    let options = Options::new().shared(true);
    let stores = [Store::open(&path, &options).await, Store::open(&path, &options).await];
    let stores = stores.map(|store| Arc::new(store.unwrap()));
    stores[0].push("0").await.unwrap();
    let crawl = async |store: Arc<Store>| {
        while let Some(lease) = store.lease_blocking().await.unwrap() {
            let next = str::from_utf8(lease.url()).unwrap().parse::<u32>().unwrap() + 1;
            store.complete(lease, &[Push::new(&(next % 200).to_string())]).await.unwrap();
        }
    };
    JoinSet::from_iter((0..1000).map(|task| crawl(stores[task % 2].clone()))).join_all().await;
    assert_eq!(counts(&stores[1]).await, [200, 0, 0]);
}

#[tokio::test]
async fn cancelled_calls_strand_nothing_and_happen_wholly_or_not_at_all() {
    let (_guard, path) = scratch();
    let store = Store::open(&path, &Options::new()).await.unwrap();
    push_all(&store, &urls(0..100)).await;
    let moment = |round: u64| Duration::from_micros(round * 5);
    for round in 0..100 {
        cancel(store.lease_blocking(), moment(round));
        cancel(store.lease_within(3, Duration::ZERO), moment(round));
    }
    let mut leases = Vec::new();
    while leases.len() < 100 {
        leases.push(store.lease_blocking().await.unwrap().unwrap());
    }

    for (lease, round) in leases.into_iter().zip(0..) {
        let link = format!("link {round}");
        let links = [Push::new(&link)];
        let call = store.complete_with(lease, Completion::new().links(&links).value(&link, "1"));
        // A future that was never polled has done nothing.
        if round % 2 == 0 { cancel(call, moment(round)) } else { drop(call) }
    }
    store.close().await.unwrap();
    let store = seenlog::Store::open(&path).unwrap();
    let stats = store.stats().unwrap();
    assert_eq!((stats.done, stats.pending, store.values("").count()), (50, 100, 50));
}

#[tokio::test]
async fn no_call_and_no_drop_waits_for_a_busy_store() {
    let (_guard, path) = scratch();
    let store = Store::open(&path, &Options::new()).await.unwrap();
    push_all(&store, &urls(0..2)).await;
    let mut leases = store.lease_within(2, Duration::ZERO).await.unwrap().unwrap();
    let ((locked, is_locked), (unlock, may_unlock)) =
        (std::sync::mpsc::channel(), std::sync::mpsc::channel::<()>());
    let hold_the_write_lock = store.call(move |store| {
        let _batch = store.batch_digests(&[])?;
        locked.send(()).unwrap();
        Ok(may_unlock.recv())
    });
    cancel(hold_the_write_lock, Duration::ZERO);
    is_locked.recv().unwrap();

    // Each of these would wait for ever, if it waited at all.
    drop(leases.pop());
    cancel(store.renew(&leases[0]), Duration::from_millis(5));
    cancel(store.complete(leases.remove(0), &[]), Duration::ZERO);
    cancel(store.lease_blocking(), Duration::ZERO);
    drop(unlock);
    let lease = store.lease_blocking().await.unwrap().unwrap();
    assert!(store.park(lease, "no").await.unwrap());
    assert!(store.lease_blocking().await.unwrap().is_none());
    assert_eq!(counts(&store).await, [1, 0, 0]);
}

#[tokio::test]
async fn calls_in_flight_share_syncs_and_each_is_durable_once_it_returns() {
    let disk = SimDisk::new();
    let on = |disk: &SimDisk| {
        Options::new().environment(Environment { disk: Arc::new(disk.clone()), ..<_>::default() })
    };
    let store = Arc::new(Store::open("/store", &on(&disk)).await.unwrap());
    let (syncs, writes) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let counted = syncs.clone();
    // The first sync lasts until every call has written, however slow the machine is.
    let give_up = Instant::now() + Duration::from_secs(60);
    disk.set_hook(move |call| {
        writes.fetch_add(usize::from(call.kind == CallKind::Write), SeqCst);
        if call.kind == CallKind::Sync {
            counted.fetch_add(1, SeqCst);
            while writes.load(SeqCst) < 500 && Instant::now() < give_up {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        None
    });
    let insert = async |store: Arc<Store>, url: String| store.insert_many(&[url]).await.unwrap();
    let tasks = JoinSet::from_iter(urls(0..500).into_iter().map(|url| insert(store.clone(), url)));
    assert_eq!(tasks.join_all().await.concat(), [true; 500]);
    let after_the_cut = on(&disk.after_power_cut(PowerCut::LoseAll)).open("/store").unwrap();
    assert_eq!(after_the_cut.stats().unwrap().keys, 500);
    assert!(syncs.load(SeqCst) <= 2, "{syncs:?} syncs");
}

#[tokio::test]
async fn a_wait_runs_out_and_errors_reach_their_task() {
    let (_guard, path) = scratch();
    let missing = Store::open(&path, &Options::new().create(false)).await;
    assert!(matches!(missing, Err(Error::NotFound { .. })));
    let store = Store::open(&path, &Options::new()).await.unwrap();
    store.push("http://a/").await.unwrap();
    let lease = store.lease_blocking().await.unwrap().unwrap();
    assert!(store.throttle(lease, Duration::from_secs(600)).await.unwrap());
    assert!(store.lease_within(1, Duration::from_millis(5)).await.unwrap().unwrap().is_empty());
    let huge = vec![0; 65 << 20];
    assert!(matches!(store.push(Push::new("b").payload(&huge)).await, Err(Error::TooLarge { .. })));
}

#[tokio::test]
async fn a_page_that_makes_each_task_panic_is_parked() {
    let (_guard, path) = scratch();
    let store = Store::open(&path, &Options::new()).await.unwrap();
    store.push("poison").await.unwrap();
    while let Some(lease) = store.lease_blocking().await.unwrap() {
        let task = async move { std::panic::resume_unwind(Box::new(lease.id())) };
        tokio::spawn(task).await.unwrap_err();
    }
    assert_eq!(store.call(|store| store.stats()).await.unwrap().failed, 1);
}

#[tokio::test]
async fn a_follower_outlasts_a_drained_crawl_and_holds_up_no_other_task() {
    let (_guard, path) = scratch();
    let store = Store::open(&path, &Options::new()).await.unwrap();
    assert!(store.follow(Duration::from_millis(5)).await.unwrap().is_none());
    let own = store.clone();
    let follower = tokio::spawn(async move { own.follow(Duration::MAX).await });
    tokio::task::yield_now().await;
    assert!(store.lease_blocking().await.unwrap().is_none());

    store.push("a").await.unwrap();
    let lease = follower.await.unwrap().unwrap().unwrap();
    let again = Completion::new().revisit(Revisit::after(Duration::from_millis(100)));
    store.complete_with(lease, again).await.unwrap();
    assert_eq!(store.follow(Duration::MAX).await.unwrap().unwrap().url(), b"a");
}

/// Cancels a call before each entry that it takes.
async fn listed(entries: seenlog::Result<Entries>) -> Vec<String> {
    let (mut entries, mut found) = (entries.unwrap(), Vec::new());
    loop {
        let polled =
            Box::pin(entries.next()).as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let next = if let Poll::Ready(next) = polled { next } else { entries.next().await };
        let Some(entry) = next else { return found };
        found.push(String::from_utf8(entry.unwrap().url().to_vec()).unwrap());
    }
}

#[tokio::test]
async fn listings_give_each_entry_once_however_often_they_are_cancelled() {
    let (_guard, path) = scratch();
    let store = Store::open(&path, &Options::new()).await.unwrap();
    store.push_many(&["failed", "later"]).await.unwrap();
    let mut leases = store.lease_many(2).await.unwrap();
    store.park(leases.remove(0), "no").await.unwrap();
    let later = Completion::new().revisit(Revisit::after(Duration::from_secs(600)));
    store.complete_with(leases.remove(0), later).await.unwrap();
    push_all(&store, &urls(0..3000)).await;

    let (mut pending, mut expected) = (listed(store.pending().await).await, urls(0..3000));
    pending.sort();
    expected.sort();
    assert!(pending == expected, "{} are listed", pending.len());
    assert_eq!(listed(store.failed().await).await, ["failed"]);
    assert_eq!(listed(store.revisits().await).await, ["later"]);
}

#[tokio::test]
async fn the_store_is_released_once_the_last_of_its_clones_has_closed() {
    let (_guard, path) = scratch();
    for round in 0..20 {
        let store = Store::open(&path, &Options::new()).await.unwrap();
        store.clone().close().await.unwrap();
        assert!(store.push(round.to_string()).await.unwrap());
        let _held = store.lease_blocking().await.unwrap().unwrap();
        let (first, second) = tokio::join!(store.clone().close(), store.close());
        first.and(second).unwrap();
        assert_eq!(seenlog::Store::open(&path).unwrap().stats().unwrap().pending, round + 1);
    }
}

async fn save(store: &Store, output: &OutputFile, lease: seenlog::Lease) -> seenlog::Result<bool> {
    let line = [lease.url(), b"\n"].concat();
    output.complete(store, lease, Completion::new(), &line).await
}

/// Saves the rest of the crawl to its file.
async fn save_the_rest(path: &str, options: &Options) {
    let store = Store::open(format!("{path}/store"), options).await.unwrap();
    let output = OutputFile::open(&store, format!("{path}/out")).await.unwrap();
    while let Some(lease) = store.lease_blocking().await.unwrap() {
        assert!(save(&store, &output, lease).await.unwrap());
    }
    output.close(&store).await.unwrap();
    store.close().await.unwrap();
}

#[track_caller]
fn assert_has_each_once(file: &[u8], mut urls: Vec<String>) {
    let mut lines: Vec<_> = str::from_utf8(file).unwrap().lines().collect();
    lines.sort();
    urls.sort();
    assert_eq!(lines, urls);
}

#[tokio::test]
async fn an_output_file_has_each_line_once_though_calls_are_cancelled_or_come_after_its_closing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, out) = (folder.path(), folder.path().join("out"));
    let store = Store::open(path.join("store"), &Options::new()).await.unwrap();
    let output = OutputFile::open(&store, &out).await.unwrap();
    push_all(&store, &urls(0..40)).await;
    let mut leases = store.lease_many(40).await.unwrap();
    let last = leases.pop().unwrap();
    for lease in leases {
        cancel(save(&store, &output, lease), Duration::ZERO);
    }
    output.clone().close(&store).await.unwrap();
    let closed = std::fs::read(&out).unwrap();
    assert!(matches!(save(&store, &output, last).await, Err(Error::Output { .. })));
    output.close(&store).await.unwrap();
    store.close().await.unwrap();
    assert_eq!(std::fs::read(&out).unwrap(), closed);

    save_the_rest(path.to_str().unwrap(), &Options::new()).await;
    assert_has_each_once(&std::fs::read(&out).unwrap(), urls(0..40));
}

#[tokio::test]
async fn an_output_file_has_each_line_once_after_a_kill_or_a_power_cut_at_any_call() {
    let on = |disk: &SimDisk| {
        Options::new().environment(Environment { disk: Arc::new(disk.clone()), ..<_>::default() })
    };
    let disk = SimDisk::new();
    on(&disk).open("/crawl/store").unwrap().push_many(&urls(0..3)).unwrap();
    let cuts = Arc::new(std::sync::Mutex::new(Vec::new()));
    let (own, kept) = (disk.clone(), cuts.clone());
    disk.set_hook(move |_| {
        let images = [own.after_kill(), own.after_power_cut(PowerCut::LoseAll)];
        kept.lock().unwrap().extend(images);
        None
    });
    save_the_rest("/crawl", &on(&disk)).await;
    disk.clear_hook();

    let cuts = std::mem::take(&mut *cuts.lock().unwrap());
    assert!(cuts.len() > 40);
    for disk in cuts {
        save_the_rest("/crawl", &on(&disk)).await;
        assert_has_each_once(&disk.files()[std::path::Path::new("/crawl/out")], urls(0..3));
    }
}
