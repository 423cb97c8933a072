//! The connections.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::crypto::ring::kx_group;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::Web;
use crate::hosts::{Fault, Host};

const ROBOTS: &[u8] = b"User-agent: *\nDisallow: /private/\nDisallow: /search\n";

pub fn acceptor(pem: &Path) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
    let (certificate, key) =
        (CertificateDer::from_pem_file(pem)?, PrivateKeyDer::from_pem_file(pem)?);
    #[allow(deprecated, reason = "it is the provider that the crawler has")]
    let mut provider = rustls::crypto::ring::default_provider();
    // Most servers choose this. One of rustls would insist on P-384, if it had that.
    provider.kx_groups = vec![kx_group::X25519];
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(Arc::new(config.with_single_cert(vec![certificate], key)?).into())
}

pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    web: &'static Web,
) -> io::Result<()> {
    loop {
        tokio::spawn(greet(listener.accept().await?.0, tls.clone(), web));
    }
}

async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, web: &Web) -> io::Result<()> {
    let IpAddr::V4(address) = stream.local_addr()?.ip() else { return Ok(()) };
    let (host, socket) = (Host::at(address), stream.as_raw_fd());
    stream.set_nodelay(true)?;
    match (host.fault(&web.settings), tls) {
        _ if host.0 >= web.settings.hosts => Ok(()),
        (Some(Fault::HasNoName | Fault::Closes), _) => Ok(()),
        (Some(Fault::HangsAtOnce), _) => hang(stream).await,
        (_, Some(tls)) => {
            Box::pin(async { talk(tls.accept(stream).await?, socket, host, web).await }).await
        }
        (_, None) => talk(stream, socket, host, web).await,
    }
}

async fn hang(mut stream: impl AsyncRead + Unpin) -> io::Result<()> {
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

async fn talk(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    socket: RawFd,
    host: Host,
    Web { settings, pages, log }: &Web,
) -> io::Result<()> {
    if host.fault(settings).is_some() {
        return hang(stream).await;
    }
    let mut request = Vec::with_capacity(1024);
    loop {
        request.clear();
        while !request.ends_with(b"\r\n\r\n") {
            if stream.read_buf(&mut request).await? == 0 {
                return Ok(());
            }
        }
        let arrival = last_arrival(socket);
        log.note_request(host, arrival);
        if settings.delay_ms > 0 {
            tokio::time::sleep_until((arrival + host.delay(settings)).into()).await;
        }
        let path = str::from_utf8(&request).ok().and_then(|head| head.split(' ').nth(1));
        let page = path.and_then(|path| path.strip_prefix("/p/")?.parse().ok());
        match page.filter(|&page| page < settings.pages) {
            Some(page) => {
                let (start, repeats) = pages.response(host, page, settings);
                stream.write_all(&start).await?;
                for _ in 0..repeats {
                    stream.write_all(&pages.noise).await?;
                }
                log.note_page(host, page, start.len() + repeats * pages.noise.len());
            }
            None if path == Some("/robots.txt") => {
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", ROBOTS.len());
                stream.write_all(&[head.as_bytes(), ROBOTS].concat()).await?;
                log.note_robots();
            }
            None => {
                stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n").await?
            }
        }
        stream.flush().await?;
    }
}

/// By the kernel's clock, since this process may have had to wait for a core.
fn last_arrival(socket: RawFd) -> Instant {
    let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: the struct holds only integers, and the call writes no more than its length.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        libc::getsockopt(
            socket,
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &mut length,
        );
        info
    };
    Instant::now() - Duration::from_millis(info.tcpi_last_data_recv.into())
}
