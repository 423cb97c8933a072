//! The command against a fleet: its subcommands, warnings and passwords.

use super::server::Server;
use super::{assert_says, feed, run, seenlog, stderr};
use crate::place::Place;

#[test]
fn every_command_that_names_a_store_takes_a_fleet() {
    for place in [Place::single(), Place::cluster()] {
        let fleet = place.location.as_str();
        run(&["stats", fleet], "").code(1);
        run(&["dedup", fleet], "a\nb\na\n").success().stdout("a\nb\n").stderr("");
        run(&["dedup", fleet], "b\nc\n").success().stdout("c\n");
        run(&["forget", fleet], "a\n").success();
        run(&["check", fleet], "a\nb\n").success().stdout("b\n");
        run(&["explain", fleet, "b"], "").success();
        run(&["push", fleet], "b\nd\ntrap\n").success();
        run(&["drop", fleet, "tr*"], "").success();
        run(&["pending", fleet], "").success().stdout("d\n");
        run(&["work", fleet, "--attempts", "1", "--", "false"], "").code(1);
        run(&["failed", fleet], "").success().stdout("d\n");
        run(&["retry", fleet], "").success();
        run(&["work", fleet, "--", "true"], "").success();

        let stats = run(&["stats", fleet, "--json"], "").success();
        let stats: serde_json::Value = serde_json::from_slice(&stats.get_output().stdout).unwrap();
        assert_eq!([&stats["keys"], &stats["pending"], &stats["failed"]], [4, 0, 0]);
    }
}

#[test]
fn a_cluster_is_not_taken_for_a_server_by_a_user_who_may_not_ask_for_info() {
    let node = Server::start_node(&["--user", "default", "on", "nopass", "~*", "+@all", "-info"]);
    assert_says(stderr(&run(&["dedup", &node.address()], "").code(1)), "redis+cluster");
}

#[test]
fn an_outgrown_capacity_is_warned_of_once_and_answers_stay_right() {
    let lines: String = (0..5_000).map(|n| format!("{n}\n")).collect();
    for place in [Place::single(), Place::cluster()] {
        let first = run(&["dedup", &place.location, "--capacity", "1000"], &lines);
        assert_eq!(stderr(&first.success().stdout(lines.clone())).matches("outgrown").count(), 1);
        assert_says(
            stderr(&run(&["dedup", &place.location], &lines).success().stdout("")),
            "outgrown",
        );
    }
}

#[test]
fn a_password_comes_from_the_address_or_the_environment() {
    let user = ["--user", "crawler", "on", ">other", "~seenlog:*", "+@all", "-@dangerous"];
    let server = Server::start(&[&["--requirepass", "p@ss/word"], &user[..]].concat());
    let with_login = |login: &str| server.address().replace("//", &format!("//{login}@"));
    run(&["dedup", &with_login(":p%40ss%2Fword")], "a\n").success().stdout("a\n");
    run(&["dedup", &with_login("crawler:other")], "a\nb\n").success().stdout("b\n");
    for variable in ["SEENLOG_REDIS_PASSWORD", "REDISCLI_AUTH"] {
        let mut command = seenlog(&["check", &server.address()]);
        command.env(variable, "p@ss/word");
        feed(command, "b\nc\n").success().stdout("b\n");
    }
    assert_says(stderr(&run(&["stats", &server.address()], "").code(1)), "SEENLOG_REDIS_PASSWORD");
    assert_says(
        stderr(&run(&["stats", &with_login(":wrong")], "").code(1)),
        "authentication failed",
    );
}

#[test]
fn no_message_shows_a_password() {
    let server = Server::start(&["--requirepass", "hunter2"]);
    let echoing = Server::start(&["--rename-command", "AUTH", ""]);
    let folder = tempfile::tempdir().unwrap();
    let fleet = &format!("redis://:hunter2@127.0.0.1:{}/0#test", server.port);
    run(&["dedup", fleet], "a\n").success();
    run(&["dedup", folder.path().join("local").to_str().unwrap()], "a\n").success();

    let cases: &[&[&str]] = &[
        &["stats", fleet],
        &["stats", fleet, "--json"],
        &["stats", &fleet.replace("#test", "#absent")],
        &["stats", &fleet.replace("/0", "/99")],
        &["stats", &fleet.replace("hunter2", "hunter2x")],
        &["stats", &fleet.replace("hunter2", "hunter2#x")],
        &["stats", &fleet.replace("redis:", "redis+sentinel:")],
        &["stats", &fleet.replace("redis:", "redis+unix:")],
        &["stats", &fleet.replace(&server.port.to_string(), &echoing.port.to_string())],
        &["stats", fleet, fleet],
        &["dedup", fleet, "--normalize"],
        &["dedup", fleet, "absent.txt"],
        &["dedup", "new", fleet],
        &["work", fleet, "--", "./absent"],
        &["compact", fleet],
        &["verify", fleet],
        &["repair", fleet, "--into", "new"],
        &["repair", "local", "--into", fleet],
        &["backup", fleet, "new"],
        &["backup", "local", fleet],
        &["merge", "local", fleet],
        &["merge", fleet, fleet],
        &["merge", fleet, "local"],
    ];
    for args in cases {
        let output = seenlog(args).current_dir(&folder).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!said.contains("hunter2"), "{args:?}: {said}");
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "an address became a folder");
}
