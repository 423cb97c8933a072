//! Limits, rests and rules that bind every worker of a fleet together.

use std::time::{Duration, Instant};

use seenlog::{Completion, HostChange, HostState, Options, Revisit, Rule, Store};

use super::proxy::Proxy;
use super::server::Server;
use crate::place::*;

const HOUR: Duration = Duration::from_secs(3600);

fn pages(host: &str, count: usize) -> Vec<String> {
    (0..count).map(|page| format!("https://{host}/{page}")).collect()
}

/// Runs `check` on four workers of a new fleet, on one server and on a Cluster.
fn with_workers(options: Options, check: impl Fn(&[Store; 4])) {
    for place in [Place::single(), Place::cluster()] {
        check(&[(); 4].map(|()| place.open(options.clone())));
    }
}

#[test]
fn workers_keep_one_delay_between_them() {
    let delay = Duration::from_millis(50);
    with_workers(Options::new().host_delay(delay), |workers| {
        push(&workers[0], &pages("a.example", 13));
        let work = |worker: &Store| {
            while let Some(leases) = worker.lease_within(4, PATIENCE).unwrap() {
                assert_eq!(leases.len(), 1);
                worker.complete_all(leases).unwrap();
            }
        };
        let started = Instant::now();
        std::thread::scope(|scope| {
            workers.iter().for_each(|worker| _ = scope.spawn(|| work(worker)))
        });
        assert!(started.elapsed() >= 12 * delay);
        assert_eq!(workers[1].stats().unwrap().done, 13);
    });
}

#[test]
fn workers_share_one_limit_and_one_quota() {
    with_workers(Options::new().per_host(3), |[a, b, c, d]| {
        push(a, &pages("a.example", 99));
        d.set_host(b"*", HostChange::new().quota(4)).unwrap();
        let (first, second) = (lease_ready(a, 2), lease_ready(b, 9));
        assert_eq!([first.len(), second.len(), lease_ready(c, 9).len()], [2, 1, 0]);
        assert_eq!(c.host(b"a.example").unwrap().state, HostState::Full);

        a.complete_all(first).unwrap();
        assert_eq!(drain(c).len(), 1);
        assert!(!is_drained(c));
        b.complete_all(second).unwrap();
        assert!(is_drained(c));
        assert_eq!(a.stats().unwrap().held, 95);

        for (quota, held) in [(6, 0), (3, 95)] {
            d.set_host(b"*", HostChange::new().quota(quota)).unwrap();
            assert_eq!(a.stats().unwrap().held, held);
        }
    });
}

#[test]
fn a_throttle_or_a_pause_by_one_worker_binds_the_others_at_once() {
    with_workers(Options::new(), |[a, b, c, d]| {
        push(a, &pages("a.example", 9));
        assert!(a.throttle(lease(a), HOUR).unwrap());
        assert!(lease_ready(b, 9).is_empty());
        c.set_host(b"a.example", HostChange::new().resume()).unwrap();
        assert_eq!(lease_ready(b, 9).len(), 9);
        d.set_host(b"*", HostChange::new().pause_for(HOUR)).unwrap();
        assert!(lease_ready(b, 9).is_empty());
    });
}

#[test]
fn a_rule_binds_workers_that_were_open_before_it_was_made() {
    with_workers(Options::new(), |[a, b, c, _]| {
        let trap = [Rule::Block("*/1*".into())];
        push(a, &pages("a.example", 2));
        c.change_rules(&trap, &[]).unwrap();
        let enqueued = push(a, &pages("b.example", 100));
        assert_eq!(enqueued, Vec::from_iter((0..100).map(|page| page != 1 && page / 10 != 1)));
        assert_eq!(drain(b).len(), 90);
        assert_eq!(a.rules().unwrap(), [(trap[0].clone(), 11)]);

        c.change_rules(&[], &trap).unwrap();
        // The entry that it held, and the links that it refused.
        let (freed, refused) =
            (sorted(drain(b)), pages("b.example", 100).into_iter().zip(enqueued));
        let refused = refused.filter(|&(_, is_in)| !is_in).map(|(url, _)| url);
        assert_eq!(
            (&*freed[0], &freed[1..]),
            ("https://a.example/1", &sorted(refused.collect())[..])
        );
        c.change_rules(&trap, &[]).unwrap();
        assert_eq!(a.rules().unwrap(), [(trap[0].clone(), 0)]);
    });
}

#[test]
fn rules_that_are_added_at_once_are_all_kept() {
    with_workers(Options::new(), |workers| {
        std::thread::scope(|scope| {
            for (index, worker) in workers.iter().enumerate() {
                let add = move |n| worker.change_rules(&[Rule::Block(format!("{index}/{n}"))], &[]);
                scope.spawn(move || (0..5).try_for_each(add).unwrap());
            }
        });
        assert_eq!(workers[0].rules().unwrap().len(), 20);
    });
}

#[test]
fn a_blocked_entry_uses_up_none_of_its_hosts_delay() {
    let fleet = Place::single();
    let fleet = fleet.open(Options::new().host_delay(HOUR));
    push(&fleet, &pages("a.example", 3));
    fleet.change_rules(&[Rule::Block("*/0".into())], &[]).unwrap();
    assert_eq!(drain(&fleet), ["https://a.example/1"]);
}

#[test]
fn a_change_whose_maker_was_cut_off_is_finished_by_the_workers() {
    let (server, trap) = (Server::start(&[]), [Rule::Block("*/0".into())]);
    let open = |address| Options::new().history(false).open(address).unwrap();
    let (proxy, worker) = (Proxy::start(&server), open(server.address()));
    push(&worker, &pages("a.example", 1));
    worker.change_rules(&trap, &[]).unwrap();
    assert!(is_drained(&worker));

    let maker = open(proxy.address(0));
    proxy.cut_after(1);
    maker.change_rules(&[], &trap).unwrap_err();
    assert_eq!(drain(&worker), ["https://a.example/0"]);
}

#[test]
fn a_page_that_comes_back_keeps_its_id_and_joins_the_end_of_its_queue() {
    let place = Place::single();
    let fleet = place.open(Options::new());
    push(&fleet, &pages("a.example", 2));
    let (first, at_once) =
        (lease(&fleet), Completion::new().revisit(Revisit::after(Duration::ZERO)));
    let id = first.id();
    fleet.complete_all(vec![(first, at_once)]).unwrap();
    let leases = lease_ready(&fleet, 2);
    assert_eq!(urls_of(&leases), ["https://a.example/1", "https://a.example/0"]);
    assert_eq!(leases[1].id(), id);
}

#[test]
fn on_one_server_a_value_changes_with_its_page_whichever_request_is_the_last() {
    for scripts in 0..2 {
        let server = Server::start(&[]);
        let (proxy, links) = (Proxy::start(&server), ["link"]);
        let worker = Options::new().open(proxy.address(0)).unwrap();
        push(&worker, &["page"]);
        let page = (lease(&worker), Completion::new().links(&links).value("offset", "7"));
        proxy.cut_after(scripts);
        worker.complete_all(vec![page]).unwrap_err();

        let fleet = Options::new().open(server.address()).unwrap();
        let is_done = fleet.stats().unwrap().done == 1;
        assert_eq!((is_done, fleet.value("offset").unwrap().is_some()), (scripts == 1, is_done));
        assert_eq!(contains(&fleet, &["link"]), [true]);
    }
}
