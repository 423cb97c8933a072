//! The frontier: pending, leased and failed entries.
//!
//! Each change is first a [`Plan`], which the engine writes to the journal and then applies here,
//! by the same code that replays it after a crash.

mod active_leases;
mod arena;
mod catalog;
mod endings;
mod hosts;
mod key_index;
mod last_chance;
mod leasing;
mod ledger;
mod plan;
mod probing;
mod rank;
mod ranking;
mod recent;
mod reclaim;
mod row_store;
mod run;
mod scan;
mod schedule;
mod state;
mod steering;

pub use arena::Arena;
pub use catalog::Catalog;
pub use endings::Dropped;
pub use hosts::HostTable;
pub use ledger::Ledger;
pub use plan::Plan;
pub use reclaim::HeldLease;
pub use row_store::RowStore;
pub use run::{Remnant, Run};
pub use scan::{RowScan, entries_of};
pub use state::Frontier;
