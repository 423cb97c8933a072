//! Each host's settings, counts and rests.

use std::time::{Duration, Instant, SystemTime};

use seenlog::{Error, GroupBy, Host, HostChange, HostState, Options, Push, Store};

use crate::place::*;

const HOUR: Duration = Duration::from_secs(3600);

fn pages(host: &str, count: usize) -> Vec<String> {
    (0..count).map(|page| format!("https://{host}/{page}")).collect()
}

fn host(store: &Store, name: &str) -> Host {
    store.host(name.as_bytes()).unwrap()
}

fn set(store: &Store, name: &str, change: HostChange) -> Host {
    store.set_host(name.as_bytes(), change).unwrap()
}

fn hosts_of(urls: Vec<String>) -> Vec<String> {
    sorted(urls.iter().map(|url| url.split('/').nth(2).unwrap().to_owned()).collect())
}

fn is_about_an_hour_away(time: Option<SystemTime>) -> bool {
    let left = time.and_then(|time| time.duration_since(SystemTime::now()).ok());
    left.is_some_and(|left| HOUR - PATIENCE < left && left <= HOUR + Duration::from_secs(1))
}

contract! {
    fn hosts_are_counted_and_listed_with_most_pending_first(place) {
        let store = place.open(Options::new());
        push(&store, &pages("a.example", 4));
        store.complete(lease(&store), &[]).unwrap();
        store.park(lease(&store), "status 404").unwrap();
        let _out = lease(&store);
        push(&store, &[pages("c.example", 3), pages("b.example", 3)].concat());

        let hosts = store.hosts().unwrap().map(Result::unwrap).collect::<Vec<_>>();
        let counts = hosts.iter().map(|host| (&*host.name, [host.pending, host.leased, host.done, host.failed]));
        assert_eq!(Vec::from_iter(counts), [("b.example", [3, 0, 0, 0]), ("c.example", [3, 0, 0, 0]), ("a.example", [1, 1, 1, 1])]);
        assert_eq!(hosts[2].last_error.as_deref(), Some("status 404"));
        let (stats, all) = (store.stats().unwrap(), host(&store, "*"));
        assert_eq!((stats.done, stats.hosts), (1, 3));
        assert_eq!([all.pending, all.leased, all.done, all.failed], [7, 1, 1, 1]);
    }

    fn a_host_is_one_however_it_is_spelled(place) {
        let store = place.open(Options::new().per_host(1));
        push(&store, &["https://a.example/1", "https://a.example./2", "https://%61.example/3", "http://A.EXAMPLE:81/4"]);
        assert_eq!(store.hosts().unwrap().count(), 1);
        for name in ["a.example", "A.example.", "a.example:8080", "https://%41.example/page"] {
            assert_eq!(host(&store, name).pending, 4, "{name}");
        }
        assert_eq!(lease_ready(&store, 9).len(), 1);
        for name in ["", "*.example", "a.example, b.example"] {
            let refusal = store.set_host(name.as_bytes(), HostChange::new().pause());
            assert!(matches!(refusal, Err(Error::Invalid { what: "host", .. })), "{name}");
        }
    }

    fn a_store_can_group_by_registered_domain(place) {
        let store = place.open(Options::new().group_by(GroupBy::Domain));
        push(&store, &["https://www.a.co.uk/", "https://a.co.uk/", "https://shop.b.co.uk/", "http://192.0.2.1/"]);
        store.push_many(&[Push::new("https://x.a.co.uk/").group("Mine")]).unwrap();
        let hosts = store.hosts().unwrap().map(Result::unwrap).collect::<Vec<_>>();
        let counts = Vec::from_iter(hosts.iter().map(|host| (&*host.name, host.pending)));
        assert_eq!(counts, [("a.co.uk", 2), ("192.0.2.1", 1), ("Mine", 1), ("b.co.uk", 1)]);
        assert_eq!(set(&store, "img.a.co.uk", HostChange::new().pause()).pending, 2);
        assert_eq!(set(&store, "Mine", HostChange::new().pause()).pending, 1);
        assert_eq!(drain(&store).len(), 2);
        store.close().unwrap();
        let refusal = place.refusal(Options::new().group_by(GroupBy::Host));
        assert!(matches!(refusal, Error::Mismatch { setting: "group-by", .. }), "{refusal}");
        assert_eq!(place.open(Options::new()).stats().unwrap().group_by, GroupBy::Domain);
    }

    fn a_hosts_own_setting_wins_over_the_runs_and_that_over_the_default(place) {
        let store = place.open(Options::new());
        set(&store, "*", HostChange::new().per_host(1));
        assert_eq!(set(&store, "a.example", HostChange::new().per_host(3)).per_host, Some(3));
        push(&store, &[pages("a.example", 5), pages("b.example", 5)].concat());
        let leased = |store: &Store| hosts_of(urls_of(&lease_ready(store, 99)));
        assert_eq!(leased(&store), ["a.example", "a.example", "a.example", "b.example"]);
        store.close().unwrap();

        let store = place.open(Options::new().per_host(2));
        assert_eq!(leased(&store), ["a.example", "a.example", "a.example", "b.example", "b.example"]);
        assert_eq!(set(&store, "a.example", HostChange::new().reset()).per_host, None);
        assert_eq!(leased(&store), ["a.example", "a.example", "b.example", "b.example"]);
        assert!(store.set_host(b"a.example", HostChange::new().per_host(0)).is_err());
    }

    fn a_quota_caps_the_pages_done_until_it_is_raised(place) {
        let store = place.open(Options::new());
        set(&store, "*", HostChange::new().quota(2));
        push(&store, &pages("a.example", 5));
        let leases = lease_ready(&store, 99);
        assert_eq!(leases.len(), 2);
        store.complete_all(leases).unwrap();
        assert!(store.lease_within(1, PATIENCE).unwrap().is_none());
        assert_eq!(host(&store, "a.example").state, HostState::AtQuota);
        assert_eq!((counts(&store), store.stats().unwrap().held), ([3, 0, 0], 3));

        set(&store, "a.example", HostChange::new().quota(4));
        assert_eq!(drain(&store).len(), 2);
        assert!(is_drained(&store));
    }

    fn a_page_that_is_replaced_counts_neither_as_done_nor_against_the_quota(place) {
        let store = place.open(Options::new());
        set(&store, "*", HostChange::new().quota(1));
        push(&store, &pages("a.example", 1));
        let (lease, target) = (lease_ready(&store, 1).remove(0), [seenlog::Push::new("https://a.example/new")]);
        store.complete_all(vec![(lease, seenlog::Completion::new().links(&target).replaced())]).unwrap();
        place.kill(store);

        let store = place.open(Options::new());
        assert_eq!((counts(&store), store.stats().unwrap().done), ([1, 0, 0], 0));
        assert_eq!(drain(&store).len(), 1);
        assert_eq!(host(&store, "a.example").done, 1);
    }

    fn a_pause_outlives_a_kill_and_holds_no_other_host(place) {
        let store = place.open(Options::new());
        set(&store, "a.example", HostChange::new().pause());
        set(&store, "b.example", HostChange::new().pause_for(HOUR));
        push(&store, &[pages("a.example", 2), pages("b.example", 1), pages("c.example", 1)].concat());
        place.kill(store);

        let store = place.open(Options::new());
        assert_eq!(hosts_of(drain(&store)), ["c.example"]);
        let (a, b) = (host(&store, "a.example"), host(&store, "b.example"));
        assert_eq!((a.state, a.until, b.state), (HostState::Paused, None, HostState::Paused));
        assert!(is_about_an_hour_away(b.until) && !is_drained(&store));
        set(&store, "b.example", HostChange::new().resume());
        assert_eq!(hosts_of(drain(&store)), ["b.example"]);
        assert!(is_drained(&store));
    }

    fn the_whole_crawl_can_be_paused(place) {
        let store = place.open(Options::new());
        push(&store, &urls(0..5));
        assert_eq!(set(&store, "*", HostChange::new().pause()).state, HostState::Paused);
        assert!(is_drained(&store));
        assert_eq!(store.stats().unwrap().held, 5);
        let start = Instant::now();
        set(&store, "*", HostChange::new().pause_for(Duration::from_millis(200)));
        drop(lease(&store));
        assert!(start.elapsed() >= Duration::from_millis(199));
    }

    fn a_throttle_rests_the_whole_host_at_no_cost_and_across_a_kill(place) {
        let store = place.open(Options::new());
        push(&store, &pages("a.example", 3));
        assert!(store.throttle(lease(&store), HOUR).unwrap());
        push(&store, &pages("b.example", 2));
        place.kill(store);

        let store = place.open(Options::new());
        assert_eq!(hosts_of(drain(&store)), ["b.example", "b.example"]);
        let rested = host(&store, "a.example");
        assert_eq!((rested.state, rested.pending), (HostState::Resting, 3));
        assert!(is_about_an_hour_away(rested.until) && !is_drained(&store));
        set(&store, "a.example", HostChange::new().resume());
        let attempts = lease_ready(&store, 9).into_iter().map(|lease| lease.attempts());
        assert_eq!(Vec::from_iter(attempts), [0, 0, 0]);
    }

    fn a_delay_outlives_a_kill_and_a_shorter_one_holds_at_once(place) {
        let store = place.open(Options::new());
        set(&store, "a.example", HostChange::new().delay(HOUR));
        push(&store, &pages("a.example", 3));
        assert_eq!(drain(&store).len(), 1);
        place.kill(store);

        let store = place.open(Options::new());
        assert!(lease_ready(&store, 1).is_empty());
        assert!(is_about_an_hour_away(host(&store, "a.example").until));
        set(&store, "a.example", HostChange::new().delay(Duration::ZERO));
        assert_eq!(drain(&store).len(), 2);
    }

    fn a_page_that_was_not_asked_for_costs_its_host_no_delay(place) {
        let store = place.open(Options::new());
        set(&store, "a.example", HostChange::new().delay(HOUR));
        push(&store, &pages("a.example", 4));
        for _ in 0..2 {
            let lease = lease_ready(&store, 9).pop().unwrap();
            store.complete_with(lease, seenlog::Completion::new().unasked()).unwrap();
        }
        assert_eq!(drain(&store).len(), 1);
        assert_eq!(host(&store, "a.example").done, 3);
    }

    fn a_host_that_keeps_failing_rests_and_is_then_probed(place) {
        let store = place.open(Options::new().rest_after_failures(2).backoff(Duration::ZERO));
        push(&store, &pages("a.example", 9));
        for lease in lease_ready(&store, 4) {
            store.fail(lease, "no route").unwrap();
        }
        let mut probe = store.lease_within(9, PATIENCE).unwrap().unwrap();
        assert_eq!(probe.len(), 1);
        store.complete(probe.remove(0), &[]).unwrap();
        assert_eq!(lease_ready(&store, 9).len(), 8);
    }

    fn a_waiting_worker_wakes_when_its_host_is_resumed(place) {
        let store = place.open(Options::new());
        set(&store, "a.example", HostChange::new().pause_for(HOUR));
        push(&store, &pages("a.example", 1));
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| text(lease(&store).url()));
            set(&store, "a.example", HostChange::new().resume());
            assert_eq!(waiter.join().unwrap(), "https://a.example/0");
        });
    }
}
