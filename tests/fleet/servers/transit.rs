//! Entries on their way from the shard of their key to the shard of their host.

use seenlog::{Options, Push, Store};

use super::assert_says;
use super::server::{Cluster, Server};
use crate::place::*;

/// Has a host's shard refuse every change while it lives, by a key of the wrong type.
pub struct Roadblock<'a>(&'a Server, String);

impl<'a> Roadblock<'a> {
    pub fn before(cluster: &'a Cluster, host: &str) -> Self {
        let shard = xxhash_rust::xxh3::xxh3_64(host.as_bytes()) % 32;
        let is_its_shard = |(node, key): &(&Server, String)| {
            node.ask::<u64>(&["CLUSTER", "KEYSLOT", key]) * 32 / 16384 == shard
        };
        let (node, header) = keys(cluster, "header").into_iter().find(is_its_shard).unwrap();
        let key = header.replace("header", "hosts");
        node.ask::<()>(&["COPY", &key, &format!("{key}-aside")]);
        node.ask::<()>(&["SET", &key, "in the way"]);
        Self(node, key)
    }
}

impl Drop for Roadblock<'_> {
    fn drop(&mut self) {
        let aside = format!("{}-aside", self.1);
        self.0.ask::<()>(&["DEL", &self.1]);
        self.0.ask::<()>(&["COPY", &aside, &self.1]);
        self.0.ask::<()>(&["DEL", &aside]);
    }
}

/// The key `part` of each shard that has one, and its node.
pub fn keys<'a>(cluster: &'a Cluster, part: &str) -> Vec<(&'a Server, String)> {
    let of_node = |node: &'a Server| {
        node.ask::<Vec<String>>(&["KEYS", &format!("*:{part}")])
            .into_iter()
            .map(move |key| (node, key))
    };
    cluster.nodes.iter().flat_map(of_node).collect()
}

/// Pushes pages that get marked and not delivered, and returns those.
fn strand(cluster: &Cluster, fleet: &Store) -> Vec<String> {
    let pages = Vec::from_iter((0..200).map(|n| format!("https://a.example/{n:03}")));
    let _roadblock = Roadblock::before(cluster, "a.example");
    assert_says(
        fleet.push_many(&Vec::from_iter(pages.iter().map(Push::new))).unwrap_err(),
        "WRONGTYPE",
    );
    let marked = pages.iter().zip(contains(fleet, &pages)).filter(|&(_, is_seen)| is_seen);
    let marked = Vec::from_iter(marked.map(|(page, _)| page.clone()));
    assert!(marked.len() > 100);
    marked
}

/// As if the sender of every batch had been gone for a long time.
pub fn age_batches(cluster: &Cluster) {
    for (node, key) in keys(cluster, "sent") {
        node.ask::<()>(&["ZUNIONSTORE", &key, "1", &key, "WEIGHTS", "0"]);
    }
}

#[test]
fn entries_whose_sender_stopped_are_pending_and_keep_the_crawl_alive_until_another_delivers_them() {
    let cluster = Cluster::start(&[]);
    let open = |options: Options| options.open(cluster.address()).unwrap();
    let pages = strand(&cluster, &open(Options::new()));
    let reader = open(Options::new().read_only(true));
    assert_eq!(
        (listed(reader.pending()), counts(&reader)),
        (pages.clone(), [pages.len() as u64, 0, 0])
    );

    let worker = open(Options::new());
    assert!(!is_drained(&worker));
    age_batches(&cluster);
    let mut fetched = Vec::new();
    while let Some(leases) = worker.lease_within(50, PATIENCE).unwrap() {
        fetched.extend(urls_of(&leases));
        worker.complete_all(leases).unwrap();
    }
    assert_eq!(sorted(fetched), pages);
    assert!(keys(&cluster, "outbox").is_empty());
}

#[test]
fn an_entry_that_is_delivered_again_is_queued_once_whatever_its_state() {
    let cluster = Cluster::start(&[]);
    let fleet = Options::new().open(cluster.address()).unwrap();
    let pages = strand(&cluster, &fleet);
    let saved = [keys(&cluster, "outbox"), keys(&cluster, "sent")].concat();
    saved.iter().for_each(|(node, key)| node.ask(&["COPY", key, &format!("{key}-copy")]));
    let forward = || assert_eq!(fleet.drop_matching(|_| false).unwrap(), 0);
    forward();
    let mut leases = lease_ready(&fleet, 20);
    fleet.park(leases.remove(0), "404").unwrap();
    let listing = listed(fleet.pending());

    saved.iter().for_each(|(node, key)| node.ask(&["RENAME", &format!("{key}-copy"), key]));
    assert_eq!(listed(fleet.pending()), pages);
    forward();
    assert_eq!((listed(fleet.pending()), listed(fleet.failed()).len()), (listing, 1));
    assert_eq!(lease_ready(&fleet, 1_000).len(), pages.len() - 20);
}

/// As after a failover of the shards that marked the keys, but not of the host's.
#[test]
fn new_entries_are_not_taken_for_old_ones_by_a_shard_that_lost_its_last_writes() {
    let cluster = Cluster::start(&[]);
    let fleet = Options::new().open(cluster.address()).unwrap();
    let pages = Vec::from_iter((0..400).map(|n| format!("https://a.example/{n:03}")));
    push(&fleet, &pages[..200]);
    for (node, header) in keys(&cluster, "header") {
        node.ask::<()>(&["HDEL", &header, "pushes"]);
    }
    assert_eq!(push(&fleet, &pages[200..]), [true; 200]);
    assert_eq!(listed(fleet.pending()), pages);
}
