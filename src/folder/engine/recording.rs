//! The atomic step: links are pushed or refused, their pages are done, and values are set.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::queue::FrontierWriter;
use crate::error::Result;
use crate::flags::{count_flagged, flagged};
use crate::folder::format::{Record, v2};
use crate::folder::frontier::{Catalog, Frontier, Reading};
use crate::folder::index::{flagged_digests, keep_first_of_each};
use crate::model::key::Digest;
use crate::model::{
    Ending, Fields, Firmness, LeaseId, Push, Rule, Stamp, UrlState, VisitTag, WriteBatch, Written,
    keep_links, tag_of,
};

/// Each refused link repeats its reason in the frame. Those past this wait until they are met again.
const REASONS_LIMIT_BYTES: usize = 64 << 20;

/// A link that is not followed, the digest of its key, and why.
type Refusal<'a> = (&'a Push<'a>, Digest, &'a str);

impl FrontierWriter<'_> {
    /// Writes it as one frame, and returns which links were enqueued and which texts are new. A lease whose handle has
    /// closed has no id.
    pub(super) fn record<'b>(
        self,
        ids: &[Option<LeaseId>],
        batch: &'b WriteBatch,
        mut links: Vec<Push<'b>>,
        digests: &[Digest],
    ) -> Result<Written> {
        let (changes, space) = (batch.values(), self.space());
        let keeps_history = space.settings.keeps_history();
        let (mut unfollowed, own_reasons) =
            if keeps_history { batch.refused() } else { Default::default() };
        let unfollowed_digests = space.keying().digests_of_pushes(&unfollowed);
        let mut is_new = self.shorten_paths(ids, &mut links, digests, &mut unfollowed)?;
        is_new.iter_mut().for_each(|flag| *flag = !*flag);

        let mut is_forced: Vec<_> = links.iter().map(|link| link.force).collect();
        let mut refusals: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.exact.with_catalog(|Catalog { rules, .. }| {
            for (index, link) in links.iter().enumerate().take_while(|_| !rules.is_empty()) {
                if (is_new[index] || link.force)
                    && let Some(rule) = rules.refusal(space.keying(), &link.fields(digests[index]))
                {
                    (is_new[index], is_forced[index]) = (false, false);
                    refusals.entry(rule.clone()).or_default().push(index);
                }
            }
        });
        if keeps_history {
            give_first_the_shortest_path(&mut links, digests, &is_new);
        }
        keep_first_of_each(digests, &mut is_new);

        let enqueued: Vec<_> =
            is_new.iter().zip(is_forced).map(|(&new, forced)| new || forced).collect();
        // Forcing a key starts its time afresh.
        let marks = flagged_digests(digests, if space.keys_expire() { &enqueued } else { &is_new });
        let (links, reasons): (_, Vec<_>) = (&links, refusals.keys().map(Rule::reason).collect());
        let by_rules = refusals.values().zip(&reasons).flat_map(|(indexes, reason)| {
            indexes.iter().map(move |&index| (&links[index], digests[index], &**reason))
        });
        let by_client = unfollowed.iter().zip(&unfollowed_digests).zip(own_reasons);
        let all = by_rules.chain(by_client.map(|((link, &key), reason)| (link, key, reason)));
        let news = self.news_among(all.take_while(|_| keeps_history).collect())?;
        self.guard.make_room(marks.len())?;
        let stamp = self.guard.writer.state.stamp();
        let mut reading = Reading::default();
        self.plan(|frontier, plan| {
            plan.frame.push(Record::Mark { stamp, digests: &marks });
            let pages = ids.iter().zip(&batch.endings).zip(0..).filter_map(|page| match page {
                ((&Some(id), Ending::Done(done)), place) => Some((id, done, place)),
                _ => None,
            });
            for (id, done, place) in pages.clone() {
                frontier.read_page(&mut reading, place as usize, id, done);
            }
            let limits_depth = frontier.catalog.rules.max_depth().is_some();
            for (id, done, page) in pages.clone().take_while(|_| keeps_history) {
                let all = links_of(page, links, digests).chain(links_of(
                    page,
                    &unfollowed,
                    &unfollowed_digests,
                ));
                let kept =
                    if limits_depth || done.keeps_links { keep_links(all) } else { Vec::new() };
                frontier.note_done(plan, id, done, [batch.result(done), &kept])?;
            }
            for &(link, digest, reason) in &news {
                let group = space.settings.group_by.written_group(link);
                let fields = Fields { group: group.as_deref(), reason, ..link.fields(digest) };
                plan.note(fields, UrlState::Refused);
            }
            let first_visit = self.first_visit(frontier, stamp);
            for (link, digest) in flagged(&enqueued).map(|index| (&links[index], digests[index])) {
                let group = space.settings.group_by.written_group(link);
                let visit = if link.force { plan.new_visit() } else { first_visit };
                let entry = Fields { group: group.as_deref(), visit, ..link.fields(digest) };
                plan.push(frontier.place(&reading, link, entry), link.after);
            }
            for (rule, links) in &refusals {
                v2::Change::Refusals(rule.clone(), links.len() as u64).add_to(&mut plan.frame);
            }
            for &(name, bytes) in &changes {
                v2::Change::Value(name, bytes).add_to(&mut plan.frame);
            }
            pages.into_iter().try_for_each(|(id, done, _)| frontier.plan_done(plan, id, done))?;
            frontier.plan_lessons(plan, &reading);
            Ok(())
        })?;
        let refused = refusals.values().map(Vec::len).sum::<usize>();
        let duplicates = links.len() - count_flagged(&enqueued) - refused;
        self.guard.writer.state.counters.add_duplicates(duplicates);
        let new_texts = reading.new_texts(ids.len());
        Ok(Written { answers: enqueued, new_texts, ..Written::default() })
    }

    /// The tag of a key that is new at this time.
    pub(super) fn first_visit(self, frontier: &Frontier, stamp: Stamp) -> VisitTag {
        let last_forget = frontier.catalog.values.last_forget;
        // An expired key leaves no trace, but it is never new twice within one lifetime.
        let period = self.space().settings.expire_after_ms.map(|lifetime| stamp / lifetime.max(1));
        period.map_or(last_forget, |period| tag_of([last_forget, period]))
    }

    /// A link may be met a million times. Its refusal is written only if that is its first, is firmer
    /// than the last, or is as firm and on a shorter path, or if the last has expired.
    fn news_among(self, mut refusals: Vec<Refusal<'_>>) -> Result<Vec<Refusal<'_>>> {
        if refusals.is_empty() {
            return Ok(refusals);
        }
        let digests: Vec<_> = refusals.iter().map(|&(_, digest, _)| digest).collect();
        let mut are_seen = self.guard.writer.state.contains(&digests)?.into_iter();
        refusals.retain(|_| are_seen.next() == Some(false));

        let (frontier, mut noted) = (self.exact.frontier.lock(), HashMap::default());
        let (mut news, mut bytes) = (Vec::new(), 0);
        let (keys_expire, horizon) = (self.space().keys_expire(), self.space().expiry().horizon);
        for refusal @ (link, digest, reason) in refusals {
            let weight = (Firmness::of(reason), Reverse(link.depth.unwrap_or(0)));
            let in_batch = noted.get(&digest);
            let stored = if in_batch.is_none() { frontier.history.find(digest)? } else { None };
            let is_news = match (in_batch, stored) {
                (Some(&last), _) => weight > last,
                (None, None) => true,
                (None, Some(last)) => match last.slot.state() {
                    // One that is taken up from the history has no page, and may meet another rule.
                    UrlState::Refused => {
                        weight > (last.slot.firmness(), Reverse(last.depth()?))
                            || (link.hop.is_none() && last.read(|it| it.entry.reason != reason)?)
                            || (keys_expire && last.read(|it| it.has_expired(horizon))?)
                    }
                    // The entry of a key that was forgotten is still in the queue.
                    state => matches!(state, UrlState::Done | UrlState::Dropped),
                },
            };
            if is_news {
                bytes += reason.len();
                if bytes > REASONS_LIMIT_BYTES {
                    break;
                }
                noted.insert(digest, weight);
                news.push(refusal);
            }
        }
        Ok(news)
    }
}

/// Pages that are done together may share a new link, of which only the first is enqueued.
fn give_first_the_shortest_path(links: &mut [Push], digests: &[Digest], is_new: &[bool]) {
    if flagged(is_new).map(|index| links[index].depth).is_sorted() {
        return;
    }
    let mut firsts = HashMap::default();
    for index in flagged(is_new) {
        let (Push { depth, via, .. }, first) =
            (links[index], &mut links[*firsts.entry(digests[index]).or_insert(index)]);
        if depth < first.depth {
            (first.depth, first.via) = (depth, via);
        }
    }
}

/// The keys and the steps of one page's links. A batch has them in the order of their pages.
fn links_of(
    page: u32,
    links: &[Push],
    digests: &[Digest],
) -> impl Iterator<Item = (Digest, Option<u8>)> {
    let page_of = |link: &Push| link.hop.map(|hop| hop.page);
    let start = std::iter::once_with(move || links.partition_point(|it| page_of(it) < Some(page)));
    let from_start = start.flat_map(move |start| links[start..].iter().zip(&digests[start..]));
    from_start
        .map_while(move |(link, &key)| Some((key, link.hop.filter(|it| it.page == page)?.step)))
}
