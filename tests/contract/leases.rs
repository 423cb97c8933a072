//! How a lease ends, and which host gets the next one.

use std::time::{Duration, Instant, SystemTime};

use seenlog::{Options, Push};

use crate::place::*;

const HOUR: Duration = Duration::from_secs(3600);

contract! {
    fn a_dropped_lease_is_pending_again_in_its_old_place_at_no_cost(place) {
        let store = place.open(Options::new().max_attempts(1).per_host(1));
        let pages = ["http://a/1", "http://a/2"];
        store.push_many(&[place.in_one_order(Push::new(pages[0]))]).unwrap();
        let first = lease(&store);
        assert_eq!(store.stats().unwrap().leased, 1);
        assert!(lease_ready(&store, 1).is_empty());
        drop(first);

        store.push_many(&[place.in_one_order(Push::new(pages[1]))]).unwrap();
        for _ in 0..10 {
            assert_eq!(lease_ready(&store, 1)[0].attempts(), 0);
        }
        assert_eq!(counts(&store), [2, 0, 0]);
        assert_eq!(drain(&store), pages);
    }

    fn closing_hands_back_the_leases_that_are_out(place) {
        let store = place.open(Options::new());
        push(&store, &urls(0..64));
        let mut leases = lease_ready(&store, 64);
        store.complete_all(leases.split_off(54)).unwrap();
        store.close().unwrap();
        assert_eq!(lease_ready(&place.open(Options::new()), 64).len(), 54);
    }

    fn a_failed_entry_backs_off_and_is_parked_after_its_last_attempt(place) {
        let backoff = Duration::from_millis(100);
        let store = place.open(Options::new().rest_after_failures(0).max_attempts(3).backoff(backoff));
        push(&store, &["a"]);
        let started = Instant::now();
        for attempt in 0..3 {
            let lease = lease(&store);
            assert_eq!(lease.attempts(), attempt);
            assert!(store.fail(lease, &format!("try {attempt}")).unwrap());
        }
        assert!(started.elapsed() > backoff * 3 - Duration::from_millis(10));
        assert!(is_drained(&store));
        let parked = store.failed().unwrap().next().unwrap().unwrap();
        assert_eq!((parked.attempts(), parked.reason()), (3, Some("try 2")));
    }

    fn a_parked_entry_is_failed_at_once(place) {
        let store = place.open(Options::new());
        push(&store, &["a"]);
        assert!(store.park(lease(&store), "no such callback").unwrap());
        assert!(is_drained(&store));
        let parked = store.failed().unwrap().next().unwrap().unwrap();
        assert_eq!((parked.attempts(), parked.reason()), (1, Some("no such callback")));
        assert_eq!(store.stats().unwrap().failed, 1);
    }

    fn a_deferred_entry_waits_and_spends_no_attempt(place) {
        let store = place.open(Options::new());
        push(&store, &["a"]);
        assert!(store.defer(lease(&store), Duration::from_millis(20)).unwrap());
        assert!(store.defer(lease(&store), HOUR).unwrap());
        assert!(lease_ready(&store, 1).is_empty());
        let waiting = store.pending().unwrap().next().unwrap().unwrap();
        assert_eq!(waiting.attempts(), 0);
        assert!(waiting.not_before().unwrap() > SystemTime::now() + HOUR / 2);
    }

    fn a_time_out_spends_an_attempt_and_makes_the_lease_late(place) {
        let timeout = Duration::from_millis(200);
        let options = Options::new().lease_timeout(timeout).backoff(Duration::ZERO).max_attempts(9);
        let store = place.open(options);
        push(&store, &["a"]);
        let [first, second, third] = [(); 3].map(|()| lease(&store));
        assert_eq!(third.attempts(), 2);
        assert!(!store.renew(&first).unwrap());
        assert!(!store.park(first, "late").unwrap());
        assert_eq!(store.complete(second, &[Push::new("link")]).unwrap(), [true]);
        assert_eq!(listed(store.pending()), ["a", "link"]);
    }

    fn a_renewed_lease_outlasts_its_time_out(place) {
        let store = place.open(Options::new().lease_timeout(Duration::from_secs(3)));
        push(&store, &["a"]);
        let (lease, started) = (lease(&store), Instant::now());
        while started.elapsed() < Duration::from_secs(4) {
            assert!(store.renew(&lease).unwrap());
            assert!(store.lease_within(1, Duration::from_millis(100)).unwrap().unwrap().is_empty());
        }
    }

    fn a_host_at_its_limit_is_not_in_the_way_of_others(place) {
        for (count, is_compacted) in [(1_000, false), (place.many(50_000), true)] {
            let store = place.another().open(Options::new().per_host(2));
            let big = Vec::from_iter((0..count).map(|n| format!("https://big.example/{n}")));
            push(&store, &big);
            if is_compacted {
                compact(&store);
            }
            let (small, priority) = (urls(0..7), if is_compacted { -1 } else { 0 });
            let pushes = Vec::from_iter(small.iter().map(|url| Push::new(url).priority(priority)));
            store.push_many(&pushes).unwrap();

            let mut leases = lease_ready(&store, 100);
            if place.has_one_order {
                assert_eq!(urls_of(&leases), [&big[..2], &small].concat());
            }
            leases.sort_by_key(|lease| lease.group().into_owned());
            assert_eq!(&*leases[1].group(), b"big.example");
            assert_eq!(urls_of(&leases[2..]), small);
            assert!(lease_ready(&store, 100).is_empty());

            store.complete(leases.remove(0), &[]).unwrap();
            let next = urls_of(&lease_ready(&store, 100));
            assert_eq!(next.len(), 1);
            assert!(!place.has_one_order || next == big[2..3], "{next:?}");
        }
    }

    fn a_host_is_the_same_whatever_its_case_port_or_user(place) {
        let store = place.open(Options::new().per_host(1));
        let pages = ["http://a.example/", "https://me@A.example:8443/", "http://b.a.example/"];
        store.push_many(&pages.map(|url| place.in_one_order(Push::new(url)))).unwrap();
        place.assert_order(urls_of(&lease_ready(&store, 3)), &[pages[0], pages[2]]);
    }

    fn a_group_takes_the_place_of_the_host(place) {
        let store = place.open(Options::new().per_host(1));
        for (url, group) in [("http://a/1", "x"), ("http://b/1", "x"), ("http://a/2", "y")] {
            store.push_many(&[place.in_one_order(Push::new(url).group(group))]).unwrap();
        }
        place.assert_order(urls_of(&lease_ready(&store, 3)), &["http://a/1", "http://a/2"]);
    }

    fn leases_of_one_host_keep_their_distance(place) {
        let store = place.open(Options::new().host_delay(HOUR));
        push(&store, &urls(0..70));
        let leases = lease_ready(&store, 100);
        assert_eq!(leases.len(), 7);
        store.complete_all(leases).unwrap();
        assert!(lease_ready(&store, 100).is_empty());
        store.close().unwrap();

        let delay = Duration::from_millis(100);
        let (store, started) = (place.open(Options::new().host_delay(delay)), Instant::now());
        let _held = [(); 15].map(|()| lease(&store));
        assert!(started.elapsed() >= delay * 2);
    }

    fn the_least_busy_host_goes_first_if_asked(place) {
        let store = place.open(Options::new().least_busy_first(true));
        let [a, b, c] = ["a", "b", "c"].map(|name| place.neighbour(name));
        let [a, b, c] = [&*a, &*b, &*c];
        let page = |host| Push::new("page").group(host).force(true);
        store.push_many(&[a, a, a, a, b, b, c].map(page)).unwrap();
        let mut leases = lease_ready(&store, 2);
        leases.extend([(); 3].map(|()| lease(&store)));
        let hosts: Vec<_> = leases.iter().map(|lease| text(&lease.group())).collect();
        assert_eq!(sorted(hosts[..3].to_vec()), [a, b, c]);
        assert_eq!(sorted(hosts[3..].to_vec()), [a, b]);

        let store = place.another().open(Options::new().least_busy_first(true));
        let pages = [format!("http://{a}/1"), format!("http://{a}/2"), format!("http://{b}/1")];
        let pages = pages.each_ref().map(String::as_str);
        store.push_many(&pages.map(|url| place.in_one_order(Push::new(url)))).unwrap();
        assert_eq!(urls_of(&lease_ready(&store, 3)), [pages[0], pages[2], pages[1]]);
    }
}
