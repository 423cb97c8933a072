//! What format 2 adds to the metadata of format 1. The footers of snapshots, bitmaps, runs and
//! ledgers are as they were. `bincode` writes fields by position, so nothing here may change once
//! it is released.

use serde::{Deserialize, Deserializer, Serialize};

use super::{v1, v3};
use crate::model::Rule;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub base: v1::Manifest,
    pub settings: Settings,
    pub catalog: Option<v1::FileRef>,
    pub are_hosts_counted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct JournalHeader {
    pub base: v1::JournalHeader,
    pub settings: Settings,
}

/// The default is what a store of format 1 has.
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    pub normalization_options: u32,
    pub groups_by_domain: bool,
}

/// A catalog's body is pages of hosts, and then changes that make its defaults, rules and values.
/// From format 3 on it has no hosts and no values: those are in dictionaries.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CatalogFooter {
    pub host_bytes: usize,
    /// How many hosts have settings of their own, so that a repair can tell if it lost any.
    pub steered_hosts: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Host<'a> {
    pub id: u64,
    #[serde(with = "serde_bytes")]
    pub name: &'a [u8],
    pub pending: u64,
    pub blocked: u64,
    pub failed: u64,
    pub done: u64,
    pub asked_ms: u64,
    pub profile: Profile,
    pub last_error: &'a str,
}

/// The delay in milliseconds, the limit of leases, the quota, the end of the pause, the end of the
/// rest, and the bits of its `Health`.
pub type Profile = (Option<u32>, Option<u32>, Option<u64>, u64, u64, u32);

/// A change to the catalog, as a journal holds it.
#[derive(Serialize, Deserialize)]
pub enum Change<'a> {
    /// A person has changed a host, or the defaults if `id` is 0.
    Host {
        id: u64,
        name: &'a [u8],
        profile: Profile,
        clears_error: bool,
    },
    /// A host has throttled, failed or recovered.
    Health {
        id: u64,
        rest_until_ms: u64,
        failures: u32,
        last_error: Option<&'a str>,
    },
    AddRule(#[serde(with = "StoredRule")] Rule),
    RemoveRule(#[serde(with = "StoredRule")] Rule),
    Refusals(#[serde(with = "StoredRule")] Rule, u64),
    Value(&'a str, #[serde(borrow, with = "serde_bytes")] Option<&'a [u8]>),
    /// Format 1 put some rows of a host in this other queue.
    Alias {
        id: u64,
        queue: u64,
    },
    /// From format 3 on.
    Patterns(#[serde(borrow)] v3::Learning<'a>),
    /// From format 3 on, and only in a catalog.
    Totals(v3::HostTotals),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Rule")]
enum StoredRule {
    Block(#[serde(deserialize_with = "glob")] String),
    Allow(#[serde(deserialize_with = "glob")] String),
    MaxDepth(u32),
    MaxLength(u32),
    MaxSegments(u32),
    MaxRepeats(u32),
}

/// `bincode` would allocate a `String` at the length that it claims.
fn glob<'a, D: Deserializer<'a>>(bytes: D) -> Result<String, D::Error> {
    <&str>::deserialize(bytes).map(str::to_owned)
}
