//! The history, through a merge, a repair and an upgrade.

use seenlog::{Completion, Push, Rule, Store, UrlState};

use crate::formats::world_with;
use crate::support::{DAY, World, url};

fn states(store: &Store, urls: &str) -> String {
    let show = |url| {
        let status = store.status(url).unwrap();
        format!("{}{}", status.state, String::from_utf8(status.result.unwrap_or_default()).unwrap())
    };
    urls.split(' ').map(show).collect::<Vec<_>>().join(" ")
}

/// Completes some pages with a result, each of which refuses some links, and leaves others pending.
fn crawl(world: &World, path: &str, result: &str, [done, refused, pending]: [&[&str]; 3]) -> Store {
    let store = world.open(path);
    store.push_many(done).unwrap();
    for lease in store.lease_many(99).unwrap() {
        let page = Completion::new().result(result).refused(refused, "scope");
        store.complete_with(lease, page).unwrap();
    }
    store.push_many(pending).unwrap();
    world.clock.advance(DAY);
    store
}

#[test]
fn a_merge_keeps_what_says_most() {
    let world = World::new();
    drop(crawl(&world, "/early", "1", [&["a", "b", "c", "d"], &["e", "f"], &["g"]]));
    let target = crawl(&world, "/target", "2", [&["a", "e", "g", "h"], &["b"], &["c"]]);
    drop(crawl(&world, "/late", "3", [&["h"], &["d"], &["i"]]));
    target.merge_from(&["/late", "/early"]).unwrap();
    let (urls, expected) =
        ("a b c d e f g h i", "done2 done1 pending done1 done2 refused pending done3 pending");
    assert_eq!(states(&target, urls), expected);
    target.compact().unwrap();
    assert_eq!(states(&target, urls), expected);
    assert!(world.verify("/target").unwrap().is_sound());
}

#[test]
fn a_merge_prefers_any_refusal_to_one_that_has_expired() {
    let world = World::new();
    let refuse = |path: &str, depth| {
        let store = world.options(path).expire_after(DAY).open(path).unwrap();
        store.change_rules(&[Rule::MaxDepth(1)], &[]).unwrap();
        store.push(Push::new("far").depth(depth)).unwrap();
        store
    };
    let target = refuse("/target", 2);
    world.clock.advance(DAY);
    drop(refuse("/other", 3));
    target.merge_from(&["/other"]).unwrap();
    assert_eq!(states(&target, "far"), "refused");
}

#[test]
fn a_repair_loses_only_the_history_that_is_damaged_and_calls_no_done_page_pending() {
    let world = World::new();
    let store = crawl(&world, "/store", "1", [&["a"], &[], &["b"]]);
    store.compact().unwrap();
    drop(store);
    let first = world.paths("/store", "history").remove(0);
    drop(crawl(&world, "/store", "2", [&["c"], &[], &["d"]]));
    world.edit(&first, |bytes| bytes[0] ^= 1);
    assert_eq!(world.verify("/store").unwrap().damage[0].path, first);

    let report = world.repair("/store", "/new").unwrap();
    assert!(report.is_safe() && report.losses.len() == 1, "{report:?}");
    assert_eq!(states(&world.open("/new"), "a b c d"), "seen done2 done2 pending");
}

#[test]
fn the_keys_of_an_older_store_are_seen_until_something_becomes_of_them() {
    for format in [1, 2] {
        let world = world_with(&format!("format-{format}/exact"));
        let store = world.open("/store");
        assert_eq!(store.history().unwrap().count(), 0);
        let lease = store.lease_blocking().unwrap().unwrap();
        let page = lease.url().to_vec();
        assert_eq!(store.status(&page).unwrap().state, UrlState::Seen);
        store.complete(lease, &[url(100)]).unwrap();
        drop(store);
        let store = world.open("/store");
        assert_eq!(store.status(&page).unwrap().state, UrlState::Done);
        assert_eq!(store.status(url(100)).unwrap().via, Some(page));
    }
}

#[test]
fn a_store_of_format_3_keeps_its_history() {
    let store = world_with("format-3/exact").open("/store");
    for entry in store.failed().unwrap().map(Result::unwrap) {
        let status = store.status(entry.url()).unwrap();
        assert_eq!((status.state, status.reason.as_deref()), (UrlState::Failed, entry.reason()));
    }
    assert!(store.history().unwrap().any(|status| status.unwrap().state == UrlState::Done));
}

#[test]
fn a_merge_takes_no_outcome_that_was_forgotten_or_that_an_old_entry_belies() {
    let world = world_with("format-2/exact");
    let target = world.open("/store");
    let queued = target.pending().unwrap().next().unwrap().unwrap().url_text().into_owned();
    let other = crawl(&world, "/other", "1", [&[&queued, "a", "b"], &[], &[]]);
    assert!(other.forget("a").unwrap() && target.insert("a").unwrap());
    target.merge_from(&["/other"]).unwrap();
    assert_eq!(states(&target, &format!("{queued} a b")), "seen seen done1");
}

#[test]
fn a_merge_keeps_the_firmer_refusal_and_takes_up_what_its_rules_let_in() {
    let world = World::new();
    let target = crawl(&world, "/target", "1", [&["a"], &["near", "far"], &[]]);
    target.change_rules(&[Rule::MaxDepth(3)], &[]).unwrap();
    let other = world.open("/other");
    other.change_rules(&[Rule::MaxDepth(1)], &[]).unwrap();
    other.push_many(&[Push::new("near").depth(2), Push::new("far").depth(4)]).unwrap();
    target.merge_from(&["/other"]).unwrap();
    assert_eq!(states(&target, "near far"), "pending refused");
    assert_eq!(target.status("far").unwrap().reason.unwrap(), "max-depth 3");
}
