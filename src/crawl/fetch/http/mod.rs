//! Fetching: GET over HTTP/1.1, and a jar for cookies. No redirect is followed here.
//!
//! Responses are read by this module's own code. An archive needs each head as it was sent, and a
//! crawl must take what curl takes. The HTTP crates drop the first and refuse part of the second.

mod address;
mod body;
mod client;
mod connection;
mod content;
mod cookies;
mod error;
mod head;
mod load;
mod names;
mod pool;
mod proxy;
mod response;
#[cfg(test)]
mod tests;
mod tls;

pub use address::is_private;
pub use client::{Client, Get, LONGEST_DURATION, Settings};
pub use content::{Content, Undecodable};
pub use cookies::Jar;
pub use error::FetchError;
pub use head::fields;
pub use response::Response;
