//! The HTTP client, and its settings.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use url::{Host, Position, Url};

use super::address::is_forbidden;
use super::body::Body;
use super::connection::{Connection, Stream, ask, dial};
use super::error::{FetchError, SetupError};
use super::head::Head;
use super::names::Names;
use super::pool::Pool;
use super::proxy::{Proxies, Proxy};
use super::response::Response;
use super::tls::Tls;

/// For finding a name, and for making a connection. A host that takes longer is down.
const LONGEST_STEP: Duration = Duration::from_secs(15);
/// As good as none, and safe to add to the time.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub struct Settings {
    /// For a whole request, from the name to the end of the body.
    pub timeout: Duration,
    pub user_agent: String,
    /// PEM files of certificates to trust beside the system's.
    pub ca_certs: Vec<PathBuf>,
    /// Hosts and their addresses. `*` is every other name, and every address but loopback.
    pub resolve: Vec<(String, IpAddr)>,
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
            timeout: settings.timeout.min(LONGEST_TIMEOUT),
            user_agent: settings.user_agent.clone(),
            names: Names::new(settings.resolve.clone()),
            proxies: Proxies::new(environment)?,
            tls: Tls::new(&settings.ca_certs)?,
            pool: Mutex::new(Pool::new(settings.max_idle)),
        })
    }

    /// Where a URL's host is. Empty if only the proxy can tell.
    pub async fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, FetchError> {
        // The proxy must be left time to try.
        let is_proxied = self.proxies.for_url(url).is_some();
        let patience = if is_proxied { self.timeout / 4 } else { self.timeout };
        match self.names.resolve(&host_of(url), Instant::now() + patience.min(LONGEST_STEP)).await {
            Err(FetchError::NameNotFound { .. }) if is_proxied => Ok(Vec::new()),
            found => found,
        }
    }

    /// Asks for an `http` or `https` URL. A user and a password in it are not sent. Each of
    /// `headers` takes the place of the client's own of that name. The body is cut at `max_size`
    /// bytes, as it was sent. To give up, drop the future.
    pub async fn get(
        &self,
        url: &Url,
        headers: &HeaderMap,
        allowed_private: &[IpAddr],
        max_size: usize,
    ) -> Result<Response, FetchError> {
        let (time, deadline) = (SystemTime::now(), Instant::now() + self.timeout);
        let proxy = self.proxies.for_url(url);
        let (forbidden, addresses): (Vec<_>, Vec<_>) = self
            .resolve(url)
            .await?
            .into_iter()
            .partition(|&found| is_forbidden(found, allowed_private));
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
        let (mut connection, head) = self.send(&route, request, allowed_private).await?;
        forwarder.map_or(Ok(()), |proxy| proxy.check_login(head.status))?;
        let body = Body::read(&mut connection.stream, &head, max_size);
        let body = self.in_time(&route, body).await??;

        let address = proxy.is_none().then(|| connection.leads_to[0]);
        if body.ends_cleanly && head.keeps_alive() {
            self.pool.lock().put(url.origin(), connection);
        }
        Ok(Response {
            status: head.status,
            headers: head.headers,
            request_head,
            response_head: head.bytes,
            body: body.bytes,
            is_truncated: body.is_truncated,
            was_chunked: body.was_chunked,
            address,
            time,
        })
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

    async fn send(
        &self,
        route: &Route<'_>,
        request: &[u8],
        allowed_private: &[IpAddr],
    ) -> Result<(Connection, Head), FetchError> {
        let idle = self.pool.lock().take(&route.url.origin());
        // A server may close an idle connection at any moment, with a 408 or without a word.
        if let Some(mut idle) = idle
            && !idle.leads_to.iter().any(|&address| is_forbidden(address, allowed_private))
            && idle.is_quiet()
            && let Ok(head) = self.in_time(route, ask(&mut idle.stream, request)).await?
            && head.status != 408
        {
            return Ok((idle, head));
        }
        let fresh = self.connect(route).await;
        if let Err(FetchError::Local(_)) = fresh {
            self.pool.lock().shrink_to(0);
        }
        let mut fresh = fresh?;
        let head = self.in_time(route, ask(&mut fresh.stream, request)).await??;
        Ok((fresh, head))
    }

    async fn connect(&self, route: &Route<'_>) -> Result<Connection, FetchError> {
        let deadline = route.deadline.min(Instant::now() + LONGEST_STEP);
        let late = |_| FetchError::Connect("the server did not take the connection in time".into());
        let Some(proxy) = route.proxy else {
            let opening = self.open(route.url, &route.addresses);
            return timeout_at(deadline, opening).await.map_err(late)?;
        };
        let to_proxy = async {
            let addresses = self.names.resolve(&host_of(&proxy.url), deadline).await?;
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
        let (stream, address) = dial(addresses, port_of(url)).await?;
        // Boxed, since a handshake's state would make every request's future large.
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
        let status = answer.map_err(|error| proxy.blame(error))?.status;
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
