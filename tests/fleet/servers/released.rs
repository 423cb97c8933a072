//! Fleets whose workers, of an earlier release, were killed. See tests/fixtures/README.md.

#[path = "../../fixtures/expected.rs"]
mod expected;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};

use seenlog::{Completion, Error, HostChange, Options, Push, Rule, Store, UrlState};

use self::expected::{Expected, fixture};
use super::proxy::Proxy;
use super::server::{self, Cluster, Server};
use super::transit::Roadblock;
use super::{assert_says, run, stderr};
use crate::place::*;

const SETTINGS: &str = "seenlog:{fleet}:test:settings";

#[test]
fn a_fleet_on_one_server_goes_on_where_it_stopped() {
    let server = Server::start(&[]);
    load("fleet", std::slice::from_ref(&server));
    resume("fleet", &server.address());
}

#[test]
fn a_fleet_in_a_cluster_goes_on_where_it_stopped() {
    let cluster = Cluster::shared();
    load("fleet-cluster", &cluster.nodes);
    resume("fleet-cluster", &cluster.address());
}

#[test]
fn a_format_2_fleet_on_one_server_goes_on_where_it_stopped() {
    let server = Server::start(&[]);
    resume_format_2("fleet", std::slice::from_ref(&server), &server.address());
}

#[test]
fn a_format_2_fleet_in_a_cluster_goes_on_where_it_stopped() {
    let cluster = Cluster::start(&[]);
    resume_format_2("fleet-cluster", &cluster.nodes, &cluster.address());
}

fn resume_format_2(name: &str, nodes: &[Server], address: &str) {
    let name = &format!("../format-2/{name}");
    load(name, nodes);
    resume(name, address);

    let fleet = reader(address);
    let quiet = fleet.host(b"quiet.example").unwrap();
    assert_eq!((quiet.delay, quiet.quota), (Some(Duration::from_secs(2)), Some(5)));
    assert_eq!(fleet.host(b"*").unwrap().per_host, Some(1000));
    assert_eq!(fleet.rules().unwrap(), [(Rule::Block("*/calendar/*".into()), 1)]);
    assert_eq!(fleet.value("state").unwrap().unwrap(), b"\0\xff");
    assert_eq!(listed(fleet.revisits()), ["https://quiet.example/revisit"]);
}

fn format_2_fleet() -> Server {
    let server = Server::start(&[]);
    load("../format-2/fleet", std::slice::from_ref(&server));
    server
}

/// Every script of formats 1 and 2 stops if a shard's header lacks the field `fleet`.
#[test]
fn a_format_2_fleet_can_be_steered_as_it_is_and_its_first_push_fences_old_workers_out() {
    let server = format_2_fleet();
    let fleet = Options::new().open(server.address()).unwrap();
    let format = || {
        let is_open: bool = server.ask(&["HEXISTS", "seenlog:{0}:test:header", "fleet"]);
        (server.ask::<u32>(&["HGET", SETTINGS, "format"]), is_open)
    };
    let (done, pending) = ("https://a.example/fleet/done", "https://a.example/fleet/link/pending");
    fleet.set_host("a.example", HostChange::new().quota(1000)).unwrap();
    assert!(!fleet.push(done).unwrap() && fleet.insert("marked").unwrap());
    assert_eq!((format(), history(&fleet)), ((2, true), vec![]));

    fleet.push("new").unwrap();
    assert_eq!((format(), history(&fleet)), ((3, false), vec!["new pending 0 0 - - -".into()]));
    assert_eq!([done, pending].map(|url| fleet.status(url).unwrap().state), [UrlState::Seen; 2]);
    assert!(fleet.set_priority(pending, 1000).unwrap());
    fleet.complete_with(lease_of(&fleet, pending), Completion::new().result("200")).unwrap();
    assert_eq!(status(&fleet, pending), format!("{pending} done 1 0 - - 200"));
}

#[test]
fn an_upgrade_is_refused_while_an_older_worker_renews_its_lease_and_waits_out_a_dead_one() {
    for (server, part, old) in [(released_fleet(), "leased", 1), (format_2_fleet(), "leases", 2)] {
        let (key, address) = (format!("seenlog:{{0}}:test:{part}"), server.address());
        let place = server.ask::<Vec<Vec<u8>>>(&["ZRANGE", &key, "0", "0"]).remove(0);
        // One lease is enough to refuse.
        server.ask::<()>(&["ZREMRANGEBYRANK", &key, "1", "-1"]);
        let renew = || {
            let ends_ms = UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 + 2000;
            redis::Cmd::zadd(&key, &place, ends_ms).exec(&mut server.connect()).unwrap();
            ends_ms
        };
        let push = || Options::new().open(&address)?.push("new");
        renew();
        let refusal = std::thread::scope(|scope| {
            let pushing = scope.spawn(push);
            while !pushing.is_finished() {
                renew();
                std::thread::sleep(Duration::from_millis(20));
            }
            pushing.join().unwrap().unwrap_err()
        });
        assert_says(refusal, "an older seenlog is working on this fleet");
        assert_eq!(server.ask::<u32>(&["HGET", SETTINGS, "format"]), old);

        let ends_ms = renew();
        assert!(push().unwrap());
        assert!(UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 >= ends_ms);
    }
}

#[test]
fn a_worker_of_this_release_is_not_taken_for_an_older_one() {
    let server = format_2_fleet();
    let [first, second] = [(); 2].map(|()| Options::new().open(server.address()).unwrap());
    let _renewed = first.lease().unwrap().unwrap();
    assert!(second.push("new").unwrap());
}

#[test]
fn a_sweep_upgrades_a_format_2_fleet() {
    let server = format_2_fleet();
    assert!(Options::new().open(server.address()).unwrap().drop_matching(|_| true).unwrap() > 0);
    assert_eq!(server.ask::<u32>(&["HGET", SETTINGS, "format"]), 3);
}

#[test]
fn an_upgrade_that_has_ended_is_not_made_again() {
    let (server, upgrades) = (released_fleet(), Arc::new(AtomicUsize::new(0)));
    let (proxy, counted) = (Proxy::start(&server), upgrades.clone());
    proxy.before("HSETNX", move || _ = counted.fetch_add(1, SeqCst));
    upgrade(&proxy.address(0)).unwrap().push("new").unwrap();
    Options::new().open(proxy.address(0)).unwrap().push("newer").unwrap();
    assert_eq!(upgrades.load(SeqCst), 1);
}

#[test]
fn the_handle_that_upgrades_a_fleet_settles_whether_it_keeps_a_history() {
    let server = format_2_fleet();
    let [without, with] = [Options::new().history(false), Options::new()]
        .map(|options| options.open(server.address()).unwrap());
    without.push("new").unwrap();
    assert!(matches!(with.push("newer"), Err(Error::Mismatch { .. })));
    assert!(!reader(&server.address()).keeps_history());
}

#[test]
fn a_page_that_a_format_2_worker_left_finishing_is_not_fetched_again() {
    let server = format_2_fleet();
    let places: Vec<Vec<u8>> = server.ask(&["HKEYS", "seenlog:{0}:test:tickets"]);
    let notes = Vec::from_iter(places.iter().map(|place| (place, "")));
    let note = redis::Cmd::hset_multiple("seenlog:{0}:test:finishing", &notes);
    note.exec(&mut server.connect()).unwrap();
    let fleet = Options::new().open(server.address()).unwrap();
    let is_out = |url: &[u8]| url.ends_with(b"/leased");
    assert!(fleet.pending().unwrap().any(|entry| is_out(entry.unwrap().url())));
    assert!(!lease_ready(&fleet, 100).iter().any(|lease| is_out(lease.url())));
    assert!(!fleet.pending().unwrap().any(|entry| is_out(entry.unwrap().url())));
}

fn reader(address: &str) -> Store {
    Options::new().read_only(true).open(address).unwrap()
}

/// The URL of every entry. An upgrade parks the one that has lost its fifth worker.
fn all_entries(address: &str) -> Vec<String> {
    let fleet = reader(address);
    let entries = fleet.pending().unwrap().chain(fleet.failed().unwrap());
    sorted(entries.map(|entry| entry.unwrap().url().escape_ascii().to_string()).collect())
}

fn released_fleet() -> Server {
    let server = Server::start(&[]);
    load("fleet", std::slice::from_ref(&server));
    server
}

/// Makes a change, which upgrades the fleet.
fn upgrade(address: &str) -> seenlog::Result<Store> {
    let fleet = Options::new().open(address)?;
    fleet.set_value("any", "").map(|()| fleet)
}

#[test]
fn a_reader_upgrades_nothing() {
    let server = released_fleet();
    let changes =
        || server.ask::<redis::InfoDict>(&["INFO"]).get::<u64>("rdb_changes_since_last_save");
    let before = changes().unwrap();
    Expected::of("fleet").check(&reader(&server.address()));
    assert_eq!(changes(), Some(before));
}

#[test]
fn an_upgrade_cut_short_anywhere_hides_no_entry_and_goes_on_at_the_next_change() {
    for scripts in 0.. {
        let server = released_fleet();
        let (entries, proxy) = (all_entries(&server.address()), Proxy::start(&server));
        proxy.cut_after(scripts);
        if upgrade(&proxy.address(0)).is_ok() {
            assert!(scripts > 7 && !proxy.has_lost_the_reply());
            break;
        }
        assert_eq!(all_entries(&server.address()), entries, "after {scripts} scripts");
        crawl_on("fleet", &server.address());
        assert_eq!(server.ask::<Vec<String>>(&["KEYS", "*:old-*"]), [""; 0]);
    }
}

#[test]
fn an_upgrade_that_stops_with_entries_between_shards_goes_on_at_the_next_change() {
    let cluster = Cluster::start(&[]);
    load("fleet-cluster", &cluster.nodes);
    let entries = all_entries(&cluster.address());
    let roadblock = Roadblock::before(&cluster, "a.example");
    assert_says(upgrade(&cluster.address()).err().unwrap(), "WRONGTYPE");
    drop(roadblock);
    assert_eq!(all_entries(&cluster.address()), entries);
    crawl_on("fleet-cluster", &cluster.address());
}

#[test]
fn only_a_change_upgrades_the_format_and_it_says_so() {
    let changes = [
        ("push", &[][..], "https://new.example/"),
        ("retry", &[], ""),
        ("drop", &["*"], ""),
        ("host", &["a.example", "--delay", "1s"], ""),
        ("rules", &["--block", "*/x"], ""),
    ];
    for (command, args, input) in changes {
        let server = released_fleet();
        let (address, format) =
            (server.address(), || server.ask::<u32>(&["HGET", SETTINGS, "format"]));
        let run = |command, args: &[&str], input: &str| {
            stderr(&run(&[&[command, address.as_str()][..], args].concat(), input).success())
        };
        run("dedup", &[], "https://seen.example/");
        run("push", &[], "https://seen.example/");
        run("forget", &[], "https://seen.example/");
        run("retry", &["nothing"], "");
        run("drop", &["nothing"], "");
        run("host", &["a.example", "--resume"], "");
        assert_eq!(format(), 1);
        assert_says(run(command, args, input), "upgraded from format 1 to 3");
        assert_eq!(format(), 3, "{command}");
        assert!(!run("push", &[], "https://newer.example/").contains("upgraded"));
    }
}

#[test]
fn a_handle_that_found_no_work_in_format_1_follows_the_upgrade_by_another() {
    let server = released_fleet();
    let fleet = Options::new().open(server.address()).unwrap();
    fleet.remove_value("any").unwrap();
    assert_eq!(server.ask::<u32>(&["HGET", SETTINGS, "format"]), 1);
    upgrade(&server.address()).unwrap();
    fleet.remove_value("any").unwrap();
    assert_eq!(fleet.value("any").unwrap(), None);
}

/// Each released script reads or writes one of these, as a hash or a sorted set, before it changes
/// an entry or marks a key for one.
#[test]
fn an_upgraded_fleet_has_nothing_that_a_released_worker_can_use_as_a_queue() {
    let server = released_fleet();
    upgrade(&server.address()).unwrap();
    assert_eq!(server.ask::<u32>(&["HGET", SETTINGS, "format"]), 3);
    for part in ["bodies", "pending", "failed", "ready", "leased", "holders"] {
        assert_eq!(
            server.ask::<String>(&["TYPE", &format!("seenlog:{{0}}:test:{part}")]),
            "string"
        );
    }
}

#[test]
fn a_failure_from_before_the_upgrade_is_cleared_when_its_page_is_done() {
    let server = released_fleet();
    let fleet = upgrade(&server.address()).unwrap();
    let failed = listed(fleet.failed());
    fleet.push_many(&[Push::new(&failed[0]).force(true)]).unwrap();
    fleet.complete_all(lease_ready(&fleet, 100)).unwrap();
    assert_eq!(listed(fleet.failed()), failed[1..]);
}

#[test]
fn the_upgrade_counts_a_crash_only_against_entries_whose_workers_were_lost() {
    let key = |part| format!("seenlog:{{0}}:test:{part}");
    let failed_after = |change: &dyn Fn(&Server, &str)| {
        let server = released_fleet();
        let before = listed(reader(&server.address()).failed()).len();
        // The entry that has lost four workers already.
        change(&server, &server.ask::<Vec<String>>(&["HKEYS", &key("losses")])[0]);
        listed(upgrade(&server.address()).unwrap().failed()).len() - before
    };
    assert_eq!(failed_after(&|_, _| {}), 1);
    assert_eq!(failed_after(&|server, place| server.ask(&["HDEL", &key("holders"), place])), 0);
}

fn load(name: &str, nodes: &[Server]) {
    server::load(&fixture(name).with_extension("redis"), nodes);
}

fn resume(name: &str, address: &str) {
    Expected::of(name).check(&reader(address));
    crawl_on(name, address);
}

fn crawl_on(name: &str, address: &str) {
    let expected = Expected::of(name);
    let open = |options: Options| options.create(false).open(address).unwrap();
    let fleet = open(Options::new());
    expected.drain(&fleet);
    expected.crawl_on(&fleet);
    fleet.close().unwrap();
    expected.check_keys(&open(Options::new()), expected.keys + 1);
}
