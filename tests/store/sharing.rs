//! Several handles on one folder, and the passing of the writer's role between them.

use std::collections::BTreeSet;
use std::time::Duration;

use seenlog::{Error, HostState, Lease, Options, Order, Push, Store};

use crate::{push_all, ready, scratch, share, tiny, urls, wait_until};

fn urls_of(leases: &[Lease]) -> BTreeSet<&[u8]> {
    leases.iter().map(|lease| lease.url()).collect()
}

#[test]
fn a_client_keeps_its_leases_when_the_writer_ends_or_crashes() {
    for (order, crashes) in [(Order::Fifo, false), (Order::Fifo, true), (Order::Lifo, true)] {
        let (_guard, path) = scratch();
        let writer = share(&path, tiny().order(order));
        let clients = [(); 2].map(|()| share(&path, tiny()));
        push_all(&writer, &urls(0..300));
        let (lost, held) = (ready(&writer, 10), clients.each_ref().map(|it| ready(it, 120)));
        // Under LIFO these bury the leased rows.
        push_all(&writer, &urls(300..600));
        if crashes { writer.abort() } else { writer.close() }.unwrap();

        // Nobody has made a call, so the clients have noticed by themselves.
        wait_until(|| Store::open_read_only(&path).unwrap().stats().unwrap().leased == 240);
        let rest = ready(&clients[0], 1000);
        assert_eq!(rest.len(), 360);
        assert!(urls_of(&rest).is_superset(&urls_of(&lost)));
        for (client, leases) in clients.iter().zip(held) {
            assert!(urls_of(&rest).is_disjoint(&urls_of(&leases)));
            client.complete_all(leases).unwrap();
        }
        let stats = clients[1].stats().unwrap();
        assert_eq!((stats.done, stats.leased, stats.pending), (240, 360, 0));
        drop((rest, clients));
        assert!(seenlog::verify(&path).unwrap().damage.is_empty());
    }
}

#[test]
fn take_overs_make_no_suspect_of_a_live_clients_pages() {
    let (_guard, path) = scratch();
    let writer = share(&path, Options::new());
    push_all(&writer, &urls(0..3));
    let crashing = share(&path, Options::new());
    let _lost = ready(&crashing, 3);
    crashing.abort().unwrap();
    let client = share(&path, Options::new());
    let held = ready(&client, 3);
    writer.abort().unwrap();
    assert!(held.iter().all(|lease| client.renew(lease).unwrap()));
    // Three crashes make a suspect. With this one, two have been the pages' own.
    let heir = share(&path, Options::new());
    client.abort().unwrap();
    wait_until(|| heir.stats().unwrap().leased == 0);
    assert_eq!(ready(&heir, 3).len(), 3, "suspects would go out one at a time");
}

#[test]
fn a_take_over_parks_only_a_page_that_the_dead_writer_held() {
    for is_clients in [true, false] {
        let (_guard, path) = scratch();
        for _ in 0..4 {
            let store = Store::open(&path).unwrap();
            store.push("suspect").unwrap();
            let _out = store.lease().unwrap().unwrap();
            store.abort().unwrap();
        }
        let (writer, client) = (share(&path, Options::new()), share(&path, Options::new()));
        let held = ready(if is_clients { &client } else { &writer }, 1);
        writer.abort().unwrap();
        assert_eq!(client.stats().unwrap().failed, u64::from(!is_clients));
        assert_eq!(client.renew(&held[0]).unwrap(), is_clients);
    }
}

#[test]
fn a_page_that_crashes_each_client_is_parked_and_the_page_beside_it_is_not() {
    let (_guard, path) = scratch();
    let writer = Store::open(&path).unwrap();
    writer.push(Push::new("poison").priority(1)).unwrap();
    for round in 0..5 {
        if round == 3 {
            writer.push("innocent").unwrap();
        }
        let client = share(&path, Options::new());
        let leases = ready(&client, 2);
        assert_eq!((leases[0].url(), leases.len()), (&b"poison"[..], 1 + round / 3));
        client.abort().unwrap();
    }
    assert_eq!(writer.failed().unwrap().next().unwrap().unwrap().url(), b"poison");
    assert_eq!(writer.lease().unwrap().unwrap().url(), b"innocent");
}

#[test]
fn the_strictest_limit_on_a_host_binds_every_handle_while_its_own_is_open() {
    let (_guard, path) = scratch();
    let writer = share(&path, Options::new().per_host(3));
    push_all(&writer, &Vec::from_iter((0..9).map(|n| format!("http://a.example/{n}"))));
    let (strict, lax) = (share(&path, Options::new().per_host(2)), share(&path, Options::new()));
    let mut held = ready(&writer, 1);
    let second = ready(&lax, 9);
    assert_eq!((second.len(), ready(&strict, 9).len(), ready(&writer, 9).len()), (1, 0, 0));
    assert_eq!(lax.host(b"a.example").unwrap().state, HostState::Full);

    // The limit counts a lease that has come through a take-over.
    held.clear();
    writer.abort().unwrap();
    wait_until(|| strict.stats().unwrap().leased == 1 && lax.renew(&second[0]).unwrap());
    held = ready(&strict, 9);
    assert_eq!(held.len(), 1);
    strict.close().unwrap();
    wait_until(|| ready(&lax, 9).len() == 8);
}

#[test]
fn each_client_has_its_own_attempts_and_lease_time() {
    let (_guard, path) = scratch();
    let hasty = Options::new().lease_timeout(Duration::from_nanos(1)).backoff(Duration::MAX);
    let writer = hasty.open(&path).unwrap();
    let client = share(&path, Options::new().max_attempts(1));
    push_all(&client, &["a", "b"]);
    let (patient, late) = (ready(&client, 1).remove(0), writer.lease().unwrap().unwrap());
    assert!(!writer.renew(&late).unwrap());
    assert!(client.fail(patient, "no").unwrap());
    assert_eq!(
        Vec::from_iter(client.failed().unwrap().map(|it| it.unwrap().url().to_vec())),
        [b"a"]
    );
}

#[test]
fn more_waiting_threads_than_connections_leave_room_to_complete() {
    let (_guard, path) = scratch();
    let (_writer, client) = (Store::open(&path).unwrap(), share(&path, Options::new()));
    push_all(&client, &["0"]);
    let crawl = |store: &Store| {
        while let Some(mut leases) = store.lease_within(1, Duration::MAX).unwrap() {
            let next = str::from_utf8(leases[0].url()).unwrap().parse::<u32>().unwrap() + 1;
            store.complete(leases.remove(0), &[(next % 100).to_string()]).unwrap();
        }
    };
    std::thread::scope(|scope| (0..40).for_each(|_| drop(scope.spawn(|| crawl(&client)))));
    assert_eq!(client.stats().unwrap().done, 100);
}

#[test]
fn a_writer_that_does_not_listen_is_named_and_can_still_be_read() {
    let (_guard, path) = scratch();
    let writer = Options::new().listen(false).open(&path).unwrap();
    writer.push("a").unwrap();
    let refusal = Options::new().shared(true).open(&path).err().unwrap();
    assert!(matches!(refusal, Error::Locked { is_unreachable: true, .. }), "{refusal}");
    assert_eq!(share(&path, Options::new().read_only(true)).stats().unwrap().pending, 1);
}

#[test]
fn a_shared_reader_follows_the_writer_and_changes_nothing() {
    let (_guard, path) = scratch();
    let writer = Store::open(&path).unwrap();
    let reader = share(&path, Options::new().read_only(true));
    writer.push("a").unwrap();
    assert_eq!(reader.stats().unwrap(), writer.stats().unwrap());
    assert!(matches!(reader.push_many(&[Push::new("b")]), Err(Error::ReadOnly { .. })));
    writer.close().unwrap();
    assert_eq!(reader.stats().unwrap().pending, 1);
    Store::open(&path).expect("a reader takes no lock");
}

#[test]
fn a_client_neither_makes_nor_takes_another_store_in_its_folders_place() {
    for is_replaced in [false, true] {
        let (guard, path) = scratch();
        let (writer, client) = (Store::open(&path).unwrap(), share(&path, Options::new()));
        std::fs::rename(&path, guard.path().join("moved")).unwrap();
        let other = is_replaced.then(|| Store::open(&path).unwrap());
        assert!(matches!(client.push_many(&[Push::new("a")]), Err(Error::Replaced { .. })));
        drop(writer);
        assert!(matches!(client.push_many(&[Push::new("a")]), Err(Error::Replaced { .. })));
        assert_eq!(path.exists(), is_replaced);
        if let Some(other) = other {
            assert_eq!(other.stats().unwrap().keys, 0);
            share(&path, Options::new()).push("it has kept its socket").unwrap();
        }
    }
}

#[test]
fn a_store_stays_open_until_its_last_clone_has_gone() {
    let (_guard, path) = scratch();
    let store = Store::open(&path).unwrap();
    let clone = store.clone();
    store.close().unwrap();
    assert!(clone.push(String::from("a")).unwrap());
    assert!(matches!(Store::open(&path), Err(Error::Locked { .. })));
    clone.close().unwrap();
    assert!(Store::open(&path).unwrap().contains("a").unwrap());
}
