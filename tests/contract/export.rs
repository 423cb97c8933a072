//! An export and an import lose nothing, from any location to any other.

use std::fmt::Debug;
use std::time::Duration;

use seenlog::{
    Completion, Entries, Entry, Error, GroupBy, HostChange, Lease, Normalization, Options, Push,
    Revisit, Rule, Store, UrlState,
};

use crate::place::*;

const HOUR: Duration = Duration::from_secs(3600);
const ODD_URL: &[u8] = b"https://me:secret@www.odd.example/\xff\n\"";

fn settings() -> Options {
    let rules = Normalization::new().sort_query(true).strip_param("utm_*");
    Options::new().normalize(rules).group_by(GroupBy::Domain).max_attempts(9).backoff(HOUR)
}

/// Leaves something of every kind.
fn crawl(store: &Store) {
    let fetch = |push: Push| {
        assert!(store.push(push.priority(9)).unwrap());
        lease(store)
    };
    insert(store, &urls(0..300));
    store.forget_many(&urls(0..10)).unwrap();
    store.change_rules(&[Rule::Block("*.pdf".into()), Rule::MaxDepth(5)], &[]).unwrap();
    let links = [
        Push::new(ODD_URL).payload(b"\0\xfe").exempt(true),
        Push::new("https://a.example/keyed").key("a key").group(b"\xffgroup").priority(-3),
        Push::new("https://a.example/later").after(HOUR),
        Push::new("https://a.example/book.pdf").payload("kept for when the rule is lifted"),
    ];
    let page = Completion::new().links(&links).refused(&["https://b.example/"], "scope");
    let home = fetch(Push::new("https://a.example/?b&a").payload(&[7; 20_000]));
    store.complete_with(home, page.result(b"\x80 200").keep_links()).unwrap();
    let again = Completion::new().revisit(Revisit::after(HOUR)).payload("an ETag");
    store.complete_with(fetch(Push::new("https://a.example/news")), again).unwrap();
    store.park(fetch(Push::new("https://c.example/gone")), "404 \u{1b}é").unwrap();
    store.fail(fetch(Push::new("https://d.example/flaky")), "500").unwrap();
    push(store, &["https://a.example/dropped"]);
    store.drop_matching(|entry| entry.matches("*/dropped")).unwrap();
    push(store, &urls(1_000..1_040));
    store.push(Push::new(&urls(50..51)[0]).force(true)).unwrap();
    store.set_host("*", HostChange::new().quota(9_000)).unwrap();
    store.set_host("idle.example", HostChange::new().pause().delay(HOUR).per_host(2)).unwrap();
    store.set_value("state", b"\0\xff").unwrap();
}

/// All that the public calls tell. A fleet keeps a wait, and not the very time at which it ends.
fn contents(store: &Store) -> Vec<String> {
    fn each<T: Debug>(items: impl IntoIterator<Item = T>) -> Vec<String> {
        sorted(items.into_iter().map(|item| format!("{item:?}")).collect())
    }
    let entries = |list: seenlog::Result<Entries>| {
        let describe = |it: Entry| {
            let wait =
                it.not_before().map(|time| time.elapsed().unwrap_err().duration() > HOUR / 2);
            let texts = [it.url(), &it.group(), it.payload(), it.via().unwrap_or_default()];
            let numbers = (it.priority(), it.depth(), it.attempts(), it.is_exempt(), wait);
            format!("{:?}", (texts, numbers, it.reason(), it.digest(), it.visit_id()))
        };
        sorted(list.unwrap().map(|entry| describe(entry.unwrap())).collect())
    };
    let history = store.history().unwrap().map(Result::unwrap).map(|it| {
        let links: Vec<_> = it.links().collect();
        (it.url, it.state, it.time, it.depth, it.attempts, it.via, it.reason, it.result, links)
    });
    let hosts = store.hosts().unwrap().map(Result::unwrap).chain(store.host("*")).map(|it| {
        (it.name, it.pending, it.done, it.failed, it.state, it.delay, it.quota, it.last_error)
    });
    let values =
        store.values("").map(Result::unwrap).filter(|it| !it.0.starts_with("seenlog:fleet:"));
    let stats = store.stats().unwrap();
    [
        entries(store.pending()),
        entries(store.failed()),
        entries(store.revisits()),
        each(history),
        each(hosts),
        each(values),
        each(store.rules().unwrap()),
        each([(stats.keys, stats.done, stats.normalization, stats.group_by, stats.order)]),
        each([contains(store, &urls(0..1_100))]),
    ]
    .concat()
}

fn export(store: &Store) -> Vec<u8> {
    let mut lines = Vec::new();
    store.export(&mut lines).unwrap();
    lines
}

/// A shared folder gets its writer first.
fn import(place: &Place, lines: &[u8]) -> Store {
    let live = place.folder().map(|_| place.open(settings()));
    Options::new().import(&place.location, lines).unwrap();
    live.unwrap_or_else(|| place.open(Options::new()))
}

#[track_caller]
fn assert_same(got: Vec<String>, expected: &[String]) {
    got.iter().zip(expected).for_each(|(got, expected)| assert_eq!(got, expected));
    assert_eq!(got.len(), expected.len());
}

contract! {
    fn a_round_trip_loses_nothing_and_can_be_repeated(place) {
        let source = place.open(settings());
        crawl(&source);
        let (expected, lines) = (contents(&source), export(&source));

        let folder = Place::embedded();
        Options::new().import(&folder.location, &lines[..]).unwrap();
        let between = folder.open(Options::new());
        assert_same(contents(&between), &expected);
        let mut copies = Vec::new();
        for lines in [lines, export(&between)] {
            let other = place.another();
            let copy = import(&other, &lines);
            assert_same(contents(&copy), &expected);
            assert_eq!(Options::new().import(&other.location, &lines[..]).unwrap(), <_>::default());
            assert_same(contents(&copy), &expected);
            copies.push((copy, other));
        }

        let drain = |store: &Store| {
            let leases = std::iter::from_fn(|| store.lease().unwrap());
            let done = |it: Lease| (it.url_text().into_owned(), store.complete(it, &[]).unwrap()).0;
            leases.map(done).collect::<Vec<_>>()
        };
        let order = drain(&source);
        for copy in copies.iter().map(|(copy, _)| copy).chain([&between]) {
            place.assert_order(drain(copy), &order);
            copy.change_rules(&[], &[Rule::Block("*.pdf".into())]).unwrap();
            assert_eq!(lease(copy).payload(), b"kept for when the rule is lifted");
        }
    }

    fn a_key_that_was_only_inserted_is_like_any_other_in_a_folder(place) {
        let (source, folder, keys) = (place.open(settings()), Place::embedded(), urls(0..3));
        insert(&source, &keys[..2]);
        let copy = import(&folder, &export(&source));
        assert_eq!(copy.status(&keys[0]).unwrap().state, UrlState::Seen);
        assert_eq!(copy.forget_many(&keys[1..]).unwrap(), [true, false]);
        assert_eq!(copy.stats().unwrap().keys, 1);
        folder.kill(copy);
        let copy = folder.open(Options::new());
        assert_eq!(push(&copy, &keys), [false, true, true]);
        copy.compact().unwrap();
        assert_eq!(contains(&copy, &urls(0..4)), [true, true, true, false]);
        assert!(seenlog::verify(&folder.location).unwrap().is_sound());
    }

    fn an_import_adds_to_what_a_store_has(place) {
        let folder = Place::embedded();
        let (source, target) = (folder.open(settings()), place.open(settings()));
        push(&source, &urls(0..3));
        let queued = source.status(&urls(2..3)[0]).unwrap();
        push(&target, &urls(0..1));
        std::thread::sleep(Duration::from_millis(2));
        let added = Options::new().import(&place.location, &export(&source)[..]).unwrap();
        assert_eq!((added.keys, added.pending), (2, 2));
        assert_eq!(target.status(&queued.url).unwrap().time, queued.time);
        place.assert_order(drain(&target), &urls(0..3));
    }

    fn an_import_keeps_the_firmer_refusal_and_then_the_shallower(place) {
        let refuse = |store: &Store, links: [(&str, &str, u32); 4]| {
            for (url, reason, depth) in links {
                store.push(Push::new("seed").force(true)).unwrap();
                let link = [Push::new(url).depth(depth)];
                store.complete_with(lease(store), Completion::new().refused(&link, reason)).unwrap();
            }
        };
        let folder = Place::embedded();
        let (source, target) = (folder.open(Options::new()), place.open(Options::new()));
        refuse(&target, [("a", "nofollow", 1), ("b", "ours", 3), ("c", "ours", 3), ("d", "ours", 2)]);
        refuse(&source, [("a", "theirs", 2), ("b", "theirs", 2), ("c", "nofollow", 1), ("d", "theirs", 2)]);
        Options::new().import(&place.location, &export(&source)[..]).unwrap();
        let expected = ["a refused 2 0 seed theirs -", "b refused 2 0 seed theirs -", "c refused 3 0 seed ours -", "d refused 2 0 seed ours -"];
        assert_eq!(history(&target)[..4], expected);
    }

    fn a_long_export_comes_whole_and_a_bad_line_far_into_it_is_named(place) {
        let folder = Place::embedded();
        let source = folder.open(settings());
        let long: Vec<_> = urls(0..700).iter().map(|url| format!("{url}?b={}&a", "x".repeat(2000))).collect();
        push(&source, &long);
        let lines = text(&export(&source));
        let last = lines.lines().count();
        let spoiled = lines.replace("\n{\"end\"", "\n\n?\n{\"end\"");
        let error = Options::new().import(&place.location, spoiled.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(&format!("line {}:", last + 1)), "{error}");
        let other = place.another();
        let copy = import(&other, lines.as_bytes());
        assert!(long.iter().all(|url| status(&copy, url) == status(&source, url)));
    }

    fn an_export_that_is_cut_short_or_of_other_settings_changes_nothing(place) {
        let folder = Place::embedded();
        let source = folder.open(settings());
        crawl(&source);
        let (lines, target) = (export(&source), place.open(Options::new()));
        let before = contents(&target);
        let refusal = |lines| Options::new().import(&place.location, lines).unwrap_err();
        assert!(refusal(&lines[..lines.len() - 30]).to_string().contains("cut short"));
        assert!(matches!(refusal(&lines[..]), Error::Mismatch { .. }));
        assert_same(contents(&target), &before);
    }
}
