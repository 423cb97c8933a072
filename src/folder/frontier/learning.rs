//! What the pages that are done teach about patterns, and the lanes that their links get.

use super::hosts::HostSlot;
use super::plan::Plan;
use super::rank::Rank;
use super::state::Frontier;
use crate::folder::format::v3::Learning;
use crate::model::pattern::{Comparison, Kind, LaneId, Lesson, Novelty, Verdict};
use crate::model::{Done, Entry, Fields, LeaseId, Push, Queue};

/// Looking for patterns to forget takes a pass over them all.
const PAGES_BETWEEN_SWEEPS: u32 = 1024;

/// The pages of one batch.
#[derive(Default)]
pub struct Reading {
    comparison: Comparison,
    /// By their places among its endings, and no further than the last that teaches anything.
    pages: Vec<Option<ReadPage>>,
}

struct ReadPage {
    entry: Entry,
    novelty: Novelty,
    /// The kind of lane that its links get.
    leads_to: Kind,
    /// `None` if it is pinned and has no text, or if its host has no room for patterns.
    lane: Option<LaneId>,
    is_pinned: bool,
    is_counted: bool,
    host: Queue,
}

impl Reading {
    /// For each of this many endings, whether its text is new.
    pub fn new_texts(&self, endings: usize) -> Vec<Option<bool>> {
        let verdict = |page: usize| Some(self.pages.get(page)?.as_ref()?.novelty.verdict);
        let known = |page| verdict(page).filter(|&verdict| verdict != Verdict::Unknown);
        let endings = if self.pages.is_empty() { 0 } else { endings };
        (0..endings).map(|page| known(page).map(|verdict| verdict == Verdict::New)).collect()
    }
}

impl Frontier {
    /// Judges the text of a page that is done. A store that is given none pays nothing.
    #[inline]
    pub fn read_page(&mut self, reading: &mut Reading, place: usize, id: LeaseId, done: &Done) {
        if done.fingerprint.is_some() || !self.catalog.hosts.patterns.is_empty() {
            let page = self.judge(&mut reading.comparison, id, done);
            if page.is_some() {
                reading.pages.resize_with(place, || None);
                reading.pages.push(page);
            }
        }
    }

    fn judge(&mut self, comparison: &mut Comparison, id: LeaseId, done: &Done) -> Option<ReadPage> {
        let (entry, hosts) = (self.leases.get(id.0)?.clone(), &mut self.catalog.hosts);
        let (queue, print) = (entry.row().header.queue, done.fingerprint.as_ref());
        let (slot, own) = (hosts.find(queue)?, hosts.patterns.lane(queue));
        if print.is_none() && hosts.patterns.of_host(slot).is_none() {
            return None;
        }
        let texts = &mut hosts.patterns.texts;
        let novelty = print.map(|it| comparison.judge(texts, entry.url(), it)).unwrap_or_default();
        let was_trusted = match own {
            Some(lane) => lane.kind == Kind::Trusted,
            None => !entry.is_revisit() || texts.was_fruitful(entry.url()),
        };
        let is_passage = print.is_none_or(|print| print.is_passage());
        let is_trusted = novelty.is_fruitful() || (is_passage && was_trusted);
        let host = hosts.record(slot).id;
        let lane = match own {
            Some(own) => Some(hosts.patterns.pattern(own).id.with(own.kind)),
            None => print.and_then(|_| self.choose_lane(slot, &entry.fields(), Kind::Trusted)),
        };
        let leads_to = if is_trusted { Kind::Trusted } else { Kind::Doubtful };
        let (is_pinned, is_counted) = (own.is_none(), !done.is_replaced);
        Some(ReadPage { entry, novelty, leads_to, lane, is_pinned, is_counted, host })
    }

    /// A new entry with its lane, and with that of the page that led to it.
    #[inline]
    pub fn place<'a>(&mut self, reading: &Reading, link: &Push, entry: Fields<'a>) -> Fields<'a> {
        if self.catalog.hosts.patterns.is_empty() {
            return entry;
        }
        let (kind, source) = match link.hop {
            Some(hop) => {
                let Some(Some(page)) = reading.pages.get(hop.page as usize) else { return entry };
                let lane = page.lane.filter(|_| !page.is_pinned);
                let kind =
                    if page.novelty.doubts(entry.url) { Kind::Doubtful } else { page.leads_to };
                (kind, lane.map_or(0, |lane| lane.queue(page.host)))
            }
            None if link.via.is_empty() => return entry,
            // Its page may not be done yet.
            None => (Kind::Doubtful, self.doubtful_queue_of(link.via, entry.group).unwrap_or(0)),
        };
        let host = self.host_with_patterns(&entry);
        let host = host.filter(|_| !(link.is_pinned || link.is_exempt || link.force));
        let lane = host.and_then(|host| self.choose_lane(host, &entry, kind));
        Fields { lane: lane.unwrap_or_default(), source, ..entry }
    }

    /// A host gets patterns with its first text. Most hosts of a broad crawl are only linked to.
    fn host_with_patterns(&self, entry: &Fields) -> Option<HostSlot> {
        let hosts = &self.catalog.hosts;
        let host = hosts.find(entry.host_queue(hosts.store_id));
        host.filter(|&host| hosts.patterns.of_host(host).is_some())
    }

    fn doubtful_queue_of(&self, url: &[u8], group: Option<&[u8]>) -> Option<Queue> {
        let (hosts, page) = (&self.catalog.hosts, Fields { url, group, ..Fields::default() });
        let host = self.host_with_patterns(&page)?;
        let lane =
            hosts.patterns.of_host(host)?.lane_for(url, &page.group(), Kind::Doubtful, false);
        Some(lane.queue(hosts.record(host).id))
    }

    /// The pattern is founded at once, so that the plan's next link finds it. If the plan is not
    /// written, an empty pattern is left, which does no harm.
    fn choose_lane(&mut self, host: HostSlot, entry: &Fields, kind: Kind) -> Option<LaneId> {
        let (hosts, group, none) = (&mut self.catalog.hosts, entry.group(), Default::default());
        let record = *hosts.record(host);
        let has_room = hosts.patterns.has_room(record.done);
        let own = hosts.patterns.of_host(host).or(has_room.then_some(&none))?;
        let lane = own.lane_for(entry.url, &group, kind, has_room);
        hosts.patterns.enter((host, record.id), lane, entry.url, &group);
        Some(lane)
    }

    /// It comes last in its frame, since a lane is judged by the rows that it has left.
    pub fn plan_lessons(&mut self, plan: &mut Plan, reading: &Reading) {
        if !reading.comparison.keys.is_empty() {
            Learning::Texts(&reading.comparison.keys).add_to(&mut plan.frame);
        }
        for page in reading.pages.iter().flatten().filter(|page| page.is_counted) {
            self.pages_since_sweep += 1;
            let &ReadPage { novelty, is_pinned, host, lane: Some(lane), .. } = page else {
                continue;
            };
            let Fields { url, via, source, .. } = page.entry.fields();
            let is_vouched_for = novelty.verdict == Verdict::Alike
                && lane.kind() == Some(Kind::Doubtful)
                && self.catalog.hosts.patterns.texts.was_fruitful(via);
            let lesson = Lesson { lane, is_pinned, is_vouched_for, novelty };
            let url = if is_pinned { url } else { &[] };
            Learning::Lesson { host, lesson, source, url }.add_to(&mut plan.frame);
        }
        let hosts = &self.catalog.hosts;
        if self.pages_since_sweep >= PAGES_BETWEEN_SWEEPS && !hosts.patterns.has_room(0) {
            self.pages_since_sweep = 0;
            for host in hosts.patterns.spent_hosts() {
                Learning::Forget(hosts.record(host).id).add_to(&mut plan.frame);
            }
        }
        self.pages_since_sweep = self.pages_since_sweep.min(PAGES_BETWEEN_SWEEPS);
    }

    /// Whether an entry whose turn has come belongs among its pattern's variants instead.
    #[inline]
    pub(super) fn is_variant(&mut self, entry: &Entry) -> bool {
        let patterns = &mut self.catalog.hosts.patterns;
        let lane =
            (!patterns.is_empty()).then(|| patterns.lane(entry.row().header.queue)).flatten();
        let Some(lane) = lane.filter(|lane| lane.kind != Kind::Variant) else { return false };
        let idle = patterns.pattern(lane).idle_values(lane.kind);
        idle != [0; 2] && !self.turns.keeps_order && patterns.texts.has_variant(entry.url(), idle)
    }

    /// Has the schedule hear of the lanes that a change to a host's patterns has opened.
    pub(super) fn review_lanes(&mut self, host: HostSlot) {
        let hosts = &self.catalog.hosts;
        if hosts.patterns.of_host(host).is_none() {
            self.turns.forget(host);
            self.schedule.offer(hosts, host, Rank::FIRST);
        } else if let Some(rank) = self.turns.review(&hosts.patterns, host, None) {
            self.schedule.offer(hosts, host, rank);
        }
    }

    /// Notes that a lease has begun or ended.
    #[inline]
    pub(super) fn count_lease(&mut self, entry: &Entry, change: i32) {
        let (patterns, queue) = (&mut self.catalog.hosts.patterns, || entry.row().header.queue);
        let lane = (!patterns.is_empty()).then(|| patterns.add(queue(), 0, change)).flatten();
        match lane {
            Some(lane) if patterns.pattern(lane).steering.cap.is_some() => {
                self.review_lanes(lane.host)
            }
            Some(lane) if change > 0 => _ = self.turns.review(patterns, lane.host, Some(lane)),
            _ => {}
        }
    }
}
