//! robots.txt, by RFC 9309.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use tempfile::SpooledTempFile;
use url::{Position, Url};

use super::answer::PageError;
use super::http::Response;
use crate::crawl::extract::RobotRules;

/// One more than the parser reads, so that it can tell a line that was cut.
const LIMIT_BYTES: usize = RobotRules::MOST_BYTES + 1;
const MOST_REDIRECTS: usize = 5;
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// Texts past this wait in a temporary file.
const IN_MEMORY_BYTES: usize = 8 << 20;
/// Parsed rules are dropped past about this much memory, and parsed again as they are needed.
const PARSED_BYTES: usize = 32 << 20;
/// About how many origins have room in that.
const PARSED_ORIGINS: usize = 10_000;

pub struct Download {
    /// Each URL that was asked for, with its response. The last one decides.
    pub exchanges: Vec<(Url, Response)>,
    /// Empty if the site has no rules. `None` if it is failing or busy, and so forbids all for now.
    pub text: Option<Vec<u8>>,
}

pub fn robots_url(page: &Url) -> Url {
    page.join("/robots.txt").expect("a web URL can be a base")
}

/// The rules of each origin. A text is never dropped to make room, or a crawl of very many hosts
/// would ask for robots.txt before every page.
pub struct Robots {
    product: String,
    known: Mutex<Known>,
    has_downloaded: Condvar,
}

struct Known {
    texts: SpooledTempFile,
    stored: HashMap<String, StoredText>,
    parsed: Cache<String, Arc<RobotRules>, ByBytes>,
    downloading: HashSet<String>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, Arc<RobotRules>> for ByBytes {
    /// Rules that outweighed the cache would be parsed again for every page.
    fn weight(&self, origin: &String, rules: &Arc<RobotRules>) -> u64 {
        (origin.len() + rules.bytes()).min(PARSED_BYTES / 2) as u64
    }
}

struct StoredText {
    time: Instant,
    offset: u64,
    length: usize,
    are_sitemaps_queued: bool,
}

impl Robots {
    pub fn new(product: String) -> Self {
        let known = Known {
            texts: SpooledTempFile::new(IN_MEMORY_BYTES),
            stored: HashMap::new(),
            parsed: Cache::with_weighter(PARSED_ORIGINS, PARSED_BYTES as u64, ByBytes),
            downloading: HashSet::new(),
        };
        Self { product, known: Mutex::new(known), has_downloaded: Condvar::new() }
    }

    /// `None` if they must be downloaded first.
    pub fn rules_for(&self, page: &Url) -> io::Result<Option<Arc<RobotRules>>> {
        let origin = origin_of(page);
        let mut known = self.known.lock();
        let text_at = known.stored.get(origin).filter(|text_at| text_at.time.elapsed() < LIFETIME);
        let Some(&StoredText { offset, length, .. }) = text_at else { return Ok(None) };
        if known.downloading.contains(origin) {
            return Ok(None);
        }
        if let Some(rules) = known.parsed.get(origin) {
            return Ok(Some(rules.clone()));
        }
        let mut text = vec![0; length];
        known.texts.seek(SeekFrom::Start(offset))?;
        known.texts.read_exact(&mut text)?;
        drop(known);
        Ok(Some(self.parse(origin, &text)))
    }

    /// Keeps a downloaded text.
    pub fn learn(&self, page: &Url, text: &[u8]) -> io::Result<Arc<RobotRules>> {
        let mut known = self.known.lock();
        let offset = known.texts.seek(SeekFrom::End(0))?;
        known.texts.write_all(text)?;
        let (time, length) = (Instant::now(), text.len());
        let text_at = StoredText { time, offset, length, are_sitemaps_queued: false };
        known.stored.insert(origin_of(page).to_owned(), text_at);
        known.parsed.remove(origin_of(page));
        drop(known);
        Ok(self.parse(origin_of(page), text))
    }

    fn parse(&self, origin: &str, text: &[u8]) -> Arc<RobotRules> {
        let rules = Arc::new(RobotRules::parse(text, &self.product));
        self.known.lock().parsed.insert(origin.to_owned(), rules.clone());
        rules
    }

    /// True once for each download of an origin's rules.
    pub fn take_turn_at_sitemaps(&self, page: &Url) -> bool {
        let mut known = self.known.lock();
        let text_at = known.stored.get_mut(origin_of(page));
        text_at.is_some_and(|text_at| !std::mem::replace(&mut text_at.are_sitemaps_queued, true))
    }

    /// The right to download an origin's rules. `None`, after a wait, if another thread had it.
    pub fn claim<'a>(&'a self, page: &'a Url) -> Option<DownloadTurn<'a>> {
        let origin = origin_of(page);
        let mut known = self.known.lock();
        let is_fresh =
            known.stored.get(origin).is_some_and(|text_at| text_at.time.elapsed() < LIFETIME);
        if !is_fresh && known.downloading.insert(origin.to_owned()) {
            return Some(DownloadTurn { robots: self, page });
        }
        self.has_downloaded.wait_while(&mut known, |known| known.downloading.contains(origin));
        None
    }
}

pub struct DownloadTurn<'a> {
    robots: &'a Robots,
    page: &'a Url,
}

impl DownloadTurn<'_> {
    /// `get` takes a URL, and the most bytes to read. It gives `None` for one that is not to be fetched.
    pub fn download(
        &self,
        get: impl Fn(&Url, usize) -> Result<Option<Response>, PageError>,
    ) -> Result<Download, PageError> {
        let (mut next, mut exchanges) = (Some(robots_url(self.page)), Vec::new());
        let mut text = Some(Vec::new());
        while let Some(url) = next.filter(|_| exchanges.len() <= MOST_REDIRECTS) {
            let Some(response) = get(&url, LIMIT_BYTES)? else { break };
            match response.status {
                200..300 => text = Some(response.decompressed(LIMIT_BYTES)?.bytes.into_owned()),
                429 | 500.. => text = None,
                _ => {}
            }
            next = response.target(&url);
            exchanges.push((url, response));
        }
        Ok(Download { exchanges, text })
    }
}

impl Drop for DownloadTurn<'_> {
    fn drop(&mut self) {
        self.robots.known.lock().downloading.remove(origin_of(self.page));
        self.robots.has_downloaded.notify_all();
    }
}

fn origin_of(url: &Url) -> &str {
    &url[..Position::BeforePath]
}
