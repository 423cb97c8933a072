//! Slots that move from one node of a Cluster to another, slowly.

use std::time::Duration;

use seenlog::Store;

use super::server::{Cluster, Server};
use crate::place::*;

/// The move of one shard's slot from the first node to the second.
pub struct Move<'a> {
    from: &'a Server,
    to: &'a Server,
    slot: String,
}

impl<'a> Move<'a> {
    /// `None` if the first node has no shard left.
    pub fn start(cluster: &'a Cluster) -> Option<Self> {
        let (from, to) = (&cluster.nodes[0], &cluster.nodes[1]);
        let header = from.ask::<Vec<String>>(&["KEYS", "*:header"]).pop()?;
        let slot = from.ask::<u16>(&["CLUSTER", "KEYSLOT", &header]).to_string();
        to.ask::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from.node_id()]);
        from.ask::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to.node_id()]);
        Some(Self { from, to, slot })
    }

    pub fn move_keys(&self, count: usize) {
        let listing = ["CLUSTER", "GETKEYSINSLOT", &self.slot, &count.to_string()];
        for key in self.from.ask::<Vec<String>>(&listing) {
            let port = self.to.port.to_string();
            self.from.ask::<()>(&["MIGRATE", "127.0.0.1", &port, &key, "0", "60000"]);
        }
    }

    pub fn finish(self) {
        self.move_keys(1_000_000);
        for node in [self.to, self.from] {
            node.ask::<()>(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &self.to.node_id()]);
        }
    }
}

fn open_with_short_retries(cluster: &Cluster) -> Store {
    Store::open(cluster.address().replace('#', "?retry_for=1#")).unwrap()
}

#[test]
fn keys_are_found_on_either_node_while_their_slot_moves() {
    let cluster = Cluster::start(&[]);
    let store = open_with_short_retries(&cluster);
    insert(&store, &urls(0..2_000));
    let expected = [[true; 2_000], [false; 2_000]].concat();

    let slot = Move::start(&cluster).unwrap();
    for keys in [0, 20, 1_000] {
        slot.move_keys(keys);
        assert_eq!(contains(&store, &urls(0..4_000)), expected);
    }
    slot.finish();
    assert_eq!(contains(&store, &urls(0..4_000)), expected);
}

#[test]
fn a_push_waits_for_a_move_that_outlasts_the_retries_and_leases_go_on_meanwhile() {
    let cluster = Cluster::start(&[]);
    let store = open_with_short_retries(&cluster);
    push(&store, &urls(0..500));

    let slot = Move::start(&cluster).unwrap();
    slot.move_keys(5);
    std::thread::scope(|scope| {
        let meanwhile = scope.spawn(|| push(&store, &urls(250..750)));
        assert!(!lease_ready(&store, 750).is_empty());
        std::thread::sleep(Duration::from_secs(2));
        slot.finish();
        assert_eq!(meanwhile.join().unwrap(), [[false; 250], [true; 250]].concat());
    });
    assert_eq!(listed(store.pending()), sorted(urls(0..750)));
}
