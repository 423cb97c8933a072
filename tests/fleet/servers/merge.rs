//! Moving an embedded store into a fleet.

use std::time::Duration;

use seenlog::{
    Completion, HostChange, Mode, Normalization, Options, Order, Push, Revisit, Rule, Store,
};

use super::proxy::Proxy;
use super::server::Server;
use super::{assert_says, run, stderr};
use crate::place::*;

/// A store with done, forgotten, failed, waiting and ready pages, two of them under one key.
fn crawl_in_progress() -> Place {
    let source = Place::embedded();
    let store = source.open(Options::new().normalize(Normalization::new()).order(Order::Lifo));
    insert(&store, &urls(1_000..4_000));
    store.compact().unwrap();
    store.forget_digests(&digests(&store, &urls(1_000..1_010))).unwrap();
    push(&store, &urls(0..600));
    store.park(lease(&store), "404").unwrap();
    store.defer(lease(&store), Duration::from_secs(3600)).unwrap();
    let revisit = Completion::new().revisit(Revisit::after(Duration::from_secs(3600)));
    store.complete_all(vec![(lease(&store), revisit.value("offset", "7"))]).unwrap();
    store.change_rules(&[Rule::Block("*.pdf".into()), Rule::MaxDepth(5)], &[]).unwrap();
    store.set_host(b"*", HostChange::new().quota(9_000)).unwrap();
    store.set_host(b"host1.example", HostChange::new().per_host(700)).unwrap();
    store.set_host(b"idle.example", HostChange::new().pause()).unwrap();
    let twice = [b"1", b"2"]
        .map(|payload| Push::new("again").payload(payload).priority(3).depth(2).force(true));
    store.push_many(&twice).unwrap();
    store.close().unwrap();
    source
}

/// All that a merge must carry over.
fn contents(store: &Store) -> impl PartialEq + std::fmt::Debug + use<> {
    let entries = [store.pending(), store.failed(), store.revisits()].map(|listing| {
        let describe = |e: seenlog::Entry| {
            let state =
                (e.priority(), e.depth(), e.attempts(), e.reason(), e.not_before().is_some());
            format!("{} {:?} {:?} {state:?}", text(e.url()), e.group(), e.payload())
        };
        sorted(listing.unwrap().map(|entry| describe(entry.unwrap())).collect())
    });
    let stats = store.stats().unwrap();
    let hosts =
        (store.hosts().unwrap().map(Result::unwrap).collect::<Vec<_>>(), store.host(b"*").unwrap());
    let steering =
        (hosts, store.rules().unwrap(), store.values("").map(Result::unwrap).collect::<Vec<_>>());
    (
        entries,
        steering,
        contains(store, &urls(0..5_000)),
        stats.keys,
        stats.normalization,
        stats.order,
    )
}

#[test]
fn a_merge_carries_keys_entries_rules_and_order_and_can_be_repeated() {
    let source = crawl_in_progress();
    let expected = contents(&source.open(Options::new().read_only(true)));
    for fleet in [Place::single(), Place::cluster()] {
        for _ in 0..2 {
            run(&["merge", &fleet.location, &source.location], "").success();
            assert_eq!(contents(&fleet.open(Options::new())), expected);
        }
        if fleet.has_one_order {
            let order = |place: &Place| {
                let leases = lease_ready(&place.open(Options::new()), usize::MAX);
                Vec::from_iter(leases.iter().map(|lease| text(lease.url())))
            };
            assert_eq!(order(&fleet), order(&source));
        }
    }
}

#[test]
fn a_merge_cut_short_anywhere_marks_no_page_without_its_entry_and_can_be_run_again() {
    let source = crawl_in_progress();
    let expected = contents(&source.open(Options::new().read_only(true)));
    for scripts in 0.. {
        let server = Server::start(&[]);
        let proxy = Proxy::start(&server);
        proxy.cut_after(scripts);
        if run(&["merge", &proxy.address(0), &source.location], "").try_success().is_ok() {
            assert!(scripts > 5 && !proxy.has_lost_the_reply());
            break;
        }
        let fleet = Options::new().open(server.address()).unwrap();
        let (pages, entries) = (
            urls(0..600),
            [fleet.pending(), fleet.failed(), fleet.revisits()].map(listed).concat(),
        );
        for (page, seen) in pages.iter().zip(contains(&fleet, &pages)) {
            assert_eq!(seen, entries.contains(page), "{page} after {scripts} scripts");
        }
        run(&["merge", &server.address(), &source.location], "").success();
        assert_eq!(contents(&fleet), expected);
    }
}

#[test]
fn a_page_that_the_fleet_has_seen_is_not_queued_again() {
    let (source, fleet) = (Place::embedded(), Place::single());
    run(&["push", &source.location], "done\nqueued\nnew\n").success();
    run(&["push", &fleet.location], "queued\n").success();
    run(&["dedup", &fleet.location], "done\n").success();
    run(&["merge", &fleet.location, &source.location], "").success();
    assert_eq!(listed(fleet.open(Options::new()).pending()), ["new", "queued"]);
}

#[test]
fn a_store_that_a_fleet_cannot_hold_is_refused_by_name_before_anything_moves() {
    let (plain, fleet) = (Place::embedded(), Place::single());
    run(&["dedup", &plain.location], "a\n").success();
    for (options, name) in [
        (Options::new().mode(Mode::Bitmap).capacity(1_000), "bitmap"),
        (Options::new().expire_after(Duration::from_secs(60)), "expir"),
        (Options::new().normalize(Normalization::new()), "normali"),
        (Options::new().key_scheme("fingerprint"), "key scheme"),
    ] {
        let odd = Place::embedded();
        odd.open(options).close().unwrap();
        let refusal =
            run(&["merge", &fleet.location, &plain.location, &odd.location], "").failure();
        assert_says(stderr(&refusal), name);
        run(&["stats", &fleet.location], "").code(1);
    }
    run(&["dedup", &fleet.location, "--normalize"], "").success();
    assert_says(
        stderr(&run(&["merge", &fleet.location, &plain.location], "").failure()),
        "normali",
    );
}

#[test]
fn a_host_that_is_down_in_the_folder_is_tried_at_once_by_the_fleet() {
    let source = Place::embedded();
    let store = source.open(Options::new().max_outage(Duration::ZERO));
    push(&store, &["http://a/1", "http://a/2"]);
    store.unreachable(lease(&store), "refused").unwrap();
    store.close().unwrap();

    let (fleet, busy) = (Place::single(), Place::single());
    run(&["merge", &fleet.location, &source.location], "").success();
    let store = fleet.open(Options::new());
    assert_eq!(store.stats().unwrap().held, 2);
    assert_eq!(lease_ready(&store, 9).len(), 1);

    // This fleet has heard from the host since.
    let store = busy.open(Options::new());
    push(&store, &["http://a/3"]);
    drain(&store);
    run(&["merge", &busy.location, &source.location], "").success();
    assert_eq!(lease_ready(&store, 9).len(), 2);
}
