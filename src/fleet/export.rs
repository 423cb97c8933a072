//! A fleet's contents, as the lines of an export.
//!
//! A fleet has no fixed view. A page that is done while the queue is being read may leave neither
//! its own entry nor those of its links among the lines. So the history is read last, and the pages
//! that it shows to be done since are to be fetched again.

use std::collections::HashMap;

use roaring::RoaringTreemap;

use super::Fleet;
use super::hosts::profile_of;
use super::net::Request;
use crate::model::export::{
    EntryLine, Header, HistoryLine, HostLine, Line, RuleLine, Sink, ValueLine,
};
use crate::model::{Driver, Fields, HostProfile, List, TAGGED};
use crate::{Error, Result, UrlState};

const BUCKETS_A_REQUEST: u64 = 256;

type ShardHeader = HashMap<String, Vec<u8>>;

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
        self.export_entries(take)?;
        let since_ms = (self.activity()? != before).then_some(since_ms);
        match self.keeps_history() {
            true => self.export_history(since_ms, take)?,
            false if since_ms.is_some() => return Err(self.too_busy()),
            false => {}
        }
        // A server that has lost the fleet meanwhile must not pass for one with less in it.
        self.stats().map(drop)
    }

    fn headers(&self) -> Result<Vec<ShardHeader>> {
        self.shards.command_on_all("HGETALL", "header")
    }

    /// Something that changes whenever a page is done.
    fn activity(&self) -> Result<impl PartialEq + use<>> {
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
        for (name, value) in &self.values(None)? {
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
    fn export_entries(&self, take: Sink) -> Result<()> {
        let mut turns = RoaringTreemap::new();
        for list in [List::Revisits, List::Pending, List::Failed] {
            for entry in self.list(Some(list))? {
                let entry = entry?;
                let mut turn = entry.id();
                if !turns.insert(turn) {
                    turn = turns.max().unwrap_or(turn) + 1;
                    turns.insert(turn);
                }
                let is_keyed_by_url = self.keying().digests(&[entry.url()]) == [entry.digest()];
                let fields = Fields { id: turn, is_keyed_by_url, ..entry.fields() };
                take(Line::Key { digest: entry.digest().into(), seen_ms: None })?;
                take(Line::Entry(EntryLine::of(fields, list, turn)))?;
            }
        }
        Ok(())
    }

    fn export_history(&self, unsettled_since_ms: Option<u64>, take: Sink) -> Result<()> {
        for status in self.history(None)? {
            let status = status?;
            let mut line = HistoryLine::of(&status);
            line.unsettled = status.state == UrlState::Done
                && unsettled_since_ms.is_some_and(|since_ms| line.time_ms >= since_ms);
            if line.unsettled && line.payload_lost {
                return Err(self.too_busy());
            }
            if matches!(status.state, UrlState::Done | UrlState::Dropped) {
                take(Line::Key { digest: line.digest(self.keying()).into(), seen_ms: None })?;
            }
            take(Line::History(line))?;
        }
        Ok(())
    }
}
