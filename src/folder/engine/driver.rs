//! A folder's side of a store's calls.

use std::sync::Arc;
use std::time::Duration;

use serde_bytes::ByteBuf;

use super::compaction::Compactor;
use super::environment::Step;
use super::handle::Engine;
use crate::error::Result;
use crate::flags::count_flagged;
use crate::folder::format::encode_value;
use crate::folder::frontier::entries_of;
use crate::folder::index::flagged_digests;
use crate::model::key::{Digest, Normalization};
use crate::model::pattern::Pattern;
use crate::model::{
    Driver, Durability, Ending, Entries, Entry, FAILED, Host, Lease, LeaseId, List, Marker,
    PENDING, Page, Queue, REVISITS, Receipt, RuleBook, Stats, Status, UrlState, Value, WriteBatch,
    Written,
};
use crate::waiting::wait_for_leases;

impl Engine {
    /// Makes a change, and leaves the wait for its sync to the caller. A lease that is known to
    /// have ended has no id.
    pub fn apply(&self, ids: &[Option<LeaseId>], batch: &WriteBatch) -> Result<(Written, Receipt)> {
        if let Some((marking, digests)) = &batch.marks {
            let answers = self.mark(*marking, &digests.0)?;
            return Ok((Written { answers, ..Written::default() }, Receipt::DONE));
        }
        let pushes = batch.pushes();
        let digests = self.state.space.keying().digests_of_pushes(&pushes);
        let (written, receipt) = self.submit(|frontier| {
            let mut written = Written::default();
            for id in ids.iter().filter(|_| batch.needs_leases) {
                if !id.map_or(Ok(false), |id| frontier.renew(id))? {
                    return Ok(Written { is_late: true, ..written });
                }
            }
            if let Some((name, change)) = &batch.host {
                frontier.set_host(name, *change)?;
            }
            if let Some(rules) = &batch.rules {
                frontier.change_rules(&rules.add, &rules.remove)?;
            }
            frontier.take_in(&batch.learned)?;
            if let Some((name, change)) = &batch.pattern {
                written.swept = frontier.set_pattern(name, *change)?;
            }
            if let Some((sweep, filter)) = &batch.sweep {
                written.swept = frontier.sweep(*sweep, filter)?;
            }
            for (id, ending) in ids.iter().zip(&batch.endings) {
                if let Ending::SetBack(setback) = ending {
                    let set_back = |id| frontier.set_back(id, setback.map(String::as_str));
                    written.is_late |= !id.map_or(Ok(false), set_back)?;
                }
            }
            if batch.has_record() {
                let recorded = frontier.record(ids, batch, pushes, &digests)?;
                (written.answers, written.new_texts) = (recorded.answers, recorded.new_texts);
            }
            Ok(written)
        })?;
        Ok((written, if batch.skips_sync { Receipt::DONE } else { receipt }))
    }

    /// As [`Driver::lease`], for a caller that keeps track of the leases itself.
    pub fn grant(&self, max: usize, wait: Duration) -> Result<Option<Vec<(LeaseId, Entry)>>> {
        self.state.exact("a frontier")?;
        let (changes, clock) = (&self.writer()?.changes, &*self.state.space.clock);
        wait_for_leases(changes, clock, wait, || self.offer(max, !wait.is_zero()))
    }

    /// `None` if the lease's handle has been closed, which ended it.
    fn id_of(&self, lease: &Lease) -> Result<Option<LeaseId>> {
        let store_id = self.state.space.files.store_id;
        match self.writer() {
            Ok(writer) => lease.id_for(store_id, writer),
            Err(error) => {
                lease.require_store(store_id).and(lease.lender().map_or(Ok(None), |_| Err(error)))
            }
        }
    }
}

impl Driver for Engine {
    fn normalization(&self) -> Option<&Normalization> {
        self.state.space.settings.normalization.as_ref()
    }

    fn contains(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.read()?.contains(digests)
    }

    /// Other changes wait until the marker is called or dropped.
    fn ask(&self, digests: &[Digest]) -> Result<(Vec<bool>, Marker<'_>)> {
        let guard = self.writer()?.lock()?;
        let is_new = guard.ask(digests, false)?;
        let new_digests = flagged_digests(digests, &is_new);
        let mark = move |is_new: &[bool], in_background| {
            guard.writer.check_process()?;
            // The caller may have taken long over the batch.
            guard.check_claim()?;
            let new_digests = &new_digests[..count_flagged(is_new)];
            guard.mark(self.state.stamp(), new_digests)?;
            self.state.counters.add_duplicates(is_new.len() - new_digests.len());
            if in_background && self.terms.durability == Durability::Sync {
                guard.writer.signals.wake(Step::Sync);
            }
            Ok(guard.finish(self.terms.durability))
        };
        Ok((is_new, Box::new(mark)))
    }

    fn write(&self, leases: &mut [Lease], batch: &WriteBatch) -> Result<Written> {
        let ids: Vec<_> = leases.iter().map(|lease| self.id_of(lease)).collect::<Result<_>>()?;
        let (written, receipt) = self.apply(&ids, batch)?;
        if !(batch.needs_leases && written.is_late) {
            leases.iter_mut().for_each(Lease::disarm);
        }
        receipt.wait().map(|()| written)
    }

    fn lease(&self, max: usize, wait: Duration) -> Result<Option<Vec<Lease>>> {
        let Some(granted) = self.grant(max, wait)? else { return Ok(None) };
        let (store_id, writer) = (self.state.space.files.store_id, self.writer()?);
        let lease = |(id, entry)| Lease::new(entry, store_id, id, Arc::downgrade(writer) as _);
        Ok(Some(granted.into_iter().map(lease).collect()))
    }

    fn renew(&self, lease: &Lease) -> Result<bool> {
        let Some(id) = self.id_of(lease)? else { return Ok(false) };
        Ok(self.submit(|frontier| frontier.renew(id))?.0)
    }

    fn list(&self, list: Option<List>) -> Result<Entries> {
        let queues = match list {
            Some(List::Pending) => &PENDING[..],
            Some(List::Failed) => &[FAILED..=FAILED],
            Some(List::Revisits) => &[REVISITS..=REVISITS],
            None => &[0..=Queue::MAX],
        };
        let exact = self.read()?.exact("a frontier")?;
        let frontier = exact.frontier.lock();
        let scans: Vec<_> = queues.iter().map(|it| frontier.rows.scan(it.clone())).collect();
        let history = Some(&frontier.history).filter(|it| it.bounds().shortened_before > 0);
        let (history, entries) =
            (history.cloned().unwrap_or_default(), scans.into_iter().flat_map(entries_of));
        Ok(Entries::new(entries.map(move |entry| history.current(entry?))))
    }

    fn keeps_history(&self) -> bool {
        self.state.space.settings.keeps_history()
    }

    fn status(&self, key: Digest) -> Result<Status> {
        self.status_of(key)
    }

    fn history(&self, state: Option<UrlState>) -> Result<Entries<Status>> {
        self.all_statuses(state)
    }

    fn host(&self, name: &[u8]) -> Result<Host> {
        let space = &self.state.space;
        self.read()?.exact("a frontier")?.with_frontier(|frontier| {
            let name = frontier.resolve(name, space.settings.group_by)?;
            frontier.describe_host(&name, space.clock.wall_ms(), self.has_live_writer)
        })
    }

    fn hosts(&self, from: u64) -> Result<Page<Host, u64>> {
        let (exact, now_ms) = (self.read()?.exact("a frontier")?, self.state.space.clock.wall_ms());
        exact.with_frontier(|frontier| frontier.counter(now_ms, self.has_live_writer).hosts(from))
    }

    fn patterns(&self) -> Result<Vec<Pattern>> {
        let exact = self.read()?.exact("a frontier")?;
        exact.with_frontier(|frontier| Ok(frontier.counter(0, self.has_live_writer).patterns()))
    }

    fn learned(&self) -> Result<Vec<ByteBuf>> {
        let mut pieces = Vec::new();
        if let Some(exact) = self.read()?.as_exact() {
            exact.frontier.lock().catalog.learned(false, |learning| {
                pieces.push(ByteBuf::new());
                encode_value(&learning, pieces.last_mut().expect("one was added"));
            });
        }
        Ok(pieces)
    }

    fn rules(&self) -> Result<RuleBook> {
        self.with_catalog(|catalog| catalog.rules.clone())
    }

    fn value(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.with_catalog(|catalog| catalog.value(name))?.finish()
    }

    fn values(&self, prefix: &str, after: String) -> Result<Page<Value, String>> {
        self.with_catalog(|catalog| catalog.page_of_values(prefix, after))?
    }

    fn stats(&self) -> Result<Stats> {
        let state = self.read()?;
        let (mut manifest, settings) = (state.manifest(), &state.space.settings);
        if let Some((last, writer)) = manifest.journals.last_mut().zip(self.writer().ok()) {
            let current = writer.journal().name();
            last.bytes = if current.number == last.number { current.bytes } else { last.bytes };
        }
        let mut stats = Stats {
            keys: state.mode().keys(),
            disk_bytes: manifest.disk_bytes() + state.space.files.folder.reserve_bytes(),
            snapshots: manifest.snapshots.len() as u64,
            journal_bytes: manifest.journals.iter().map(|journal| journal.bytes).sum(),
            dropped_bytes: self.dropped_bytes,
            ..Stats::default()
        };
        state.mode().describe(&mut stats, self.has_live_writer)?;
        state.counters.describe(&mut stats);
        Ok(stats.with_settings(settings))
    }

    fn sync(&self) -> Result<()> {
        let writer = self.writer()?;
        writer.check_process()?;
        writer.journal().sync()?;
        writer.check_claim()
    }

    fn compact(&self) -> Result<()> {
        let writer = self.writer()?;
        writer.check_process()?;
        writer.check_claim()?;
        let compacted = writer.reserve.lend_to(|| {
            writer.lock()?.rotate_if_used()?;
            writer.checkpoint()?;
            writer.compactor().map_or(Ok(()), Compactor::run_all)
        });
        writer.size_reserve();
        compacted
    }
}
