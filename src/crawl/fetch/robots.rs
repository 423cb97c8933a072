//! robots.txt, by RFC 9309. The store keeps each site's text for its day, as a value.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio::sync::SetOnce;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64;

use super::answer::PageError;
use super::http::Response;
use crate::crawl::budget::Budget;
use crate::crawl::extract::RobotRules;
use crate::crawl::settings::Crawl;
use crate::{Digest, Result, Store};

/// An origin follows it.
const VALUE_PREFIX: &str = "crawl:robots:";
/// So that the value's name is within the store's limit.
const LONGEST_ORIGIN: usize = 200;
const MOST_REDIRECTS: usize = 5;
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// What the cache takes for an origin, beside its name and its rules.
const OVERHEAD_BYTES: usize = 160;

pub fn robots_url(page: &Url) -> Url {
    page.join("/robots.txt").expect("a web URL can be a base")
}

pub struct Robots<'a> {
    store: &'a Store,
    product: &'a str,
    /// A hash of the settings on which a site's answer may depend.
    asker: u64,
    parsed: Cache<String, Arc<Rules>, ByBytes>,
    downloading: Mutex<HashMap<String, Arc<SetOnce<()>>>>,
}

/// An origin's rules, as this process has them in memory.
pub struct Rules {
    rules: RobotRules,
    /// When they were downloaded.
    time: SystemTime,
    is_delay_heeded: AtomicBool,
    are_sitemaps_queued: AtomicBool,
}

impl Rules {
    /// True the first time only.
    pub fn take_turn_at_delay(&self) -> bool {
        !self.is_delay_heeded.swap(true, Relaxed)
    }

    /// True the first time only.
    pub fn take_turn_at_sitemaps(&self) -> bool {
        !self.are_sitemaps_queued.swap(true, Relaxed)
    }
}

impl Deref for Rules {
    type Target = RobotRules;

    fn deref(&self) -> &RobotRules {
        &self.rules
    }
}

#[derive(Clone)]
struct ByBytes {
    /// Rules that outweighed a shard of the cache would be parsed again for every page.
    most: usize,
}

impl Weighter<String, Arc<Rules>> for ByBytes {
    fn weight(&self, origin: &String, rules: &Arc<Rules>) -> u64 {
        (OVERHEAD_BYTES + origin.len() + rules.bytes()).min(self.most) as u64
    }
}

impl<'a> Robots<'a> {
    pub fn new(store: &'a Store, crawl: &'a Crawl, budget: &Budget) -> Self {
        let options = quick_cache::OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(budget.hosts)
            .weight_capacity(budget.robots_bytes as u64)
            .build();
        let weighter = ByBytes { most: budget.robots_bytes / 2 };
        let (hasher, lifecycle) = Default::default();
        let asker = format!("{} {:?} {:?}", crawl.user_agent, crawl.resolve, crawl.dns);
        Self {
            store,
            product: crawl.product(),
            asker: xxh3_64(asker.as_bytes()),
            parsed: Cache::with_options(
                options.expect("both are set"),
                weighter,
                hasher,
                lifecycle,
            ),
            downloading: Mutex::default(),
        }
    }

    /// `None` if they must be downloaded first. A site may answer otherwise to one who has a session.
    pub fn rules_for(&self, page: &Url, has_session: bool) -> Result<Option<Arc<Rules>>> {
        let origin = origin_of(page);
        if self.downloading.lock().contains_key(origin) {
            return Ok(None);
        }
        if let Some(rules) = self.parsed.get(origin).filter(|rules| is_fresh(rules.time)) {
            return Ok(Some(rules));
        }
        let value = self.store.value(&value_name(origin))?.unwrap_or_default();
        let stored = self.decode(&value, has_session).filter(|&(time, _)| is_fresh(time));
        Ok(stored.map(|(time, text)| self.parse(origin, time, text)))
    }

    /// Takes in a downloaded text. Also returns the value that the store is to keep.
    pub fn learn(
        &self,
        page: &Url,
        has_session: bool,
        text: &[u8],
    ) -> (Arc<Rules>, (String, Vec<u8>)) {
        let (origin, time) = (origin_of(page), SystemTime::now());
        let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let value = [format!("{}{seconds}\n", self.label(has_session)).as_bytes(), text].concat();
        (self.parse(origin, time, text), (value_name(origin), value))
    }

    /// What a value starts with. The time follows on that line, and then the text.
    fn label(&self, has_session: bool) -> String {
        format!("# as {:x} at ", self.asker ^ u64::from(has_session))
    }

    fn decode<'v>(&self, value: &'v [u8], has_session: bool) -> Option<(SystemTime, &'v [u8])> {
        let rest = value.strip_prefix(self.label(has_session).as_bytes())?;
        let end = memchr::memchr(b'\n', rest)?;
        let seconds = str::from_utf8(&rest[..end]).ok()?.parse().ok()?;
        Some((UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?, &rest[end + 1..]))
    }

    fn parse(&self, origin: &str, time: SystemTime, text: &[u8]) -> Arc<Rules> {
        let (is_delay_heeded, are_sitemaps_queued) = Default::default();
        let rules = RobotRules::parse(text, self.product);
        let rules = Arc::new(Rules { rules, time, is_delay_heeded, are_sitemaps_queued });
        self.parsed.insert(origin.to_owned(), rules.clone());
        rules
    }

    /// The right to download an origin's rules. `None`, after a wait, if another attempt had it.
    pub async fn claim<'r>(&'r self, page: &'r Url) -> Option<Download<'r>> {
        let origin = origin_of(page);
        let other = {
            let mut downloading = self.downloading.lock();
            let other = downloading.get(origin).cloned();
            if other.is_none() && self.parsed.peek(origin).is_some_and(|it| is_fresh(it.time)) {
                return None;
            }
            downloading.entry(origin.to_owned()).or_default();
            other
        };
        if let Some(other) = other {
            other.wait().await;
            return None;
        }
        let (next, text) = (Some(robots_url(page)), Some(Vec::new()));
        Some(Download { downloading: &self.downloading, origin, next, exchanges: Vec::new(), text })
    }
}

/// The requests for one robots.txt. Other attempts at its origin wait until this is dropped.
pub struct Download<'a> {
    downloading: &'a Mutex<HashMap<String, Arc<SetOnce<()>>>>,
    origin: &'a str,
    next: Option<Url>,
    /// Each URL that was asked for, with its response. The last one decides.
    pub exchanges: Vec<(Url, Response)>,
    /// Empty if the site has no rules. `None` if it is failing or busy, and so forbids all for now.
    pub text: Option<Vec<u8>>,
}

impl Download<'_> {
    /// One more than the parser reads, so that it can tell a line that was cut.
    pub const LIMIT_BYTES: usize = RobotRules::MOST_BYTES + 1;

    /// What to ask for next.
    pub fn take_url(&mut self) -> Option<Url> {
        self.next.take().filter(|_| self.exchanges.len() <= MOST_REDIRECTS)
    }

    pub fn add(&mut self, url: Url, response: Response) -> Result<(), PageError> {
        match response.status {
            200..300 => self.text = Some(response.decompressed(Self::LIMIT_BYTES)?.bytes.to_vec()),
            429 | 500.. => self.text = None,
            _ => {}
        }
        self.next = response.target(&url);
        self.exchanges.push((url, response));
        Ok(())
    }
}

impl Drop for Download<'_> {
    fn drop(&mut self) {
        let waited_for = self.downloading.lock().remove(self.origin);
        waited_for.into_iter().for_each(|done| _ = done.set(()));
    }
}

fn is_fresh(downloaded: SystemTime) -> bool {
    downloaded.elapsed().is_ok_and(|age| age < LIFETIME)
}

fn origin_of(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

fn value_name(origin: &str) -> String {
    match origin.len() {
        ..=LONGEST_ORIGIN => format!("{VALUE_PREFIX}{origin}"),
        _ => format!("{VALUE_PREFIX}{:032x}", u128::from_be_bytes(Digest::of(origin).to_bytes())),
    }
}
