//! Takes each entry through the stages.
//!
//! [`start`] sets a run up. For each entry, the [`crawler`] decides whether it may be fetched, by
//! [`robots`], and when, by its [`pace`]. It reads the server's answer with the help of [`refusal`] and [`standing`]. A [`visit`] that
//! succeeds is turned by [`reading`] and [`saving`] into what is kept, and [`following`] picks the links that are
//! queued, by the [`scope`]. What is left out is counted for the [`summary`]. A link out of the scope
//! may get a [`checking`], or be taken up at a later [`widening`].

mod checking;
mod crawler;
mod following;
mod keys;
mod pace;
mod page;
mod reading;
mod refusal;
mod robots;
mod saving;
mod scope;
mod send_times;
mod standing;
mod start;
mod summary;
mod visit;
mod widening;

#[cfg(feature = "cli")]
pub use checking::key_of_check;
pub use page::Page;
pub use scope::{Reach, SCOPE_VALUE};
pub use start::{Parts, unclear_site};
pub use summary::{Cause, Omission, Summary};
