//! A fleet of format 3, with its history. See tests/fixtures/README.md.

use std::path::Path;
use std::time::Duration;

use seenlog::{Completion, Options, Push, Revisit, Rule};

use super::server::{self, Server};
use crate::place::*;

const DUMP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-3/fleet.redis");
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
const ROOT: &str = "https://a.example/";

fn url(path: &str) -> String {
    format!("{ROOT}{path}")
}

#[test]
fn its_history_reads_as_it_was_written_and_can_be_acted_on() {
    let server = Server::start(&[]);
    server::load(Path::new(DUMP), std::slice::from_ref(&server));
    let fleet = Options::new().create(false).open(server.address()).unwrap();
    let expected = [
        " done 0 0 - - 200",
        "away refused 1 0 ~ scope -",
        "daily done 1 0 ~ - 304",
        "dropped dropped 1 0 ~ - -",
        "failed failed 1 1 ~ 404 -",
        "hub done 2 0 ~daily - -",
        "leaf refused 3 0 ~hub max-depth 2 -",
        "pending pending 1 0 ~ - -",
    ];
    assert_eq!(history(&fleet), expected.map(|line| url(&line.replace('~', ROOT))));

    assert_eq!(drain(&fleet), [url("pending")]);
    fleet.push(url("hub")).unwrap();
    let leaf = lease(&fleet);
    assert_eq!((text(leaf.url()), leaf.depth()), (url("leaf"), 1));
    assert_eq!((leaf.priority(), leaf.payload(), &*leaf.group()), (-3, &b"\0\xff"[..], &b"g"[..]));
}

#[test]
#[ignore = "writes the fixture"]
fn write_fixture() {
    let server = Server::start(&[]);
    let fleet = Options::new().capacity(100_000).open(server.address()).unwrap();
    let visit = |path, page: Completion| fleet.complete_with(lease_of(&fleet, &url(path)), page);
    fleet.change_rules(&[Rule::MaxDepth(9)], &[]).unwrap();
    fleet.push_many(&[Push::new(ROOT), Push::new(&url("hub")).depth(7)]).unwrap();
    let (links, away) = (["daily", "dropped", "failed", "pending"].map(url), [url("away")]);
    visit("", Completion::new().links(&links).refused(&away, "scope").result("200")).unwrap();
    fleet.park(lease_of(&fleet, &url("failed")), "404").unwrap();
    fleet.drop_matching(|entry| entry.matches("*/dropped")).unwrap();

    let (hub, leaf) = (lease_of(&fleet, &url("hub")), url("leaf"));
    fleet.change_rules(&[Rule::MaxDepth(2)], &[]).unwrap();
    fleet.complete(hub, &[Push::new(&leaf).priority(-3).payload(b"\0\xff").group("g")]).unwrap();
    let again = Completion::new().revisit(Revisit::after(CENTURY)).result("304");
    visit("daily", again.links(&[url("hub")])).unwrap();
    fleet.close().unwrap();
    std::fs::write(DUMP, dump(&server)).unwrap();
}

/// One command for each item, as [`server::load`] takes them.
fn dump(server: &Server) -> String {
    let mut lines = String::new();
    for key in sorted(server.ask(&["KEYS", "*"])) {
        let (write, read, words) = match &*server.ask::<String>(&["TYPE", &key]) {
            "hash" => ("HSET", vec!["HGETALL", &key], &[0, 1][..]),
            "zset" => ("ZADD", vec!["ZRANGE", &key, "0", "-1", "WITHSCORES"], &[1, 0][..]),
            _ => ("SADD", vec!["SMEMBERS", &key], &[0][..]),
        };
        for item in server.ask::<Vec<Vec<u8>>>(&read).chunks(words.len()) {
            let quoted = words.iter().map(|&word| format!(" \"{}\"", item[word].escape_ascii()));
            lines += &format!("{write} \"{key}\"{}\n", String::from_iter(quoted));
        }
    }
    lines
}
