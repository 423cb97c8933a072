//! Patterns: which kinds of URL bring new text, and so which go first, and which are traps.
//!
//! All of it is a guess. It may delay an entry or hold it, and it never drops one.

mod fingerprint;
mod host;
mod lane;
mod memory;
mod novelty;
mod outline;
mod report;
#[cfg(test)]
mod tests;
mod words;

pub use fingerprint::{Fingerprint, MOST_RUNS};
pub use host::{HostPatterns, Lesson, PatternState, Steering};
pub use lane::{KINDS, Kind, LaneId};
pub use memory::TextMemory;
pub use novelty::{Comparison, Novelty, Verdict};
pub use report::{ALL_PATTERNS, Pattern, PatternChange, PatternRules};
#[cfg(feature = "cli")]
pub use report::{closest, rule_for};
