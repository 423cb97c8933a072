//! What a push records, and the order in which entries come back.

use std::collections::HashSet;
use std::time::Duration;

use seenlog::{Digest, Error, Options, Order, Push, Store, URL_KEY_SCHEME};

use crate::place::*;

/// Each page's name, host and priority.
type Pages = [(&'static str, &'static str, i32)];

const ON_THREE_HOSTS: &Pages = &[
    ("a", "x", 0),
    ("b", "y", i32::MIN),
    ("c", "z", 5),
    ("d", "x", 0),
    ("e", "y", i32::MAX),
    ("f", "z", 5),
    ("g", "x", -1),
];

const ON_A_HOST_EACH: &Pages = &[
    ("a", "a", 0),
    ("b", "b", -1),
    ("c", "c", i32::MAX),
    ("d", "d", 0),
    ("e", "e", i32::MIN),
    ("f", "f", -1),
];

/// Asserts the order of the pages, both while their leases pile up and one at a time.
#[track_caller]
fn assert_lease_order(place: &Place, options: Options, pages: &Pages, expected: &str) {
    let store = place.open(options);
    for &(name, host, priority) in pages {
        let host = place.neighbour(host);
        let push = place.in_one_order(Push::new(name).group(&host).priority(priority));
        store.push_many(&[push]).unwrap();
    }
    let leases = Vec::from_iter(pages.iter().map(|_| lease(&store)));
    assert_eq!(urls_of(&leases).concat(), expected);
    drop(leases);
    assert_eq!(drain(&store).concat(), expected);
}

contract! {
    fn only_new_or_forced_keys_are_enqueued(place) {
        let store = place.open(Options::new());
        insert(&store, &["known"]);
        assert_eq!(push(&store, &["a", "b", "a", "known"]), [true, true, false, false]);
        assert_eq!(push(&store, &["a", "b", "c", "c"]), [false, false, true, false]);
        let forced = ["a", "known", "new"].map(|url| Push::new(url).force(true));
        assert_eq!(store.push_many(&forced).unwrap(), [true; 3]);
        assert_eq!(listed(store.pending()), ["a", "a", "b", "c", "known", "new"]);
        assert_eq!(contains(&store, &["a", "b", "c"]), [true; 3]);
        assert_eq!((store.stats().unwrap().keys, counts(&store)), (5, [6, 0, 0]));

        place.assert_order(drain(&store), &["a", "b", "c", "a", "known", "new"]);
        assert_eq!(push(&store, &["a"]), [false]);
        assert_eq!(store.stats().unwrap().keys, 5);
    }

    fn an_entry_comes_back_byte_for_byte(place) {
        let (url, group) = (b"'); redis.call('FLUSHALL') --\r\n\0\xff", b"{slot} \0");
        let large: Vec<u8> = (0..=255).cycle().take(5 << 20).collect();
        for (priority, payload) in [(-7, &large[..]), (i32::MIN, &[0, 1, 255])] {
            let place = place.another();
            let mut store = place.open(Options::new().key_scheme("fingerprint"));
            let push = Push::new(url).key(b"key").group(group).priority(priority).payload(payload);
            store.push_many(&[push]).unwrap();
            let check = |store: &Store| {
                let lease = lease(store);
                assert_eq!((lease.url(), &*lease.group()), (&url[..], &group[..]));
                assert_eq!((lease.priority(), lease.digest()), (priority, Digest::of("key")));
                assert!(lease.payload() == payload);
                assert_eq!((lease.attempts(), lease.reason(), lease.not_before()), (0, None, None));
                assert_eq!([lease.digest()], *digests(store, &["key"]));
                assert_eq!(contains(store, &[&b"key"[..], url]), [true, false]);
            };
            check(&store);
            for _in_the_journal_and_then_in_a_run in 0..2 {
                place.kill(store);
                store = place.open(Options::new());
                check(&store);
                compact(&store);
            }
        }
    }

    fn a_key_given_apart_is_marked_in_place_of_the_url(place) {
        let store = place.open(Options::new().key_scheme("fingerprint"));
        let pushes = [("u", "get"), ("u", "post"), ("v", "get")];
        let pushes = pushes.map(|(url, key)| Push::new(url).key(key));
        assert_eq!(store.push_many(&pushes).unwrap(), [true, true, false]);
        assert_eq!(contains(&store, &["u", "post"]), [false, true]);

        let as_urls = place.refusal(Options::new().read_only(true).key_scheme(URL_KEY_SCHEME));
        assert!(matches!(as_urls, Error::Mismatch { stored, .. } if stored == "fingerprint"));
    }

    fn a_payload_over_the_limit_refuses_the_whole_call(place) {
        let store = place.open(Options::new());
        let payload = vec![0; (64 << 20) + 1];
        let refusal = store.push_many(&[Push::new("a"), Push::new("b").payload(&payload)]);
        assert!(matches!(refusal, Err(Error::TooLarge { what: "a payload", .. })));
        assert_eq!(contains(&store, &["a", "b"]), [false, false]);
        assert_eq!((store.stats().unwrap().keys, counts(&store)), (0, [0; 3]));
        assert_eq!(push(&store, &["b"]), [true]);
    }

    fn leases_go_by_priority_and_then_first_in(place) {
        assert_lease_order(place, Options::new(), ON_THREE_HOSTS, "ecfadgb");
        assert_lease_order(&place.another(), Options::new(), ON_A_HOST_EACH, "cadbfe");
    }

    fn leases_go_by_priority_and_then_last_in_if_asked(place) {
        let lifo = || Options::new().order(Order::Lifo);
        assert_lease_order(place, lifo(), ON_THREE_HOSTS, "efcdagb");
        assert_lease_order(&place.another(), lifo(), ON_A_HOST_EACH, "cdafbe");
        let as_fifo = place.refusal(Options::new().read_only(true).order(Order::Fifo));
        assert!(matches!(as_fifo, Error::Mismatch { setting: "order", .. }));
    }

    fn completing_retires_the_entry_and_pushes_its_links(place) {
        let store = place.open(Options::new());
        push(&store, &["root"]);
        let links = ["a", "root", "a"].map(Push::new);
        let enqueued = store.complete(lease(&store), &links).unwrap();
        assert_eq!(enqueued, [true, false, false]);
        assert_eq!(listed(store.pending()), ["a"]);
        store.complete(lease(&store), &[]).unwrap();
        assert!(is_drained(&store));
    }

    fn thousands_of_entries_are_listed_leased_failed_and_retried(place) {
        let (store, all) = (place.open(Options::new().max_attempts(1).rest_after_failures(0)), urls(0..2_000));
        push(&store, &all);
        let leases = lease_ready(&store, usize::MAX);
        assert_eq!(listed(store.pending()), sorted(all.clone()));
        assert_eq!(leases.iter().map(|lease| lease.id()).collect::<HashSet<_>>().len(), 2_000);

        let (mut done, mut failed) = (Vec::new(), Vec::new());
        for (number, lease) in leases.into_iter().enumerate() {
            if number % 10 < 3 {
                failed.push(text(lease.url()));
                assert!(store.fail(lease, "503").unwrap());
            } else {
                done.push(lease);
            }
        }
        store.complete_all(done).unwrap();
        assert!(is_drained(&store));
        store.close().unwrap();

        let store = place.open(Options::new());
        assert_eq!(push(&store, &all), [false; 2_000]);
        assert_eq!(counts(&store), [0, 0, 600]);
        assert_eq!(listed(store.failed()), sorted(failed.clone()));
        if place.folder().is_some() {
            let as_parked = store.failed().unwrap().map(|entry| text(entry.unwrap().url()));
            assert_eq!(Vec::from_iter(as_parked), failed);
        }

        assert_eq!(store.retry_failed().unwrap(), 600);
        assert_eq!((counts(&store), listed(store.failed())), ([600, 0, 0], vec![]));
        assert_eq!(listed(store.pending()), sorted(failed.clone()));
        assert_eq!(lease(&store).attempts(), 0);
        place.assert_order(urls_of(&lease_ready(&store, usize::MAX)), &failed);
    }

    fn dropping_retires_what_matches_in_any_state_and_leaves_it_seen(place) {
        let store = place.open(Options::new());
        let (trap, rest) = (urls(0..1_200), urls(1_200..1_210));
        push(&store, &trap);
        store.park(lease(&store), "trap").unwrap();
        store.defer(lease(&store), Duration::from_secs(24 * 3600)).unwrap();
        let leased = lease(&store);
        push(&store, &rest);

        let dropped = store.drop_matching(|entry| !rest.contains(&text(entry.url())));
        assert_eq!(dropped.unwrap(), 1_200);
        assert!(!store.fail(leased, "too late").unwrap());
        let check = |store: &Store| {
            assert_eq!(push(store, &urls(0..1_210)), [false; 1_210]);
            assert_eq!((counts(store), listed(store.failed())), ([10, 0, 0], vec![]));
            place.assert_order(urls_of(&lease_ready(store, 100)), &rest);
        };
        check(&store);
        place.kill(store);
        check(&place.open(Options::new()));
    }
}

contract! {
    fn urls_are_pushed_and_linked_as_a_program_has_them(place) {
        let store = place.open(Options::new());
        let (seed, links) = (String::from("https://a.example/"), urls(0..3));
        assert!(store.push(seed.clone()).unwrap() && !store.push(&seed).unwrap());
        assert_eq!(store.complete(lease(&store), &links).unwrap(), [true; 3]);
        assert_eq!(store.push_many(&urls(2..4)).unwrap(), [false, true]);
        let depths = store.pending().unwrap().map(|entry| entry.unwrap().depth());
        // One of the three links has become a seed.
        assert_eq!(depths.sum::<u32>(), 2);
        assert_eq!(listed(store.pending()), urls(0..4));
    }
}
