//! Pages that crash their worker, links past a limit, and leases given to the wrong store.

use std::time::Duration;

use seenlog::{Error, Options, Push};

use crate::place::*;

/// Leases all that is ready and crashes. Returns what was out.
fn lease_and_crash(place: &Place) -> Vec<String> {
    let store = place.open(Options::new());
    let leases = lease_ready(&store, 100);
    store.abort().unwrap();
    sorted(urls_of(&leases))
}

contract! {
    fn one_suspect_is_out_at_a_time_and_ordinary_pages_go_on_beside_it(place) {
        push(&place.open(Options::new()), &urls(0..8));
        for _ in 0..3 {
            assert_eq!(lease_and_crash(place).len(), 8);
        }
        let store = place.open(Options::new());
        let mut suspect = lease(&store);
        push(&store, &urls(8..40));
        let ordinary = lease_ready(&store, 100);
        assert_eq!(sorted(urls_of(&ordinary)), sorted(urls(8..40)));
        for _ in 1..8 {
            assert!(lease_ready(&store, 100).is_empty());
            store.complete(suspect, &[]).unwrap();
            suspect = lease(&store);
        }
        store.complete_all(ordinary.into_iter().chain([suspect]).collect()).unwrap();
        assert!(is_drained(&store));
    }

    fn pages_beside_a_suspect_take_no_blame_for_its_crashes(place) {
        push(&place.open(Options::new()), &["poison"]);
        for _ in 0..3 {
            lease_and_crash(place);
        }
        let bystanders = urls(0..20);
        let pushes = Vec::from_iter(bystanders.iter().map(|url| Push::new(url).priority(1)));
        place.open(Options::new()).push_many(&pushes).unwrap();
        for _ in 0..2 {
            assert_eq!(lease_and_crash(place).len(), 21);
        }
        // Had those two counted, the first of these would make them suspects.
        for _ in 0..3 {
            assert_eq!(lease_and_crash(place), sorted(bystanders.clone()));
        }
        assert_eq!(listed(place.open(Options::new()).failed()), ["poison"]);
    }

    fn a_page_that_makes_its_worker_panic_is_parked_in_the_end(place) {
        let store = place.open(Options::new());
        push(&store, &["poison"]);
        for _ in 0..5 {
            let lease = lease(&store);
            let worker = move || std::panic::resume_unwind(Box::new(text(lease.url())));
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(worker));
        }
        assert!(is_drained(&store));
        assert_eq!(listed(store.failed()), ["poison"]);
    }

    fn a_link_past_the_limit_costs_an_attempt_so_its_page_ends_up_parked(place) {
        let store = place.open(Options::new().max_attempts(2).backoff(Duration::ZERO));
        let payload = vec![0; 65 << 20];
        let links = [Push::new("small"), Push::new("huge").payload(&payload)];
        push(&store, &["page"]);
        for _ in 0..2 {
            let refusal = store.complete(lease(&store), &links);
            assert!(matches!(refusal, Err(Error::TooLarge { .. })));
        }
        assert!(is_drained(&store));
        let parked = store.failed().unwrap().next().unwrap().unwrap();
        assert!(parked.reason().unwrap().contains("over the limit"));
        assert_eq!(contains(&store, &["small"]), [false]);
    }

    fn a_page_that_is_done_at_last_is_no_longer_failed(place) {
        let store = place.open(Options::new());
        push(&store, &["forced", "forgotten", "left"]);
        for lease in lease_ready(&store, 3) {
            store.park(lease, "503").unwrap();
        }
        store.forget_digests(&digests(&store, &["forgotten"])).unwrap();
        store.push_many(&[Push::new("forced").force(true), Push::new("forgotten")]).unwrap();
        assert_eq!(store.stats().unwrap().failed, 3);
        store.complete_all(lease_ready(&store, 3)).unwrap();
        assert_eq!(listed(store.failed()), ["left"]);
        assert_eq!(store.retry_failed().unwrap(), 1);
    }

    fn a_lease_of_another_store_is_refused_and_its_links_go_nowhere(place) {
        let store = place.open(Options::new());
        let other = place.another().open(Options::new());
        push(&other, &urls(0..5));
        let [a, b, c, d, outlived] = [(); 5].map(|()| lease(&other));
        let mut refusals = vec![
            store.renew(&a).map(drop),
            store.fail(a, "no").map(drop),
            store.park(b, "no").map(drop),
            store.defer(c, Duration::ZERO).map(drop),
            store.complete(d, &[Push::new("link")]).map(drop),
        ];
        assert_eq!(other.stats().unwrap().pending, 4);
        other.close().unwrap();
        refusals.push(store.complete(outlived, &[Push::new("link")]).map(drop));
        for refusal in refusals {
            assert!(matches!(refusal, Err(Error::Invalid { what: "lease", .. })), "{refusal:?}");
        }
        assert_eq!(store.stats().unwrap().keys, 0);
    }

    fn a_lease_of_another_store_does_not_pass_for_one_with_the_same_id(place) {
        let [one, other] = [(); 2].map(|()| place.another().open(Options::new()));
        push(&one, &["a"]);
        push(&other, &["b"]);
        let _same_id = lease(&other);
        assert!(matches!(other.complete(lease(&one), &[]), Err(Error::Invalid { .. })));
        assert_eq!((counts(&one), counts(&other)), ([1, 0, 0], [0, 1, 0]));
    }
}
