//! A host that fails as a whole. `tests/frontier/outages.rs` has the long waits.

use std::time::Duration;

use seenlog::{HostState, Options, Store};

use crate::place::*;

fn pages(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("https://a.example/{number}")).collect()
}

fn attempts(store: &Store) -> u32 {
    store.pending().unwrap().map(|entry| entry.unwrap().attempts()).sum()
}

contract! {
    fn an_unreachable_host_costs_no_attempt_and_is_probed_until_it_is_back(place) {
        let store = place.open(Options::new().max_attempts(1));
        push(&store, &pages(9));
        store.complete(lease(&store), &[]).unwrap();
        for lease in lease_ready(&store, 4) {
            assert!(store.unreachable(lease, "refused").unwrap());
        }
        let host = store.host(b"a.example").unwrap();
        assert_eq!((host.outage.is_some(), host.last_error.as_deref()), (true, Some("refused")));
        assert_eq!((counts(&store), attempts(&store)), ([8, 0, 0], 0));

        let probes = store.lease_within(9, PATIENCE).unwrap().unwrap();
        assert_eq!(probes.iter().map(|probe| probe.reason()).collect::<Vec<_>>(), [None]);
        store.complete_all(probes).unwrap();
        assert_eq!(store.host(b"a.example").unwrap().outage, None);
        assert_eq!(lease_ready(&store, 9).len(), 7);
    }

    fn a_host_whose_pages_all_fail_is_down_until_the_next_run(place) {
        let options = Options::new().max_outage(Duration::ZERO);
        let store = place.open(options.clone());
        push(&store, &pages(20));
        while let Some(leases) = store.lease_within(1, PATIENCE).unwrap() {
            leases.into_iter().for_each(|lease| assert!(store.fail(lease, "502").unwrap()));
        }
        assert_eq!(store.host(b"a.example").unwrap().state, HostState::Down);
        assert_eq!((counts(&store), store.stats().unwrap().held), ([20, 0, 0], 20));
        assert_eq!(attempts(&store), 4);
        store.close().unwrap();

        let store = place.open(options);
        while let Some(leases) = store.lease_within(1, PATIENCE).unwrap() {
            store.complete_all(leases).unwrap();
        }
        assert_eq!((counts(&store), store.stats().unwrap().done), ([0, 0, 0], 20));
    }

    fn many_hosts_that_fail_in_a_row_are_an_outage_of_the_network(place) {
        let store = place.open(Options::new().backoff(Duration::from_secs(3600)));
        push(&store, &urls(0..7));
        for lease in lease_ready(&store, 7) {
            store.fail(lease, "no route").unwrap();
        }
        assert_eq!(attempts(&store), 4);
    }

    fn a_probe_looks_past_a_run_of_bad_pages(place) {
        let store = place.open(Options::new().backoff(Duration::from_secs(3600)));
        push(&store, &pages(20));
        let in_order = urls_of(&lease_ready(&store, 20));
        for lease in lease_ready(&store, 5) {
            store.fail(lease, "404").unwrap();
        }
        assert_eq!(text(lease(&store).url()), in_order[19]);
    }

    fn the_next_run_waits_for_a_down_host_whose_only_entry_is_not_due(place) {
        let options = Options::new().max_outage(Duration::ZERO);
        let store = place.open(options.clone());
        push(&store, &pages(2));
        store.defer(lease(&store), Duration::from_secs(3600)).unwrap();
        let refused = lease(&store);
        let url = refused.url().to_vec();
        store.unreachable(refused, "refused").unwrap();
        store.drop_matching(|entry| entry.url() == url).unwrap();
        assert!(is_drained(&store));
        store.close().unwrap();

        let store = place.open(options);
        assert!(!is_drained(&store));
        assert_eq!(store.stats().unwrap().held, 0);
    }
}
