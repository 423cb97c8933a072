//! The HTTP client, and its settings.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use url::{Host, Position, Url};

use super::address::is_forbidden;
use super::body::Body;
use super::connection::{Connection, Stream, ask, dial};
use super::error::{FetchError, SetupError};
use super::head::Head;
use super::load::{Load, Step};
use super::names::Names;
use super::pool::Pool;
use super::proxy::{Proxies, Proxy};
use super::response::Response;
use super::tls::Tls;
use crate::worker::Spool;

/// For finding a name, and for making a connection. A host that takes longer is down.
const LONGEST_STEP: Duration = Duration::from_secs(15);
/// As good as for ever, and safe to add to the time.
pub const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);
/// A body that takes more than this part of the time-out is slow.
const SLOW_BODY_DIVISOR: u32 = 12;

pub struct Settings {
    /// For a whole request, from the connection to the end of the body.
    pub timeout: Duration,
    pub user_agent: String,
    /// PEM files of certificates to trust beside the system's.
    pub ca_certs: Vec<PathBuf>,
    /// Hosts and their addresses. `*` is every other name, and every address but loopback.
    pub resolve: Vec<(String, IpAddr)>,
    /// The name server, in place of the system's.
    pub dns: Option<SocketAddr>,
    pub cached_names: usize,
    /// The most that run at once.
    pub requests: usize,
    /// How many connections may wait for another request, to all hosts together.
    pub max_idle: usize,
}

pub struct Client {
    timeout: Duration,
    user_agent: String,
    names: Names,
    proxies: Proxies,
    tls: Tls,
    pool: Mutex<Pool>,
    pub load: Load,
}

/// A request for an `http` or `https` URL. A user and a password in that are not sent.
pub struct Get {
    pub url: Url,
    /// Each takes the place of the client's own of that name.
    pub headers: HeaderMap,
    /// What [`Client::resolve`] gave.
    pub found: Vec<IpAddr>,
    pub allowed_private: Vec<IpAddr>,
    /// Where the body is cut, as it was sent.
    pub max_size: usize,
    pub body: Spool,
}

/// Where one request goes, and by when.
struct Route<'a> {
    url: &'a Url,
    /// Those of the host that passed the guard. There may be none if there is a proxy.
    addresses: Vec<IpAddr>,
    proxy: Option<&'a Proxy>,
    deadline: Instant,
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self, SetupError> {
        Self::with_environment(settings, |variable| std::env::var_os(variable))
    }

    pub fn with_environment(
        settings: &Settings,
        environment: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, SetupError> {
        HeaderValue::from_str(&settings.user_agent).map_err(|_| {
            SetupError("the user agent holds a control character: remove it".into())
        })?;
        Ok(Self {
            timeout: settings.timeout.min(LONGEST_DURATION),
            user_agent: settings.user_agent.clone(),
            names: Names::new(settings)?,
            proxies: Proxies::new(environment)?,
            tls: Tls::new(&settings.ca_certs)?,
            pool: Mutex::new(Pool::new(settings.max_idle)),
            load: Load::new(),
        })
    }

    /// Where a URL's host is. Empty if only the proxy can tell.
    pub async fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, FetchError> {
        // The proxy must be left time to try.
        let is_proxied = self.proxies.for_url(url).is_some();
        let patience = if is_proxied { self.timeout / 4 } else { self.timeout };
        let (host, began) = (host_of(url), Instant::now());
        let found = self.names.resolve(&host, patience.min(LONGEST_STEP), &self.load).await;
        self.unless_proxied(url, found).map_err(|error| self.excused(error, began))
    }

    /// What [`Self::resolve`] gives, if that needs no waiting.
    pub fn known(&self, url: &Url) -> Option<Result<Vec<IpAddr>, FetchError>> {
        self.names.known(&host_of(url)).map(|found| self.unless_proxied(url, found))
    }

    fn unless_proxied(
        &self,
        url: &Url,
        found: Result<Vec<IpAddr>, FetchError>,
    ) -> Result<Vec<IpAddr>, FetchError> {
        match found {
            Err(FetchError::NameNotFound { .. }) if self.proxies.for_url(url).is_some() => {
                Ok(vec![])
            }
            found => found,
        }
    }

    /// Whether the user has picked this address, or it is this machine's.
    pub fn is_chosen(&self, address: IpAddr) -> bool {
        address.to_canonical().is_loopback() || self.names.is_fixed(address)
    }

    /// To give up, drop the future.
    pub async fn get(&self, request: Get) -> Result<Response, FetchError> {
        let began = Instant::now();
        self.exchange(request, began + self.timeout).await.map_err(|it| self.excused(it, began))
    }

    /// Takes the blame for an error that the crawl's own load may have caused.
    fn excused(&self, error: FetchError, began: Instant) -> FetchError {
        match &error {
            // A router on the way may say that it has no route, which says nothing of the load.
            FetchError::Local(cause) if cause.kind() != ErrorKind::NetworkUnreachable => {
                self.pool.lock().shrink_to(0);
                self.load.note_lack();
            }
            FetchError::Timeout(_) | FetchError::ConnectTimeout => {}
            _ => return error,
        }
        if self.load.excuses(began.into()) { FetchError::Overload } else { error }
    }

    async fn exchange(&self, request: Get, deadline: Instant) -> Result<Response, FetchError> {
        let Get { ref url, ref headers, found, ref allowed_private, max_size, body } = request;
        let (time, proxy) = (SystemTime::now(), self.proxies.for_url(url));
        let (forbidden, addresses): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|&found| is_forbidden(found, allowed_private));
        // A proxy picks among the addresses by itself, so all of them must pass.
        if let Some(&address) = forbidden.first()
            && (addresses.is_empty() || proxy.is_some())
        {
            return Err(FetchError::Private { host: host_of(url).to_string(), address });
        }
        let route = Route { url, addresses, proxy, deadline };

        let request_head = self.request_head(url, headers, "", "");
        let forwarder = proxy.filter(|_| url.scheme() == "http");
        let forwarded = forwarder.map(|proxy| {
            let authority = self.stand_in(&route).unwrap_or_else(|| authority_of(url).into());
            self.request_head(url, headers, &format!("http://{authority}"), &proxy.authorization)
        });
        let request = forwarded.as_ref().unwrap_or(&request_head);
        let (mut connection, head, sent) = self.send(&route, request, allowed_private).await?;
        forwarder.map_or(Ok(()), |proxy| proxy.check_login(head.status))?;
        let body = Body::read(&mut connection.stream, &head, (body, max_size), &self.load);
        let body = self.in_time(&route, self.gauged(body)).await??;

        let address = proxy.is_none().then(|| connection.leads_to[0]);
        // Asking also has TLS give back the buffer that the body has grown.
        if body.ends_cleanly && head.keeps_alive() && connection.is_quiet() {
            self.pool.lock().put(url.origin(), connection);
        }
        let Body { is_truncated, was_chunked, .. } = body;
        Ok(Response {
            status: head.status,
            headers: head.headers,
            request_head,
            response_head: head.bytes,
            body: body.finish().await?,
            is_truncated,
            was_chunked,
            address,
            time,
            sent: sent.into(),
        })
    }

    async fn gauged<T>(&self, body: impl Future<Output = T>) -> T {
        let mut body = pin!(body);
        let early = timeout(self.timeout / SLOW_BODY_DIVISOR, &mut body).await;
        self.load.note_body(early.is_err());
        if let Ok(read) = early { read } else { body.await }
    }

    /// `origin` and `login` are for a proxy that forwards the request.
    fn request_head(&self, url: &Url, headers: &HeaderMap, origin: &str, login: &str) -> Vec<u8> {
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let mut head = format!("GET {origin}{target} HTTP/1.1\r\n").into_bytes();
        let own = [
            ("Host", authority_of(url)),
            ("User-Agent", &self.user_agent),
            ("Accept", "*/*"),
            // Every replay tool can undo this one.
            ("Accept-Encoding", "gzip"),
        ];
        let own = own.into_iter().filter(|(name, _)| !headers.contains_key(*name));
        let given = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        for (name, value) in own.map(|(name, value)| (name, value.as_bytes())).chain(given) {
            head.extend([name.as_bytes(), b": ", value, b"\r\n"].into_iter().flatten());
        }
        head.extend(login.bytes().chain(*b"\r\n"));
        head
    }

    /// Also returns when the request went out.
    async fn send(
        &self,
        route: &Route<'_>,
        request: &[u8],
        allowed_private: &[IpAddr],
    ) -> Result<(Connection, Head, Instant), FetchError> {
        let idle = self.pool.lock().take(&route.url.origin());
        // A server may close an idle connection at any moment, with a 408 or without a word.
        if let Some(mut idle) = idle
            && !idle.leads_to.iter().any(|&address| is_forbidden(address, allowed_private))
            && idle.is_quiet()
        {
            match self.in_time(route, ask(&mut idle.stream, request)).await? {
                Ok((head, sent)) if head.status != 408 => return Ok((idle, head, sent)),
                Err(FetchError::Overload) => return Err(FetchError::Overload),
                _ => {}
            }
        }
        // Boxed, since a handshake's state would make every request's future large.
        let mut fresh = Box::pin(self.connect(route)).await?;
        let (head, sent) = self.in_time(route, ask(&mut fresh.stream, request)).await??;
        Ok((fresh, head, sent))
    }

    async fn connect(&self, route: &Route<'_>) -> Result<Connection, FetchError> {
        let deadline = route.deadline.min(Instant::now() + LONGEST_STEP);
        let late = |_| FetchError::ConnectTimeout;
        let Some(proxy) = route.proxy else {
            let opening = self.open(route.url, &route.addresses);
            return timeout_at(deadline, opening).await.map_err(late)?;
        };
        let to_proxy = async {
            let (host, patience) = (host_of(&proxy.url), deadline - Instant::now());
            let addresses = self.names.resolve(&host, patience, &self.load).await?;
            timeout_at(deadline, self.open(&proxy.url, &addresses)).await.map_err(late)?
        };
        let mut stream = to_proxy.await.map_err(|error| proxy.blame(error))?.stream;
        if route.url.scheme() == "https" {
            let tunnelling = self.tunnel(route, proxy, stream);
            stream = timeout_at(deadline, tunnelling).await.map_err(late)??;
        }
        Ok(Connection { stream, leads_to: route.addresses.clone() })
    }

    async fn open(&self, url: &Url, addresses: &[IpAddr]) -> Result<Connection, FetchError> {
        let began = Instant::now();
        let (stream, address) = dial(addresses, port_of(url)).await?;
        self.load.note_step(Step::Connection, began.elapsed());
        // A host that hangs seldom gets this far, and so takes no memory for it.
        let stream = Box::pin(self.tls.secure(url, stream)).await?;
        Ok(Connection { stream, leads_to: vec![address] })
    }

    async fn tunnel(
        &self,
        route: &Route<'_>,
        proxy: &Proxy,
        mut stream: Stream,
    ) -> Result<Stream, FetchError> {
        let (url, agent, login) = (route.url, &self.user_agent, &proxy.authorization);
        let to = self.stand_in(route).unwrap_or(format!("{}:{}", host_of(url), port_of(url)));
        let request =
            format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\nUser-Agent: {agent}\r\n{login}\r\n");
        let answer = ask(&mut stream, request.as_bytes()).await;
        let status = answer.map_err(|error| proxy.blame(error))?.0.status;
        proxy.check_login(status)?;
        if status >= 300 {
            return Err(FetchError::Connect(format!("the proxy answers {status} for this host")));
        }
        Box::pin(self.tls.secure(url, stream)).await
    }

    /// What a proxy is asked for in place of the host, so that it too keeps to the address of `*`.
    fn stand_in(&self, route: &Route) -> Option<String> {
        let address = route.addresses.first().filter(|_| self.names.are_all_fixed())?;
        Some(SocketAddr::new(*address, port_of(route.url)).to_string())
    }

    async fn in_time<T>(
        &self,
        route: &Route<'_>,
        step: impl Future<Output = T>,
    ) -> Result<T, FetchError> {
        timeout_at(route.deadline, step).await.map_err(|_| FetchError::Timeout(self.timeout))
    }
}

fn host_of(url: &Url) -> Host<&str> {
    url.host().expect("a web URL has a host")
}

fn port_of(url: &Url) -> u16 {
    url.port_or_known_default().expect("a web URL has a port")
}

fn authority_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}
