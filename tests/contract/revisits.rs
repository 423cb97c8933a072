//! Pages that come back, and the values that change with a page.

use std::time::{Duration, Instant, SystemTime};

use seenlog::{Completion, Error, Lease, Options, Push, Revisit, Store};

use crate::place::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// As a follower does: a drained crawl is asked again.
fn follow(store: &Store) -> Lease {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(lease) =
            store.lease_within(1, PATIENCE).unwrap().and_then(|mut leases| leases.pop())
        {
            return lease;
        }
        assert!(Instant::now() < deadline, "nothing came back");
        std::thread::sleep(Duration::from_millis(5));
    }
}

contract! {
    fn a_revisit_keeps_no_run_alive_and_outlives_a_kill(place) {
        let store = place.open(Options::new());
        push(&store, &["http://a/"]);
        let before = SystemTime::now() - Duration::from_secs(1);
        let completion = Completion::new().revisit(Revisit::after(DAY));
        store.complete_all(vec![(lease(&store), completion)]).unwrap();
        assert_eq!(store.push_many(&[Push::new("http://a/later").after(2 * DAY)]).unwrap(), [true]);
        place.kill(store);

        let store = place.open(Options::new());
        assert!(store.lease_within(1, PATIENCE).unwrap().is_none());
        let stats = store.stats().unwrap();
        assert_eq!((stats.pending, stats.done, stats.revisits, stats.held), (0, 1, 2, 0));
        assert!((before + DAY..before + DAY + PATIENCE).contains(&stats.next_revisit.unwrap()));
        assert_eq!(listed(store.revisits()), ["http://a/", "http://a/later"]);
        assert!(listed(store.pending()).is_empty());
        assert_eq!(store.drop_matching(|_| true).unwrap(), 2);
        assert_eq!(store.stats().unwrap().next_revisit, None);
    }

    fn an_entry_comes_back_with_its_new_payload_and_fresh_attempts(place) {
        let store = place.open(Options::new().backoff(Duration::ZERO));
        store.push_many(&[Push::new("http://a/").payload("old").priority(3).depth(2)]).unwrap();
        store.fail(lease(&store), "once").unwrap();
        let (soon, start) = (Revisit::after(Duration::from_millis(100)), Instant::now());
        store.complete_all(vec![(lease(&store), Completion::new().revisit(soon).payload("etag"))]).unwrap();
        for _ in 0..2 {
            let again = follow(&store);
            assert!(start.elapsed() >= Duration::from_millis(99));
            assert_eq!((again.payload(), again.priority(), again.depth()), (&b"etag"[..], 3, 2));
            assert_eq!((again.attempts(), again.reason()), (0, None));
            store.complete_all(vec![(again, Completion::new().revisit(soon))]).unwrap();
        }
        assert_eq!(store.stats().unwrap().done, 3);
    }

    fn values_change_with_a_page_and_outlive_a_kill(place) {
        let store = place.open(Options::new());
        store.set_value("state", b"\xff\x00").unwrap();
        store.set_value("gone", b"soon").unwrap();
        store.remove_value("gone").unwrap();
        push(&store, &["http://a/"]);
        store.complete_all(vec![(lease(&store), Completion::new().value("offset", "7"))]).unwrap();
        place.kill(store);

        let store = place.open(Options::new());
        assert_eq!((store.value("offset").unwrap(), store.value("gone").unwrap()), (Some(b"7".into()), None));
        assert_eq!(store.values("").map(Result::unwrap).collect::<Vec<_>>(), [("offset".into(), b"7".into()), ("state".into(), b"\xff\x00".into())]);
    }

    fn values_past_a_limit_are_refused_and_their_page_is_not_done(place) {
        let store = place.open(Options::new().max_attempts(2).backoff(Duration::ZERO));
        let most = vec![0; 1 << 20];
        assert!(matches!(store.set_value(&"n".repeat(257), b""), Err(Error::TooLarge { .. })));
        assert!(matches!(store.set_value("", b""), Err(Error::Invalid { .. })));
        assert!(matches!(store.set_value("a", [&most[..], b"!"].concat()), Err(Error::TooLarge { .. })));
        store.set_value("a", &most).unwrap();

        push(&store, &["http://a/"]);
        let too_long = [&most[..], b"!"].concat();
        for _ in 0..2 {
            let refusal = store.complete_all(vec![(lease(&store), Completion::new().value("b", "").value("more", &too_long))]);
            assert!(matches!(refusal, Err(Error::TooLarge { .. })));
        }
        assert_eq!((store.values("").count(), store.stats().unwrap().done), (1, 0));
        assert_eq!(listed(store.failed()), ["http://a/"]);
    }

    fn any_number_of_values_is_kept_and_listed_by_prefix(place) {
        let store = place.open(Options::new());
        let (most, names) = (vec![0; 1 << 20], Vec::from_iter((0..10_000).map(|name| format!("é[*]:{name:04}"))));
        (0..17).for_each(|name| store.set_value(&format!("é*:{name}"), &most).unwrap());
        push(&store, &["http://a/"]);
        store.complete_with(lease(&store), names.iter().fold(Completion::new(), |so_far, name| so_far.value(name, ""))).unwrap();
        let listed = |prefix| store.values(prefix).map(|value| value.unwrap().0).collect::<Vec<_>>();
        assert_eq!((listed("é[*]"), listed("é[*]:004")), (names.clone(), names[40..50].to_vec()));
        assert_eq!((listed("é*").len(), listed("").len()), (17, 10_017));
    }

    fn a_page_has_one_revisit_however_often_it_is_queued_again(place) {
        let mut store = place.open(Options::new());
        store.push_many(&[Push::new("put off").after(DAY)]).unwrap();
        for round in 0..4 {
            for url in ["page", "put off"] {
                store.forget_digests(&digests(&store, &[url])).unwrap();
                store.push_many(&[Push::new(url), Push::new(url).force(round % 2 == 1)]).unwrap();
            }
            let again = |lease| (lease, Completion::new().revisit(Revisit::after(DAY)));
            store.complete_all(lease_ready(&store, 9).into_iter().map(again).collect()).unwrap();
            assert_eq!(listed(store.revisits()), ["page", "put off", "put off"]);
            if round == 1 {
                place.kill(store);
                store = place.open(Options::new());
            }
        }
    }
}

contract! {
    fn following_a_drained_crawl_waits_for_a_push_and_for_a_revisit(place) {
        let store = place.open(Options::new());
        assert!(store.follow(Duration::from_millis(20)).unwrap().is_none());
        let first = std::thread::scope(|scope| {
            let follower = scope.spawn(|| store.follow(PATIENCE));
            std::thread::sleep(Duration::from_millis(20));
            store.push("page").unwrap();
            follower.join().unwrap().unwrap().unwrap()
        });
        let soon = Revisit::after(Duration::from_millis(200));
        store.complete_with(first, Completion::new().revisit(soon)).unwrap();
        assert_eq!(store.follow(PATIENCE).unwrap().unwrap().url(), b"page");
    }
}
