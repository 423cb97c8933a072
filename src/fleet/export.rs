//! A fleet's contents, as the lines of an export.
//!
//! A fleet has no fixed view. A page that is done while the queue is being read may leave neither
//! its own entry nor those of its links among the lines. So the history is read last, and the pages
//! that it shows to be done since are to be fetched again. An entry that was queued or moved behind the
//! listing is made up for by its line of the history.

use std::collections::HashMap;

use roaring::RoaringTreemap;

use super::Fleet;
use super::hosts::profile_of;
use super::net::Request;
use crate::model::export::{
    EntryLine, Header, HistoryLine, HostLine, Line, RuleLine, Sink, ValueLine,
};
use crate::model::{Driver, Fields, HostProfile, List, Status, TAGGED};
use crate::{Digest, Error, Result, UrlState};

const BUCKETS_A_REQUEST: u64 = 256;
const STATUSES_A_ROUND: usize = 256;

type ShardHeader = HashMap<String, Vec<u8>>;
/// Counts of pushes, of pages done and of entries. It changes whenever a page is done.
type Activity = (Vec<Option<Vec<u8>>>, u64, u64);

/// The ids of the entries that have a line.
#[derive(Default)]
struct Listed {
    all: RoaringTreemap,
    failed: RoaringTreemap,
}

impl Fleet {
    pub fn export(&self, take: Sink) -> Result<()> {
        let (before, (policy, now_ms)) = (self.activity()?, self.shards.read_policy(0)?);
        // The shards' tags differ, so only a new one is sure to be unlike all that were used.
        let has_forgotten = self.headers()?.iter().any(|it| it.contains_key("last-forget"));
        let tag = if has_forgotten { now_ms | TAGGED } else { 0 };
        let settings = &self.shards.settings;
        take(Line::Seenlog(Header::new(&settings.chosen, 0, tag, Some(settings.hash()))))?;
        if policy.defaults != HostProfile::default() {
            take(Line::Defaults(HostLine::of(policy.defaults)))?;
        }
        self.export_steering(take)?;
        (0..self.shards.count()).try_for_each(|shard| self.export_fingerprints(shard, take))?;

        let (_, since_ms) = self.shards.read_policy(0)?;
        let listed = self.export_entries(take)?;
        match self.keeps_history() {
            true => self.export_history((before, since_ms), &listed, take)?,
            false if self.activity()? != before => return Err(self.too_busy()),
            false => {}
        }
        // A server that has lost the fleet meanwhile must not pass for one with less in it.
        self.stats().map(drop)
    }

    fn headers(&self) -> Result<Vec<ShardHeader>> {
        self.shards.command_on_all("HGETALL", "header")
    }

    fn activity(&self) -> Result<Activity> {
        let pushes: Vec<_> = self.headers()?.iter_mut().map(|it| it.remove("pushes")).collect();
        let stats = self.stats()?;
        Ok((pushes, stats.done, stats.pending + stats.leased + stats.failed + stats.revisits))
    }

    fn too_busy(&self) -> Error {
        Error::Unsupported {
            path: self.shards.servers.location(),
            operation: "an export while it is crawled",
            cause: "it has no history that can bring back the pages done meanwhile; stop its \
                    workers, or pause them with `seenlog host STORE '*' --pause`, and export again",
        }
    }

    fn export_steering(&self, take: Sink) -> Result<()> {
        for (rule, refused) in self.rules()?.iter() {
            take(Line::Rule(RuleLine::of(rule, refused)))?;
        }
        for (name, value) in &self.read_values("")? {
            take(Line::Value(ValueLine::of(name, value)))?;
        }
        let mut outcome = Ok(());
        self.scan_hosts("read", |record, _| {
            let (name, [_, _, done, _], _, asked_ms, last_error) = &record;
            if outcome.is_ok() {
                outcome = take(Line::Host(HostLine {
                    name: name[..].into(),
                    done: *done,
                    asked_ms: *asked_ms,
                    last_error: String::from_utf8_lossy(last_error),
                    ..HostLine::of(profile_of(&record))
                }));
            }
        })?;
        outcome
    }

    fn export_fingerprints(&self, shard: usize, take: Sink) -> Result<()> {
        let (space, geometry) = (self.shards.space(shard), self.shards.settings.geometry);
        for first in (0..geometry.buckets).step_by(BUCKETS_A_REQUEST as usize) {
            let buckets = first..geometry.buckets.min(first + BUCKETS_A_REQUEST);
            let mut request = Request::pipeline(space.slot);
            buckets.clone().for_each(|it| request.add(redis::cmd("SMEMBERS").arg(space.key(it))));
            for (bucket, members) in buckets.zip(self.shards.servers.ask::<Vec<Vec<i64>>>(request)?)
            {
                let bucket = (bucket * geometry.shards as u64 + shard as u64) as u32;
                for bits in members {
                    take(Line::Fingerprint { bucket, bits: (bits as u64).into() })?;
                }
            }
        }
        Ok(())
    }

    /// In the order in which entries move between the lists, so that none that does is missed.
    fn export_entries(&self, take: Sink) -> Result<Listed> {
        let mut listed = Listed::default();
        for list in [List::Revisits, List::Pending, List::Failed] {
            for entry in self.list(Some(list))? {
                let entry = entry?;
                // It has moved since it was met, and kept its id.
                if !listed.all.insert(entry.id()) {
                    continue;
                }
                listed.failed.extend((list == List::Failed).then(|| entry.id()));
                let is_keyed_by_url = self.keying().digests(&[entry.url()]) == [entry.digest()];
                let fields = Fields { is_keyed_by_url, ..entry.fields() };
                take(Line::Key { digest: entry.digest().into(), seen_ms: None })?;
                take(Line::Entry(EntryLine::of(fields, list, entry.id())))?;
            }
        }
        Ok(listed)
    }

    fn export_history(
        &self,
        (before, since_ms): (Activity, u64),
        listed: &Listed,
        take: Sink,
    ) -> Result<()> {
        let (mut history, mut is_crawled) = (self.history(None)?.fuse(), false);
        let mut reread = Vec::new();
        loop {
            let unread = history.by_ref().take(STATUSES_A_ROUND);
            let statuses: Vec<Status> = reread.drain(..).chain(unread).collect::<Result<_>>()?;
            if statuses.is_empty() {
                return Ok(());
            }
            let (mut lines, mut changed) = (Vec::new(), Vec::new());
            for line in statuses.iter().map(HistoryLine::of) {
                match line.state.0 {
                    UrlState::New | UrlState::Seen => {}
                    UrlState::Pending | UrlState::Failed if line.time_ms >= since_ms => {
                        changed.push(line);
                    }
                    _ => lines.push(line),
                }
            }
            // Times alone do not tell, since a merge may have brought any. Asked after the reading,
            // a fleet that has not changed vouches for all that was read.
            let is_late =
                |line: &HistoryLine| line.state.0 == UrlState::Done && line.time_ms >= since_ms;
            is_crawled = is_crawled || lines.iter().any(is_late) && self.activity()? != before;
            for mut line in lines {
                line.unsettled = is_crawled && is_late(&line);
                self.export_status(line, take)?;
            }
            let ended = self.export_changed(changed, listed, take)?;
            reread.extend(ended.into_iter().map(|key| self.status_of(key)));
        }
    }

    /// Exports the lines of entries that were queued or moved during the export, so that they agree
    /// with what was listed. Returns the keys of those that have ended since these lines were read.
    fn export_changed(
        &self,
        lines: Vec<HistoryLine>,
        listed: &Listed,
        take: Sink,
    ) -> Result<Vec<Digest>> {
        let (shards, mut ended) = (&self.shards, Vec::new());
        let spots: Vec<_> =
            lines.iter().map(|it| shards.locate(it.digest(self.keying()))).collect();
        let found = shards.follow(spots.iter().copied().zip(shards.read_records(&spots)?))?;
        for (line, known) in lines.into_iter().zip(found) {
            let Some(queued) = known.queued else {
                ended.push(line.digest(self.keying()));
                continue;
            };
            let entry = queued.row.entry.fields();
            let (unsettled, is_failed) =
                (!listed.all.contains(entry.id), listed.failed.contains(entry.id));
            let payload = if unsettled { entry.payload } else { &[] }.into();
            let mut line = HistoryLine { unsettled, payload, ..line };
            line.state.0 = if is_failed { UrlState::Failed } else { UrlState::Pending };
            self.export_status(line, take)?;
        }
        Ok(ended)
    }

    fn export_status(&self, line: HistoryLine, take: Sink) -> Result<()> {
        if line.unsettled && line.payload_lost {
            return Err(self.too_busy());
        }
        if line.unsettled || matches!(line.state.0, UrlState::Done | UrlState::Dropped) {
            take(Line::Key { digest: line.digest(self.keying()).into(), seen_ms: None })?;
        }
        take(Line::History(line))
    }
}
