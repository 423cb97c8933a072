//! The index by which a key keeps one revisit.

use std::time::Duration;

use seenlog::{Completion, Options, Push, Revisit, Store};

use super::run;
use super::server::Server;
use crate::place::*;

const DAY: Duration = Duration::from_secs(86_400);
const INDEX: &str = "seenlog:{0}:test:revisit-keys";

/// The payload is too long to stay in its entry.
fn visit(store: &Store, after: Duration) {
    store.push_many(&[Push::new("page").payload(&[7; 600]).force(true)]).unwrap();
    let again = Completion::new().revisit(Revisit::after(after));
    store.complete_all(vec![(lease(store), again)]).unwrap();
}

/// Until its revisit is due the crawl is drained, which only `follow` waits through.
fn finish_next(store: &Store, completion: impl Fn() -> Completion<'static>) {
    let lease = store.follow(PATIENCE).unwrap().expect("no revisit became due");
    store.complete_all(vec![(lease, completion())]).unwrap();
}

#[test]
fn a_revisit_that_is_replaced_dropped_or_ended_leaves_nothing_behind() {
    let server = Server::start(&[]);
    let store = Options::new().open(server.address()).unwrap();
    let fields = || [INDEX, "seenlog:{0}:test:large"].map(|key| server.ask::<u64>(&["HLEN", key]));
    (0..2).for_each(|_| visit(&store, DAY));
    assert_eq!(fields(), [1, 1]);
    assert_eq!(store.drop_matching(|_| true).unwrap(), 1);
    assert_eq!(fields(), [0, 0]);
    visit(&store, Duration::from_millis(1));
    finish_next(&store, Completion::new);
    assert_eq!(fields(), [0, 0]);
}

#[test]
fn a_second_revisit_that_the_index_lacks_goes_when_it_has_had_its_turn() {
    let server = Server::start(&[]);
    let store = Options::new().open(server.address()).unwrap();
    store.push_many(&[Push::new("page")]).unwrap();
    let slow = lease(&store);
    visit(&store, Duration::from_millis(1));
    server.ask::<()>(&["DEL", INDEX]);
    let again = || Completion::new().revisit(Revisit::after(DAY));
    store.complete_all(vec![(slow, again())]).unwrap();
    assert_eq!(store.stats().unwrap().revisits, 2);
    finish_next(&store, again);
    assert_eq!(store.stats().unwrap().revisits, 1);
}

#[test]
fn a_merged_revisit_is_replaced_and_a_merged_first_visit_is_not() {
    let source = Place::embedded();
    let store = source.open(Options::new());
    store.push_many(&[Push::new("page").after(DAY)]).unwrap();
    visit(&store, DAY);
    store.close().unwrap();
    for fleet in [Place::single(), Place::cluster()] {
        run(&["merge", &fleet.location, &source.location], "").success();
        let store = fleet.open(Options::new());
        assert_eq!(store.stats().unwrap().revisits, 2);
        visit(&store, DAY);
        assert_eq!(store.stats().unwrap().revisits, 2);
    }
}
