//! Jobs on a whole store, built on the engine: checking, copying, saving and importing.

mod backup;
mod destination;
#[cfg(feature = "export")]
mod export;
mod import;
mod new_catalog;
mod repair;
mod sorter;
#[cfg(feature = "export")]
mod staging;
mod verify;

pub use backup::backup;
#[cfg(any(feature = "export", feature = "internals"))]
pub use import::config_to_import;
pub use import::{MergeReport, import, import_staged};
pub use repair::{Loss, RepairReport, Strays, repair, repair_strays};
pub use verify::{VerifyReport, verify};
#[cfg(any(feature = "cli", feature = "internals"))]
pub use {
    backup::backup_with,
    repair::{repair_strays_with, repair_with},
    verify::verify_with,
};
#[cfg(feature = "export")]
pub use {export::export, staging::Staging};
