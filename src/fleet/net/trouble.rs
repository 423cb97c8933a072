//! Why a request failed, and whether trying again can help.

use std::error::Error as _;
use std::io;

use redis::{RedisError, ServerError};

use crate::fleet::address::Node;

pub(in crate::fleet) const IS_A_CLUSTER: &str =
    "the server is part of a Cluster: use the scheme redis+cluster";
pub(in crate::fleet) const LOST_ITS_DATA: &str =
    "has lost this fleet's data: it was flushed, evicted, or not kept over a restart";

/// A failed request. The text names the cause for the user.
#[derive(Clone, Debug)]
pub(super) enum Trouble {
    /// The server is down, restarting, failing over or moving the slot.
    Passing(String),
    /// The server is out of memory or disk. Other workers may yet free some.
    Full(String),
    /// Asking again would give the same answer.
    Lasting(String),
}

impl Trouble {
    /// The connection failed, so there was no answer.
    pub fn of_connection(node: &Node, error: &RedisError) -> Self {
        if let Some(tls) = tls_cause(error) {
            Self::Lasting(format!(
                "TLS with {node} failed: {tls} (SSL_CERT_FILE names a private authority)"
            ))
        } else if error.is_timeout() {
            Self::Passing(format!("cannot reach {node}: timed out"))
        } else if error.is_io_error() {
            Self::Passing(format!("cannot reach {node}: {error}"))
        } else if error.kind() == redis::ErrorKind::Parse {
            // The parser's message quotes what it read, which may be an echo of our own AUTH.
            Self::Passing(format!("{node} broke off its reply, or does not speak as Redis does"))
        } else {
            Self::Lasting(format!("cannot connect to {node}: {error}"))
        }
    }

    /// The server answered with an error.
    pub fn of_refusal(node: &Node, error: &ServerError) -> Self {
        let (code, details) = (error.code(), error.details().unwrap_or_default());
        // An error from inside a script ends with the script's hash and line.
        let details = details.split(" script: ").next().unwrap_or_default();
        match code {
            "OOM" => Self::Full(format!("{node} is full: it is out of memory (maxmemory)")),
            "MISCONF" => Self::Full(format!("{node} cannot write to its disk: {details}")),
            "NOAUTH" => Self::Lasting(format!(
                "{node} requires authentication: put the password in the address or in \
                 SEENLOG_REDIS_PASSWORD"
            )),
            "LOST" => Self::Lasting(format!("{node} {LOST_ITS_DATA}")),
            "ASK" | "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MOVED" | "NOREPLICAS"
            | "NOSCRIPT" | "READONLY" | "TRYAGAIN" => {
                Self::Passing(format!("{node} is not ready: {code} {details}"))
            }
            _ if details.starts_with("max number of clients") => {
                Self::Passing(format!("{node} is not ready: {details}"))
            }
            _ => Self::Lasting(format!("{node} refused a request: {code} {details}")),
        }
    }
}

/// The TLS error behind a failed read or write, if that is what it was.
fn tls_cause(error: &RedisError) -> Option<&rustls::Error> {
    let source = error.source()?;
    let source = match source.downcast_ref::<std::sync::Arc<dyn std::error::Error + Send + Sync>>()
    {
        Some(shared) => shared.downcast_ref::<io::Error>(),
        None => source.downcast_ref::<io::Error>(),
    };
    source?.get_ref()?.downcast_ref()
}
