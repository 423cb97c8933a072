//! One file for each command, with its `Args` and its `run`.

pub mod backup;
pub mod check;
pub mod compact;
pub mod completions;
#[cfg(feature = "crawl")]
pub mod crawl;
pub mod dedup;
pub mod drop;
pub mod explain;
pub mod failed;
pub mod forget;
pub mod host;
pub mod hosts;
pub mod list;
pub mod man;
pub mod merge;
pub mod pending;
pub mod push;
pub mod repair;
pub mod retry;
pub mod rules;
pub mod stats;
pub mod top;
pub mod value;
pub mod verify;
pub mod work;
