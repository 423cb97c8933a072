//! Pushing a batch's links, each at the depth of the shortest path to its page.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::history::{Outcome, Record, Swap};
use super::row::{self, HostId};
use super::seen::yes_if_unsure;
use super::settings::random_id;
use super::shards::{Answer, Call};
use super::{Fleet, scripts};
use crate::flags::flagged;
use crate::model::{
    Ending, Fields, Hop, List, UrlState, WriteBatch, clip_name, keep_links, tag_of,
};
use crate::{Digest, Entry, Lease, Push, Result, Rule};

#[derive(Clone, Copy)]
pub(super) struct Link<'a> {
    pub push: Push<'a>,
    pub key: Digest,
    /// Why the caller does not follow it.
    pub refusal: Option<&'a str>,
}

/// A page of a batch, as the history is to keep it.
pub(super) struct Page {
    /// With the shortest path.
    pub entry: Entry,
    pub links: Vec<u8>,
}

impl Fleet {
    /// Returns which of the links that are followed were enqueued, and a page for each lease.
    pub(super) fn push_links(
        &self,
        leases: &[Lease],
        batch: &WriteBatch,
    ) -> Result<(Vec<bool>, Vec<Page>)> {
        let mut links = self.links_of(batch);
        let page = |lease: &Lease| Page { entry: Entry::clone(lease), links: Vec::new() };
        let mut pages: Vec<_> = leases.iter().map(page).collect();
        let mut watched = self.pages_whose_depth_matters(&pages, batch, &links);
        let mut records = self.shorten_pages(&mut pages, &watched)?;
        follow_pages(&mut links, &pages);

        let (mut enqueued, mut has_shortened) = self.push_and_shorten(&links)?;
        self.count_duplicates(&links, &enqueued);
        self.keep_links(&mut pages, batch, &links);

        // Meanwhile, another page's link may have opened a shorter path to one of these.
        loop {
            let mut are_in_doubt = vec![has_shortened; watched.len()];
            let (places, swaps): (Vec<_>, Vec<_>) = (watched.iter().zip(records).enumerate())
                .filter(|(_, (page, old))| !pages[**page].links.is_empty() && old.pointer.is_some())
                .map(|(place, (&page, old))| {
                    let Page { entry, links } = &pages[page];
                    let new = Record { links: links.clone(), ..old.clone() };
                    (place, Swap { spot: self.shards.locate(entry.digest()), old, new })
                })
                .unzip();
            for (place, is_made) in places.into_iter().zip(self.shards.swap_records(&swaps)?) {
                are_in_doubt[place] = !is_made;
            }
            watched = flagged(&are_in_doubt).map(|place| watched[place]).collect();
            if watched.is_empty() {
                enqueued.truncate(links.partition_point(|link| link.refusal.is_none()));
                return Ok((enqueued, pages));
            }

            records = self.shorten_pages(&mut pages, &watched)?;
            let nearer = follow_pages(&mut links, &pages);
            let mut again: Vec<_> = nearer.iter().map(|&index| links[index]).collect();
            again.iter_mut().for_each(|link| link.push.force = false);
            let are_in;
            (are_in, has_shortened) = self.push_and_shorten(&again)?;
            nearer.into_iter().zip(are_in).for_each(|(index, is_in)| enqueued[index] |= is_in);
        }
    }

    /// Those that are followed come first.
    fn links_of<'a>(&self, batch: &'a WriteBatch) -> Vec<Link<'a>> {
        let (mut pushes, keeps_history) = (batch.pushes(), self.shards.keeps_history());
        let (unfollowed, reasons) =
            if keeps_history { batch.refused() } else { Default::default() };
        let refusals = std::iter::repeat_n(None, pushes.len()).chain(reasons.into_iter().map(Some));
        pushes.extend(unfollowed);
        let keys = self.keying().digests_of_pushes(&pushes);
        let link = |((push, key), refusal): ((Push<'a>, _), _)| {
            let via = if keeps_history { push.via } else { &[] };
            Link { push: Push { via, ..push }, key, refusal }
        };
        pushes.into_iter().zip(keys).zip(refusals).map(link).collect()
    }

    /// Those that hand it on, to links or to a revisit, and that a shorter path could lead to.
    fn pages_whose_depth_matters(
        &self,
        pages: &[Page],
        batch: &WriteBatch,
        links: &[Link],
    ) -> Vec<usize> {
        let has_revisit = |it: &Ending| matches!(it, Ending::Done(done) if done.revisit.is_some());
        let mut hands_on: Vec<_> = batch.endings.iter().map(has_revisit).collect();
        for Hop { page, .. } in links.iter().filter_map(|link| link.push.hop) {
            hands_on[page as usize] = true;
        }
        let matters = |&page: &usize| hands_on[page] && pages[page].entry.depth() > 0;
        (0..pages.len()).filter(|_| self.shards.keeps_history()).filter(matters).collect()
    }

    /// Gives some pages the paths that were found since they were leased, and returns their records.
    fn shorten_pages(&self, pages: &mut [Page], some: &[usize]) -> Result<Vec<Record>> {
        let keys: Vec<_> = some.iter().map(|&page| pages[page].entry.digest()).collect();
        let records = self.shards.read_records(&self.spots(&keys))?;
        for (&page, record) in some.iter().zip(&records).filter(|(_, it)| it.via.is_some()) {
            pages[page].entry = Entry::from_fields(&record.shortened(pages[page].entry.fields()));
        }
        Ok(records)
    }

    /// Returns which links were enqueued, and whether any was a shorter path.
    fn push_and_shorten(&self, links: &[Link]) -> Result<(Vec<bool>, bool)> {
        let answers = self.send_links(links)?;
        let shorter = links.iter().zip(&answers).filter(|&(_, &it)| it == Answer::Shorter);
        let shorter: Vec<_> = shorter.map(|(&link, _)| link).collect();
        self.shorten_paths(&shorter)?;
        let spots: Vec<_> = links.iter().map(|link| self.shards.locate(link.key)).collect();
        Ok((yes_if_unsure(&spots, &answers), !shorter.is_empty()))
    }

    fn count_duplicates(&self, links: &[Link], enqueued: &[bool]) {
        let policy = self.shards.policy();
        let is_duplicate = |&(Link { push, key, refusal }, &is_in): &(&Link, &bool)| {
            !is_in
                && refusal.is_none()
                && policy.rules.refusal(self.keying(), &push.fields(*key)).is_none()
        };
        self.lessee
            .counters
            .add_duplicates(links.iter().zip(enqueued).filter(is_duplicate).count());
    }

    /// After the push, which brings news of a limit on depth.
    fn keep_links(&self, pages: &mut [Page], batch: &WriteBatch, links: &[Link]) {
        let limits_depth = self.shards.policy().rules.max_depth().is_some();
        let mut kept = vec![Vec::new(); pages.len()];
        for link in links.iter().take_while(|_| self.shards.keeps_history()) {
            if let Some(Hop { page, step }) = link.push.hop
                && let Ending::Done(done) = &batch.endings[page as usize]
                && (limits_depth || done.keeps_links)
            {
                kept[page as usize].push((link.key, step));
            }
        }
        for (page, links) in pages.iter_mut().zip(kept) {
            page.links = keep_links(links.into_iter());
        }
    }

    /// Enqueues the links, or notes their refusals, under the newest rules.
    pub(super) fn send_links(&self, links: &[Link]) -> Result<Vec<Answer>> {
        let (shards, chance) = (&self.shards, random_id());
        let spots: Vec<_> = links.iter().map(|link| shards.locate(link.key)).collect();
        let (mut answers, mut policy) = (vec![Answer::No; links.len()], shards.policy());
        let (mut unanswered, mut is_in_doubt) = ((0..links.len()).collect::<Vec<_>>(), false);
        while !unanswered.is_empty() {
            let counters = OnceCell::<HashMap<_, String>>::new();
            let add = |call: &mut Call<'_>, &index: &usize| {
                let Link { push, key, refusal } = &links[index];
                let group = shards.settings.chosen.group_by.written_group(push);
                let visit = if push.force { tag_of([chance, index as u64]) } else { 0 };
                let fields = Fields { group: group.as_deref(), visit, ..push.fields(*key) };
                let judge = || policy.rules.refusal(self.keying(), &fields);
                let rule = refusal.is_none().then(judge).flatten();
                let counter = rule
                    .map_or("", |rule| &counters.get_or_init(|| policy.counters().collect())[rule]);
                call.spot(&spots[index]);
                call.arg((push.force, counter));
                shards.add_record_address(call, &spots[index], fields.depth);
                match rule.map(Rule::reason).as_deref().or(*refusal) {
                    Some(reason) => self.add_refusal(call, Fields { reason, ..fields }, push),
                    None => self.add_entry(call, fields, push),
                }
            };
            let (job, shard_of) =
                (scripts::PUSH.under(&policy), |&index: &usize| spots[index].shard);
            let sent =
                shards.send_each(job, &unanswered, shard_of, |call| call.key("refused"), add)?;

            let mut replies = sent.answers.into_iter();
            unanswered.retain(|&index| {
                let Some(answer) = replies.next().flatten() else { return true };
                let is_unsure =
                    is_in_doubt && answer == Answer::No && links[index].refusal.is_none();
                answers[index] = if is_unsure { Answer::Unsure } else { answer };
                false
            });
            is_in_doubt |= sent.is_in_doubt;
            if sent.newer_policy > 0 {
                policy = shards.read_policy(sent.newer_policy)?.0;
            }
        }
        if !links.is_empty() {
            self.lessee.announce_change();
        }
        Ok(answers)
    }

    fn add_entry(&self, call: &mut Call<'_>, fields: Fields, push: &Push) {
        let name = fields.group();
        let host = HostId::of(&self.shards.settings, &name);
        call.arg((row::body(&fields, List::Pending), host.shard, &host.stem(push.priority)[..]));
        call.arg((scripts::span_ms(push.after), clip_name(&name)));
    }

    fn add_refusal(&self, call: &mut Call<'_>, fields: Fields, push: &Push) {
        let record = || Record::of(Outcome::of(fields, UrlState::Refused), &[]).encode();
        let record = self.shards.keeps_history().then(record).unwrap_or_default();
        call.arg(("", record, push.hop.is_some()));
    }
}

/// Gives links the depths that follow from their pages', and returns those that this lowered.
fn follow_pages(links: &mut [Link], pages: &[Page]) -> Vec<usize> {
    let depths: Vec<_> = pages.iter().map(|page| page.entry.depth()).collect();
    let lower = |(index, Link { push, .. }): (usize, &mut Link)| {
        let Hop { page, step } = push.hop?;
        let depth = Some(depths.get(page as usize)?.saturating_add(step?.into()));
        (depth < push.depth).then(|| push.depth = depth).map(|()| index)
    };
    links.iter_mut().enumerate().filter_map(lower).collect()
}
