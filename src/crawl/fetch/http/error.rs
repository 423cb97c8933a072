//! Why there is no client, or no response. No message quotes a password or a server's own words.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(super) String);

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error(
        "{host} is at the private address {address}, where no seed is: to fetch it all the same, add --allow-private"
    )]
    Private { host: String, address: IpAddr },
    #[error("cannot find {host}: {cause}: check the name, or give its address with --resolve")]
    NameNotFound { host: String, cause: String },
    /// The host took no connection, from this machine or from the proxy.
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("cannot connect: the server did not take the connection in time")]
    ConnectTimeout,
    /// Every page of the host will fail in the same way.
    #[error("TLS failed: {0}")]
    Tls(String),
    /// The proxy itself is at fault, whatever the host.
    #[error("the proxy that {variable} names cannot be used: {cause}")]
    Proxy { variable: &'static str, cause: String },
    /// The host took the connection, and then too long.
    #[error("timed out after {}: if the page is only slow, raise --timeout", humantime::format_duration(*.0))]
    Timeout(Duration),
    /// What came is not HTTP, or it broke off.
    #[error("{0}")]
    BadResponse(String),
    /// No network, or no files, ports or memory to spare.
    #[error(
        "this machine cannot make a connection: {0}: check its network and its limit on open files"
    )]
    Local(io::Error),
    /// One of the others, while the crawl was asking too much of its network or its machine.
    #[error("the crawl is overloaded")]
    Overload,
    /// The disk took no more of a large body.
    #[error(transparent)]
    Spool(crate::Error),
}

impl FetchError {
    pub(super) fn bad(cause: &str) -> Self {
        Self::BadResponse(cause.into())
    }

    pub(super) fn cut() -> Self {
        Self::bad("the server closed the connection before the end of its response")
    }
}

/// For a connection that has been made.
impl From<io::Error> for FetchError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            _ if is_local(&error) => Self::Local(error),
            ErrorKind::UnexpectedEof => Self::cut(),
            _ => Self::BadResponse(format!(
                "the connection broke before the end of the response: {error}"
            )),
        }
    }
}

pub fn is_local(error: &io::Error) -> bool {
    #[cfg(unix)]
    const EXHAUSTED: [i32; 3] = [libc::EMFILE, libc::ENFILE, libc::ENOBUFS];
    // WSAEMFILE and WSAENOBUFS.
    #[cfg(windows)]
    const EXHAUSTED: [i32; 2] = [10024, 10055];
    matches!(error.kind(), ErrorKind::NetworkDown | ErrorKind::OutOfMemory)
        || error.raw_os_error().is_some_and(|code| EXHAUSTED.contains(&code))
}
