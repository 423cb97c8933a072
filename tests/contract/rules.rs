//! Depth, and the rules that keep URLs out.

use seenlog::{Completion, Error, Normalization, Options, Push, Rule, Store};

use crate::place::*;

fn block(glob: &str) -> Rule {
    Rule::Block(glob.to_owned())
}

fn allow(glob: &str) -> Rule {
    Rule::Allow(glob.to_owned())
}

fn depths(store: &Store) -> Vec<String> {
    let entries = store.pending().unwrap().map(Result::unwrap);
    sorted(entries.map(|entry| format!("{} {}", text(entry.url()), entry.depth())).collect())
}

contract! {
    fn a_link_is_one_deeper_than_its_page_through_retries_and_kills(place) {
        let store = place.open(Options::new().backoff(std::time::Duration::ZERO));
        push(&store, &["seed"]);
        store.complete(lease(&store), &[Push::new("child")]).unwrap();
        store.fail(lease(&store), "once").unwrap();
        store.push_many(&[Push::new("deep").depth(7)]).unwrap();
        place.kill(store);

        let store = place.open(Options::new());
        assert_eq!(depths(&store), ["child 1", "deep 7"]);
        let links = [[Push::new("of child")], [Push::new("of deep")]];
        let pages = lease_ready(&store, 2).into_iter().map(|lease| {
            let links = &links[usize::from(lease.url() == b"deep")];
            (lease, Completion::new().links(links))
        });
        assert_eq!(store.complete_all(pages.collect()).unwrap(), [true, true]);
        assert_eq!(depths(&store), ["of child 2", "of deep 8"]);
    }

    fn an_exempt_entry_passes_the_allow_rules_and_the_depth_but_no_block(place) {
        let store = place.open(Options::new().backoff(std::time::Duration::ZERO));
        let rules = [allow("http://a/*"), Rule::MaxDepth(0), block("*.gif")];
        store.change_rules(&rules, &[]).unwrap();
        let image = |url| Push::new(url).depth(3);
        let pushes =
            [image("http://b/1.png"), image("http://b/2.gif").exempt(true), image("http://b/3.png").exempt(true)];
        assert_eq!(store.push_many(&pushes).unwrap(), [false, false, true]);
        store.fail(lease(&store), "once").unwrap();
        place.kill(store);

        let store = place.open(Options::new());
        let lease = lease(&store);
        assert_eq!((lease.url(), lease.depth(), lease.is_exempt()), (&b"http://b/3.png"[..], 3, true));
    }

    fn a_refused_url_is_counted_and_comes_in_once_its_rule_is_gone(place) {
        let store = place.open(Options::new());
        let (trap, urls) = (block("*/calendar/*"), ["http://a/calendar/1", "http://a/page"]);
        store.change_rules(std::slice::from_ref(&trap), &[]).unwrap();
        assert_eq!(push(&store, &urls), [false, true]);
        assert_eq!(store.push_many(&[Push::new(urls[0]).force(true)]).unwrap(), [false]);
        assert_eq!(contains(&store, &urls), [false, true]);
        place.kill(store);

        let store = place.open(Options::new());
        assert_eq!(store.rules().unwrap(), [(trap.clone(), 2)]);
        assert_eq!(store.refusing_rule(urls[0].as_bytes(), 0).unwrap(), Some(trap.clone()));
        store.change_rules(&[], &[trap]).unwrap();
        assert_eq!(listed(store.pending()), urls);
    }

    fn each_kind_of_rule_refuses_just_what_it_says(place) {
        let store = place.open(Options::new().normalize(Normalization::new()));
        let rules = [
            allow("http://a/*"),
            allow("http://b/*"),
            block("*.pdf"),
            Rule::MaxDepth(2),
            Rule::MaxLength(30),
            Rule::MaxSegments(5),
            Rule::MaxRepeats(2),
        ];
        store.change_rules(&rules, &[]).unwrap();
        for (url, depth, refusing) in [
            ("http://b/x", 2, None),
            ("HTTP://B:80/x", 0, None),
            ("http://c/x", 0, Some(0)),
            ("http://a/x.pdf", 0, Some(2)),
            ("http://a/x.%70df#top", 0, Some(2)),
            ("http://a/x", 3, Some(3)),
            ("http://a/678901234567890123456", 0, None),
            ("http://a/6789012345678901234567", 0, Some(4)),
            ("http://a/1/2/3/4/5/?x=/6/7", 0, None),
            ("http://a/1/2/3/4/5/6", 0, Some(5)),
            ("http://a/x/y/x/y/z", 0, None),
            ("http://a/x/y/x/y/x", 0, Some(6)),
        ] {
            let expected = refusing.map(|rule: usize| rules[rule].clone());
            assert_eq!(store.refusing_rule(url.as_bytes(), depth).unwrap(), expected, "{url}");
            let enqueued = store.push_many(&[Push::new(url).depth(depth).force(true)]).unwrap();
            assert_eq!(enqueued, [refusing.is_none()], "{url}");
        }
    }

    fn a_url_that_is_too_deep_once_comes_in_where_it_is_not(place) {
        let store = place.open(Options::new());
        store.change_rules(&[Rule::MaxDepth(9), Rule::MaxDepth(1)], &[]).unwrap();
        let link = Push::new("http://a/");
        assert_eq!(store.push_many(&[link.depth(2), link.depth(1), link]).unwrap(), [false, true, false]);
        assert_eq!(store.rules().unwrap(), [(Rule::MaxDepth(1), 1)]);
        store.change_rules(&[], &[Rule::MaxDepth(0)]).unwrap();
        assert_eq!(store.rules().unwrap(), []);
    }

    fn a_new_block_holds_pending_entries_back_and_loses_none(place) {
        let store = place.open(Options::new());
        let trap = Vec::from_iter((0..place.many(20_000)).map(|day| format!("http://a/calendar/{day}")));
        push(&store, &trap);
        push(&store, &["http://a/page"]);
        store.change_rules(&[block("*/calendar/*")], &[]).unwrap();
        assert_eq!(drain(&store), ["http://a/page"]);
        assert!(is_drained(&store));
        place.kill(store);

        let store = place.open(Options::new());
        assert!(is_drained(&store));
        assert_eq!(store.stats().unwrap().held, trap.len() as u64);
        assert_eq!(listed(store.pending()), sorted(trap.clone()));
        store.change_rules(&[block("*/calendar/*0")], &[block("*/calendar/*")]).unwrap();
        assert_eq!(lease_ready(&store, usize::MAX).len(), trap.len() / 10 * 9);
    }

    fn rules_past_a_limit_are_refused_whole(place) {
        let store = place.open(Options::new());
        let many = Vec::from_iter((0..10_001).map(|rule| block(&format!("*/{rule}"))));
        assert!(matches!(store.change_rules(&many, &[]), Err(Error::Invalid { .. })));
        assert!(matches!(store.change_rules(&[block("a"), block("")], &[]), Err(Error::Invalid { .. })));
        let long = block(&"x".repeat(1025));
        assert!(matches!(store.change_rules(&[long], &[]), Err(Error::TooLarge { .. })));
        assert_eq!(store.rules().unwrap(), []);
    }

    fn only_the_failed_entries_that_match_are_retried(place) {
        let store = place.open(Options::new());
        push(&store, &["a", "b"]);
        lease_ready(&store, 2).into_iter().for_each(|lease| assert!(store.park(lease, "no").unwrap()));
        assert_eq!(store.retry_matching(|entry| entry.url() == b"b").unwrap(), 1);
        assert_eq!((listed(store.pending()), listed(store.failed())), (vec!["b".into()], vec!["a".into()]));
    }

    fn an_entry_is_held_until_the_last_rule_that_refuses_it_is_lifted(place) {
        let store = place.open(Options::new());
        push(&store, &["http://a/x", "http://b/", "http://c/", "http://d/1/2"]);
        let rules = [allow("http://a/*"), allow("http://d/*"), block("*x"), block("*/x"), Rule::MaxSegments(1)];
        store.change_rules(&rules, &[]).unwrap();
        assert!(is_drained(&store));
        for (add, remove, freed) in [
            (vec![], vec![block("*x")], vec![]),
            (vec![allow("http://b/*")], vec![], vec!["http://b/"]),
            (vec![], vec![block("*/x")], vec!["http://a/x"]),
            (vec![Rule::MaxSegments(2)], vec![], vec!["http://d/1/2"]),
            (vec![], vec![allow("http://b/*"), allow("http://a/*")], vec![]),
            (vec![], vec![allow("http://d/*")], vec!["http://c/"]),
        ] {
            store.change_rules(&add, &remove).unwrap();
            assert_eq!(drain(&store), freed);
        }
    }
}
