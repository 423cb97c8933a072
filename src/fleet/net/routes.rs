//! Which server owns which slot.

use redis::Value;

use crate::fleet::address::Node;

/// The number of hash slots in a Cluster.
pub(in crate::fleet) const SLOTS: usize = 16384;

/// The slot of every key whose `{tag}` is `tag`.
pub(in crate::fleet) fn slot_of(tag: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag.as_bytes()) % SLOTS as u16
}

#[derive(Default)]
pub(super) struct Routes {
    /// First slot, last slot and primary.
    ranges: Vec<(u16, u16, Node)>,
}

impl Routes {
    pub fn single(node: Node) -> Self {
        Self { ranges: vec![(0, u16::MAX, node)] }
    }

    /// Reads what `asked` answered to `CLUSTER SLOTS`.
    pub fn parse(reply: &Value, asked: &Node) -> Option<Self> {
        let range = |range: &Value| {
            let [first, last, primary, ..] = range.as_sequence()? else { return None };
            let [host, port, ..] = primary.as_sequence()? else { return None };
            let number = |value| redis::from_redis_value_ref::<u16>(value).ok();
            // A node that does not know its own address leaves it empty.
            let host = redis::from_redis_value_ref::<String>(host).ok();
            let host = host.filter(|host| !host.is_empty()).unwrap_or_else(|| asked.host.clone());
            Some((number(first)?, number(last)?, Node { host, port: number(port)? }))
        };
        Some(Self { ranges: reply.as_sequence()?.iter().map(range).collect::<Option<_>>()? })
    }

    pub fn owner(&self, slot: u16) -> Option<&Node> {
        let range = self.ranges.iter().find(|(first, last, _)| (*first..=*last).contains(&slot));
        range.map(|(_, _, node)| node)
    }

    /// Each primary once, with one of its slots.
    pub fn primaries(&self) -> Vec<(Node, u16)> {
        let mut primaries: Vec<(Node, u16)> = Vec::new();
        for (first, _, node) in &self.ranges {
            if primaries.iter().all(|(known, _)| known != node) {
                primaries.push((node.clone(), *first));
            }
        }
        primaries
    }
}
