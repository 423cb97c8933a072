//! The seen-set, and the settings that a store keeps.

use std::ops::Range;
use std::time::Duration;

use seenlog::{Digest, Error, Mode, Normalization, Options, Order};

use crate::place::*;

contract! {
    fn a_status_knows_at_least_what_is_seen(place) {
        let store = place.open(Options::new());
        insert(&store, &["marked"]);
        push(&store, &["page"]);
        let page = seenlog::Completion::new().refused(&["away"], "scope").links(&["link"]).result("1");
        assert_eq!(store.complete_with(lease(&store), page).unwrap(), [true]);
        assert_eq!(contains(&store, &["away", "link"]), [false, true]);
        let states = ["marked", "other", "page", "away"].map(|key| store.status(key).unwrap().state);
        assert_eq!(states.map(|state| state.to_string()).join(" "), "seen new done refused");
        assert_eq!(store.history().unwrap().count(), 3);
    }

    fn a_key_is_new_once_until_it_is_forgotten(place) {
        let store = place.open(Options::new());
        assert_eq!(insert(&store, &["a", "b", "a", ""]), [true, true, false, true]);
        assert_eq!(insert(&store, &["b", "c"]), [false, true]);
        let forgotten = store.forget_digests(&digests(&store, &["a", "z", "a"])).unwrap();
        assert_eq!(forgotten, [true, false, false]);
        assert_eq!(contains(&store, &["a", "b", "z"]), [false, true, false]);
        let stats = store.stats().unwrap();
        assert_eq!((stats.mode, stats.keys), (Mode::Exact, 3));
        assert_eq!(insert(&store, &["a"]), [true]);
    }

    fn keys_outlive_the_handle(place) {
        let store = place.open(Options::new());
        assert_eq!(insert(&store, &urls(0..10_000)), [true; 10_000]);
        store.close().unwrap();
        let store = place.open(Options::new().read_only(true));
        let expected = [[true; 5_000], [false; 5_000]].concat();
        assert_eq!(contains(&store, &urls(5_000..15_000)), expected);
    }

    fn digests_that_share_half_their_bytes_are_told_apart(place) {
        let store = place.open(Options::new());
        for shift in [0, 64] {
            let digest = |n: u128| Digest::from_bytes((n << shift).to_be_bytes());
            let digests: Vec<_> = (1..=3_000).map(digest).collect();
            assert_eq!(store.insert_digests(&digests).unwrap(), [true; 3_000]);
        }

        let store = place.another().open(Options::new().memory(1 << 20));
        let count = place.many(50_000);
        let skewed = |numbers: Range<usize>| -> Vec<_> {
            let numbers = numbers.map(|number| number as u128);
            let values = numbers.flat_map(|number| [number, number << 64 | u128::from(u64::MAX)]);
            values.map(|value| Digest::from_bytes(value.to_be_bytes())).collect()
        };
        for batch in skewed(0..count).chunks(count / 5) {
            assert!(!store.insert_digests(batch).unwrap().contains(&false));
        }
        assert!(!store.contains_digests(&skewed(0..count)).unwrap().contains(&false));
        assert!(!store.contains_digests(&skewed(count..2 * count)).unwrap().contains(&true));
    }

    fn an_open_batch_is_invisible_and_a_dropped_one_marks_nothing(place) {
        let store = place.open(Options::new());
        let batch = store.batch_digests(&digests(&store, &["a", "b"])).unwrap();
        assert_eq!(contains(&store, &["a"]), [false]);
        drop(batch);
        assert_eq!(insert(&store, &["a", "b"]), [true, true]);
    }

    fn a_batch_marks_only_the_prefix_that_is_submitted(place) {
        let store = place.open(Options::new());
        insert(&store, &["old"]);
        let keys = ["a", "old", "a", "b", "c"];
        drop(store.batch_digests(&digests(&store, &keys)).unwrap());
        let batch = store.batch_digests(&digests(&store, &keys)).unwrap();
        assert_eq!(batch.is_new(), [true, false, false, true, true]);
        batch.submit(4).unwrap().wait().unwrap();
        assert_eq!(contains(&store, &["a", "b", "c"]), [true, true, false]);

        let batch = store.batch_digests(&digests(&store, &["old", "d", "d", "e"])).unwrap();
        assert_eq!(batch.is_new(), [false, true, false, true]);
        batch.submit(3).unwrap().wait().unwrap();
        assert_eq!(contains(&store, &["d", "e"]), [true, false]);
    }

    fn a_large_batch_is_answered_key_by_key(place) {
        let store = place.open(Options::new());
        insert(&store, &urls(60_000..61_000));
        let keys = [urls(0..70_000), urls(0..10)].concat();
        let batch = store.batch_digests(&digests(&store, &keys)).unwrap();
        let new = (0..keys.len()).map(|n| n < 60_000 || (61_000..70_000).contains(&n));
        assert!(batch.is_new().iter().copied().eq(new));
        batch.submit(keys.len()).unwrap().wait().unwrap();
        assert_eq!(store.stats().unwrap().keys, 70_000);
        assert!(contains(&store, &keys).into_iter().all(|seen| seen));
    }

    fn key_rules_are_kept_with_the_store(place) {
        let rules = Normalization::new().sort_query(true).strip_param("utm_*").strip_param("a b");
        let store = place.open(Options::new().normalize(rules.clone()));
        assert_eq!(push(&store, &["HTTP://Example.com/?b=2&a=1#top"]), [true]);
        store.close().unwrap();

        let store = place.open(Options::new());
        assert_eq!(store.normalization(), Some(&rules));
        assert_eq!(&*store.key(b"http://example.com/?utm_x=1"), b"http://example.com/");
        assert_eq!(insert(&store, &["http://example.com/?a=1&utm_x=1&b=2"]), [false]);
        assert_eq!(listed(store.pending()), ["HTTP://Example.com/?b=2&a=1#top"]);
    }

    fn routes_sessions_and_tracking_are_rules_of_the_store(place) {
        let rules = Normalization::new().keep_routes(true).strip_sessions(true).strip_tracking(true);
        let store = place.open(Options::new().normalize(rules.clone()));
        assert_eq!(push(&store, &["http://a.example/;jsessionid=1?gclid=1#/in"]), [true]);
        store.close().unwrap();

        let store = place.open(Options::new());
        assert_eq!(store.normalization(), Some(&rules));
        let routes = ["http://a.example/#/in", "http://a.example/#/out"];
        assert_eq!(insert(&store, &routes), [false, true]);
    }

    fn a_normalising_store_queues_the_first_spelling(place) {
        let store = place.open(Options::new().normalize(Normalization::new()));
        let spellings = ["HTTP://Example.com:80/#top", "http://example.com/"];
        assert_eq!(push(&store, &spellings), [true, false]);
        assert_eq!(drain(&store), spellings[..1]);
    }

    fn a_contradicting_option_is_refused_by_name_and_changes_nothing(place) {
        insert(&place.open(Options::new()), &["a"]);
        let before = place.folder().map(files_in);
        let mut contradictions = vec![
            ("capacity", Options::new().capacity(10)),
            ("key scheme", Options::new().key_scheme("fingerprint")),
            ("normalize", Options::new().normalize(Normalization::new())),
            ("order", Options::new().order(Order::Lifo)),
        ];
        // A fleet does not offer these at all.
        if place.folder().is_some() {
            contradictions.extend([
                ("mode", Options::new().mode(Mode::Bitmap).capacity(10)),
                ("error rate", Options::new().error_rate(0.1)),
                ("expire-after", Options::new().expire_after(Duration::from_secs(1))),
            ]);
        }
        for (name, options) in contradictions {
            for read_only in [false, true] {
                let refusal = place.refusal(options.clone().read_only(read_only));
                let Error::Mismatch { setting, .. } = refusal else { panic!("{refusal}") };
                assert_eq!(setting, name);
            }
        }
        assert!(place.folder().map(files_in) == before);
        assert_eq!(contains(&place.open(Options::new()), &["a"]), [true]);
    }

    fn only_a_writer_creates_or_changes_a_store(place) {
        assert!(matches!(place.refusal(Options::new().read_only(true)), Error::NotFound { .. }));
        assert!(matches!(place.refusal(Options::new().create(false)), Error::NotFound { .. }));
        assert!(!place.folder().is_some_and(|folder| folder.exists()));
        place.open(Options::new()).close().unwrap();

        let reader = place.open(Options::new().read_only(true));
        let digests = [Digest::of("a")];
        assert!(matches!(reader.insert_digests(&digests), Err(Error::ReadOnly { .. })));
        assert!(matches!(reader.forget_digests(&digests), Err(Error::ReadOnly { .. })));
        assert!(matches!(reader.push_many(&["a"]), Err(Error::ReadOnly { .. })));
    }
}
