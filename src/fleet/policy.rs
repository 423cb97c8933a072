//! What holds for the whole fleet: its rules, and the defaults of its hosts.
//!
//! The first shard keeps the policy, and every shard the number of the latest version that it has
//! heard of. A client keeps a copy, judges URLs by it, and reads it again when a shard is ahead.

use bincode::config::standard;
use xxhash_rust::xxh3::xxh3_64;

use super::scripts::{NEVER, server_time, span_ms};
use crate::Result;
use crate::model::{Entry, HostProfile, Keying, Leasing, Pacing, Rule, RuleBook};

/// The holds below this are those of the allow rules. See [`Policy::hold_on`].
const FIRST_RULE_HOLD: u64 = 1 << 48;

#[derive(Clone, Default)]
pub(super) struct Policy {
    pub version: u64,
    pub defaults: HostProfile,
    /// In place of its refusals, which the shards count, each rule has the version that added it.
    pub rules: RuleBook,
    /// The last version that may have let in what an earlier one refused.
    pub loosened: u64,
}

/// The default delay, limit of leases, quota and end of the pause; `loosened`; and the rules.
type Stored<Rules> = (Option<u32>, Option<u32>, Option<u64>, u64, u64, Rules);

impl Policy {
    pub fn encode(&self) -> Vec<u8> {
        let HostProfile { delay_ms, per_host, quota, paused_until_ms, .. } = self.defaults;
        let stored: Stored<_> =
            (delay_ms, per_host, quota, paused_until_ms, self.loosened, &self.rules);
        bincode::serde::encode_to_vec(stored, standard()).expect("a Vec takes any bytes")
    }

    /// `None` if the bytes are not a policy. A fleet that was never steered has none at all.
    pub fn decode(version: u64, bytes: &[u8]) -> Option<Self> {
        if bytes.is_empty() {
            return Some(Self { version, ..Self::default() });
        }
        let limited = standard().with_limit::<{ 64 << 20 }>();
        let (delay_ms, per_host, quota, paused_until_ms, loosened, rules): Stored<_> =
            bincode::serde::decode_from_slice(bytes, limited).ok()?.0;
        let defaults =
            HostProfile { delay_ms, per_host, quota, paused_until_ms, ..HostProfile::default() };
        Some(Self { version, defaults, rules, loosened })
    }

    pub fn pacing<'a>(&'a self, own: HostProfile, run: &'a Leasing) -> Pacing<'a> {
        Pacing { own, run, defaults: &self.defaults }
    }

    /// The policy that follows this one when rules are removed and added.
    pub fn with_rules_changed(&self, add: &[Rule], remove: &[Rule]) -> Result<Self> {
        let (mut rules, version) = (self.rules.changed(add, remove)?, self.version + 1);
        let new: Vec<_> =
            rules.iter().filter(|&(_, added)| added == 0).map(|(rule, _)| rule.clone()).collect();
        new.iter().for_each(|rule| rules.count_refusals(rule, version));
        let has_lost_any = rules.iter().count() - new.len() < self.rules.iter().count();
        let is_looser = has_lost_any || new.iter().any(|rule| matches!(rule, Rule::Allow(_)));
        let loosened = if is_looser { version } else { self.loosened };
        Ok(Self { version, defaults: self.defaults, rules, loosened })
    }

    /// Each rule, and the name under which shards count its refusals. A rule that is added again
    /// has a new name, and so starts at 0.
    pub fn counters(&self) -> impl Iterator<Item = (&Rule, String)> {
        self.rules.iter().map(|(rule, added)| (rule, format!("{added} {rule}")))
    }

    /// If the rules refuse an entry, its hold: a number that tells later rules whether they still do.
    ///
    /// That is a hash of the rule. The allow rules refuse together, so their hold is this version,
    /// and stands until one is added or all are gone.
    pub fn hold_on(&self, keying: Keying, entry: &Entry) -> Option<u64> {
        let rule = self.rules.refusal(keying, &entry.fields())?;
        Some(own_hold(rule).unwrap_or(self.version))
    }

    /// What `unblock.lua` takes: the range of the allow rules' holds that stand, and the others.
    pub fn standing_holds(&self) -> ([u64; 2], Vec<u64>) {
        let allows = self.rules.iter().filter(|(rule, _)| matches!(rule, Rule::Allow(_)));
        let last_allowed = allows.map(|(_, added)| added).max().unwrap_or(FIRST_RULE_HOLD);
        let others = self.rules.iter().filter_map(|(rule, _)| own_hold(rule));
        ([last_allowed, FIRST_RULE_HOLD], others.collect())
    }

    /// What `hosts.lua` takes: the version, and the terms for hosts without settings of their own.
    pub fn terms(&self, run: &Leasing) -> [u64; 4] {
        let usual = self.pacing(HostProfile::default(), run);
        [
            self.version,
            span_ms(usual.delay()),
            usual.limit().map_or(NEVER, u64::from),
            self.defaults.quota.map_or(NEVER, |quota| quota.min(NEVER)),
        ]
    }

    pub fn paused_until(&self) -> u64 {
        server_time(self.defaults.paused_until_ms)
    }
}

/// Less than [`NEVER`], so that Lua holds it exactly.
fn own_hold(rule: &Rule) -> Option<u64> {
    let hash = || FIRST_RULE_HOLD + (xxh3_64(rule.to_string().as_bytes()) >> 12);
    (!matches!(rule, Rule::Allow(_))).then(hash)
}
