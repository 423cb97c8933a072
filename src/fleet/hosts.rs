//! Hosts as a person sees and changes them. `scripts/lib/hosts.lua` keeps workers to their limits.

use std::collections::HashSet;

use super::Fleet;
use super::policy::Policy;
use super::row::HostId;
use super::scripts::{self, NEVER, server_time};
use crate::Result;
use crate::model::{ALL_HOSTS, FOR_EVER, Host, HostChange, HostProfile, canonical_name, clip_name};

/// In a record, a setting that the host does not have.
const UNSET: i64 = -1;

/// What `host_row` in `hosts.lua` returns: the name; the entries that are pending, leased, done and
/// failed; the fields of [`stored_profile`]; the time of the last lease; and the last error.
pub(super) type Record = (Vec<u8>, [u64; 4], [i64; 6], u64, Vec<u8>);

/// A profile as a record holds it, by the names of the record's fields.
pub(super) fn stored_profile(profile: &HostProfile) -> [(&'static str, i64); 6] {
    let setting = |value: Option<u64>| value.map_or(UNSET, |value| value.min(NEVER) as i64);
    [
        ("delay", setting(profile.delay_ms.map(u64::from))),
        ("per_host", setting(profile.per_host.map(u64::from))),
        ("quota", setting(profile.quota)),
        ("paused_until", server_time(profile.paused_until_ms) as i64),
        ("rest_until", server_time(profile.rest_until_ms) as i64),
        ("failures", u32::from(profile.health).into()),
    ]
}

pub(super) fn profile_of(
    &(_, _, [delay, per_host, quota, paused_until, rest_until, failures], ..): &Record,
) -> HostProfile {
    HostProfile {
        delay_ms: delay.try_into().ok(),
        per_host: per_host.try_into().ok(),
        quota: quota.try_into().ok(),
        paused_until_ms: if paused_until as u64 == NEVER { FOR_EVER } else { paused_until as u64 },
        rest_until_ms: rest_until as u64,
        health: failures.try_into().unwrap_or(u32::MAX).into(),
    }
}

impl Fleet {
    pub fn host(&self, name: &[u8]) -> Result<Host> {
        let (policy, now_ms) = self.shards.read_policy(0)?;
        if name != ALL_HOSTS.as_bytes() {
            let (now_ms, record) = self.find_host(name)?;
            return Ok(self.describe(&policy, record, now_ms));
        }
        Ok(policy
            .pacing(policy.defaults, &self.shards.leasing)
            .describe_all(&self.count()?, now_ms))
    }

    pub fn set_host(&self, name: &[u8], change: HostChange) -> Result<()> {
        if name == ALL_HOSTS.as_bytes() {
            return self.change_policy(|policy, now_ms| {
                let defaults = change.applied_to(policy.defaults, now_ms);
                Ok(Policy { defaults, ..policy.clone() })
            });
        }
        let (now_ms, record) = self.find_host(name)?;
        let old = profile_of(&record);
        // Only what differs is written, so that a rest which a worker starts meanwhile stands.
        let fields =
            stored_profile(&change.applied_to(old, now_ms)).into_iter().zip(stored_profile(&old));
        let fields = fields
            .filter(|(new, old)| new != old)
            .map(|((field, new), _)| (field, new.to_string()));
        let fields: Vec<_> =
            fields.chain(change.resets.then(|| ("last_error", String::new()))).collect();
        self.run_on_host(&record.0, Some(&fields))?;
        self.lessee.announce_change();
        Ok(())
    }

    pub fn all_hosts(&self) -> Result<Vec<Host>> {
        let (policy, _) = self.shards.read_policy(0)?;
        let (mut hosts, mut met) = (Vec::new(), HashSet::new());
        self.scan_hosts("read", |record, now_ms| {
            if met.insert(HostId::of(&self.shards.settings, &record.0).bytes) {
                hosts.push(self.describe(&policy, record, now_ms));
            }
        })?;
        Ok(hosts)
    }

    /// Counts afresh the entries that the default quota holds back.
    pub(super) fn file_all_hosts(&self) -> Result<()> {
        self.scan_hosts("file", |_, _| ())
    }

    pub(super) fn scan_hosts(&self, action: &str, mut take: impl FnMut(Record, u64)) -> Result<()> {
        let mut cursors: Vec<_> = (0..self.shards.count()).map(|shard| (shard, 0u64)).collect();
        while !cursors.is_empty() {
            let request =
                |&(shard, at): &_| self.shards.request(&scripts::SCAN_HOSTS, shard, (action, at));
            let pages = self.shards.servers.ask_all(cursors.iter().map(request))?;
            for ((_, cursor), page) in cursors.iter_mut().zip(pages) {
                let (next, now_ms, records): (u64, u64, Vec<Record>) = page;
                records.into_iter().for_each(|record| take(record, now_ms));
                *cursor = next;
            }
            cursors.retain(|&(_, cursor)| cursor != 0);
        }
        Ok(())
    }

    /// A group that the fleet knows is taken as it is spelled, since a group may be any bytes.
    fn find_host(&self, text: &[u8]) -> Result<(u64, Record)> {
        let (now_ms, _, record) = match self.run_on_host(clip_name(text), None)? {
            known @ (_, true, _) => known,
            _ => self
                .run_on_host(&canonical_name(text, self.shards.settings.chosen.group_by)?, None)?,
        };
        Ok((now_ms, record))
    }

    /// Returns the server's time, whether the host was known, and its record.
    fn run_on_host(
        &self,
        name: &[u8],
        fields: Option<&[(&str, String)]>,
    ) -> Result<(u64, bool, Record)> {
        let id = HostId::of(&self.shards.settings, name);
        let args = (&id.bytes[..], name, fields.is_some(), fields);
        self.shards.servers.ask(self.shards.request(&scripts::HOST, id.shard, args))
    }

    fn describe(&self, policy: &Policy, record: Record, now_ms: u64) -> Host {
        let pacing = policy.pacing(profile_of(&record), &self.shards.leasing);
        let (name, [pending, leased, done, failed], _, asked_ms, last_error) = record;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let last_error = (!last_error.is_empty()).then(|| text(&last_error));
        let name = text(&name);
        let host = Host { name, pending, leased, done, failed, last_error, ..Host::default() };
        pacing.describe(host, asked_ms, now_ms)
    }
}
