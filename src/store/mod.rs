//! The one public store. Each of its changes is a batch, which it hands to the driver of its location.

#[cfg(feature = "async")]
pub mod aio;
mod batch;
#[cfg(feature = "export")]
mod export;
mod handle;
mod host_order;
mod leasing;
mod merging;
mod options;
pub mod output;
mod patterns;
mod queue;
mod seen;
mod status;
mod steering;
mod take_up;

pub use batch::Batch;
#[cfg(feature = "cli")]
pub use export::EXPORT;
pub use handle::Store;
#[cfg(feature = "cli")]
pub use host_order::in_listing_order;
#[cfg(any(feature = "cli", feature = "internals"))]
pub use merging::open_to_merge;
pub use options::Options;
