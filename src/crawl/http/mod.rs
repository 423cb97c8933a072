//! One GET at a time: no redirect is followed here, and no name is resolved behind the caller's back.

mod client;
mod names;
mod response;
mod wire;

pub use client::{Client, ClientSettings};
pub use response::{FetchError, Response, read_past};
