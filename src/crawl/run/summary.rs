//! How a run ended, and what its crawl has left out.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Result, Rule, Store};

const VALUE_NAME: &str = "crawl:totals";
/// A longer URL makes a poor example.
const EXAMPLE_CHARS: usize = 200;

/// How a run ended. [`Store::stats`] says what is still pending, and what has failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The pages that this run has done.
    pub done: u64,
    /// The attempts that failed in this run.
    pub failed_attempts: u64,
    /// The bytes that all runs together have received.
    pub bytes: u64,
    /// Each cause that has kept something out of the crawl, in any run.
    pub omissions: Vec<Omission>,
}

/// What one cause has kept out of a crawl.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Omission {
    /// Why.
    pub cause: Cause,
    /// How often. A link may count once for each page that has it.
    pub count: u64,
    /// One of the URLs. A rule keeps none.
    pub example: Option<String>,
}

/// Why something was left out of a crawl.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// The link's page says `nofollow`.
    Nofollow,
    /// The link leads out of the scope.
    Scope,
    /// robots.txt forbids the page.
    Robots,
    /// The page was cut off at [`Crawl::max_size`](crate::crawl::Crawl::max_size).
    Size,
    /// This rule refuses the link.
    #[serde(skip)]
    Rule(Rule),
}

#[derive(Default, Serialize, Deserialize)]
struct Totals {
    bytes: u64,
    /// How often, and the first URL.
    omitted: BTreeMap<Cause, (u64, String)>,
}

impl Totals {
    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("no rule is counted here")
    }
}

fn example(url: &Url) -> String {
    url.as_str().chars().take(EXAMPLE_CHARS).collect()
}

/// The counts of all runs. They are added to the store's from time to time, so a kill loses the last.
#[derive(Default)]
pub struct Tally {
    unsaved: Mutex<Totals>,
    saved: Mutex<Totals>,
}

impl Tally {
    pub fn count_bytes(&self, bytes: usize) {
        self.unsaved.lock().bytes += bytes as u64;
    }

    pub fn count(&self, cause: Cause, url: &Url) {
        self.unsaved.lock().omitted.entry(cause).or_insert_with(|| (0, example(url))).0 += 1;
    }

    pub fn bytes(&self) -> u64 {
        let saved = self.saved.lock();
        saved.bytes.saturating_add(self.unsaved.lock().bytes)
    }

    /// Also learns what other runs have counted.
    pub fn save(&self, store: &Store) -> Result<()> {
        let stored = store.value(VALUE_NAME)?.unwrap_or_default();
        let mut saved = self.saved.lock();
        *saved = serde_json::from_slice(&stored).unwrap_or_default();
        let news = std::mem::take(&mut *self.unsaved.lock());
        if news.bytes == 0 && news.omitted.is_empty() {
            return Ok(());
        }
        saved.bytes = saved.bytes.saturating_add(news.bytes);
        for (cause, (count, example)) in news.omitted {
            let total = &mut saved.omitted.entry(cause).or_insert((0, example)).0;
            *total = total.saturating_add(count);
        }
        let value = saved.encode();
        drop(saved);
        store.set_value(VALUE_NAME, value)
    }

    /// Replaces the counts of links that were not followed, after some have been taken up.
    pub fn recount_links(&self, store: &Store, left: BTreeMap<Cause, (u64, Url)>) -> Result<()> {
        self.save(store)?;
        let mut saved = self.saved.lock();
        saved.omitted.retain(|cause, _| !matches!(cause, Cause::Nofollow | Cause::Scope));
        saved
            .omitted
            .extend(left.into_iter().map(|(cause, (count, url))| (cause, (count, example(&url)))));
        store.set_value(VALUE_NAME, saved.encode())
    }

    pub fn omissions(&self, store: &Store) -> Result<Vec<Omission>> {
        let own = self.saved.lock().omitted.clone().into_iter();
        let own = own.map(|(cause, (count, url))| Omission { cause, count, example: Some(url) });
        let rules = store.rules()?.into_iter().filter(|&(_, count)| count > 0);
        let of_rule = |(rule, count)| Omission { cause: Cause::Rule(rule), count, example: None };
        Ok(own.chain(rules.map(of_rule)).collect())
    }
}
