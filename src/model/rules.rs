//! Standing rules: which URLs are let into the frontier.

use std::collections::BTreeMap;
use std::fmt;
use std::mem::discriminant;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::keying::Keying;
use super::pattern::PatternRules;
use super::push::within;
use super::row::Fields;
use crate::error::{Error, Result};
use crate::model::key::{GlobSet, path_of};

const RULES_LIMIT: usize = 10_000;
const GLOB_LIMIT_BYTES: usize = 1024;
const UNLISTED: &str = "no allow rule matches";

/// A standing rule. A URL that one refuses is not enqueued, and is not marked seen.
///
/// A glob is matched against the whole URL, as it was spelled and as it is normalised. In it, `*`
/// stands for any run of characters, `?` for one, and a backslash makes the next one literal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Rule {
    // A fleet stores a rule by its place in this list, so a new kind goes last.
    /// Refuses the URLs that match, whatever is allowed. In the place of a glob it takes `pattern:`
    /// and the name of a [`Pattern`](crate::Pattern).
    Block(String),
    /// With any such rule, only the URLs that match one are let in.
    Allow(String),
    /// Refuses links that are deeper than this.
    MaxDepth(u32),
    /// Refuses URLs of more bytes than this.
    MaxLength(u32),
    /// Refuses URLs whose path has more segments than this.
    MaxSegments(u32),
    /// Refuses URLs whose path has any one segment more often than this.
    MaxRepeats(u32),
}

impl Rule {
    fn glob(&self) -> Option<&String> {
        if let Self::Block(glob) | Self::Allow(glob) = self { Some(glob) } else { None }
    }

    /// Its kind as a flag spells it, and its glob or else its number.
    pub(crate) fn parts(&self) -> (&'static str, Result<&str, u32>) {
        match self {
            Self::Block(glob) => ("block", Ok(glob)),
            Self::Allow(glob) => ("allow", Ok(glob)),
            Self::MaxDepth(most) => ("max-depth", Err(*most)),
            Self::MaxLength(most) => ("max-length", Err(*most)),
            Self::MaxSegments(most) => ("max-segments", Err(*most)),
            Self::MaxRepeats(most) => ("max-repeats", Err(*most)),
        }
    }

    /// Why a link that it refuses was not followed.
    pub(crate) fn reason(&self) -> String {
        if let Self::Allow(_) = self { UNLISTED.into() } else { self.to_string() }
    }

    /// Whether some rule would give this reason.
    pub(crate) fn is_reason(text: &str) -> bool {
        match text.split_once(' ') {
            Some(("block", _)) => true,
            Some(("max-depth" | "max-length" | "max-segments" | "max-repeats", most)) => {
                most.parse::<u32>().is_ok()
            }
            _ => text == UNLISTED,
        }
    }

    /// Whether it holds for an entry that is [exempt](crate::Push::exempt) too.
    pub(crate) fn binds_all(&self) -> bool {
        !matches!(self, Self::Allow(_) | Self::MaxDepth(_))
    }

    fn is_exceeded_by(&self, url: &[u8], depth: u32) -> bool {
        let segments = || path_of(url).split(|&byte| byte == b'/').filter(|part| !part.is_empty());
        match *self {
            Self::Block(_) | Self::Allow(_) => false,
            Self::MaxDepth(most) => depth > most,
            Self::MaxLength(most) => url.len() > most as usize,
            Self::MaxSegments(most) => segments().nth(most as usize).is_some(),
            Self::MaxRepeats(most) => {
                segments().nth(most as usize).is_some() && {
                    let mut sorted: Vec<_> = segments().collect();
                    sorted.sort_unstable();
                    sorted.chunk_by(PartialEq::eq).any(|same| same.len() > most as usize)
                }
            }
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (kind, Ok(glob)) => write!(f, "{kind} {glob}"),
            (kind, Err(most)) => write!(f, "{kind} {most}"),
        }
    }
}

/// A store's rules, each with how many pushes it has refused. A fleet stores it as it is serialised.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RuleBook {
    refusals: BTreeMap<Rule, u64>,
    /// Made when first needed, since rules may be added by the thousand. Copies share it.
    #[serde(skip)]
    judge: Arc<OnceLock<Judge>>,
}

struct Judge {
    /// The blocks, the allow rules and the limits, in that order.
    rules: Vec<Rule>,
    blocks: GlobSet,
    allowed: GlobSet,
    patterns: PatternRules,
    first_allow: usize,
    first_limit: usize,
}

impl RuleBook {
    pub fn is_empty(&self) -> bool {
        self.refusals.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Rule, u64)> {
        self.refusals.iter().map(|(rule, &refused)| (rule, refused))
    }

    pub fn max_depth(&self) -> Option<u32> {
        match self.refusals.range(Rule::MaxDepth(0)..).next() {
            Some((&Rule::MaxDepth(most), _)) => Some(most),
            _ => None,
        }
    }

    /// A limit takes the place of any other of its kind.
    pub fn add(&mut self, rule: Rule) {
        if !self.refusals.contains_key(&rule) {
            self.remove(&rule);
            self.refusals.insert(rule, 0);
        }
    }

    /// Removes a glob, or the limit of this kind whatever its number.
    pub fn remove(&mut self, rule: &Rule) {
        self.judge = Arc::default();
        match rule.glob() {
            Some(_) => drop(self.refusals.remove(rule)),
            None => self.refusals.retain(|known, _| discriminant(known) != discriminant(rule)),
        }
    }

    pub fn count_refusals(&mut self, rule: &Rule, count: u64) {
        if let Some(refused) = self.refusals.get_mut(rule) {
            *refused = refused.saturating_add(count);
        }
    }

    /// The rules of another store that a merge adds: all but limits of a kind that this book has.
    pub fn lacking<'a>(&self, theirs: impl Iterator<Item = &'a Rule>) -> Vec<Rule> {
        let has_kind =
            |rule| self.refusals.keys().any(|own| discriminant(own) == discriminant(rule));
        theirs.filter(|&rule| rule.glob().is_some() || !has_kind(rule)).cloned().collect()
    }

    /// The book with some rules removed and then others added, if that is within the limits.
    pub fn changed(&self, add: &[Rule], remove: &[Rule]) -> Result<Self> {
        for glob in add.iter().filter_map(Rule::glob) {
            within("a rule's glob", glob.len(), GLOB_LIMIT_BYTES)?;
            if glob.is_empty() {
                return Err(Error::invalid(
                    "rule",
                    "its glob is empty; write * to match every URL",
                ));
            }
        }
        let mut book = self.clone();
        remove.iter().for_each(|rule| book.remove(rule));
        add.iter().for_each(|rule| book.add(rule.clone()));
        if book.refusals.len() > RULES_LIMIT {
            let cause =
                format!("a store holds at most {RULES_LIMIT}; remove some, or write wider globs");
            return Err(Error::invalid("number of rules", cause));
        }
        Ok(book)
    }

    /// Whether this book may let in a URL that `rule` of the book `before` refused.
    pub fn may_lift(&self, rule: &Rule, before: &Self) -> bool {
        let is_new_allow =
            |rule: &Rule| matches!(rule, Rule::Allow(_)) && !before.refusals.contains_key(rule);
        !self.refusals.contains_key(rule)
            || (matches!(rule, Rule::Allow(_)) && self.refusals.keys().any(is_new_allow))
    }

    /// The rule that refuses an entry. For one that no allow rule matches, the first of those.
    pub fn refusal(&self, keying: Keying, entry: &Fields) -> Option<&Rule> {
        let Fields { url, depth, is_exempt, .. } = *entry;
        if self.is_empty() {
            return None;
        }
        let judge = self.judge.get_or_init(|| Judge::new(self.refusals.keys().cloned().collect()));
        let (globs, limits) = judge.rules.split_at(judge.first_limit);
        let key = if globs.is_empty() { url.into() } else { keying.key(url) };
        let find = |set: &GlobSet| {
            set.first_match(url).or_else(|| (*key != *url).then(|| set.first_match(&key))?)
        };
        let blocked = find(&judge.blocks)
            .or_else(|| judge.patterns.first_match(url))
            .map(|block| &globs[block]);
        let binds = |rule: &&Rule| !is_exempt || rule.binds_all();
        let exceeded =
            || limits.iter().filter(binds).find(|limit| limit.is_exceeded_by(url, depth));
        let first_allow = globs.get(judge.first_allow).filter(binds);
        let unlisted = || first_allow.filter(|_| find(&judge.allowed).is_none());
        blocked.or_else(exceeded).or_else(unlisted)
    }
}

impl Judge {
    fn new(rules: Vec<Rule>) -> Self {
        let first_allow = rules.partition_point(|rule| matches!(rule, Rule::Block(_)));
        let first_limit = rules.partition_point(|rule| rule.glob().is_some());
        let set =
            |rules: &[Rule]| GlobSet::new(rules.iter().filter_map(Rule::glob).cloned().collect());
        let (blocks, allowed) = (set(&rules[..first_allow]), set(&rules[first_allow..first_limit]));
        let patterns = PatternRules::new(rules[..first_allow].iter().filter_map(Rule::glob));
        Self { rules, blocks, allowed, patterns, first_allow, first_limit }
    }
}
