//! The settings of a crawl, and those of them that its store remembers.

use std::time::Duration;

use super::scope::Reach;
use crate::{Error, HostChange, Result, Rule, Store};

pub const SCOPE_VALUE: &str = "crawl:scope";

/// What a store's first crawl sets against endless sites.
const TRAP_RULES: [Rule; 3] = [Rule::MaxLength(2048), Rule::MaxSegments(32), Rule::MaxRepeats(4)];

/// The first crawl makes it the store's default, which `seenlog host` and a flag can both override.
const POLITE_DELAY: Duration = Duration::from_secs(1);

pub struct CrawlSettings {
    pub scope: Vec<Reach>,
    /// The first word of the user agent, by which sites address this crawler.
    pub product: String,
    pub delay: Option<Duration>,
    pub attempts: u32,
    pub max_size: u64,
    pub revisit: Option<Duration>,
    pub wants_requisites: bool,
    pub wants_sitemaps: bool,
    pub wants_records: bool,
    pub allows_private: bool,
}

/// Records the scope and the depth where they are given, and returns the scope that now holds.
pub fn prepare_store(store: &Store, scope: &[Reach], max_depth: Option<u32>) -> Result<Vec<Reach>> {
    let stored = store.value(SCOPE_VALUE)?;
    if stored.is_none() {
        let own = store.rules()?;
        let kind = std::mem::discriminant::<Rule>;
        let is_unset = |rule: &Rule| own.iter().all(|(own, _)| kind(own) != kind(rule));
        store.change_rules(&TRAP_RULES.into_iter().filter(is_unset).collect::<Vec<_>>(), &[])?;
        let defaults = store.host(b"*")?;
        if defaults.delay.is_none() {
            store.set_host(b"*", HostChange::new().delay(POLITE_DELAY))?;
        }
        if defaults.per_host.is_none() {
            store.set_host(b"*", HostChange::new().per_host(1))?;
        }
    }
    if let Some(depth) = max_depth {
        store.change_rules(&[Rule::MaxDepth(depth)], &[])?;
    }
    if let (Some(stored), []) = (stored, scope) {
        let misused = |cause| {
            Error::invalid("scope in the store", format!("{cause}: name it again with --scope"))
        };
        let stored = String::from_utf8_lossy(&stored);
        return stored.split(' ').map(|reach| reach.parse::<Reach>().map_err(misused)).collect();
    }
    let scope = if scope.is_empty() { &[Reach::Seeds] } else { scope };
    let text = scope.iter().map(Reach::to_string).collect::<Vec<_>>().join(" ");
    store.set_value(SCOPE_VALUE, text.as_bytes())?;
    Ok(scope.to_vec())
}
