//! Jobs on a whole store, built on the engine: checking, copying, saving and importing.

mod backup;
mod destination;
mod import;
mod repair;
mod sorter;
mod verify;

pub use backup::backup;
pub use import::{MergeReport, import};
pub use repair::{Loss, RepairReport, Strays, repair, repair_strays};
pub use verify::{VerifyReport, verify};
#[cfg(any(feature = "cli", feature = "internals"))]
pub use {
    backup::backup_with,
    import::config_to_import,
    repair::{repair_strays_with, repair_with},
    verify::verify_with,
};
