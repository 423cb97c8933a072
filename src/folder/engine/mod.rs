//! The write path, recovery, checkpoints and compactions. It is the only place that orders writes,
//! replaces a live store's manifest or deletes its files, and its locks do not leave it.
//!
//! Locks are taken in this order: the write lock, the compactor's, the frozen state, the frontier,
//! the index, the tally, the manifest.

mod background;
mod bitmap;
mod checkpoint;
mod closing;
mod compaction;
mod driver;
mod edit;
mod environment;
mod exact;
mod handle;
mod leasing;
mod limits;
mod mode;
#[cfg(feature = "internals")]
mod probe;
mod queue;
mod recording;
mod recovery;
mod seen;
mod shortening;
mod signals;
mod state;
mod status;
mod steering;
mod unnamed;
mod upgrade;
mod view;
mod workspace;
mod writer;

pub use bitmap::BitmapState;
pub use compaction::tiers;
pub use edit::{Cause, Edit, Imported};
pub use environment::Setup;
#[cfg(feature = "internals")]
pub use environment::{Background, Environment, Step, Tuning};
pub use exact::ExactState;
pub use handle::{Engine, Terms};
pub use state::{Contents, LastJournal, State};
pub use unnamed::unnamed_files;
pub use view::{View, find_manifest, require_manifest};
pub use workspace::Workspace;
pub use writer::{WriteGuard, Writer};
