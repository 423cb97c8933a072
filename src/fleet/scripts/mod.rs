//! The Lua scripts. Their text is fixed: all else reaches them as `KEYS` and `ARGV`.
//!
//! A script is some files of `lib/` and then one of its own. Each file reads its keys and arguments
//! where the one before it stopped.

use std::sync::OnceLock;
use std::time::Duration;

use crate::clock::whole_ms;
use crate::model::FOR_EVER;

/// A script, and what a call of it must start with.
pub(super) struct Script {
    pub source: &'static str,
    /// The files of `lib/` that it starts with, after `shard.lua`.
    pub libraries: &'static [&'static str],
    /// The most items in one call. The server does nothing else while a script runs.
    pub max_items: usize,
    hash: OnceLock<String>,
}

impl Script {
    /// The name under which servers cache the script.
    pub fn hash(&self) -> &str {
        self.hash.get_or_init(|| redis::Script::new(self.source).get_hash().to_owned())
    }
}

macro_rules! scripts {
    ($($name:ident: $max_items:literal, [$($library:literal),*], $file:literal;)*) => {
        $(pub(super) static $name: Script = Script {
            source: concat!(
                include_str!("lib/shard.lua"),
                $(include_str!(concat!("lib/", $library, ".lua")),)*
                include_str!($file),
            ),
            libraries: &[$($library),*],
            max_items: $max_items,
            hash: OnceLock::new(),
        };)*

        pub(super) static ALL: &[&Script] = &[&CREATE, $(&$name),*];
    };
}

pub(super) static CREATE: Script = Script {
    source: include_str!("create.lua"),
    libraries: &[],
    max_items: 1,
    hash: OnceLock::new(),
};

scripts! {
    CHANGE: 2000, [], "change.lua";
    MARK: 2000, [], "mark.lua";
    POLICY: 1, [], "policy.lua";
    RESERVE: 1, [], "reserve.lua";
    FORMAT_2: 1, [], "format_2.lua";
    SET_VALUES: 1, ["values"], "set_values.lua";
    FIND: 256, ["queue"], "find.lua";
    LIST: 1, ["queue"], "list.lua";
    COUNT: 1, ["queue", "hosts"], "count.lua";
    SHORTEN: 500, ["queue", "hosts"], "shorten.lua";
    HOST: 1, ["queue", "hosts"], "host.lua";
    SCAN_HOSTS: 1, ["queue", "hosts"], "scan_hosts.lua";
    REVIVE: 1, ["queue", "hosts"], "revive.lua";
    IMPORT_HOSTS: 500, ["queue", "hosts"], "import_hosts.lua";
    PUSH: 500, ["queue", "hosts", "transit", "history"], "push.lua";
    AMEND: 500, ["queue", "hosts", "transit", "history"], "amend.lua";
    SWAP: 500, ["queue", "hosts", "transit", "history"], "swap.lua";
    DELIVER: 500, ["queue", "hosts", "transit", "history"], "deliver.lua";
    OUTBOX: 1, ["queue", "hosts", "transit"], "outbox.lua";
    IMPORT: 500, ["queue", "hosts", "transit", "history"], "import.lua";
    FORMAT_1: 500, ["queue", "hosts", "transit"], "format_1.lua";
    LEASE: 500, ["queue", "hosts", "holding", "waking"], "lease.lua";
    UNBLOCK: 1, ["queue", "hosts", "holding", "waking"], "unblock.lua";
    RENEW: 500, ["queue", "hosts", "holding"], "renew.lua";
    SETTLE: 500, ["values", "queue", "hosts", "holding", "transit", "history"], "settle.lua";
}

/// The keys that a file of `lib/` takes, in its order. None has a name that format 1 used.
pub(super) fn keys_of(library: &str) -> &'static [&'static str] {
    match library {
        "values" => &["values"],
        "queue" => &[
            "queued",
            "aside",
            "leases",
            "retries",
            "doubted",
            "blocked",
            "tickets",
            "parked",
            "parked-keys",
            "revisits",
            "revisit-keys",
            "large",
            "absent",
        ],
        "hosts" => &["hosts", "turns", "paced", "resting", "full", "capped"],
        "transit" => &["outbox", "sent"],
        _ => &[],
    }
}

/// As a limit or a time, none. Lua counts exactly up to here.
pub(super) const NEVER: u64 = 1 << 53;

/// A span in whole milliseconds, and short enough that no time it ends at is [`NEVER`].
pub(super) fn span_ms(span: Duration) -> u64 {
    whole_ms(span).min(1 << 48)
}

/// A time as the servers hold it.
pub(super) fn server_time(ms: u64) -> u64 {
    if ms == FOR_EVER { NEVER } else { ms.min(NEVER - 1) }
}
