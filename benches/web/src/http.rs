//! The connections.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustls::crypto::ring::kx_group;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::Web;
use crate::hosts::{Fault, Host};
use crate::stamped::Stamped;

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

async fn greet(mut stream: TcpStream, tls: Option<TlsAcceptor>, web: &Web) -> io::Result<()> {
    let IpAddr::V4(address) = stream.local_addr()?.ip() else { return Ok(()) };
    let (host, arrival) = (Host::at(address), &Mutex::new(SystemTime::now()));
    stream.set_nodelay(true)?;
    let (reader, writer) = stream.split();
    let stream = tokio::io::join(Stamped { socket: reader.as_ref(), arrival }, writer);
    match (host.fault(&web.settings), tls) {
        _ if host.0 >= web.settings.hosts => Ok(()),
        (Some(Fault::HasNoName | Fault::Closes), _) => Ok(()),
        (Some(Fault::HangsAtOnce), _) => hang(stream).await,
        (_, Some(tls)) => {
            Box::pin(async { talk(tls.accept(stream).await?, arrival, host, web).await }).await
        }
        (_, None) => talk(stream, arrival, host, web).await,
    }
}

async fn hang(mut stream: impl AsyncRead + Unpin) -> io::Result<()> {
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

async fn talk(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    arrival: &Mutex<SystemTime>,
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
        let arrival = *arrival.lock();
        log.note_request(host, arrival);
        if settings.delay_ms > 0 {
            let waited = arrival.elapsed().unwrap_or_default();
            tokio::time::sleep(host.delay(settings).saturating_sub(waited)).await;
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
