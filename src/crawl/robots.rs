//! robots.txt, by RFC 9309.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use tempfile::SpooledTempFile;
use texting_robots::Robot;
use url::{Position, Url};

use super::fetcher::Fetcher;
use super::http::{FetchError, Response};
use super::scope::web_url;

const LIMIT_BYTES: usize = 512 << 10;
const MOST_REDIRECTS: usize = 5;
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// Texts past this wait in a temporary file.
const IN_MEMORY_BYTES: usize = 8 << 20;
/// Parsed rules are dropped past about this much memory, and parsed again as they are needed.
const PARSED_BYTES: usize = 32 << 20;
/// About how many origins have room in that.
const PARSED_ORIGINS: usize = 10_000;
/// A rule with `$` becomes a regular expression, which takes about this much.
const ANCHORED_RULE_BYTES: usize = 16 << 10;

pub enum Download {
    /// Empty if the site has no rules.
    Text(Vec<u8>),
    /// The server is failing or busy, so nothing may be fetched for now.
    Unreachable(Box<Response>),
}

pub fn address_for(page: &Url) -> Url {
    page.join("/robots.txt").expect("a web URL can be a base")
}

pub fn download(fetcher: &Fetcher, page: &Url) -> Result<Download, FetchError> {
    let mut url = address_for(page);
    for _ in 0..=MOST_REDIRECTS {
        let response = fetcher.get(&url, None, LIMIT_BYTES as u64)?;
        let target = response.location().and_then(|to| web_url(url.join(&to).ok()?.as_str()).ok());
        match (response.status, target) {
            (200..300, _) => {
                return Ok(Download::Text(
                    whole_lines(&response.content(LIMIT_BYTES as u64)?).to_vec(),
                ));
            }
            (429 | 500.., _) => return Ok(Download::Unreachable(Box::new(response))),
            (_, Some(target)) => url = target,
            (_, None) => break,
        }
    }
    Ok(Download::Text(Vec::new()))
}

/// Half a rule would say something else than the whole.
fn whole_lines(text: &[u8]) -> &[u8] {
    match text.get(..=LIMIT_BYTES) {
        Some(start) => &start[..memchr::memrchr2(b'\n', b'\r', start).unwrap_or(0)],
        None => text,
    }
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
    /// The rules, and about how much memory they take.
    parsed: Cache<String, (Arc<Robot>, usize), ByBytes>,
    downloading: HashSet<String>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, (Arc<Robot>, usize)> for ByBytes {
    /// Rules that outweighed the cache would be parsed again for every page.
    fn weight(&self, _: &String, (_, bytes): &(Arc<Robot>, usize)) -> u64 {
        *bytes.min(&(PARSED_BYTES / 2)) as u64
    }
}

struct StoredText {
    time: Instant,
    offset: u64,
    length: usize,
}

/// The rules, or why they cannot be used.
pub type Rules = Result<Arc<Robot>, String>;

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
    pub fn rules_for(&self, page: &Url) -> io::Result<Option<Rules>> {
        let origin = origin_of(page);
        let mut known = self.known.lock();
        let text_at = known.stored.get(origin).filter(|text_at| text_at.time.elapsed() < LIFETIME);
        let Some(&StoredText { offset, length, .. }) = text_at else { return Ok(None) };
        if known.downloading.contains(origin) {
            return Ok(None);
        }
        if let Some((rules, _)) = known.parsed.get(origin) {
            return Ok(Some(Ok(rules.clone())));
        }
        let mut text = vec![0; length];
        known.texts.seek(SeekFrom::Start(offset))?;
        known.texts.read_exact(&mut text)?;
        drop(known);
        Ok(Some(self.parse(origin, &text)))
    }

    /// Keeps a downloaded text.
    pub fn learn(&self, page: &Url, text: &[u8]) -> io::Result<Rules> {
        let mut known = self.known.lock();
        let offset = known.texts.seek(SeekFrom::End(0))?;
        known.texts.write_all(text)?;
        let text_at = StoredText { time: Instant::now(), offset, length: text.len() };
        known.stored.insert(origin_of(page).to_owned(), text_at);
        known.parsed.remove(origin_of(page));
        drop(known);
        Ok(self.parse(origin_of(page), text))
    }

    fn parse(&self, origin: &str, text: &[u8]) -> Rules {
        let unusable = |error| {
            format!(
                "robots.txt cannot be obeyed: {:.100}: ask the site's owner to mend it",
                format!("{error}")
            )
        };
        let rules = Arc::new(Robot::new(&self.product, text).map_err(unusable)?);
        let anchors = memchr::memchr_iter(b'$', text).count();
        let bytes = 256 + 8 * text.len() + ANCHORED_RULE_BYTES * anchors;
        self.known.lock().parsed.insert(origin.to_owned(), (rules.clone(), bytes));
        Ok(rules)
    }

    /// The right to download an origin's rules. `None`, after a wait, if another thread had it.
    pub fn claim<'a>(&'a self, page: &'a Url) -> Option<DownloadTurn<'a>> {
        let origin = origin_of(page);
        let mut known = self.known.lock();
        let is_fresh =
            known.stored.get(origin).is_some_and(|text_at| text_at.time.elapsed() < LIFETIME);
        if !is_fresh && known.downloading.insert(origin.to_owned()) {
            return Some(DownloadTurn { robots: self, origin });
        }
        self.has_downloaded.wait_while(&mut known, |known| known.downloading.contains(origin));
        None
    }
}

pub struct DownloadTurn<'a> {
    robots: &'a Robots,
    origin: &'a str,
}

impl Drop for DownloadTurn<'_> {
    fn drop(&mut self) {
        self.robots.known.lock().downloading.remove(self.origin);
        self.robots.has_downloaded.notify_all();
    }
}

fn origin_of(url: &Url) -> &str {
    &url[..Position::BeforePath]
}
