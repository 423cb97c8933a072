//! Every change that a store can be asked for, as data. It owns its bytes, so the socket and the
//! async threads carry it as it is.

use std::ops::Range;
use std::time::Duration;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::completion::{Completed, Completion, Revisit};
use super::driver::List;
use super::entry::Entry;
use super::history::{Firmness, referrer};
use super::host::HostChange;
use super::lease::Lease;
use super::pattern::{Fingerprint, LaneId, MOST_RUNS, PatternChange};
use super::push::{Hop, PAYLOAD_LIMIT_BYTES, Push, RECORD_LIMIT_BYTES, check_key_count, within};
use super::retries::{REASON_LIMIT_BYTES, Setback, clip};
use super::row::{Fields, ROW_HEADER_BYTES};
use super::rules::Rule;
use super::status::RESULT_LIMIT_BYTES;
use super::values::{ValueChange, check_value};
use crate::error::Result;
use crate::model::key::Digest;

/// The largest record, and as much again for the keys of its links.
pub const BATCH_LIMIT_BYTES: usize = 2 * RECORD_LIMIT_BYTES;
/// Each link repeats its referrer in the store. Those of one batch that are past this have none.
const REFERRERS_LIMIT_BYTES: usize = 64 << 20;

/// Its parts are applied in the order of its fields. The pushes, the values and the pages that are
/// done make one atomic step.
#[derive(Default, Serialize, Deserialize)]
pub struct WriteBatch {
    /// A batch that has these has nothing else, since a store may lack a frontier.
    pub marks: Option<(Marking, Digests)>,
    pub host: Option<(ByteBuf, HostChange)>,
    pub rules: Option<RuleChange>,
    /// Pieces that another store's [`Driver::learned`](super::Driver::learned) gave.
    pub learned: Vec<ByteBuf>,
    pub pattern: Option<(String, PatternChange)>,
    pub sweep: Option<(Sweep, Filter)>,
    /// One for each lease that the batch is written with.
    pub endings: Vec<Ending>,
    /// Whether to change nothing if one of those leases has been lost. A fleet pushes all the same.
    pub needs_leases: bool,
    /// Whether a power cut may undo it, so that the caller need not wait for the disk.
    pub skips_sync: bool,
    pushes: Vec<OwnedPush>,
    /// The URL, payload, group and key of each push, end to end.
    #[serde(with = "serde_bytes")]
    push_bytes: Vec<u8>,
    #[serde(with = "serde_bytes")]
    results: Vec<u8>,
    reasons: Vec<String>,
    referrers: Vec<ByteBuf>,
    values: Vec<(String, Option<ByteBuf>)>,
}

/// What came of a batch.
#[derive(Default, Serialize, Deserialize)]
pub struct Written {
    /// For each mark, whether it changed anything. For each push, whether it was enqueued.
    pub answers: Vec<bool>,
    /// For each ending, whether its text is new. Empty if that is known of none.
    pub new_texts: Vec<Option<bool>>,
    /// How many entries the sweep took, or how many patterns were changed.
    pub swept: u64,
    /// Whether a lease had ended that was to be set back, or that the batch needs.
    pub is_late: bool,
}

impl From<Written> for Completed {
    fn from(written: Written) -> Self {
        Self {
            has_new_text: written.new_texts.first().copied().flatten(),
            enqueued: written.answers,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Marking {
    Seen,
    /// Even where keys expire.
    SeenForGood,
    Forgotten,
}

/// Digests, which are serialised end to end: one by one, that takes ten times as long.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(from = "ByteBuf", into = "ByteBuf")]
pub struct Digests(pub Vec<Digest>);

impl From<ByteBuf> for Digests {
    fn from(bytes: ByteBuf) -> Self {
        Self(bytes.as_chunks().0.iter().copied().map(Digest::from_bytes).collect())
    }
}

impl From<Digests> for ByteBuf {
    fn from(digests: Digests) -> Self {
        digests.0.into_iter().map(Digest::to_bytes).collect::<Vec<_>>().into_flattened().into()
    }
}

/// The removals come first.
#[derive(Serialize, Deserialize)]
pub struct RuleChange {
    pub add: Vec<Rule>,
    pub remove: Vec<Rule>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Sweep {
    /// Makes failed entries pending.
    Retry,
    /// Retires entries of any kind.
    Drop,
    /// Gives pending entries this priority, and leaves those that are leased alone.
    Prioritize(i32),
}

impl Sweep {
    /// The list that it takes entries from, if only from one.
    pub fn list(self) -> Option<List> {
        match self {
            Self::Retry => Some(List::Failed),
            Self::Prioritize(_) => Some(List::Pending),
            Self::Drop => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Filter {
    All,
    Glob(ByteBuf),
    /// By [`Entry::id`].
    Ids(RoaringTreemap),
    /// By [`Entry::digest`].
    Key([u8; 16]),
}

impl Filter {
    pub fn includes(&self, entry: &Entry) -> bool {
        match self {
            Self::All => true,
            Self::Glob(glob) => entry.matches(glob),
            Self::Ids(ids) => ids.contains(entry.id()),
            Self::Key(key) => entry.digest().to_bytes() == *key,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Ending {
    Done(Done),
    SetBack(Setback<String>),
}

/// What becomes of the entry of a page that is done.
#[derive(Default, Serialize, Deserialize)]
pub struct Done {
    pub revisit: Option<Revisit>,
    /// For the revisit. `None` keeps the one that the entry has.
    pub payload: Option<ByteBuf>,
    /// It is retired without being counted. Never together with a revisit.
    pub is_replaced: bool,
    /// Its host was not asked, and gets its turn back.
    pub is_unasked: bool,
    /// Where it lies among those of the batch.
    pub result: Range<usize>,
    pub keeps_links: bool,
    pub fingerprint: Option<Fingerprint>,
}

impl Done {
    /// The entry as it comes back, if it does, with no tag for its visit yet.
    pub fn revisit_of<'a>(&'a self, old: Fields<'a>) -> Option<Fields<'a>> {
        let interval_ms = self.revisit?.interval_ms(old.interval_ms);
        let payload = self.payload.as_ref().map_or(old.payload, |new| new);
        // It was asked for, and its text being old must not hold it.
        let old = Fields { lane: LaneId::NONE, source: 0, ..old };
        Some(Fields { attempts: 0, reason: "", payload, interval_ms, visit: 0, ..old })
    }
}

/// A [`Push`] with lengths in the place of its texts.
#[derive(Serialize, Deserialize)]
struct OwnedPush {
    url: usize,
    payload: usize,
    group: Option<usize>,
    key: Option<usize>,
    priority: i32,
    depth: u32,
    force: bool,
    is_exempt: bool,
    is_pinned: bool,
    /// Which of the batch's referrers it has.
    via: Option<u32>,
    hop: Option<Hop>,
    digest: Option<[u8; 16]>,
    /// For a link that is not followed, which of the batch's reasons it has.
    refusal: Option<usize>,
    after: Duration,
}

impl WriteBatch {
    pub fn of_marks(marking: Marking, digests: Vec<Digest>) -> Self {
        Self { marks: Some((marking, Digests(digests))), ..Self::default() }
    }

    pub fn of_host(name: &[u8], change: HostChange) -> Self {
        Self { host: Some((name.to_vec().into(), change)), ..Self::default() }
    }

    pub fn of_rules(add: &[Rule], remove: &[Rule]) -> Self {
        Self {
            rules: Some(RuleChange { add: add.into(), remove: remove.into() }),
            ..Self::default()
        }
    }

    pub fn of_pattern(name: &str, change: PatternChange) -> Self {
        Self { pattern: Some((name.into(), change)), ..Self::default() }
    }

    pub fn of_sweep(sweep: Sweep, filter: Filter) -> Self {
        Self { sweep: Some((sweep, filter)), ..Self::default() }
    }

    pub fn of_setback(setback: Setback<&str>) -> Self {
        let setback = setback.map(|reason| clip(reason, REASON_LIMIT_BYTES).to_owned());
        Self { endings: vec![Ending::SetBack(setback)], ..Self::default() }
    }

    pub fn of_pushes(pushes: &[Push]) -> Self {
        let mut batch = Self::default();
        batch.add_pushes(pushes, None, None);
        batch
    }

    pub fn of_value(name: &str, bytes: Option<&[u8]>) -> Self {
        let mut batch = Self::default();
        batch.set_value((name, bytes));
        batch
    }

    /// Also returns the leases, in the order of its endings.
    pub fn of_pages<'a>(pages: Vec<impl Into<(Lease, Completion<'a>)>>) -> (Vec<Lease>, Self) {
        let (mut leases, mut batch) = (Vec::with_capacity(pages.len()), Self::default());
        batch.endings.reserve(pages.len());
        for (lease, completion) in pages.into_iter().map(Into::into) {
            batch.add_page(&lease, completion);
            leases.push(lease);
        }
        (leases, batch)
    }

    pub fn add_page(&mut self, page: &Entry, completion: Completion) {
        let Completion { links, refused, result, revisit, payload, values, .. } = completion;
        self.add_pushes(&links, Some(page), None);
        let of_text = || completion.text.map(|text| Fingerprint::of_text(page.url(), text));
        let fingerprint = (completion.fingerprint.cloned().or_else(of_text))
            .map(|print| print.with_links(page.url(), links.iter().map(|link| link.url)));
        for (links, reason) in refused {
            // The store takes up what a rule has refused, and must not take this for that.
            let prefix = if Firmness::of(reason) == Firmness::Rule { "client: " } else { "" };
            self.reasons.push(clip(&[prefix, reason].concat(), REASON_LIMIT_BYTES).into());
            self.add_pushes(&links, Some(page), Some(self.reasons.len() - 1));
        }
        let result = self.add_result(result);
        self.endings.push(Ending::Done(Done {
            revisit,
            payload: payload.map(|bytes| bytes.to_vec().into()),
            is_replaced: completion.is_replaced && revisit.is_none(),
            is_unasked: completion.is_unasked,
            result,
            keeps_links: completion.keeps_links,
            fingerprint,
        }));
        values.into_iter().for_each(|change| self.set_value(change));
    }

    pub fn add_result(&mut self, result: &[u8]) -> Range<usize> {
        self.results.extend_from_slice(result);
        self.results.len() - result.len()..self.results.len()
    }

    pub fn result(&self, done: &Done) -> &[u8] {
        self.results.get(done.result.clone()).unwrap_or_default()
    }

    #[cfg(any(feature = "cli", feature = "crawl"))]
    pub fn skipping_sync(self, skips_sync: bool) -> Self {
        Self { skips_sync, ..self }
    }

    pub fn set_value(&mut self, (name, bytes): ValueChange) {
        self.values.push((name.to_owned(), bytes.map(|bytes| bytes.to_vec().into())));
    }

    /// Seeds have no page.
    fn add_pushes(&mut self, pushes: &[Push], page: Option<&Entry>, refusal: Option<usize>) {
        if pushes.is_empty() {
            return;
        }
        let page = page.map(Entry::fields);
        let is_path = refusal.is_none_or(|it| Firmness::of(&self.reasons[it]) > Firmness::Nofollow);
        self.pushes.reserve(pushes.len());
        for push in pushes {
            let depth = push.depth.or(page.map(|page| page.depth.saturating_add(1))).unwrap_or(0);
            let hop = page.map(|page| {
                let step = depth.checked_sub(page.depth).and_then(|step| step.try_into().ok());
                Hop { page: self.endings.len() as u32, step: step.filter(|_| is_path) }
            });
            let via = referrer(page.map_or(push.via, |page| page.url));
            if !via.is_empty() && self.referrers.last().is_none_or(|last| last[..] != *via) {
                self.referrers.push(via.to_vec().into());
            }
            let mut keep = |text: &[u8]| {
                // What is past the limit is refused by its length alone.
                if self.push_bytes.len() + text.len() <= BATCH_LIMIT_BYTES {
                    self.push_bytes.extend_from_slice(text);
                }
                text.len()
            };
            self.pushes.push(OwnedPush {
                url: keep(push.url),
                payload: keep(push.payload),
                group: push.group.map(&mut keep),
                key: push.key.map(&mut keep),
                priority: push.priority,
                depth,
                force: push.force,
                is_exempt: push.is_exempt,
                is_pinned: push.is_pinned,
                via: (!via.is_empty()).then(|| self.referrers.len() as u32 - 1),
                hop,
                digest: push.digest.map(Digest::to_bytes),
                refusal,
                after: push.after,
            });
        }
    }

    /// Each has a depth.
    pub fn pushes(&self) -> Vec<Push<'_>> {
        self.links().filter(|(_, refusal)| refusal.is_none()).map(|(push, _)| push).collect()
    }

    /// The links that are not followed, and the reason for each.
    pub fn refused(&self) -> (Vec<Push<'_>>, Vec<&str>) {
        let with_reason = |(push, refusal): (_, Option<usize>)| {
            Some((push, self.reasons.get(refusal?)?.as_str()))
        };
        self.links().take_while(|_| !self.reasons.is_empty()).filter_map(with_reason).unzip()
    }

    fn links(&self) -> impl Iterator<Item = (Push<'_>, Option<usize>)> {
        let mut rest = &self.push_bytes[..];
        let mut take = move |length| rest.split_off(..length).unwrap_or_default();
        let mut room = REFERRERS_LIMIT_BYTES;
        let mut via_of = move |push: &OwnedPush| {
            let via = referrer(self.referrers.get(push.via? as usize)?);
            room = room.checked_sub(via.len())?;
            Some(via)
        };
        let mut borrow = move |push: &OwnedPush| Push {
            url: take(push.url),
            payload: take(push.payload),
            group: push.group.map(&mut take),
            key: push.key.map(&mut take),
            priority: push.priority,
            depth: Some(push.depth),
            force: push.force,
            is_exempt: push.is_exempt,
            is_pinned: push.is_pinned,
            via: via_of(push).unwrap_or_default(),
            hop: push.hop,
            digest: push.digest.map(Digest::from_bytes),
            after: push.after,
        };
        self.pushes.iter().map(move |push| (borrow(push), push.refusal))
    }

    pub fn values(&self) -> Vec<ValueChange<'_>> {
        self.values
            .iter()
            .map(|(name, bytes)| (&**name, bytes.as_ref().map(|it| &it[..])))
            .collect()
    }

    pub fn completes_pages(&self) -> bool {
        self.endings.iter().any(|ending| matches!(ending, Ending::Done(_)))
    }

    /// Whether it has any part of the atomic step.
    pub fn has_record(&self) -> bool {
        !self.pushes.is_empty() || !self.values.is_empty() || self.completes_pages()
    }

    /// Refuses what is past a limit. Without the leases, their revisits count for less.
    pub fn check(&self, leases: &[Lease]) -> Result<()> {
        check_key_count(self.marks.as_ref().map_or(0, |(_, digests)| digests.0.len()))?;
        self.host.iter().try_for_each(|(_, change)| change.check())?;
        self.reasons.iter().try_for_each(|it| within("a reason", it.len(), REASON_LIMIT_BYTES))?;
        let revisits = self.endings.iter().enumerate().filter_map(|(index, ending)| {
            let Ending::Done(next @ Done { revisit: Some(_), .. }) = ending else { return None };
            let old = leases.get(index).map(|old| (old.url().len(), old.payload().len()));
            let (url, payload) = old.unwrap_or_default();
            Some((url, next.payload.as_ref().map_or(payload, |new| new.len())))
        });
        let pushes =
            self.pushes.iter().map(|it| (it.url.saturating_add(it.group.unwrap_or(0)), it.payload));
        let mut bytes = 0usize;
        for (texts, payload) in pushes.chain(revisits) {
            within("a payload", payload, PAYLOAD_LIMIT_BYTES)?;
            bytes = bytes.saturating_add(texts).saturating_add(ROW_HEADER_BYTES + payload);
        }
        for ending in &self.endings {
            if let Ending::Done(done) = ending {
                within("a result", done.result.len(), RESULT_LIMIT_BYTES)?;
                let hashes = done.fingerprint.as_ref().map_or(0, Fingerprint::hashes);
                within("a fingerprint", hashes * 16, MOST_RUNS * 16)?;
                bytes = bytes.saturating_add(done.result.len() + hashes * 16);
            }
        }
        bytes = self.learned.iter().fold(bytes, |sum, piece| sum.saturating_add(piece.len()));
        for (name, value) in self.values() {
            check_value((name, value))?;
            bytes = bytes.saturating_add(name.len() + value.map_or(0, <[u8]>::len));
        }
        within("a record", bytes, RECORD_LIMIT_BYTES)?;
        let with_keys =
            self.pushes.iter().filter_map(|push| push.key).fold(bytes, usize::saturating_add);
        within("a record with its keys", with_keys, BATCH_LIMIT_BYTES)
    }
}
