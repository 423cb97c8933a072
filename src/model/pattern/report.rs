//! Patterns as a person sees them, steers them and blocks them.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::host::{HostPatterns, Steering};
use super::lane::{KINDS, LaneId};
use super::outline::{LEVELS, Outline};
use crate::model::Rule;

pub const ALL_PATTERNS: &str = "*";
/// What a glob starts with to name a pattern. No URL has such a scheme.
const RULE_PREFIX: &str = "pattern:";

/// URLs of one host that look alike, and what they have brought.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pattern {
    /// Such as `example.com/posts/#?page`. In it, `#` is a number, `*` any name, and `**` any path.
    pub name: String,
    /// The host or the group whose entries it has.
    pub host: String,
    /// Its first URL, or the first 256 bytes of that.
    pub example: String,
    /// How many times one of its pages was completed.
    pub done: u64,
    /// How many of those brought new text.
    pub new: u64,
    /// Its entries that wait for their turn, or are held. Those that are pinned, blocked or waiting
    /// for a retry are not among them.
    pub pending: u64,
    /// Those of them that are held: as a trap, or by its cap.
    pub held: u64,
    /// From 0 to 1: how much new text its last pages have brought or led to.
    pub yield_share: f64,
    /// The most pages of it that are fetched.
    pub cap: Option<u64>,
    /// Whether it goes before its host's other patterns.
    pub is_first: bool,
    /// Whether it is never held as a trap.
    pub is_released: bool,
    /// The rule that would block it. `None` if that would also block another pattern that has
    /// brought new text: a cap of 0 stops this one alone.
    pub rule: Option<Rule>,
}

/// What [`Store::set_pattern`](crate::Store::set_pattern) does to a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PatternChange {
    /// Lets its held entries go, and never holds it as a trap again.
    Release,
    /// Holds its entries once this many of its pages are done.
    Cap(u64),
    /// Puts it before its host's other entries of the same priority, and never holds it as a trap.
    First,
    /// Undoes all of those.
    Reset,
}

impl PatternChange {
    pub(crate) fn applied_to(self, old: Steering) -> Steering {
        match self {
            Self::Release => Steering { is_released: true, ..old },
            Self::Cap(pages) => Steering { cap: Some(pages), ..old },
            Self::First => Steering { is_first: true, ..old },
            Self::Reset => Steering::default(),
        }
    }
}

impl HostPatterns {
    /// `leased` tells how many of a lane's rows are out.
    pub fn describe(
        &self,
        host: &str,
        is_released: bool,
        leased: impl Fn(LaneId) -> u64,
    ) -> Vec<Pattern> {
        let fruitful = self.patterns.iter().filter(|pattern| pattern.new > 0);
        let covered: Vec<_> = fruitful
            .flat_map(|it| names_of(it.example.as_bytes()).filter(|name| *name != it.name))
            .collect();
        let patterns = self.patterns.iter().map(|own| {
            let lanes = || KINDS.into_iter().zip(&own.lanes);
            let waiting =
                |kind| own.lanes[kind as usize].pending.saturating_sub(leased(own.id.with(kind)));
            let done: f64 = lanes().map(|(_, lane)| lane.done as f64).sum();
            let yields = lanes().map(|(_, lane)| lane.done as f64 * f64::from(lane.mean_yield()));
            let is_blockable = own.id.level() + 1 < LEVELS.end && !covered.contains(&own.name);
            Pattern {
                name: own.name.clone(),
                host: host.into(),
                example: own.example.clone(),
                done: own.done,
                new: own.new,
                pending: KINDS.into_iter().map(waiting).fold(0, u64::saturating_add),
                held: (KINDS.into_iter().filter(|&kind| own.is_held(kind, is_released)))
                    .map(waiting)
                    .fold(0, u64::saturating_add),
                yield_share: if done == 0.0 { 1.0 } else { yields.sum::<f64>() / done },
                cap: own.steering.cap,
                is_first: own.steering.is_first,
                is_released: is_released || own.steering.is_released,
                rule: is_blockable.then(|| rule_for(&own.name)),
            }
        });
        patterns.collect()
    }
}

pub fn rule_for(name: &str) -> Rule {
    Rule::Block(format!("{RULE_PREFIX}{name}"))
}

/// The closest of these patterns that an entry fits.
#[cfg(feature = "cli")]
pub fn closest<'a>(patterns: &'a [Pattern], entry: &crate::Entry) -> Option<&'a Pattern> {
    let (outline, group) = (Outline::of(entry.url()), entry.group());
    let mut names = LEVELS.map(|level| outline.name(level, &group));
    names.find_map(|name| patterns.iter().find(|pattern| pattern.name == name))
}

/// Those of some globs that name patterns, by their places among them.
pub struct PatternRules(HashMap<String, usize>);

impl PatternRules {
    pub fn new<'a>(globs: impl Iterator<Item = &'a String>) -> Self {
        let named =
            |(glob, place): (&String, _)| Some((glob.strip_prefix(RULE_PREFIX)?.into(), place));
        Self(globs.zip(0..).filter_map(named).collect())
    }

    pub fn first_match(&self, url: &[u8]) -> Option<usize> {
        (!self.0.is_empty()).then(|| names_of(url).find_map(|name| self.0.get(&name).copied()))?
    }
}

/// Of each pattern that a URL may have, but that of its whole host.
fn names_of(url: &[u8]) -> impl Iterator<Item = String> {
    let outline = Outline::of(url);
    (0..LEVELS.end - 1).map(move |level| outline.name(level, &[]))
}
