//! The frontier: pending, leased and failed entries.
//!
//! Each change is first a [`Plan`], which the engine writes to the journal and then applies here,
//! by the same code that replays it after a crash.

mod active_leases;
mod arena;
mod backlog;
mod catalog;
mod endings;
mod host_record;
mod hosts;
mod key_index;
mod last_chance;
mod learned;
mod learning;
mod leasing;
mod ledger;
mod offers;
mod patterns;
mod plan;
mod probing;
mod rank;
mod ranking;
mod recent;
mod reclaim;
mod row_store;
mod run;
mod saved_hosts;
mod scan;
mod schedule;
mod state;
mod steering;
mod turns;
mod values;

pub use arena::Arena;
pub use catalog::Catalog;
pub use endings::Dropped;
pub use hosts::{HOST_MEMORY_BYTES, HostSlot};
pub use learning::Reading;
pub use ledger::Ledger;
pub use plan::Plan;
pub use reclaim::HeldLease;
pub use row_store::RowStore;
pub use run::{Remnant, Run};
pub use saved_hosts::{HOST_KEY_START, decode_host};
pub use scan::{RowScan, entries_of};
pub use state::Frontier;
