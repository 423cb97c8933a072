//! A connection to a host or to a proxy.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::address::is_private;
use super::error::{FetchError, is_local};
use super::head::Head;

/// How long an address is waited for before the next is tried beside it, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long two are waited for, before they give their sockets up to the next.
const PAIR_PATIENCE: Duration = Duration::from_secs(4);

pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub type Stream = BufReader<Box<dyn Transport>>;

/// The buffer is for heads, and every idle connection keeps one. A body's reads pass it by.
pub fn buffered(transport: impl Transport + 'static) -> Stream {
    BufReader::with_capacity(4 << 10, Box::new(transport))
}

pub struct Connection {
    pub stream: Stream,
    /// The host's address. Through a proxy, all that the host had when the connection was made.
    pub leads_to: Vec<IpAddr>,
}

impl Connection {
    /// An idle connection that has anything to read is closed, or out of step.
    pub fn is_quiet(&mut self) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        Pin::new(&mut self.stream).poll_fill_buf(&mut context).is_pending()
    }
}

/// Also returns when the request went out.
pub async fn ask(stream: &mut Stream, request: &[u8]) -> Result<(Head, Instant), FetchError> {
    stream.write_all(request).await?;
    stream.flush().await?;
    let sent = Instant::now();
    Ok((Head::read(stream).await?, sent))
}

/// Connects to the first of the addresses that answers.
pub async fn dial(addresses: &[IpAddr], port: u16) -> Result<(Stream, IpAddr), FetchError> {
    let (mut untried, mut attempts) = (addresses.iter(), JoinSet::new());
    let mut failure = None;
    loop {
        if let Some(&address) = untried.next() {
            if attempts.len() > 1 {
                attempts = JoinSet::new();
            }
            let connecting = TcpStream::connect(SocketAddr::new(address, port));
            attempts.spawn(async move { (address, connecting.await) });
        }
        let patience = match (untried.len(), attempts.len()) {
            (0, _) => Duration::MAX,
            (_, 1) => HEAD_START,
            _ => PAIR_PATIENCE,
        };
        let Ok(ended) = timeout(patience, attempts.join_next()).await else { continue };
        let Some(ended) = ended else { return Err(failure.expect("a host has an address")) };
        match ended.map_err(|stopped| FetchError::Local(stopped.into()))? {
            (address, Ok(stream)) => {
                // It only saves time, and a connection that is already dead says so when used.
                let _ = stream.set_nodelay(true);
                return Ok((buffered(stream), address));
            }
            // That this machine lacks IPv6 says less than whatever befell IPv4.
            (address, Err(_)) if address.is_ipv6() && failure.is_some() => {}
            (address, Err(error)) => failure = Some(describe(address, error)),
        }
    }
}

fn describe(address: IpAddr, error: io::Error) -> FetchError {
    // A healthy machine may have no way to IPv6, or to a private network.
    let has_no_way =
        matches!(error.kind(), ErrorKind::NetworkUnreachable | ErrorKind::AddrNotAvailable);
    if is_local(&error) || has_no_way && address.is_ipv4() && !is_private(address) {
        FetchError::Local(error)
    } else {
        FetchError::Connect(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lack_that_hits_every_host_is_this_machines() {
        let is_ours = |address: &str, error: io::Error| {
            matches!(describe(address.parse().unwrap(), error), FetchError::Local(_))
        };
        assert!(is_ours("192.0.2.1", ErrorKind::NetworkUnreachable.into()));
        assert!(!is_ours("2001:db8::1", ErrorKind::NetworkUnreachable.into()));
        assert!(!is_ours("10.0.0.1", ErrorKind::NetworkUnreachable.into()));
        assert!(!is_ours("192.0.2.1", ErrorKind::ConnectionRefused.into()));
        #[cfg(unix)]
        assert!(is_ours("::1", io::Error::from_raw_os_error(libc::EMFILE)));
    }
}
