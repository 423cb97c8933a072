//! What a store should hold, and which of its past states a crash may bring back.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use seenlog::{Digest, UrlState};

use super::scenario::{Flavour, LIFETIME_MS, MAX_ATTEMPTS};
use super::steering::Steering;

/// Few enough keys that they repeat, and that a set of them is a `u64`.
pub const KEYS: usize = 64;
pub const HOSTS: usize = 5;
/// How far ahead a store whose keys expire is also looked at: that shows when each was marked.
pub const GLANCES_MS: [u64; 3] = [0, LIFETIME_MS / 2, LIFETIME_MS - 1];

pub static DIGESTS: LazyLock<Vec<Digest>> =
    LazyLock::new(|| (0..KEYS).map(|key| Digest::of(url(key))).collect());

pub fn url(key: usize) -> String {
    format!("https://host{}.example/{key}", key % HOSTS)
}

/// A key has one depth, so no path is shorter than another. Those are crashed in a test of their own.
pub fn depth(key: usize) -> u32 {
    key as u32 % 3
}

/// Names one push for good, since one key can be queued many times. Its payload carries it.
pub type Tag = u32;

/// Now and then a payload spans pages.
pub fn payload(tag: Tag) -> Vec<u8> {
    let copies = if tag % 41 == 7 { 1200 } else { 1 + tag as usize % 9 };
    tag.to_le_bytes().repeat(copies)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queued {
    pub key: usize,
    pub priority: i32,
    pub attempts: u32,
    pub depth: u32,
    pub is_failed: bool,
}

/// The state of each key in the history, with `Leased` as `Pending`. `None` matches any.
#[derive(Clone, Debug, Default, Eq)]
pub struct States(pub Vec<Option<UrlState>>);

impl PartialEq for States {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own.zip(*other).is_none_or(|(a, b)| a == b))
    }
}

/// All that can be learned from a store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// The keys that are seen, at each of [`GLANCES_MS`].
    pub seen: [u64; GLANCES_MS.len()],
    pub entries: BTreeMap<Tag, Queued>,
    pub states: States,
    pub steering: Steering,
}

/// A store's contents after some operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    flavour: Flavour,
    /// Until when each key is seen.
    seen_until_ms: [u64; KEYS],
    /// The state of each key while it has no entry. `None` once it has been inserted, forgotten or
    /// queued twice: its state may then depend on steps that the model does not follow.
    pub endings: [Option<UrlState>; KEYS],
    pub entries: BTreeMap<Tag, Queued>,
    pub steering: Steering,
    /// A bit for each text that a page has had.
    pub texts: u8,
    /// The tag and the priority that each key is pushed with while it is refused, so that it comes
    /// back with those whichever of its refusals the history kept.
    pub refusals: [Option<(Tag, i32)>; KEYS],
}

impl Contents {
    pub fn is_seen(&self, key: usize, now_ms: u64) -> bool {
        now_ms < self.seen_until_ms[key]
    }

    pub fn mark(&mut self, key: usize, now_ms: u64) {
        let expires = self.flavour == Flavour::Expiring;
        self.seen_until_ms[key] = if expires { now_ms + LIFETIME_MS } else { u64::MAX };
    }

    pub fn insert(&mut self, key: usize, now_ms: u64) -> bool {
        let is_new = !self.is_seen(key, now_ms);
        if is_new {
            self.mark(key, now_ms);
            self.endings[key] = None;
        }
        is_new
    }

    pub fn forget(&mut self, key: usize, now_ms: u64) -> bool {
        let was_seen = self.is_seen(key, now_ms);
        if was_seen {
            (self.seen_until_ms[key], self.endings[key]) = (0, None);
        }
        self.end(key, UrlState::New);
        was_seen
    }

    pub fn end(&mut self, key: usize, state: UrlState) {
        self.endings[key] = self.endings[key].and(Some(state));
    }

    fn states(&self) -> States {
        let mut states = self.endings;
        for entry in self.entries.values() {
            let state = if entry.is_failed { UrlState::Failed } else { UrlState::Pending };
            states[entry.key] = states[entry.key].and(Some(state));
        }
        States(states.into())
    }

    pub fn fail(&mut self, tag: Tag, parks: bool) {
        let entry = self.entries.get_mut(&tag).expect("a leased entry is in the model");
        entry.attempts += 1;
        entry.is_failed = parks || entry.attempts >= MAX_ATTEMPTS;
    }

    fn seen(&self, now_ms: u64) -> [u64; GLANCES_MS.len()] {
        let bits = |ms| (0..KEYS).map(move |key| u64::from(self.is_seen(key, ms)) << key);
        GLANCES_MS.map(|ahead_ms| bits(now_ms + ahead_ms).sum())
    }

    pub fn view(&self, now_ms: u64) -> View {
        View {
            seen: self.seen(now_ms),
            entries: self.entries.clone(),
            states: self.states(),
            steering: self.steering.at(now_ms),
        }
    }
}

/// The contents after each operation since the store was opened, oldest first.
#[derive(Clone, Debug)]
pub struct History {
    /// The last is what the operation in progress, if any, will leave.
    states: Vec<Arc<Contents>>,
    /// The last state that is promised to outlast a power cut.
    durable: usize,
    /// The last state whose operation has returned.
    returned: usize,
    /// The last state that is not the echo of a failed operation.
    meant: usize,
}

impl History {
    pub fn new(flavour: Flavour) -> Self {
        let empty = Contents {
            flavour,
            seen_until_ms: [0; KEYS],
            endings: [(flavour != Flavour::Expiring).then_some(UrlState::New); KEYS],
            entries: BTreeMap::new(),
            steering: Steering::default(),
            texts: 0,
            refusals: [None; KEYS],
        };
        Self { states: vec![Arc::new(empty)], durable: 0, returned: 0, meant: 0 }
    }

    pub fn latest(&self) -> &Arc<Contents> {
        self.states.last().expect("a history is never empty")
    }

    /// Notes a change that is about to be made, as one atomic step.
    pub fn propose<T>(&mut self, change: impl FnOnce(&mut Contents) -> T) -> T {
        let mut next = Contents::clone(self.latest());
        let answer = change(&mut next);
        if next != **self.latest() {
            self.meant = self.states.len();
            self.states.push(Arc::new(next));
        }
        answer
    }

    /// All that was proposed must now outlast a kill.
    pub fn acknowledge(&mut self) {
        self.returned = self.meant;
    }

    /// All that was acknowledged must now outlast a power cut.
    pub fn make_durable(&mut self) {
        self.durable = self.returned;
    }

    /// After a power cut, only what was durable can be counted on.
    pub fn after_power_cut(&self) -> Self {
        Self { returned: self.durable, ..self.clone() }
    }

    /// This history, in which every state since an earlier point is possible.
    pub fn since(&self, earlier: &Self) -> Self {
        Self { returned: earlier.returned, ..self.clone() }
    }

    /// The states that a new process may find.
    pub fn possible(&self) -> &[Arc<Contents>] {
        &self.states[self.returned..]
    }

    /// Which of the possible states a view shows. Panics if none.
    fn find(&self, view: &View, now_ms: u64) -> usize {
        let shows = |state: &Arc<Contents>| {
            state.seen(now_ms) == view.seen
                && state.entries == view.entries
                && state.states() == view.states
                && state.steering.at(now_ms) == view.steering
        };
        let found = self.possible().iter().rposition(shows).unwrap_or_else(|| {
            let possible: Vec<_> = self.possible().iter().map(|state| state.view(now_ms)).collect();
            panic!(
                "the store is no prefix of its operations that holds all that was acknowledged\n\
                 found {view:x?}\npossible {possible:x?}"
            )
        });
        self.returned + found
    }

    /// The history of a writer that has opened the store and found `view`. It will answer from
    /// that, so that must be durable.
    pub fn reopened(&self, view: &View, now_ms: u64) -> Self {
        Self {
            states: vec![self.states[self.find(view, now_ms)].clone()],
            durable: 0,
            returned: 0,
            meant: 0,
        }
    }

    /// Goes on from what the store shows after an operation failed. What that operation wrote may
    /// yet come back in a crash, until another change succeeds.
    pub fn resume_from(&mut self, view: &View, now_ms: u64) {
        let found = self.states[self.find(view, now_ms)].clone();
        self.states.push(found);
        self.meant = self.returned;
    }
}
