//! Fetching: one GET at a time over HTTP/1.1, and a jar for cookies. No redirect is followed here.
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
mod names;
mod pool;
mod proxy;
mod response;
#[cfg(test)]
mod tests;
mod tls;

pub(crate) use address::is_private;
pub(crate) use client::{Client, Settings};
pub(crate) use content::{Content, Undecodable};
pub(crate) use cookies::{BadCookieFile, Jar};
pub(crate) use error::{FetchError, SetupError};
pub(crate) use head::fields;
pub(crate) use response::Response;
