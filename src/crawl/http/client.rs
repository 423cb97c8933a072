//! The HTTP client, and its settings.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ureq::http::{HeaderMap, Request, Uri};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};
use ureq::unversioned::transport::{Connector, DefaultConnector};
use ureq::{Agent, Error, ProxyProtocol};
use url::Url;

use super::names::Names;
use super::response::{FetchError, Response, read_past};
use super::wire::{self, Checked, Tap};

/// A connection that is being made cannot be interrupted, so it gets no longer than this.
const LONGEST_CONNECT: Duration = Duration::from_secs(15);

pub struct ClientSettings {
    pub user_agent: String,
    pub timeout: Duration,
    /// PEM files of authorities to trust beside the system's.
    pub authorities: Vec<PathBuf>,
    pub fixed_names: Vec<(String, IpAddr)>,
    pub connections: usize,
}

pub struct Client {
    agent: Agent,
    names: Names,
    timeout: Duration,
}

impl Client {
    pub fn new(settings: ClientSettings) -> Result<Self, String> {
        let ClientSettings { user_agent, timeout, connections, .. } = settings;
        let system = rustls_native_certs::load_native_certs().certs;
        let mut roots: Vec<_> =
            system.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        for path in &settings.authorities {
            roots.extend(read_certificates(path)?);
        }
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::from(roots));
        let config = Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(user_agent)
            .accept_encoding("gzip")
            .timeout_global(Some(timeout))
            .timeout_connect(Some(timeout.min(LONGEST_CONNECT)))
            .max_idle_connections(connections)
            .max_idle_connections_per_host(connections)
            .build();
        // `ureq` would go around such a proxy.
        if let Some(proxy) = config.proxy()
            && !matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)
        {
            return Err(
                "the environment names a SOCKS proxy, and only an HTTP proxy can be used: \
                        change or unset ALL_PROXY, HTTPS_PROXY and HTTP_PROXY"
                    .into(),
            );
        }
        let agent = Agent::with_parts(config, DefaultConnector::new().chain(Tap), Checked);
        Ok(Self { agent, names: Names::new(settings.fixed_names), timeout })
    }

    /// Where a URL's host is. Empty if only the proxy can tell.
    pub fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, FetchError> {
        let host = url.host().expect("a web URL has a host");
        match self.names.resolve(host.clone()) {
            Err(_) if self.is_proxied(&uri_of(url)?) => Ok(Vec::new()),
            found => {
                found.map_err(|error| FetchError::Unreachable(format!("cannot find {host}: {error}: check the name, or give its address with --resolve")))
            }
        }
    }

    fn is_proxied(&self, uri: &Uri) -> bool {
        self.agent.config().proxy().is_some_and(|proxy| !proxy.is_no_proxy(uri))
    }

    /// Asks one of `addresses`, or the proxy. The body is read to its first byte past `limit`.
    pub fn get(
        &self,
        url: &Url,
        addresses: &[IpAddr],
        headers: HeaderMap,
        limit: u64,
    ) -> Result<Response, FetchError> {
        let port = url.port_or_known_default().expect("a web URL has a port");
        let addresses = addresses.iter().map(|&address| SocketAddr::new(address, port));
        let mut request = Request::new(());
        (*request.uri_mut(), *request.headers_mut()) = (uri_of(url)?, headers);
        let addresses = (!self.is_proxied(request.uri())).then(|| addresses.collect());
        let time = SystemTime::now();
        let (outcome, heads) = wire::watch(addresses, || self.agent.run(request));
        let (head, body) = outcome.map_err(|error| self.describe(error))?.into_parts();
        let heads =
            heads.ok_or_else(|| FetchError::Passing("the response has no proper head".into()))?;
        let body =
            read_past(body.into_reader(), limit).map_err(|error| self.describe(error.into()))?;
        Ok(Response { status: head.status.as_u16(), headers: head.headers, heads, body, time })
    }

    /// Breaks off every call, and refuses new ones.
    pub fn shut_down(&self) {
        self.agent.clone().shutdown();
    }

    fn describe(&self, error: Error) -> FetchError {
        use io::ErrorKind::{
            AddrNotAvailable, ConnectionRefused, HostUnreachable, NetworkDown, NetworkUnreachable,
        };
        let is_unreachable = match &error {
            Error::Io(error) => {
                matches!(
                    error.kind(),
                    AddrNotAvailable
                        | ConnectionRefused
                        | HostUnreachable
                        | NetworkDown
                        | NetworkUnreachable
                ) || error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>())
            }
            error => matches!(
                error,
                Error::Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve)
                    | Error::HostNotFound
                    | Error::ConnectionFailed
                    | Error::ConnectProxyFailed(_)
                    | Error::Rustls(_)
            ),
        };
        let kind = if is_unreachable { FetchError::Unreachable } else { FetchError::Passing };
        kind(match error {
            Error::Timeout(ureq::Timeout::Connect) => {
                "the server did not take the connection in time".into()
            }
            Error::Timeout(_) => {
                let limit = humantime::format_duration(self.timeout);
                format!("timed out after {limit}: if the page is only slow, raise --timeout")
            }
            error if error.to_string().contains("UnknownIssuer") => {
                "its certificate is from an unknown authority: name a private one with --ca-cert"
                    .into()
            }
            Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                "the server closed the connection before the end of its response".into()
            }
            Error::Io(error) => error.to_string(),
            error => error.to_string(),
        })
    }
}

fn uri_of(url: &Url) -> Result<Uri, FetchError> {
    url.as_str().parse().map_err(|error| {
        FetchError::Lasting(format!("HTTP cannot ask for this URL ({error}): drop it"))
    })
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate<'static>>, String> {
    let pem = std::fs::read(path).map_err(|error| {
        format!("cannot read {}: {error}: give --ca-cert a PEM file", path.display())
    })?;
    let certificates: Vec<_> = ureq::tls::parse_pem(&pem)
        .filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        })
        .collect();
    if certificates.is_empty() {
        return Err(format!("{} holds no certificate: give --ca-cert a PEM file", path.display()));
    }
    Ok(certificates)
}
