//! What is particular to the export and the import of a fleet. tests/contract has the rest.

use std::io::{self, Write};
use std::time::Duration;

use seenlog::{Completion, Options, Push, Store, UrlState};

use super::proxy::Proxy;
use super::server::Server;
use super::{assert_says, run, stderr};
use crate::place::*;

const SEEDS: usize = 2_000;

/// Each seed has one link, which the order puts before every seed.
fn crawl(store: &Store, pages: usize) -> usize {
    let leases = store.lease_within(pages, Duration::ZERO).unwrap().unwrap_or_default();
    let (count, urls) = (leases.len(), urls_of(&leases));
    let urls =
        Vec::from_iter(urls.iter().map(|url| url.trim_end_matches("/link").to_owned() + "/link"));
    let links = Vec::from_iter(urls.iter().map(|url| [Push::new(url).priority(-1)]));
    let completions = links.iter().map(|links| Completion::new().links(links));
    store.complete_all(leases.into_iter().zip(completions).collect()).unwrap();
    count
}

/// An output that shows each piece to a function, which may change the fleet.
struct Busy<F>(F, Vec<u8>);

impl<F: FnMut(String)> Write for Busy<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0(text(bytes));
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn the_export_of_a_fleet_that_is_being_crawled_loses_no_page() {
    for first_kind in ["seenlog", "history"] {
        let (fleet, folder, seeds) = (Place::single(), Place::embedded(), urls(0..SEEDS));
        let store = fleet.open(Options::new().capacity(10_000));
        store
            .push_many(&Vec::from_iter(seeds.iter().map(|it| Push::new(it).priority(-2))))
            .unwrap();
        let mut has_begun = false;
        let go_on = |piece: String| {
            has_begun |= piece.contains(&format!(r#"{{"{first_kind}":"#));
            (0..3).filter(|_| has_begun).for_each(|_| _ = crawl(&store, 150));
        };
        let mut output = Busy(go_on, Vec::new());
        store.export(&mut output).unwrap();
        assert_says(text(&output.1), r#""unsettled":true"#);

        Options::new().import(&folder.location, &output.1[..]).unwrap();
        let copy = folder.open(Options::new());
        while crawl(&copy, 1_000) > 0 {}
        for page in seeds.iter().flat_map(|seed| [seed.clone(), format!("{seed}/link")]) {
            assert_eq!(copy.status(&page).unwrap().state, UrlState::Done, "{page}");
        }
    }
}

#[test]
fn an_entry_that_is_moved_during_the_export_is_there_once_and_whole() {
    let raise = |store: &Store| {
        urls(0..SEEDS).iter().for_each(|url| assert!(store.set_priority(url, 1).unwrap()));
    };
    let park = |store: &Store| {
        while let Some(lease) = store.lease().unwrap() {
            store.park(lease, "gone").unwrap();
        }
    };
    for change in [raise, park] {
        let (fleet, folder, seeds) = (Place::single(), Place::embedded(), urls(0..SEEDS));
        let store = fleet.open(Options::new().capacity(10_000));
        let payloads = Vec::from_iter(seeds.iter().map(|url| url.repeat(40)));
        let pushes = seeds.iter().zip(&payloads).map(|(url, it)| Push::new(url).payload(it));
        store.push_many(&Vec::from_iter(pushes)).unwrap();
        let mut change = Some(change);
        let once = |piece: String| {
            change
                .take_if(|_| piece.contains(r#"{"entry":"#))
                .into_iter()
                .for_each(|it| it(&store));
        };
        let mut output = Busy(once, Vec::new());
        store.export(&mut output).unwrap();

        Options::new().import(&folder.location, &output.1[..]).unwrap();
        let copy = folder.open(Options::new());
        let mut copied = Vec::new();
        for (list, state) in
            [(copy.pending(), UrlState::Pending), (copy.failed(), UrlState::Failed)]
        {
            for entry in list.unwrap().map(Result::unwrap) {
                assert_eq!(copy.status(entry.url()).unwrap().state, state);
                copied.push(text(entry.payload()));
            }
        }
        assert_eq!(copied.len(), SEEDS);
        assert!(sorted(copied) == sorted(payloads));
        assert_eq!(contains(&copy, &seeds), [true; SEEDS]);
    }
}

#[test]
fn without_a_history_it_is_refused() {
    let fleet = Place::single();
    let store = fleet.open(Options::new().history(false).capacity(10_000));
    push(&store, &urls(0..SEEDS));
    let output = Busy(|_| _ = crawl(&store, 400), Vec::new());
    assert_says(store.export(output).unwrap_err(), "--pause");
    store.export(io::sink()).unwrap();
}

#[test]
fn bare_fingerprints_move_between_one_server_and_a_cluster_and_need_a_new_fleet() {
    let places = [Place::cluster(), Place::single(), Place::cluster()];
    let source = places[0].open(Options::new().capacity(50_000));
    insert(&source, &urls(0..500));
    let export = |place: &Place| text(&run(&["export", &place.location], "").get_output().stdout);
    for [from, to] in [[0, 1], [1, 2]] {
        run(&["import", &places[to].location], &export(&places[from])).success().stderr("");
        let copy = places[to].open(Options::new());
        assert_eq!(contains(&copy, &urls(0..600)), Vec::from_iter((0..600).map(|key| key < 500)));
        assert_eq!(
            (copy.stats().unwrap().keys, copy.stats().unwrap().capacity),
            (500, Some(50_000))
        );
    }

    let (old, lines) = (places[1].another(), export(&places[0]));
    let refusal = run(&["import", &old.location, "--capacity", "9M"], &lines).failure();
    assert_says(stderr(&refusal), "leave it out");
    let store = old.open(Options::new());
    assert_says(stderr(&run(&["import", &old.location], &lines).failure()), "name a new fleet");
    assert_eq!(store.stats().unwrap().keys, 0);
}

#[test]
fn an_import_cut_short_anywhere_can_be_run_again() {
    let source = Place::single();
    let store = source.open(Options::new().capacity(1_000));
    insert(&store, &urls(100..200));
    push(&store, &urls(0..20));
    crawl(&store, 5);
    let lines = text(&run(&["export", &source.location], "").get_output().stdout);
    let contents = |store: &Store| {
        let history = store.history().unwrap().map(Result::unwrap);
        let history = history.map(|it| format!("{:?}", (it.url, it.state, it.time, it.via)));
        (listed(store.pending()), sorted(history.collect()), contains(store, &urls(0..300)))
    };
    for scripts in 0.. {
        let server = Server::start(&[]);
        let proxy = Proxy::start(&server);
        proxy.cut_after(scripts);
        if run(&["import", &proxy.address(0)], &lines).try_success().is_ok() {
            assert!(scripts > 5 && !proxy.has_lost_the_reply());
            break;
        }
        run(&["import", &server.address()], &lines).success();
        assert_eq!(contents(&Store::open(server.address()).unwrap()), contents(&store));
    }
}
