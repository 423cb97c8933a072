//! A fleet's side of a store's calls.

use std::time::Duration;

use super::Fleet;
use crate::clock::SystemClock;
use crate::model::{
    Driver, Ending, Entries, List, Marker, Marking, Page, RuleBook, Value, WriteBatch, Written,
};
use crate::waiting::wait_for_leases;
use crate::{Digest, Error, Host, Lease, Normalization, Result, Stats, Status, UrlState};

impl Driver for Fleet {
    fn normalization(&self) -> Option<&Normalization> {
        self.shards.settings.chosen.normalization.as_ref()
    }

    fn contains(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.contains_digests(digests)
    }

    fn ask(&self, digests: &[Digest]) -> Result<(Vec<bool>, Marker<'_>)> {
        self.refuse_if_read_only()?;
        self.find_new(digests)
    }

    fn write(&self, leases: &mut [Lease], batch: &WriteBatch) -> Result<Written> {
        self.refuse_if_read_only()?;
        leases.iter().try_for_each(|lease| lease.require_store(self.shards.settings.id.into()))?;
        let answered = |answers| Written { answers, ..Written::default() };
        match &batch.marks {
            // Forgetting again is harmless, so a failure need not say how far it got.
            Some((Marking::Forgotten, digests)) => {
                self.erase_outcomes(&digests.0)?;
                let forgotten = self.change("SREM", &digests.0);
                return forgotten.map(answered).map_err(|error| error.with_answers(Vec::new()));
            }
            Some((marking, digests)) => {
                let is_new = self.change("SADD", &digests.0)?;
                let is_duplicate = |&&is_new: &&bool| !is_new && *marking == Marking::Seen;
                self.lessee.counters.add_duplicates(is_new.iter().filter(is_duplicate).count());
                return Ok(answered(is_new));
            }
            None if !self.needs_upgrade(batch) => {}
            None if self.upgrade_if(|| self.would_change(batch))? => {}
            None => return Ok(answered(vec![false; batch.pushes().len()])),
        }
        let mut written = Written::default();
        if let Some((name, change)) = &batch.host {
            self.set_host(name, *change)?;
        }
        if let Some(rules) = &batch.rules {
            self.change_policy(|policy, _| policy.with_rules_changed(&rules.add, &rules.remove))?;
        }
        if let Some((sweep, filter)) = &batch.sweep {
            written.swept = self.sweep(*sweep, filter)?;
        }
        for (lease, ending) in leases.iter_mut().zip(&batch.endings) {
            if let Ending::SetBack(setback) = ending {
                written.is_late |= !self.set_back(lease, setback.map(String::as_str))?;
            }
        }
        if batch.has_record() {
            match self.record(leases, batch)? {
                Some(enqueued) => written.answers = enqueued,
                None => written.is_late = true,
            }
        }
        Ok(written)
    }

    fn lease(&self, max: usize, wait: Duration) -> Result<Option<Vec<Lease>>> {
        self.refuse_if_read_only()?;
        let has_entries = |stats: Stats| stats.pending + stats.leased + stats.revisits > 0;
        if !self.upgrade_if(|| self.count().map(has_entries))? {
            return Ok(None);
        }
        wait_for_leases(&self.lessee.changes, &SystemClock, wait, || self.lessee.lease(max))
    }

    fn renew(&self, lease: &Lease) -> Result<bool> {
        self.refuse_if_read_only()?;
        lease.require_store(self.shards.settings.id.into())?;
        self.lessee.renew(lease)
    }

    fn list(&self, list: Option<List>) -> Result<Entries> {
        let entries = |list| super::listing::entries(&self.shards, list);
        let lists: Vec<_> = List::or_all(list).into_iter().map(entries).collect::<Result<_>>()?;
        Ok(Entries::new(lists.into_iter().flatten()))
    }

    fn keeps_history(&self) -> bool {
        self.shards.keeps_history()
    }

    fn status(&self, key: Digest) -> Result<Status> {
        self.status_of(key)
    }

    fn history(&self, state: Option<UrlState>) -> Result<Entries<Status>> {
        self.all_statuses(state)
    }

    fn host(&self, name: &[u8]) -> Result<Host> {
        Self::host(self, name)
    }

    fn hosts(&self, _from: u64) -> Result<Page<Host, u64>> {
        Ok((self.all_hosts()?, None))
    }

    fn rules(&self) -> Result<RuleBook> {
        self.counted_rules()
    }

    fn value(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read_value(name)
    }

    fn values(&self, prefix: &str, _after: String) -> Result<Page<Value, String>> {
        Ok((self.read_values(prefix)?.into_iter().collect(), None))
    }

    fn stats(&self) -> Result<Stats> {
        self.count()
    }

    /// Every change was acknowledged by its server, whose `appendfsync` decides the rest.
    fn sync(&self) -> Result<()> {
        self.shards.servers.refuse_if_forked()
    }

    fn compact(&self) -> Result<()> {
        let cause = "its server frees memory by itself";
        Err(Error::Unsupported { path: "a fleet".into(), operation: "compact", cause })
    }
}
