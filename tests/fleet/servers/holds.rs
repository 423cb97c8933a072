//! Entries that rules hold back, while the rules change.

use seenlog::{Options, Rule, Store};

use super::proxy::Proxy;
use super::server::Server;
use crate::place::*;

const HELD: usize = 1_200;

fn open(address: &str) -> Store {
    Options::new().open(address).unwrap()
}

fn block(glob: &str) -> Rule {
    Rule::Block(glob.into())
}

fn allow(glob: &str) -> Rule {
    Rule::Allow(glob.into())
}

/// It has no history, from which a lifted rule would also take up links.
fn fleet_held_by(rules: &[Rule]) -> (Server, Store) {
    let server = Server::start(&[]);
    let store = Options::new().history(false).open(server.address()).unwrap();
    push(&store, &Vec::from_iter((0..HELD).map(|page| format!("http://a/trap/{page}"))));
    store.change_rules(rules, &[]).unwrap();
    assert!(is_drained(&store));
    (server, store)
}

/// Those that scripts ran count too.
fn commands(server: &Server) -> usize {
    let stats: String = server.ask(&["INFO", "stats"]);
    let count = stats.lines().find_map(|line| line.strip_prefix("total_commands_processed:"));
    count.unwrap().parse().unwrap()
}

#[test]
fn a_rule_that_holds_no_entry_changes_without_a_pass_over_those_that_are_held() {
    for (rules, other) in [
        (vec![block("*trap*")], allow("http:*")),
        (vec![Rule::MaxSegments(1)], Rule::MaxDepth(9)),
        (vec![allow("http://b/*"), allow("http://c/*")], block("*x")),
    ] {
        let (server, store) = fleet_held_by(&rules);
        let before = commands(&server);
        store.change_rules(std::slice::from_ref(&other), &[]).unwrap();
        store.change_rules(&[], &[other]).unwrap();
        store.change_rules(&[], &rules[1..]).unwrap();
        assert!(is_drained(&store));
        assert!(commands(&server) - before < HELD / 2, "{rules:?}");
        store.change_rules(&[], &rules).unwrap();
        assert_eq!(store.stats().unwrap().held, 0);
    }
}

#[test]
fn workers_finish_a_change_of_rules_that_was_cut_short() {
    let trap = [block("*trap*")];
    for scripts in 1..4 {
        let (server, worker) = fleet_held_by(&trap);
        let proxy = Proxy::start(&server);
        let changer = open(&proxy.address(0));
        proxy.cut_after(scripts);
        changer.change_rules(&[], &trap).unwrap_err();
        let freed = if worker.rules().unwrap().is_empty() { HELD } else { 0 };
        assert_eq!(lease_ready(&worker, usize::MAX).len(), freed);
    }
}

#[test]
fn an_entry_that_is_blocked_while_its_rule_is_removed_is_not_left_held() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server);
    let (worker, changer) = (open(&proxy.address(30)), open(&server.address()));
    push(&changer, &["trap/1", "trap/2"]);
    changer.change_rules(&[block("trap*")], &[]).unwrap();
    proxy.before("blocked", move || changer.change_rules(&[], &[block("trap*")]).unwrap());
    assert_eq!(sorted(drain(&worker)), ["trap/1", "trap/2"]);
}

#[test]
fn entries_that_the_last_release_blocked_are_let_go() {
    let trap = [block("*trap*")];
    let (server, store) = fleet_held_by(&trap);
    // It scored them by the version of the rules.
    let key = "seenlog:{0}:test:blocked";
    let rescore = "for _, place in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do \
                   redis.call('ZADD', KEYS[1], 1, place) end return redis.call('ZCARD', KEYS[1])";
    assert_eq!(server.ask::<usize>(&["EVAL", rescore, "1", key]), HELD);
    store.change_rules(&[], &trap).unwrap();
    assert_eq!(lease_ready(&store, usize::MAX).len(), HELD);
}
