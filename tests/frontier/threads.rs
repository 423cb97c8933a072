//! Workers that share a store, with the real clock and the background threads.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use seenlog::internals::Environment;
use seenlog::{Durability, Options, Push, Store};

use crate::support::*;

#[test]
fn workers_complete_each_page_once_and_keep_to_the_limit_of_each_host() {
    const PAGES: usize = 10_000;
    const HOSTS: usize = 3;
    let url = |page: usize| format!("http://host{}/{page}", page % HOSTS);
    let folder = tempfile::tempdir().unwrap();
    let options = Options::new().durability(Durability::Process).per_host(2).max_attempts(u32::MAX);
    let environment = Environment { tuning: small(), ..Environment::default() };
    let store = options.backoff(Duration::ZERO).environment(environment).open(&folder).unwrap();
    let completions = Vec::from_iter((0..PAGES).map(|_| AtomicU32::new(0)));
    let busy = [const { AtomicU32::new(0) }; HOSTS];

    store.push(&url(0)).unwrap();
    let work = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        while let Some(lease) = store.lease_blocking().unwrap() {
            let page: usize = url_of(&lease).rsplit('/').next().unwrap().parse().unwrap();
            assert!(busy[page % HOSTS].fetch_add(1, SeqCst) < 2);
            let links = [2 * page + 1, 2 * page + 2, page / 2].map(|link| url(link % PAGES));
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
    assert_eq!(store.stats().unwrap().keys, PAGES as u64);
}

#[test]
fn a_blocking_lease_waits_for_the_links_of_a_page_that_is_out() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder).unwrap();
    assert!(store.lease_blocking().unwrap().is_none());
    store.push("page").unwrap();
    let page = store.lease_blocking().unwrap().unwrap();
    assert!(store.lease_within(1, Duration::from_millis(10)).unwrap().unwrap().is_empty());
    thread::scope(|scope| {
        let waiter = scope.spawn(|| store.lease_blocking().unwrap().map(|link| url_of(&link)));
        thread::sleep(Duration::from_millis(20));
        store.complete(page, &[Push::new("link")]).unwrap();
        assert_eq!(waiter.join().unwrap().as_deref(), Some("link"));
    });
}

#[test]
fn a_blocking_lease_waits_out_a_delay_a_time_out_and_a_back_off() {
    const WAIT: Duration = Duration::from_millis(40);
    let folder = tempfile::tempdir().unwrap();
    let open = |options: Options, name| options.open(folder.path().join(name)).unwrap();

    let (store, started) = (open(Options::new().host_delay(WAIT), "delay"), Instant::now());
    store.push_many(&["a", "b"].map(Push::new)).unwrap();
    let _both = [(); 2].map(|()| store.lease_blocking().unwrap().unwrap());
    assert!(started.elapsed() >= WAIT);

    let store = open(Options::new().lease_timeout(WAIT).backoff(WAIT), "timers");
    store.push("a").unwrap();
    let started = Instant::now();
    let [_first, second] = [(); 2].map(|()| store.lease_blocking().unwrap().unwrap());
    assert_eq!(second.attempts(), 1);
    // A back-off ends by the wall clock, in whole milliseconds.
    assert!(started.elapsed() >= 2 * WAIT - Duration::from_millis(1));
}
