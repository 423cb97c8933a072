//! What a store counts while it is open, and what it logs of leases.

use std::sync::Mutex;
use std::time::Duration;

use log::Level;
use seenlog::{Options, Rule, Store};

use crate::place::*;

const HOUR: Duration = Duration::from_secs(3600);

static LINES: Lines = Lines(Mutex::new(Vec::new()));

struct Lines(Mutex<Vec<(Level, String)>>);

impl log::Log for Lines {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target() == "seenlog::leases"
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            self.0.lock().unwrap().push((record.level(), record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

/// All tests share one log, so each that reads it has a host of its own.
fn watched_host() -> String {
    let _ = log::set_logger(&LINES);
    log::set_max_level(log::LevelFilter::Info);
    format!("h{}.example", fastrand::u64(..))
}

fn logged(host: &str) -> Vec<String> {
    let lines = LINES.0.lock().unwrap();
    let own = lines.iter().filter(|(_, line)| line.contains(host));
    own.map(|(level, line)| format!("{level} {}", line.replace(host, "host"))).collect()
}

fn counters(store: &Store) -> [u64; 3] {
    let stats = store.stats().unwrap();
    [stats.duplicates, stats.retries, stats.rests]
}

contract! {
    fn duplicates_are_counted_however_a_key_comes(place) {
        let store = place.open(Options::new());
        insert(&store, &["a", "b", "a"]);
        assert_eq!(counters(&store), [1, 0, 0]);
        store.batch(&["a", "c", "c", "b"]).unwrap().commit_prefix(3).unwrap();
        assert_eq!(counters(&store), [3, 0, 0]);
        store.change_rules(&[Rule::Block("*/trap".into())], &[]).unwrap();
        push(&store, &["http://a/", "http://a/", "http://a/trap"]);
        store.complete(lease(&store), &["http://a/", "http://a/new"]).unwrap();
        contains(&store, &["a"]);
        store.forget_many(&["a", "z"]).unwrap();
        assert_eq!(counters(&store), [5, 0, 0]);
        store.close().unwrap();
        assert_eq!(counters(&place.open(Options::new())), [0, 0, 0]);
    }

    fn a_retry_is_counted_and_a_park_is_logged_without_its_password(place) {
        let host = watched_host();
        let store = place.open(Options::new().max_attempts(2).backoff(Duration::ZERO));
        push(&store, &[format!("http://me:secret@{host}/")]);
        store.defer(lease(&store), Duration::ZERO).unwrap();
        store.fail(lease(&store), "once").unwrap();
        store.fail(lease(&store), "to ftp://you:secret@b/\nforged").unwrap();
        assert_eq!(counters(&store), [0, 1, 0]);
        let line = r#"WARN "http://me:***@host/" is parked as failed: "to ftp://you:***@b/\nforged""#;
        assert_eq!(logged(&host), [line]);
    }

    fn a_rest_is_counted_and_logged_once_however_many_leases_meet_it(place) {
        let host = watched_host();
        let store = place.open(Options::new());
        push(&store, &[format!("http://{host}/1"), format!("http://{host}/2")]);
        for (lease, hours) in lease_ready(&store, 2).into_iter().zip(1..) {
            store.throttle(lease, hours * HOUR).unwrap();
        }
        assert_eq!(counters(&store), [0, 0, 1]);
        assert_eq!(logged(&host), [r#"INFO host "host" rests for 3600s: throttled"#]);
    }

    fn a_page_that_is_parked_for_crashes_is_logged(place) {
        let host = watched_host();
        for _ in 0..5 {
            let store = place.open(Options::new());
            push(&store, &[format!("http://{host}/")]);
            let _out = lease(&store);
            assert_eq!(logged(&host), [""; 0]);
            store.abort().unwrap();
        }
        assert_eq!(counts(&place.open(Options::new())), [0, 0, 1]);
        let lines = logged(&host);
        assert!(matches!(&lines[..], [line] if line.starts_with(r#"WARN "http://host/" is parked"#)));
    }

    fn a_host_that_goes_down_is_a_warning(place) {
        let host = watched_host();
        let store = place.open(Options::new().max_outage(Duration::ZERO));
        push(&store, &[format!("http://{host}/")]);
        store.unreachable(lease(&store), "refused").unwrap();
        assert_eq!(counters(&store), [0, 1, 1]);
        assert_eq!(logged(&host), [r#"WARN host "host" is down: "refused""#]);
    }

    fn a_lease_that_times_out_is_logged_and_its_late_failure_is_not(place) {
        let host = watched_host();
        let options = Options::new().lease_timeout(Duration::from_millis(300)).backoff(HOUR);
        let store = place.open(options);
        push(&store, &[format!("http://{host}/")]);
        let late = lease(&store);
        let deadline = std::time::Instant::now() + PATIENCE;
        while logged(&host).is_empty() && std::time::Instant::now() < deadline {
            store.lease_within(1, Duration::from_millis(50)).unwrap();
        }
        assert!(!store.park(late, "too late").unwrap());
        assert_eq!(counters(&store), [0, 1, 0]);
        assert_eq!(logged(&host), [r#"INFO the lease of "http://host/" timed out"#]);
    }
}

#[cfg(feature = "server-tests")]
#[test]
fn a_page_that_a_server_parks_is_logged_by_the_worker_that_finds_its_lease_run_out() {
    let (host, server) = (watched_host(), server::Server::start(&[]));
    let open = || Store::open(server.address()).unwrap();
    push(&open(), &[format!("http://{host}/")]);
    for _ in 0..4 {
        let worker = open();
        let _out = lease(&worker);
        worker.abort().unwrap();
    }
    let (silent, other) = (open(), open());
    let _out = lease(&silent);
    let [leases]: [String; 1] = server.ask(&["KEYS", "*:leases"]);
    server::wait_until("the page is parked", || {
        // Ends every lease at time 0.
        server.ask::<()>(&["ZUNIONSTORE", &leases, "1", &leases, "WEIGHTS", "0"]);
        is_drained(&other)
    });
    let cause = "its worker died or fell silent five times in a row";
    assert_eq!(logged(&host), [format!(r#"WARN "http://host/" is parked as failed: "{cause}""#)]);
}
