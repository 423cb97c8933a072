//! Upgrades a fleet of format 1 or 2, and reads the queue of format 1. Seen keys lie the same in all
//! formats, and an entry of format 2 is one of format 3 as it stands.
//!
//! Every step can be repeated, and an entry is always in the old queue, an outbox or the new queue.
//! So whoever finds an upgrade unfinished finishes it, and several may do so at once.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::leasing::LONGEST_TERM;
use super::row::{self, Place};
use super::settings::{FORMAT_VERSION, FleetSettings};
use super::shards::{Call, Shards};
use super::values::FINISHING;
use super::{Fleet, scripts};
use crate::model::{
    Driver, Fields, HostProfile, List, Reader, WriteBatch, clip_name, is_poisonous,
};
use crate::{Digest, Entry, Result};

/// The keys of the old queue, in the order of `format_1.lua`.
const PARTS: [&str; 12] = [
    "bodies",
    "notes",
    "losses",
    "pending",
    "failed",
    "ready",
    "heads",
    "waiting",
    "leased",
    "holders",
    "suspects",
    "failed-keys",
];
const NO_GROUP: u32 = u32::MAX;
/// How often an upgrade looks at the leases of an older seenlog.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// A place, body, note, count of crashes, time at which it is due, and holder.
type RawOldRow = (String, Vec<u8>, Vec<u8>, u32, f64, String);

pub(super) struct OldRow {
    pub place: String,
    pub entry: Entry,
    source: usize,
    note: Vec<u8>,
    /// With the crash of the worker that held it, if one did.
    crashes: u32,
}

impl OldRow {
    fn decode(settings: &FleetSettings, source: usize, raw: RawOldRow) -> Option<Self> {
        let (place, body, note, crashes, due_ms, holder) = raw;
        let (rank, turn) = place.get(16..)?.split_at_checked(8)?;
        let number = row::flip_if_lifo(settings, u64::from_str_radix(turn, 16).ok()?);
        let (attempts, reason) = row::parse_note(&note, crashes)?;

        let mut reader = Reader::new(&body);
        let digest = Digest::from_bytes(reader.array()?);
        let [url_bytes, group_bytes] = [reader.array()?, reader.array()?].map(u32::from_be_bytes);
        let (url, mut payload) = body[24..].split_at_checked(url_bytes as usize)?;
        let group = match group_bytes {
            NO_GROUP => None,
            bytes => Some(payload.split_off(..bytes as usize)?),
        };
        let entry = Entry::from_fields(&Fields {
            id: number * settings.geometry.shards as u64 + source as u64,
            digest,
            priority: i32::MAX.wrapping_sub_unsigned(u32::from_str_radix(rank, 16).ok()?),
            attempts,
            not_before_ms: due_ms as u64,
            url,
            group,
            payload,
            reason,
            ..Fields::default()
        });
        let crashes = crashes + u32::from(!holder.is_empty());
        Some(Self { place, entry, source, note, crashes })
    }
}

fn start(call: &mut Call<'_>, action: &str) {
    for part in PARTS {
        call.key(part);
        call.key(format_args!("old-{part}"));
    }
    call.arg(action);
}

/// For each shard's old queue: its pending, leased and failed entries.
pub(super) fn count_old(shards: &Shards) -> Result<Vec<(u64, u64, u64)>> {
    shards.run_on_all(&scripts::FORMAT_1, |call| start(call, "count"))
}

/// The next page of a shard's old queue.
pub(super) fn list_old(
    shards: &Shards,
    shard: usize,
    list: List,
    after: &str,
) -> Result<Vec<OldRow>> {
    let mut call = shards.call(&scripts::FORMAT_1, shard);
    start(&mut call, "list");
    call.arg((list.name(), after));
    let rows = shards.servers.ask::<Vec<RawOldRow>>(call.request())?.into_iter();
    let rows = rows.map(|row| OldRow::decode(&shards.settings, shard, row));
    rows.collect::<Option<_>>().ok_or_else(|| shards.damaged())
}

impl Fleet {
    /// Upgrades the fleet before a call, unless `has_work` finds nothing for that call to do.
    /// Returns whether the call is to be made.
    pub(super) fn upgrade_if(&self, has_work: impl FnOnce() -> Result<bool>) -> Result<bool> {
        if !self.awaits_upgrade.load(SeqCst) {
            return Ok(true);
        }
        // In this order, since "no work" is known only if nobody had begun to upgrade meanwhile.
        let has_work = has_work()?;
        let Shards { servers, settings, .. } = &*self.shards;
        let format = FleetSettings::read_format(servers)?;
        if !has_work && format == if settings.has_old_queue { 1 } else { 2 } {
            return Ok(false);
        }
        self.wait_out_older_leases(format)?;
        settings.mark_upgrading(servers)?;
        if format < FORMAT_VERSION {
            let history = if self.keeps_history() { ", and now keeps a history" } else { "" };
            log::warn!(
                "{} was upgraded from format {format} to {FORMAT_VERSION}, which an older seenlog \
                 cannot open{history}; an older worker that is still waiting for work will stop \
                 and call the data lost, though none is",
                servers.address
            );
        }
        self.shards.run_on_all::<()>(&scripts::FORMAT_2, |call| call.key(FINISHING))?;
        if settings.has_old_queue {
            convert_all(&self.shards)?;
        }
        FleetSettings::mark_upgraded(servers)?;
        self.awaits_upgrade.store(false, SeqCst);
        Ok(true)
    }

    /// Refuses to fence out a worker that is alive, since all that a released one can say then is that
    /// the data is lost. Its leases are renewed, where those of a dead one run out within a term.
    fn wait_out_older_leases(&self, format: u32) -> Result<()> {
        let (shards, started) = (&self.shards, Instant::now());
        let ends_of_leases = || {
            let (part, last) =
                (if format == 1 { "leased" } else { "leases" }, (-1, -1, "WITHSCORES"));
            let ask = |shard| shards.space(shard).request("ZRANGE", part, last);
            shards.servers.ask_all::<Vec<(Vec<u8>, f64)>>((0..shards.count()).map(ask))
        };
        let mut first = None;
        while format < FORMAT_VERSION && started.elapsed() < LONGEST_TERM {
            let (ends, leased) = (ends_of_leases(), self.count()?.leased);
            // Otherwise what was read may be of a handle that has upgraded the fleet meanwhile.
            if FleetSettings::read_format(&shards.servers)? != format {
                break;
            }
            let latest = ends?.into_iter().flatten().fold(0.0, |latest, it| it.1.max(latest));
            if latest > *first.get_or_insert(latest) {
                return Err(shards.servers.error(format!(
                    "an older seenlog is working on this fleet, which must be upgraded from format \
                     {format} to {FORMAT_VERSION} first; stop its workers, and run this again"
                )));
            }
            if leased == 0 {
                break;
            }
            std::thread::sleep(LOOK_INTERVAL);
        }
        Ok(())
    }

    /// Hosts, rules and values are the same in formats 2 and 3, so a crawl whose workers are of an
    /// older release can be steered.
    pub(super) fn needs_upgrade(&self, batch: &WriteBatch) -> bool {
        self.awaits_upgrade.load(SeqCst)
            && (self.shards.settings.has_old_queue
                || batch.sweep.is_some()
                || !batch.endings.is_empty()
                || !batch.pushes().is_empty())
    }

    /// Whether a batch that needs the upgrade would change the fleet. Format 1 has no rules, values or
    /// settings of hosts.
    pub(super) fn would_change(&self, batch: &WriteBatch) -> Result<bool> {
        let (pushes, unset) = (batch.pushes(), HostProfile::default());
        let mut changes = batch.values().iter().any(|(_, bytes)| bytes.is_some())
            || pushes.iter().any(|push| push.force)
            || self.contains(&self.keying().digests_of_pushes(&pushes))?.contains(&false);
        if let Some((name, change)) = &batch.host {
            changes |= self.host(name).map(|_| change.applied_to(unset, 0) != unset)?;
        }
        if let Some(rules) = &batch.rules {
            changes |= !self.shards.policy().rules.changed(&rules.add, &rules.remove)?.is_empty();
        }
        if let Some((sweep, filter)) = &batch.sweep {
            let mut entries = self.list(sweep.list())?;
            let first = entries.find(|entry| entry.as_ref().map_or(true, |it| filter.includes(it)));
            changes |= first.transpose()?.is_some();
        }
        Ok(changes)
    }
}

/// The fence stops any worker of format 1 that is still running.
fn convert_all(shards: &Shards) -> Result<()> {
    shards.run_on_all::<()>(&scripts::FORMAT_1, |call| start(call, "fence"))?;
    for shard in 0..shards.count() {
        for list in [List::Pending, List::Failed] {
            while let page = list_old(shards, shard, list, "")?
                && !page.is_empty()
            {
                convert(shards, list, &page)?;
            }
        }
    }
    shards.forward_all()
}

fn convert(shards: &Shards, list: List, rows: &[OldRow]) -> Result<()> {
    let add = |call: &mut Call<'_>, old: &OldRow| {
        // A host's name is worked out afresh: more spellings make one host than in format 1.
        let (fields, name) = (old.entry.fields(), old.entry.group());
        let place = Place::new(&shards.settings, &name, fields.priority, fields.id);
        let list = if is_poisonous(old.crashes) { List::Failed } else { list };
        call.arg((&old.place, place.shard, &place.bytes[..], list.letter(), fields.not_before_ms));
        call.arg((old.crashes, clip_name(&name), &old.note, row::body(&fields, list)));
    };
    let job = scripts::FORMAT_1.job();
    shards.send_each(job, rows, |row| row.source, |call| start(call, "convert"), add).map(drop)
}
