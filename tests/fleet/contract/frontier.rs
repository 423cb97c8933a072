use std::sync::Mutex;

use seenlog::backend::Backend;
use seenlog::{Error, Options, Order, Push};

use crate::place::*;

/// Pushes pages of three hosts at several priorities, and returns their names in lease order.
fn lease_order(store: &dyn Backend, place: &Place) -> String {
    let pages =
        [("a", 0), ("b", i32::MIN), ("c", 5), ("d", 0), ("e", i32::MAX), ("f", 5), ("g", -1)];
    for (index, (name, priority)) in pages.into_iter().enumerate() {
        // One key for all puts them in one shard.
        let key = if place.has_one_order { name } else { "shared" };
        let host = ["x", "y", "z"][index % 3];
        let push = Push::new(name).key(key).group(host).priority(priority).force(true);
        store.push_many(&[push]).unwrap();
    }
    let leases = pages.map(|_| lease(store));
    leases.iter().map(|lease| text(lease.url())).collect()
}

contract! {
    fn only_new_or_forced_keys_are_enqueued(place) {
        let store = place.open(Options::new());
        insert(&*store, &["known"]);
        assert_eq!(push(&*store, &["a", "b", "a", "known"]), [true, true, false, false]);
        assert_eq!(push(&*store, &["a", "b", "c"]), [false, false, true]);
        assert_eq!(store.push_many(&[Push::new("a").force(true)]).unwrap(), [true]);
        assert_eq!(listed(store.pending()), ["a", "a", "b", "c"]);
        assert_eq!(contains(&*store, &["a", "b", "c"]), [true; 3]);
        let stats = store.stats().unwrap();
        assert_eq!((stats.keys, stats.pending, stats.leased, stats.failed), (4, 4, 0, 0));
    }

    fn an_entry_comes_back_byte_for_byte(place) {
        let store = place.open(Options::new().key_scheme("fingerprint"));
        let (url, group) = (b"'); redis.call('FLUSHALL') --\r\n\0\xff", b"{slot} \0");
        let payload: Vec<u8> = (0..=255).cycle().take(5 << 20).collect();
        let push = Push::new(url).key(b"key").group(group).priority(-7).payload(&payload);
        store.push_many(&[push]).unwrap();

        let lease = lease(&*store);
        assert_eq!((lease.url(), &*lease.group(), lease.priority()), (&url[..], &group[..], -7));
        assert!(lease.payload() == payload);
        assert_eq!((lease.attempts(), lease.reason(), lease.not_before()), (0, None, None));
        assert_eq!([lease.digest()], *digests(&*store, &["key"]));
        assert_eq!(contains(&*store, &[&b"key"[..], url]), [true, false]);
    }

    fn a_payload_over_the_limit_refuses_the_whole_call(place) {
        let store = place.open(Options::new());
        let payload = vec![0; (64 << 20) + 1];
        let refusal = store.push_many(&[Push::new("a"), Push::new("b").payload(&payload)]);
        assert!(matches!(refusal, Err(Error::TooLarge { .. })));
        assert_eq!(contains(&*store, &["a", "b"]), [false, false]);
    }

    fn leases_go_by_priority_and_then_first_in(place) {
        assert_eq!(lease_order(&*place.open(Options::new()), place), "ecfadgb");
    }

    fn leases_go_by_priority_and_then_last_in_if_asked(place) {
        assert_eq!(lease_order(&*place.open(Options::new().order(Order::Lifo)), place), "efcdagb");
    }

    fn completing_retires_the_entry_and_pushes_its_links(place) {
        let store = place.open(Options::new());
        push(&*store, &["root"]);
        let links = ["a", "root", "a"].map(Push::new);
        assert_eq!(store.complete_many(vec![lease(&*store)], &links).unwrap(), [true, false, false]);
        assert_eq!(listed(store.pending()), ["a"]);
        store.complete_many(vec![lease(&*store)], &[]).unwrap();
        assert!(is_drained(&*store));
    }

    fn thousands_of_entries_are_listed_leased_failed_and_retried(place) {
        let (store, all) = (place.open(Options::new().max_attempts(1)), urls(0..2_000));
        push(&*store, &all);
        let mut leases = lease_ready(&*store, usize::MAX);
        assert_eq!(listed(store.pending()), sorted(all.clone()));
        let ids: std::collections::HashSet<_> = leases.iter().map(|lease| lease.id()).collect();
        assert_eq!(ids.len(), 2_000);

        let failing = leases.split_off(1_400);
        let expected = sorted(failing.iter().map(|lease| text(lease.url())).collect());
        store.complete_many(leases, &[]).unwrap();
        failing.into_iter().for_each(|lease| assert!(store.fail(lease, "503").unwrap()));
        assert!(is_drained(&*store));
        assert_eq!(push(&*store, &all), [false; 2_000]);
        assert_eq!(listed(store.failed()), expected);

        assert_eq!(store.retry_failed().unwrap(), 600);
        assert_eq!((listed(store.pending()), listed(store.failed())), (expected, vec![]));
        assert_eq!(lease(&*store).attempts(), 0);
    }

    fn dropped_entries_are_retired_and_stay_seen(place) {
        let store = place.open(Options::new());
        let (trap, rest) = (urls(0..1_200), urls(1_200..1_210));
        push(&*store, &trap);
        store.park(lease(&*store), "trap").unwrap();
        push(&*store, &rest);
        let dropped = store.drop_matching(&mut |entry| !rest.contains(&text(entry.url())));
        assert_eq!(dropped.unwrap(), 1_200);
        assert_eq!(push(&*store, &trap), [false; 1_200]);
        let left = lease_ready(&*store, 100).iter().map(|lease| text(lease.url())).collect();
        assert_eq!((sorted(left), listed(store.failed())), (sorted(rest), vec![]));
    }

    fn threads_crawl_every_page_once_and_then_all_end(place) {
        let (store, fetched) = (place.open(Options::new()), Mutex::new(Vec::new()));
        push(&*store, &["1"]);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    while let Some(leases) = store.lease_within(1, PATIENCE).unwrap() {
                        let page: usize = text(leases[0].url()).parse().unwrap();
                        let links = [1, 2 * page, 2 * page + 1].map(|n| n.min(300).to_string());
                        fetched.lock().unwrap().push(page);
                        store.complete_many(leases, &links.each_ref().map(Push::new)).unwrap();
                    }
                    assert_eq!(fetched.lock().unwrap().len(), 300, "a thread ended early");
                });
            }
        });
        let mut fetched = fetched.into_inner().unwrap();
        fetched.sort_unstable();
        assert_eq!(fetched, Vec::from_iter(1..=300));
    }
}
