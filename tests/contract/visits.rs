//! The id of a visit: the same for each repeat, and different between visits.

use std::collections::BTreeSet;
use std::time::Duration;

use seenlog::{Completion, Options, Push, Revisit, Store, VisitId};

use crate::place::*;

const PAGE: &str = "https://a.example/";

fn options() -> Options {
    Options::new().backoff(Duration::ZERO)
}

fn with_revisit() -> Completion<'static> {
    Completion::new().revisit(Revisit::after(Duration::ZERO))
}

fn visit(store: &Store, completion: Completion) -> VisitId {
    let lease = lease(store);
    let id = lease.visit_id();
    store.complete_with(lease, completion).unwrap();
    id
}

fn listed_ids(store: &Store) -> BTreeSet<VisitId> {
    let lists = [store.pending(), store.failed(), store.revisits()].map(Result::unwrap);
    lists.into_iter().flatten().map(|entry| entry.unwrap().visit_id()).collect()
}

/// Puts the one entry through every setback and a kill.
fn repeat(place: &Place, store: Store) -> (Store, VisitId) {
    let id = listed_ids(&store).pop_first().unwrap();
    let same = |store: &Store| {
        let lease = lease(store);
        assert_eq!(lease.visit_id(), id);
        lease
    };
    drop(same(&store));
    store.fail(same(&store), "once").unwrap();
    store.defer(same(&store), Duration::ZERO).unwrap();
    store.park(same(&store), "for good").unwrap();
    assert_eq!(store.retry_failed().unwrap(), 1);
    compact(&store);
    let out = same(&store);
    place.kill(store);
    drop(out);
    let store = place.open(options());
    drop(same(&store));
    (store, id)
}

contract! {
    fn a_first_visit_follows_from_its_key_alone(place) {
        let store = place.open(options());
        store.push_many(&[Push::new(PAGE).after(Duration::from_secs(3600))]).unwrap();
        let id = listed_ids(&store).pop_first().unwrap();
        assert_eq!(id.to_string(), store.digests(&[PAGE])[0].to_string());
    }

    fn each_kind_of_visit_is_new_and_keeps_its_id_through_setbacks(place) {
        let (mut store, mut ids) = (place.open(options()), BTreeSet::new());
        push(&store, &[PAGE]);
        for next in ["revisit", "revisit", "force", "force", "revisit", "forget", "forget", "revisit", "none"] {
            let id;
            (store, id) = repeat(place, store);
            assert!(ids.insert(id), "visit {} has an earlier one's id", ids.len());
            let completion = if next == "revisit" { with_revisit() } else { Completion::new() };
            assert_eq!(visit(&store, completion), id);
            if next == "forget" {
                store.forget(PAGE).unwrap();
                compact(&store);
                place.kill(store);
                store = place.open(options());
            }
            store.push_many(&[Push::new(PAGE).force(next == "force")]).unwrap();
        }
        assert_eq!(store.values("").count(), 0);
    }

    fn forced_pushes_in_one_call_are_visits_of_their_own(place) {
        let store = place.open(options());
        store.push_many(&[Push::new(PAGE), Push::new(PAGE).force(true), Push::new(PAGE).force(true)]).unwrap();
        assert_eq!(listed_ids(&store).len(), 3);
    }

    fn a_push_after_a_forget_keeps_all_its_fields(place) {
        let store = place.open(options());
        let page = Push::new(PAGE).key("key").group("team").payload("note").depth(4);
        store.push_many(&[page]).unwrap();
        let first = visit(&store, Completion::new());
        store.forget("key").unwrap();
        store.push_many(&[page]).unwrap();
        let again = lease(&store);
        assert_eq!((again.url(), again.payload(), again.depth()), (PAGE.as_bytes(), &b"note"[..], 4));
        assert_eq!(&*again.group(), b"team");
        assert_ne!(again.visit_id(), first);
    }

    fn a_merge_keeps_the_ids_and_knows_what_was_forgotten(place) {
        let source = Place::embedded();
        let other = source.open(options());
        push(&other, &[PAGE]);
        let forgotten = visit(&other, Completion::new());
        push(&other, &["http://b/revisited"]);
        visit(&other, Completion::new().revisit(Revisit::after(Duration::from_secs(3600))));
        other.push_many(&[Push::new("http://b/parked").force(true)]).unwrap();
        other.park(lease(&other), "gone").unwrap();
        other.push_many(&[Push::new("http://b/later").after(Duration::from_secs(3600))]).unwrap();
        push(&other, &["http://b/first"]);
        other.forget(PAGE).unwrap();
        let ids = listed_ids(&other);
        other.close().unwrap();

        // A client of a shared folder does not merge.
        Store::open(&place.location).unwrap().merge_from(&[&source.location]).unwrap();
        let store = place.open(options());
        assert_eq!((listed_ids(&store), ids.len()), (ids, 4));
        assert_eq!(push(&store, &[PAGE]), [true]);
        assert!(!listed_ids(&store).contains(&forgotten));
    }
}

#[cfg(feature = "server-tests")]
#[test]
fn a_server_that_loads_an_old_dump_reuses_no_revisits_id() {
    let server = server::Server::start(&[]);
    let store = options().open(server.address()).unwrap();
    push(&store, &[PAGE]);
    let dump = |key: String| (server.ask::<Vec<u8>>(&["DUMP", &key]), key);
    let dump: Vec<_> = server.ask::<Vec<String>>(&["KEYS", "*"]).into_iter().map(dump).collect();
    let [first, second] = [(); 2].map(|()| visit(&store, with_revisit()));

    server.ask::<()>(&["FLUSHALL"]);
    for (bytes, key) in dump {
        redis::cmd("RESTORE").arg((key, 0, bytes)).exec(&mut server.connect()).unwrap();
    }
    assert_eq!(visit(&store, with_revisit()), first);
    assert_ne!(visit(&store, with_revisit()), second);
}
