use seenlog::{Digest, Error, Mode, Normalization, Options, Order};

use crate::place::*;

contract! {
    fn a_key_is_new_once_until_it_is_forgotten(place) {
        let store = place.open(Options::new());
        assert_eq!(insert(&*store, &["a", "b", "a", ""]), [true, true, false, true]);
        assert_eq!(insert(&*store, &["b", "c"]), [false, true]);
        let forgotten = store.forget_digests(&digests(&*store, &["a", "z", "a"])).unwrap();
        assert_eq!(forgotten, [true, false, false]);
        assert_eq!(contains(&*store, &["a", "b", "z"]), [false, true, false]);
        let stats = store.stats().unwrap();
        assert_eq!((stats.mode, stats.keys), (Mode::Exact, 3));
        assert_eq!(insert(&*store, &["a"]), [true]);
    }

    fn keys_outlive_the_handle(place) {
        let store = place.open(Options::new());
        assert_eq!(insert(&*store, &urls(0..10_000)), [true; 10_000]);
        store.close().unwrap();
        let store = place.open(Options::new().read_only(true));
        assert_eq!(contains(&*store, &urls(5_000..15_000)), [[true; 5_000], [false; 5_000]].concat());
    }

    fn digests_that_share_half_their_bytes_are_told_apart(place) {
        let store = place.open(Options::new());
        for shift in [0, 64] {
            let digest = |n: u128| Digest::from_bytes((n << shift).to_be_bytes());
            let digests: Vec<_> = (1..=3_000).map(digest).collect();
            assert_eq!(store.insert_digests(&digests).unwrap(), [true; 3_000]);
        }
    }

    fn a_batch_marks_only_the_prefix_that_is_submitted(place) {
        let store = place.open(Options::new());
        insert(&*store, &["old"]);
        let keys = ["a", "old", "a", "b", "c"];
        drop(store.batch_digests(&digests(&*store, &keys)).unwrap());
        let batch = store.batch_digests(&digests(&*store, &keys)).unwrap();
        assert_eq!(batch.is_new(), [true, false, false, true, true]);
        batch.submit(4).unwrap().wait().unwrap();
        assert_eq!(contains(&*store, &["a", "b", "c"]), [true, true, false]);
    }

    fn a_large_batch_is_answered_key_by_key(place) {
        let store = place.open(Options::new());
        insert(&*store, &urls(60_000..61_000));
        let keys = [urls(0..70_000), urls(0..10)].concat();
        let batch = store.batch_digests(&digests(&*store, &keys)).unwrap();
        let new = (0..keys.len()).map(|n| n < 60_000 || (61_000..70_000).contains(&n));
        assert!(batch.is_new().iter().copied().eq(new));
        batch.submit(keys.len()).unwrap().wait().unwrap();
        assert_eq!(store.stats().unwrap().keys, 70_000);
        assert!(contains(&*store, &keys).into_iter().all(|seen| seen));
    }

    fn of_threads_that_insert_a_key_one_is_told_new(place) {
        let (store, keys) = (place.open(Options::new()), urls(0..3_000));
        let answers = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(|| insert(&*store, &keys))).map(|t| t.join().unwrap())
        });
        assert!((0..keys.len()).all(|key| answers.iter().filter(|new| new[key]).count() == 1));
    }

    fn key_rules_are_kept_with_the_store(place) {
        let rules = Normalization::new().sort_query(true).strip_param("utm_*").strip_param("a b");
        let store = place.open(Options::new().normalize(rules.clone()));
        assert_eq!(push(&*store, &["HTTP://Example.com/?b=2&a=1#top"]), [true]);
        store.close().unwrap();

        let store = place.open(Options::new());
        assert_eq!(store.normalization(), Some(&rules));
        assert_eq!(&*store.key(b"http://example.com/?utm_x=1"), b"http://example.com/");
        assert_eq!(insert(&*store, &["http://example.com/?a=1&utm_x=1&b=2"]), [false]);
        assert_eq!(listed(store.pending()), ["HTTP://Example.com/?b=2&a=1#top"]);
    }

    fn an_option_that_contradicts_the_store_is_refused(place) {
        place.open(Options::new()).close().unwrap();
        for options in [
            Options::new().normalize(Normalization::new()),
            Options::new().key_scheme("fingerprint"),
            Options::new().order(Order::Lifo),
        ] {
            assert!(matches!(place.refusal(options), Error::Mismatch { .. }));
        }
    }

    fn only_a_writer_creates_or_changes_a_store(place) {
        assert!(matches!(place.refusal(Options::new().read_only(true)), Error::NotFound { .. }));
        assert!(matches!(place.refusal(Options::new().create(false)), Error::NotFound { .. }));
        place.open(Options::new()).close().unwrap();

        let reader = place.open(Options::new().read_only(true));
        let digests = [Digest::of("a")];
        assert!(matches!(reader.insert_digests(&digests), Err(Error::ReadOnly { .. })));
        assert!(matches!(reader.forget_digests(&digests), Err(Error::ReadOnly { .. })));
        assert!(matches!(reader.push_many(&["a".into()]), Err(Error::ReadOnly { .. })));
    }
}
