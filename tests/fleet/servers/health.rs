//! Servers that are set to lose data.

use seenlog::{Options, Push};

use super::server::{Cluster, Server, volatile, wait_until};
use super::{assert_says, run, stderr};
use crate::place::*;

/// A parameter, a value that loses data, and one that does not.
const SETTINGS: [[&str; 3]; 2] =
    [["appendonly", "no", "yes"], ["maxmemory-policy", "allkeys-lru", "noeviction"]];

#[test]
fn no_command_writes_to_a_server_that_loses_data_if_info_or_config_tells_of_it() {
    for [name, bad, _] in SETTINGS {
        for hidden in ["CONFIG", "INFO"] {
            let server =
                Server::start(&[&format!("--{name}"), bad, "--rename-command", hidden, ""]);
            let fleet = &server.address();
            for args in [&["push", fleet][..], &["dedup", fleet], &["work", fleet, "--", "true"]] {
                let refusal = stderr(&run(args, "a\n").code(1).stdout(""));
                assert_says(&refusal, &format!("{}, where {name} is {bad}", server.port));
                assert_says(&refusal, "?volatile=true");
            }
            assert_eq!(server.ask::<u64>(&["DBSIZE"]), 0);
        }
    }
}

#[test]
fn a_volatile_server_is_written_to_if_the_address_says_so_and_read_in_any_case() {
    let server = Server::start(&["--appendonly", "no", "--maxmemory-policy", "allkeys-lru"]);
    run(&["dedup", &volatile(&server.address())], "a\n").success().stdout("a\n").stderr("");
    let warnings = stderr(&run(&["check", &server.address()], "a\nb\n").success().stdout("a\n"));
    assert_says(&warnings, "appendonly is no");
    assert_says(&warnings, "maxmemory-policy is allkeys-lru");
}

#[test]
fn a_policy_that_evicts_only_keys_that_expire_is_no_danger() {
    let server = Server::start(&["--maxmemory-policy", "volatile-lru"]);
    run(&["dedup", &server.address()], "a\n").success().stdout("a\n").stderr("");
}

#[test]
fn one_node_that_loses_data_keeps_a_fleet_off_its_cluster() {
    let cluster = Cluster::start(&[]);
    let last = &cluster.nodes[2];
    last.ask::<()>(&["CONFIG", "SET", "appendonly", "no"]);
    let refusal = Options::new().open(cluster.address()).err().unwrap();
    assert_says(refusal, &format!("{}, where appendonly is no", last.port));
    assert!(cluster.nodes.iter().all(|node| node.ask::<u64>(&["DBSIZE"]) == 0));
}

#[test]
fn a_writer_stops_when_a_setting_is_changed_and_goes_on_when_it_is_changed_back() {
    let server = Server::start(&[]);
    let fleet = Options::new().open(server.address()).unwrap();
    for [name, bad, good] in SETTINGS {
        server.ask::<()>(&["CONFIG", "SET", name, bad]);
        wait_until("the writer has noticed", || fleet.push_many(&[Push::new("a")]).is_err());
        assert_says(fleet.push_many(&[Push::new(name)]).unwrap_err(), &format!("{name} is {bad}"));
        server.ask::<()>(&["CONFIG", "SET", name, good]);
        assert_eq!(push(&fleet, &[name]), [true]);
    }
}

#[test]
fn a_replica_that_loses_data_is_refused_once_it_is_promoted() {
    let mut cluster = Cluster::start(&["--repl-diskless-sync-delay", "0"]);
    let fleet = Options::new().open(cluster.address()).unwrap();
    let replica = cluster.start_replica(&["--appendonly", "no"]);
    cluster.nodes[0].kill();
    replica.ask::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    let urls = urls(0..100);
    let refusal = fleet.push_many(&urls.iter().map(Push::new).collect::<Vec<_>>()).unwrap_err();
    assert_says(refusal, &format!("{}, where appendonly is no", replica.port));
}

#[test]
fn settings_that_cannot_be_read_are_warned_of_with_the_rights_that_it_takes() {
    let server = Server::start(&["--appendfsync", "no"]);
    let address = server.address().replace("//", "//crawler:secret@");
    let warnings_with = |rights: &[&str]| {
        server.ask::<()>(&[&["ACL", "SETUSER", "crawler"], rights].concat());
        stderr(&run(&["dedup", &address], "").success())
    };
    let blind = warnings_with(&["on", ">secret", "~seenlog:*", "+@all", "-@dangerous"]);
    assert_says(&blind, "could not be checked");
    assert_says(&blind, "+info +config|get");

    let sighted = warnings_with(&["+info", "+config|get"]);
    assert_says(&sighted, "appendfsync is no");
    assert!(!sighted.contains("could not be checked"), "{sighted}");
}
