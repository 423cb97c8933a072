//! The history, where clients die between two scripts or get in each other's way.

use std::time::Duration;

use seenlog::{Completion, Options, Push, Revisit, Rule, Store};

use super::proxy::Proxy;
use super::server::{Cluster, Server};
use super::transit::{Roadblock, age_batches, keys};
use super::{assert_says, run};
use crate::place::*;

const PAGE: &str = "seenlog:{0}:test:history-0";

/// Its history has one page in each shard.
fn open(address: &str) -> Store {
    Options::new().capacity(1000).open(address).unwrap()
}

#[test]
fn a_shorter_path_whose_finder_dies_after_any_script_is_found_again() {
    let server = Server::start(&[]);
    for scripts in 0.. {
        server.ask::<()>(&["FLUSHALL"]);
        let (fleet, proxy) = (open(&server.address()), Proxy::start(&server));
        fleet.change_rules(&[Rule::MaxDepth(3)], &[]).unwrap();
        fleet.push_many(&[Push::new("hub").depth(2), Push::new("short")]).unwrap();
        fleet.complete(lease_of(&fleet, "hub"), &["branch", "bud"]).unwrap();
        fleet.complete(lease_of(&fleet, "branch"), &["leaf"]).unwrap();

        let dying = open(&proxy.address(0));
        let short = lease_of(&dying, "short");
        proxy.cut_after(scripts);
        let has_ended = dying.complete(short, &["hub"]).is_ok();
        // As if its lease had run out.
        let leases = "seenlog:{0}:test:leases";
        server.ask::<()>(&["ZUNIONSTORE", leases, "1", leases, "WEIGHTS", "0"]);
        if !status(&fleet, "short").contains("done") {
            fleet.complete(lease_of(&fleet, "short"), &["hub"]).unwrap();
        }
        let expected = [
            "branch done 2 0 hub - -",
            "bud pending 2 0 hub - -",
            "hub done 1 0 short - -",
            "leaf pending 3 0 branch - -",
            "short done 0 0 - - -",
        ];
        assert_eq!(history(&fleet), expected, "after {scripts} scripts");
        assert_eq!(sorted(drain(&fleet)), ["bud", "leaf"]);
        if has_ended {
            assert!(scripts > 5 && !proxy.has_lost_the_reply());
            break;
        }
    }
}

/// One worker stalls before each of its scripts in turn, while the other does all its work.
#[test]
fn a_page_and_a_shorter_path_to_it_may_be_recorded_at_once() {
    let (server, work) = (Server::start(&[]), [("hub", ["leaf"]), ("short", ["hub"])]);
    // The hub takes a push, a swap and its retirement. The path also finds and rewrites the entry.
    for (stalled, scripts) in [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (1, 3), (1, 4)] {
        server.ask::<()>(&["FLUSHALL"]);
        let (fleet, proxy) = (open(&server.address()), Proxy::start(&server));
        fleet.change_rules(&[Rule::MaxDepth(2)], &[]).unwrap();
        fleet.push_many(&[Push::new("hub").depth(2), Push::new("short")]).unwrap();

        let ([(url, links), (other_url, other_links)], slow) =
            ([work[stalled], work[1 - stalled]], open(&proxy.address(30)));
        let other = open(&server.address());
        let (meanwhile, lease) = (lease_of(&other, other_url), lease_of(&slow, url));
        proxy.before_script(scripts, move || drop(other.complete(meanwhile, &other_links)));
        slow.complete(lease, &links).unwrap();
        let expected =
            ["hub done 1 0 short - -", "leaf pending 2 0 hub - -", "short done 0 0 - - -"];
        assert_eq!(history(&fleet), expected, "{url} stalls after {scripts} scripts");
    }
}

#[test]
fn a_lifted_rule_whose_lifter_dies_after_any_script_is_finished_by_the_next_worker() {
    let (server, trap) = (Server::start(&[]), [Rule::Block("trap/*".into())]);
    for scripts in 0.. {
        server.ask::<()>(&["FLUSHALL"]);
        let (fleet, proxy) = (open(&server.address()), Proxy::start(&server));
        fleet.push("trap/held").unwrap();
        fleet.change_rules(&trap, &[]).unwrap();
        assert!(!fleet.push("trap/refused").unwrap() && is_drained(&fleet));

        let dying = open(&proxy.address(0));
        proxy.cut_after(scripts);
        let has_ended = dying.change_rules(&[], &trap).is_ok();
        let freed = if fleet.rules().unwrap().is_empty() { 2 } else { 0 };
        assert_eq!(drain(&open(&server.address())).len(), freed, "after {scripts} scripts");
        if has_ended {
            assert!(freed == 2 && !proxy.has_lost_the_reply());
            break;
        }
    }
}

#[test]
fn in_a_cluster_the_history_is_right_while_entries_and_outcomes_are_between_shards() {
    let cluster = Cluster::start(&[]);
    let fleet = open(&cluster.address());
    let pages = Vec::from_iter((0..40).map(|n| format!("https://a.example/{n:02}")));
    let all = |rest: &str| Vec::from_iter(pages.iter().map(|url| format!("{url} {rest}")));
    let roadblock = Roadblock::before(&cluster, "a.example");
    fleet.push_many(&pages).unwrap_err();
    let marked = all("pending 0 0 - - -").into_iter().zip(contains(&fleet, &pages));
    let marked = Vec::from_iter(marked.filter(|&(_, is_seen)| is_seen).map(|(line, _)| line));
    drop(roadblock);
    assert!(marked.len() > 20 && history(&fleet) == marked);
    fleet.drop_matching(|_| false).unwrap();
    push(&fleet, &pages);

    // Of another shard than the host's, whose own records are written as the pages are retired.
    let own = keys(&cluster, "queued").remove(0).1.replace("queued", "history-0");
    let mut blocked = keys(&cluster, "history-0");
    blocked.retain(|(_, key)| *key != own);
    for (node, key) in &blocked {
        node.ask::<()>(&["RENAME", key, &format!("{key}-aside")]);
        node.ask::<()>(&["SET", key, "in the way"]);
    }
    let daily =
        Completion::new().revisit(Revisit::after(Duration::from_secs(86_400))).result("200");
    let leases = lease_ready(&fleet, 40).into_iter().map(|lease| (lease, daily.clone()));
    assert_says(fleet.complete_all(leases.collect()).unwrap_err(), "WRONGTYPE");
    blocked.iter().for_each(|(node, key)| node.ask(&["RENAME", &format!("{key}-aside"), key]));
    assert_eq!(history(&fleet), all("done 0 0 - - 200"));

    // Delivered at last, the old outcomes must not hide the new entries.
    fleet.push_many(&Vec::from_iter(pages.iter().map(|it| Push::new(it).force(true)))).unwrap();
    age_batches(&cluster);
    assert_eq!(lease_ready(&fleet, 100).len(), 40);
    assert!(keys(&cluster, "outbox").is_empty());
    assert_eq!(history(&fleet), all("pending 0 0 - - -"));
}

#[test]
fn a_priority_is_given_by_glob_to_each_entry_once_and_one_that_is_held_stays_held() {
    let server = Server::start(&[]);
    let (fleet, urls) = (open(&server.address()), urls(0..1400));
    push(&fleet, &["https://a.example/held"]);
    let held = [Rule::Block("*/held".into())];
    fleet.change_rules(&held, &[]).unwrap();
    assert!(is_drained(&fleet));
    push(&fleet, &urls);
    push(&fleet, &["other"]);
    let changed = run(&["priority", &server.address(), "https://*", "-5"], "").success();
    assert_says(text(&changed.get_output().stdout), "gave 1,401 entries");

    let leases = lease_ready(&fleet, 2000);
    assert_eq!((leases[0].url(), urls_of(&leases[1..])), (&b"other"[..], urls));
    assert_eq!(history(&fleet).iter().filter(|line| line.contains("leased")).count(), 1401);
    fleet.change_rules(&[], &held).unwrap();
    assert_eq!(lease(&fleet).priority(), -5);
}

#[test]
fn a_refusal_that_is_repeated_costs_no_write_and_visits_take_no_room() {
    let server = Server::start(&[]);
    let fleet = open(&server.address());
    let changes =
        || server.ask::<redis::InfoDict>(&["INFO"]).get::<u64>("rdb_changes_since_last_save");
    let (away, mut costs) = (urls(0..200), Vec::new());
    fleet.push("page").unwrap();
    for _ in 0..4 {
        let (page, before) = (lease(&fleet), changes().unwrap());
        let again = Completion::new().revisit(Revisit::after(Duration::ZERO)).keep_links();
        fleet.complete_with(page, again.refused(&away, "scope").result("200")).unwrap();
        let records: Vec<Vec<u8>> = server.ask(&["HVALS", PAGE]);
        costs.push((changes().unwrap() - before >= 200, records.concat().len()));
    }
    let bytes = costs[0].1;
    assert_eq!(costs, [(true, bytes), (false, bytes), (false, bytes), (false, bytes)]);
}

#[test]
fn a_full_server_keeps_the_outcomes_of_pages_and_none_of_the_drops_that_make_room() {
    let server = Server::start(&[]);
    let fleet = open(&server.address());
    push(&fleet, &["done", "trap"]);
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    fleet.complete_with(lease(&fleet), Completion::new().result("200")).unwrap();
    assert_eq!(fleet.drop_matching(|_| true).unwrap(), 1);
    assert_eq!(history(&fleet), ["done done 0 0 - - 200"]);
    assert_eq!(server.ask::<u64>(&["HLEN", PAGE]), 1);
    fleet.forget("done").unwrap();
    assert_eq!(server.ask::<u64>(&["HLEN", PAGE]), 0);
}
