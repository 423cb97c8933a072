use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use super::retries::Leasing;
use super::settings::{Durability, GroupBy, Mode, Order, Settings, Sizing, URL_KEY_SCHEME};
use crate::clock::whole_ms;
use crate::error::{Error, Result};
use crate::model::bitmap::words_for;
use crate::model::key::Normalization;

const DEFAULT_ERROR_RATE: f64 = 0.01;
const DEFAULT_MEMORY_BYTES: u64 = 256 << 20;
const LEAST_MEMORY_BYTES: u64 = 1 << 20;
/// For the key scheme and the normalising rules, which every journal's header repeats.
const SETTING_LIMIT_BYTES: usize = 64 << 10;

/// What a caller asked of a store. See [`Options`](crate::Options).
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub mode: Option<Mode>,
    pub capacity: Option<u64>,
    pub error_rate: Option<f64>,
    pub normalize: Option<Normalization>,
    /// A new store normalises unasked, and keeps routes whatever other rules it is given.
    pub normalizes_by_default: bool,
    /// A folder with the default rules, and no key or entry yet, takes those of a new store instead.
    pub renews_normalization: bool,
    pub key_scheme: Option<String>,
    pub expire_after: Option<Duration>,
    pub order: Option<Order>,
    pub group_by: Option<GroupBy>,
    pub history: Option<bool>,
    /// The keys that a new fleet is about to be given, and the order that they come from.
    #[cfg_attr(not(feature = "fleet"), allow(dead_code))]
    pub imports: Option<(u64, Order)>,
    /// How a new fleet must hash its keys, to be given the fingerprints of another.
    #[cfg_attr(not(feature = "fleet"), allow(dead_code))]
    pub fleet_hash: Option<super::FleetHash>,
    pub memory: Option<u64>,
    pub durability: Durability,
    pub may_overfill: bool,
    pub must_exist: bool,
    pub read_only: bool,
    pub is_shared: bool,
    pub refuses_clients: bool,
    pub leasing: Leasing,
}

impl Config {
    pub fn memory_bytes(&self) -> u64 {
        self.memory.unwrap_or(DEFAULT_MEMORY_BYTES)
    }

    pub fn key_scheme(&self) -> &str {
        self.key_scheme.as_deref().unwrap_or(URL_KEY_SCHEME)
    }

    /// Refuses values that suit no store, wherever it is kept.
    pub fn check(&self, path: &Path) -> Result<()> {
        let globs = self.normalize.iter().flat_map(Normalization::stripped_params);
        let scheme_bytes = self.key_scheme().len();
        let faults = [
            (self.memory_bytes() < LEAST_MEMORY_BYTES, "memory", "it must be at least 1 MiB"),
            (self.leasing.per_host == Some(0), "per-host limit", "it must be at least 1"),
            (self.leasing.max_attempts == 0, "number of attempts", "it must be at least 1"),
            (self.leasing.lease_timeout.is_zero(), "lease time-out", "it must be above zero"),
            (self.expire_after == Some(Duration::ZERO), "expire-after", "it must be above zero"),
            (scheme_bytes == 0, "key scheme", "it is empty"),
            (scheme_bytes > SETTING_LIMIT_BYTES, "key scheme", "it is over 64 KiB"),
            (
                globs.map(|glob| glob.len() + 1).sum::<usize>() > SETTING_LIMIT_BYTES,
                "strip-param",
                "the patterns are over 64 KiB together",
            ),
        ];
        refuse_first(faults)?;
        self.new_normalization().map_or(Ok(()), |_| Normalization::check_build(path))
    }

    /// The normalising rules of a new store.
    pub fn new_normalization(&self) -> Option<Normalization> {
        match self.normalizes_by_default {
            true => Some(self.normalize.clone().unwrap_or_default().keep_routes(true)),
            false => self.normalize.clone(),
        }
    }

    /// Refuses other rules than the store's. It may keep routes unasked, as `push` makes it do.
    fn check_normalization(&self, stored: Option<&Normalization>, path: &Path) -> Result<()> {
        match &self.normalize {
            _ if self.renews_normalization => Ok(()),
            Some(rules) if stored == Some(&rules.clone().keep_routes(true)) => Ok(()),
            requested => agree(path, "normalize", stored, requested.as_ref()),
        }
    }

    /// Refuses to create a store with rules for URLs, if its keys are something else.
    pub fn check_new_keys(&self) -> Result<()> {
        let is_faulty = self.normalize.is_some() && self.key_scheme() != URL_KEY_SCHEME;
        let cause = "it is for keys that are URLs, and the key scheme is another";
        refuse_first([(is_faulty, "normalize", cause)])
    }

    /// The settings of a new store.
    pub fn settings(&self) -> Result<Settings> {
        let is_bitmap = self.mode == Some(Mode::Bitmap);
        let bitmap_only = "it is for mode bitmap; an exact store grows by itself and never errs";
        refuse_first([
            (is_bitmap && self.capacity.is_none(), "capacity", "mode bitmap needs one"),
            (is_bitmap && self.expire_after.is_some(), "expire-after", "it needs mode exact"),
            (is_bitmap && self.order.is_some(), "order", "it needs mode exact"),
            (is_bitmap && self.group_by.is_some(), "group-by", "it needs mode exact"),
            (!is_bitmap && self.capacity.is_some(), "capacity", bitmap_only),
            (!is_bitmap && self.error_rate.is_some(), "error rate", bitmap_only),
        ])?;
        self.check_new_keys()?;
        let error_rate = self.error_rate.unwrap_or(DEFAULT_ERROR_RATE);
        let sizing = self.capacity.map(|capacity| {
            let lane_words = words_for(capacity, error_rate)? as u64;
            Ok(Sizing { capacity, error_rate, lane_words })
        });
        Ok(Settings {
            sizing: sizing.transpose()?,
            key_scheme: self.key_scheme().to_owned(),
            normalization: self.new_normalization(),
            expire_after_ms: self.expire_after.map(whole_ms),
            order: self.order.unwrap_or_default(),
            has_chosen_order: self.order.is_some(),
            group_by: self.group_by.unwrap_or_default(),
            is_without_history: self.history == Some(false),
        })
    }

    /// Refuses options that contradict the store at `path`.
    pub fn check_against(&self, stored: &Settings, path: &Path) -> Result<()> {
        if stored.normalization.is_some() {
            Normalization::check_build(path)?;
        }
        let lifetime = |ms| format!("{:?}", Duration::from_millis(ms));
        let (sizing, expire_after_ms) = (stored.sizing, self.expire_after.map(whole_ms));
        agree(path, "mode", Some(stored.mode()), self.mode)?;
        agree(path, "capacity", sizing.map(|sizing| sizing.capacity), self.capacity)?;
        agree(path, "error rate", sizing.map(|sizing| sizing.error_rate), self.error_rate)?;
        agree(path, "key scheme", Some(&stored.key_scheme), self.key_scheme.as_ref())?;
        self.check_normalization(stored.normalization.as_ref(), path)?;
        agree(path, "order", Some(stored.order), self.order)?;
        agree(path, "group-by", Some(stored.group_by), self.group_by)?;
        agree(path, "history", Some(!stored.is_without_history), self.history)?;
        let lifetimes = [stored.expire_after_ms, expire_after_ms].map(|ms| ms.map(lifetime));
        let [stored, requested] = lifetimes;
        agree(path, "expire-after", stored, requested)
    }
}

fn refuse_first<const N: usize>(faults: [(bool, &'static str, &str); N]) -> Result<()> {
    match faults.into_iter().find(|&(is_faulty, ..)| is_faulty) {
        Some((_, what, cause)) => Err(Error::invalid(what, cause)),
        None => Ok(()),
    }
}

/// Passes if nothing is requested, or what is stored.
pub fn agree<T: PartialEq + Display>(
    path: &Path,
    setting: &'static str,
    stored: Option<T>,
    requested: Option<T>,
) -> Result<()> {
    match requested {
        Some(requested) if stored.as_ref() != Some(&requested) => Err(Error::Mismatch {
            path: path.to_owned(),
            setting,
            stored: stored.map_or_else(|| "none".to_owned(), |stored| stored.to_string()),
            requested: requested.to_string(),
        }),
        _ => Ok(()),
    }
}
