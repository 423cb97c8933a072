//! The settings of a crawl.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// What to crawl, and how. Each field does what the flag of its name does in `seenlog crawl`.
///
/// The store has the rest: [`Options`](crate::Options) set the delay and the attempts, and
/// [`Rule`](crate::Rule)s the depth and what is blocked.
#[derive(Clone)]
#[non_exhaustive]
pub struct Crawl {
    /// Where to start. A crawl that is resumed needs none.
    pub seeds: Vec<String>,
    /// Which links to follow: `seeds`, `any`, a host, `*.example.com`, or the start of a URL. If
    /// it is empty, the store's last scope holds, or else `seeds`.
    pub scope: Vec<String>,
    /// The folder that gets each request and response exactly once, as `*.warc.gz`.
    pub warc: Option<PathBuf>,
    /// The size at which another WARC file is begun: 1 GB.
    pub warc_size: u64,
    /// The file that gets a line of JSON for each page, exactly once.
    pub output: Option<PathBuf>,
    /// Whether to fetch images, styles, scripts and media. By default, only for [`Self::warc`].
    pub requisites: Option<bool>,
    /// Whether to read the sitemaps that robots.txt names: yes.
    pub sitemaps: bool,
    /// Whether to follow the links of pages that say `nofollow`: no.
    pub ignore_nofollow: bool,
    /// Whether to ask once for each link that leaves the scope, and to keep every page's links: no.
    pub check_links: bool,
    /// Whether the store is given each page's text, to learn its [patterns](crate::Store::patterns): yes.
    pub patterns: bool,
    /// The time after which each page is fetched again.
    pub revisit: Option<Duration>,
    /// Whether to go on waiting when nothing is left: no.
    pub follow: bool,
    /// Ends the run once this many pages are done, by all runs together.
    pub max_pages: Option<u64>,
    /// Ends the run once this many bytes have been received, by all runs together.
    pub max_bytes: Option<u64>,
    /// Ends the run after this long.
    pub max_time: Option<Duration>,
    /// Ends the run once another thread sets it. The requests that have begun are finished.
    pub stop: Arc<AtomicBool>,
    /// The bytes at which a page is cut off: 64 MiB.
    pub max_size: usize,
    /// The time that a whole response may take: 60 seconds.
    pub timeout: Duration,
    /// The most requests that run at once. By default, as many as memory and open files allow.
    pub jobs: Option<u32>,
    /// The bytes of memory for all that is in flight: 128 MiB. The store has its own.
    pub memory: u64,
    /// The least time between two requests to one address, whichever hosts are there. By default it
    /// is a twentieth of the delay, and binds neither loopback nor those of [`Self::resolve`].
    pub address_delay: Option<Duration>,
    /// Who is asking. robots.txt is read for its first word.
    pub user_agent: String,
    /// Each is `Name: value` for the seeds' one site, or `https://example.com=Name: value`.
    pub headers: Vec<String>,
    /// A file of cookies to start with, in the format that curl and browsers export.
    pub cookies: Option<PathBuf>,
    /// Text that a page has only when the site has ended the session.
    pub logged_out: Option<String>,
    /// PEM files of certificates to trust beside the system's.
    pub ca_certs: Vec<PathBuf>,
    /// The addresses of hosts, in place of the DNS. The name `*` stands for all other hosts.
    pub resolve: Vec<(String, IpAddr)>,
    /// The name server to ask, in place of the system's.
    pub dns: Option<SocketAddr>,
    /// Whether links may lead to private addresses at which no seed is: no.
    pub allow_private: bool,
}

impl Crawl {
    /// A crawl from these URLs, with the default settings.
    pub fn new(seeds: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            seeds: seeds.into_iter().map(Into::into).collect(),
            scope: Vec::new(),
            warc: None,
            warc_size: 1_000_000_000,
            output: None,
            requisites: None,
            sitemaps: true,
            ignore_nofollow: false,
            check_links: false,
            patterns: true,
            revisit: None,
            follow: false,
            max_pages: None,
            max_bytes: None,
            max_time: None,
            stop: Arc::default(),
            max_size: 64 << 20,
            timeout: Duration::from_secs(60),
            jobs: None,
            memory: 128 << 20,
            address_delay: None,
            user_agent: concat!("seenlog/", env!("CARGO_PKG_VERSION")).into(),
            headers: Vec::new(),
            cookies: None,
            logged_out: None,
            ca_certs: Vec::new(),
            resolve: Vec::new(),
            dns: None,
            allow_private: false,
        }
    }

    /// The first word of the user agent, by which sites address this crawler.
    pub(super) fn product(&self) -> &str {
        self.user_agent.split(['/', ' ']).next().unwrap_or_default()
    }

    pub(super) fn wants_requisites(&self) -> bool {
        self.requisites.unwrap_or(self.warc.is_some())
    }
}
