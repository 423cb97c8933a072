//! The job that asks a long-lived process, in a line of JSON each way.
//!
//! The [`pool`] keeps the workers and decides who is to blame, a [`process`] carries the lines, and
//! [`protocol`] gives them their meaning.

mod pool;
mod process;
mod protocol;

pub use pool::Pool;
