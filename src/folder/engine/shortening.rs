//! Recording the shorter paths that a batch's links open, before the batch itself.

use foldhash::HashSet;

use super::queue::FrontierWriter;
use crate::error::Result;
use crate::folder::format::Record;
use crate::folder::frontier::{Frontier, Plan};
use crate::folder::history::{Event, Path};
use crate::model::key::Digest;
use crate::model::{BLOCKED, Entry, Fields, Firmness, Hop, LeaseId, Push, Stamp, UrlState};

const PATHS_A_FRAME: usize = 1024;

impl FrontierWriter<'_> {
    /// Also gives the links the depths that follow from their pages' shortest paths. Returns which
    /// of those that are followed are seen afterwards.
    pub(super) fn shorten_paths<'b>(
        self,
        pages: &[Option<LeaseId>],
        links: &mut [Push<'b>],
        digests: &[Digest],
        unfollowed: &mut [Push<'b>],
    ) -> Result<Vec<bool>> {
        // A link of one page may be a shorter path to another page of the batch.
        loop {
            let are_seen = self.guard.writer.state.contains(digests)?;
            if !self.space().settings.keeps_history() {
                return Ok(are_seen);
            }
            let frontier = self.exact.frontier.lock();
            let depth_now = |id: &Option<_>| id.map_or(Ok(None), |id| frontier.depth_now(id));
            let has_links = !links.is_empty() || !unfollowed.is_empty();
            let depths = pages.iter().take_while(|_| has_links).map(depth_now);
            let depths: Vec<_> = depths.collect::<Result<_>>()?;
            for link in links.iter_mut().chain(&mut *unfollowed) {
                if let Some(Hop { page, step: Some(step) }) = link.hop
                    && let Some(&Some(depth)) = depths.get(page as usize)
                {
                    link.depth = link.depth.min(Some(depth.saturating_add(step.into())));
                }
            }
            let known = links.iter().zip(digests).zip(&are_seen);
            let known = known.filter(|&((link, _), &is_seen)| is_seen && !link.force);
            let paths = known.map(|((link, &key), _)| (key, link.depth.unwrap_or(0), link.via));
            let paths = frontier.history.shorter_paths(paths)?;
            drop(frontier);
            if paths.is_empty() {
                return Ok(are_seen);
            }
            self.unblock_among(&paths)?;
            self.record_paths(paths)?;
        }
    }

    /// Requeues the entries that were set aside as too deep. After a crash, that happens again.
    fn unblock_among(self, paths: &[Path]) -> Result<()> {
        let mut freed = HashSet::default();
        self.exact.with_frontier(|Frontier { catalog, history, .. }| {
            let Some(most) = catalog.rules.max_depth() else { return Ok(()) };
            for path in paths.iter().filter(|path| path.depth <= most) {
                let found = history.find(path.key)?;
                if let Some(found) = found.filter(|it| it.slot.state() == UrlState::Pending)
                    && found.depth()? > most
                {
                    freed.insert(path.key);
                }
            }
            Ok(())
        })?;
        if !freed.is_empty() {
            let is_freed = |entry: &Entry| freed.contains(&entry.digest());
            self.rewrite(BLOCKED..=BLOCKED, is_freed, |all| self.change_each(all, Plan::requeue))?;
        }
        Ok(())
    }

    /// The farthest go first. So after a crash, the page is fetched again and its link is still a
    /// shorter path, from which the rest is found again.
    fn record_paths(self, mut paths: Vec<Path>) -> Result<()> {
        while !paths.is_empty() {
            self.guard.make_room(paths.len().min(PATHS_A_FRAME))?;
            let stamp = self.guard.writer.state.stamp();
            self.plan(|frontier, plan| {
                plan.note_shorter_paths();
                for path in std::iter::from_fn(|| paths.pop()).take(PATHS_A_FRAME) {
                    let shorten = |old: Event| {
                        let entry = Fields { depth: path.depth, via: &path.via, ..old.entry };
                        self.plan_path(frontier, plan, Event { entry, ..old }, stamp)
                    };
                    frontier.history.read(path.key, shorten)?.transpose()?;
                    if plan.is_full() {
                        break;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// A link that was refused as too deep may be let in now.
    fn plan_path(
        self,
        frontier: &Frontier,
        plan: &mut Plan,
        event: Event,
        stamp: Stamp,
    ) -> Result<()> {
        let (entry, rules) = (event.entry, &frontier.catalog.rules);
        let is_let_in = event.state == UrlState::Refused
            && Firmness::of(entry.reason) == Firmness::Rule
            && !event.is_payload_lost
            && rules.refusal(self.space().keying(), &entry).is_none()
            && !self.guard.writer.state.contains(&[entry.digest])?[0];
        if is_let_in {
            plan.frame.push(Record::Mark { stamp, digests: &[entry.digest.to_bytes()] });
            let visit = self.first_visit(frontier, stamp);
            plan.push(Fields { reason: "", visit, ..entry }, Default::default());
        } else {
            plan.add_event(&event);
        }
        Ok(())
    }
}
