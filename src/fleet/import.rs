//! Copies embedded stores into a fleet. Every step can be repeated.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::SystemTime;

use super::hosts::stored_profile;
use super::layout::{Geometry, Spot};
use super::policy::Policy;
use super::row::{self, HostId, Place};
use super::seen::new_tag;
use super::settings::FleetSettings;
use super::shards::{Answer, Call, FIRST_SHARD};
use super::{Fleet, scripts};
use crate::model::key::Normalization;
use crate::model::{
    Driver, Fields, FleetHash, HostProfile, List, Ranks, RuleBook, agree, clip_name, unpage,
};
use crate::{Digest, Entry, Error, Mode, Result, Stats, Status};

const BATCH_ENTRIES: usize = 10_000;
const BATCH_PAYLOAD_BYTES: usize = 16 << 20;

/// A folder, as far as a fleet needs to know one.
pub(crate) trait ImportSource: Driver {
    fn path(&self) -> &Path;
    /// Tells it from other stores.
    fn id(&self) -> u128;
    fn steering(&self) -> Result<Steering>;
    fn for_each_seen(&self, take: impl FnMut(&[Digest]) -> Result<()>) -> Result<()>;
}

/// A folder's hosts and rules.
pub(crate) struct Steering {
    pub defaults: HostProfile,
    pub hosts: Vec<ImportedHost>,
    pub rules: RuleBook,
    pub has_forgotten: bool,
}

pub(crate) struct ImportedHost {
    pub name: Vec<u8>,
    pub profile: HostProfile,
    pub done: u64,
    /// When its last lease began.
    pub asked_ms: u64,
    pub last_error: String,
}

/// What a fleet that is to take `stores` is opened with, or created with.
#[cfg(any(feature = "export", feature = "internals"))]
pub(crate) fn config_to_import(
    stores: &[impl ImportSource],
    config: &crate::model::Config,
) -> Result<crate::model::Config> {
    let stats = stores.iter().map(Driver::stats).collect::<Result<Vec<_>>>()?;
    let Some(first) = stats.first() else {
        return Err(Error::invalid("merge", "there is no store to merge from; name at least one"));
    };
    stores
        .iter()
        .zip(&stats)
        .try_for_each(|(store, own)| refuse_unfit(store.path(), own, first))?;
    let fleet_hash = hash_among(stores)?;
    if let Some((hash, capacity)) = fleet_hash.zip(config.capacity)
        && hash.capacity != capacity
    {
        let cause = format!(
            "some keys are known only by their fingerprints, and need that of their old fleet, {}; \
             leave it out",
            hash.capacity
        );
        return Err(Error::invalid("capacity", cause));
    }
    // A new fleet keeps routes if the store does, and an old one may differ in that.
    let normalize = first.normalization.clone().map(|rules| rules.keep_routes(false));
    Ok(crate::model::Config {
        normalizes_by_default: normalize != first.normalization,
        key_scheme: Some(first.key_scheme.clone()),
        normalize,
        group_by: Some(first.group_by),
        imports: Some((stats.iter().map(|stats| stats.keys).sum(), first.order)),
        fleet_hash,
        ..config.clone()
    })
}

/// Of the fleet whose fingerprints the stores hold, if they hold any.
fn hash_among(stores: &[impl ImportSource]) -> Result<Option<FleetHash>> {
    let mut found = None;
    for store in stores {
        let values = unpage(|after| store.values(FleetHash::VALUE_PREFIX, after));
        for hash in FleetHash::all_in(values)? {
            if *found.get_or_insert(hash) != hash {
                return Err(Error::Unsupported {
                    path: store.path().to_owned(),
                    operation: "a move to a fleet",
                    cause: "some keys are known only by the fingerprints of two other fleets, and a \
                            fleet can look up those of one; keep the crawl in a folder",
                });
            }
        }
    }
    Ok(found)
}

impl FleetSettings {
    pub(super) fn hash(&self) -> FleetHash {
        let buckets = (self.geometry.buckets * self.geometry.shards as u64).try_into().ok();
        let buckets = buckets.and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MAX);
        FleetHash { seed: self.id, buckets, capacity: self.capacity }
    }
}

impl Geometry {
    /// With the buckets of another fleet, in as many of its shards as can have equal shares of them.
    pub(super) fn refit(self, hash: FleetHash) -> Self {
        let buckets = u64::from(hash.buckets.get());
        let shards = (1..=self.shards).rfind(|&it| buckets.is_multiple_of(it as u64)).unwrap_or(1);
        if shards < self.shards {
            log::warn!(
                "the new fleet has {shards} of its usual {} shards, to keep the old one's buckets",
                self.shards
            );
        }
        Self { shards, buckets: buckets / shards as u64 }
    }
}

impl Fleet {
    /// Copies all that `stores` hold. A store that is made anew for each try needs an `id` that lasts.
    pub fn import(&self, stores: &[impl ImportSource], id: Option<u128>) -> Result<()> {
        self.refuse_if_read_only()?;
        let own = self.stats()?;
        stores.iter().try_for_each(|store| refuse_unfit(store.path(), &store.stats()?, &own))?;
        let hash = hash_among(stores)?;
        if hash.is_some_and(|hash| hash != self.shards.settings.hash()) {
            return Err(Error::Unsupported {
                path: self.shards.servers.location(),
                operation: "room for another fleet's keys",
                cause: "some are known only by their fingerprints, which it would hash in another \
                        way; name a new fleet, or a folder",
            });
        }
        self.upgrade_if(|| Ok(true))?;
        // Limits before entries, in case a worker is running already.
        let mut has_forgotten = false;
        for store in stores {
            let steering = store.steering()?;
            has_forgotten |= steering.has_forgotten;
            take_values_in(self, store)?;
            take_in(self, &steering)?;
        }
        // All entries before any key: a key that arrived alone would hide its page for good.
        stores.iter().try_for_each(|store| Import::start(self, store, id, has_forgotten)?.run())?;
        stores.iter().try_for_each(|store| self.copy_history(store))?;
        stores
            .iter()
            .try_for_each(|store| store.for_each_seen(|digests| self.mark_all(digests, hash)))
    }

    fn copy_history(&self, store: &impl ImportSource) -> Result<()> {
        if !(self.keeps_history() && store.keeps_history()) {
            return Ok(());
        }
        let mut statuses = store.history(None)?;
        while let batch = Status::next_group(&mut statuses)?
            && !batch.is_empty()
        {
            self.take_history(&batch)?;
        }
        Ok(())
    }

    /// Marks keys, and the fingerprints that any stand-ins among them stand for.
    fn mark_all(&self, digests: &[Digest], hash: Option<FleetHash>) -> Result<()> {
        let (mut keys, mut spots, shards) = (Vec::new(), Vec::new(), self.shards.count() as u32);
        for &digest in digests {
            match hash.and_then(|hash| hash.stood_for(digest)) {
                Some((bucket, bits)) => spots.push(Spot {
                    shard: (bucket % shards) as usize,
                    bucket: (bucket / shards).into(),
                    fingerprint: bits as i64,
                }),
                None => keys.push(digest),
            }
        }
        let add = |call: &mut Call<'_>, spot: &Spot| {
            call.key(spot.bucket);
            call.arg((1, spot.fingerprint));
        };
        self.shards.ask_each(scripts::MARK.job(), &spots, |spot| spot.shard, |_| (), add)?;
        self.mark_digests(&keys)
    }
}

/// Adds a store's values where the fleet has none of its own.
fn take_values_in(fleet: &Fleet, store: &impl ImportSource) -> Result<()> {
    let (first, mut next) = (fleet.shards.space(FIRST_SHARD), Some(String::new()));
    while let Some(after) = next {
        let mut values;
        (values, next) = store.values("", after)?;
        values.retain(|(name, bytes)| FleetHash::of_value(name, bytes).is_none());
        let requests = values.iter().map(|(name, _)| first.request("HEXISTS", "values", name));
        let are_there = fleet.shards.servers.ask_all::<bool>(requests)?;
        let missing = values.iter().zip(are_there).filter(|&(_, is_there)| !is_there);
        let changes: Vec<_> = missing.map(|((name, bytes), _)| (&**name, Some(&**bytes))).collect();
        fleet.change_values_by(scripts::NEVER, &changes, [])?;
    }
    Ok(())
}

/// Adds a store's settings of hosts and its rules where the fleet has none of its own.
fn take_in(fleet: &Fleet, theirs: &Steering) -> Result<()> {
    if theirs.defaults.is_steered() || !theirs.rules.is_empty() {
        fleet.change_policy(|policy, _| {
            let rules = policy.rules.lacking(theirs.rules.iter().map(|(rule, _)| rule));
            let defaults = policy.defaults.filled_in(theirs.defaults);
            Ok(Policy { defaults, ..policy.with_rules_changed(&rules, &[])? })
        })?;
    }
    raise_refusals(fleet, &theirs.rules)?;

    let shards = &fleet.shards;
    let id_of = |host: &ImportedHost| HostId::of(&shards.settings, &host.name);
    let add = |call: &mut Call<'_>, host: &ImportedHost| {
        let profile = stored_profile(&host.profile).map(|(_, value)| value);
        call.arg((&id_of(host).bytes[..], &host.name, host.done, &host.last_error));
        call.arg((&profile[..], host.asked_ms));
    };
    let job = scripts::IMPORT_HOSTS.job();
    shards.ask_each(job, &theirs.hosts, |host| id_of(host).shard, |_| (), add).map(drop)
}

/// Of two counts of a rule's refusals the greater holds, so that a merge can be repeated.
fn raise_refusals(fleet: &Fleet, theirs: &RuleBook) -> Result<()> {
    let theirs: HashMap<_, _> = theirs.iter().filter(|&(_, refused)| refused > 0).collect();
    if theirs.is_empty() {
        return Ok(());
    }
    let (rules, policy) = (fleet.rules()?, fleet.shards.policy());
    let (own, first): (HashMap<_, _>, _) =
        (rules.iter().collect(), fleet.shards.space(FIRST_SHARD));
    let requests = policy.counters().filter_map(|(rule, counter)| {
        let more = theirs.get(rule)?.checked_sub(*own.get(rule)?)?;
        Some(first.request("HINCRBY", "refused", (counter, more.min(scripts::NEVER))))
    });
    fleet.shards.servers.ask_all::<()>(requests).map(drop)
}

/// Refuses a store that a fleet cannot hold, or whose keys mean something else than `model`'s.
fn refuse_unfit(path: &Path, stats: &Stats, model: &Stats) -> Result<()> {
    let refuse = |cause| {
        Err(Error::Unsupported { path: path.to_owned(), operation: "a move to a fleet", cause })
    };
    if stats.mode != Mode::Exact {
        return refuse(
            "it is in bitmap mode, which keeps no digests; push its URLs to the fleet from a list instead",
        );
    }
    if stats.expire_after.is_some() {
        return refuse(
            "it has expiry (expire-after), which a fleet lacks; keep the crawl in its folder, or push its URLs to the fleet from a list",
        );
    }
    let rules =
        |stats: &Stats| stats.normalization.as_ref().map_or("none".into(), ToString::to_string);
    agree(path, "group-by", Some(stats.group_by), Some(model.group_by))?;
    agree(path, "key scheme", Some(&stats.key_scheme), Some(&model.key_scheme))?;
    if Normalization::can_merge(stats.normalization.as_ref(), model.normalization.as_ref()) {
        return Ok(());
    }
    agree(path, "normalize", Some(rules(stats)), Some(rules(model)))
}

/// The move of one store's entries.
struct Import<'a, Store> {
    fleet: &'a Fleet,
    store: &'a Store,
    /// The key, in each shard, that records what was taken.
    ledger: String,
    /// The first of the push numbers set aside in each shard. An entry adds the rank of its serial
    /// number to that, and so keeps its turn whatever order it is read in.
    first_numbers: Vec<u64>,
    ranks: Ranks,
}

impl<'a, Store: ImportSource> Import<'a, Store> {
    fn start(
        fleet: &'a Fleet,
        store: &'a Store,
        id: Option<u128>,
        has_forgotten: bool,
    ) -> Result<Self> {
        let serials = store.list(None)?.map(|entry| Ok(entry?.row().header.serial));
        let ranks: Ranks = serials.collect::<Result<_>>()?;
        let ids = ranks.of(u64::MAX);
        let tag = if has_forgotten { new_tag() } else { 0 };
        let ends: Vec<u64> =
            fleet.shards.run_on_all(&scripts::RESERVE, |call| call.arg((tag, ids)))?;
        let first_numbers = ends.into_iter().map(|end| end - ids + 1).collect();
        let ledger = format!("merging-{:x}", id.unwrap_or(store.id()));
        Ok(Self { fleet, store, ledger, first_numbers, ranks })
    }

    fn run(self) -> Result<()> {
        let lists = [List::Pending, List::Failed, List::Revisits].into_iter();
        let passed_over = lists.map(|list| self.copy(list)).sum::<Result<usize>>()?;
        if passed_over > 0 {
            log::warn!(
                "{passed_over} entries of {} were not queued, as the fleet has seen their keys; \
                 to fetch them again, push them with --force",
                self.store.path().display()
            );
        }
        // From here on, the keys' own marks keep a second run from taking the entries again.
        self.fleet.shards.forward_all()?;
        self.fleet.shards.command_on_all::<()>("UNLINK", &self.ledger).map(drop)
    }

    /// Returns how many entries the fleet passed over.
    fn copy(&self, list: List) -> Result<usize> {
        let (mut batch, mut payload_bytes, mut passed_over) = (Vec::new(), 0, 0);
        for entry in self.store.list(Some(list))? {
            let entry = entry?;
            payload_bytes += entry.payload().len();
            batch.push(entry);
            if batch.len() == BATCH_ENTRIES || payload_bytes >= BATCH_PAYLOAD_BYTES {
                passed_over += self.send(&batch, list)?;
                batch.clear();
                payload_bytes = 0;
            }
        }
        Ok(passed_over + self.send(&batch, list)?)
    }

    fn send(&self, entries: &[Entry], list: List) -> Result<usize> {
        let shards = &self.fleet.shards;
        let add = |call: &mut Call<'_>, entry: &Entry| {
            let (fields, spot) = (entry.fields(), shards.locate(entry.digest()));
            let rank = self.ranks.of(entry.row().header.serial);
            let (name, number) = (entry.group(), self.first_numbers[spot.shard] + rank);
            let id = number * shards.count() as u64 + spot.shard as u64;
            let place = Place::new(&shards.settings, &name, fields.priority, id);
            // The store's clock and the server's may differ, so it is the wait that is kept.
            let wait =
                entry.not_before().and_then(|time| time.duration_since(SystemTime::now()).ok());
            let via = if shards.keeps_history() { fields.via } else { &[] };
            call.spot(&spot);
            call.arg((fields.id, place.shard, &place.bytes[..], list.letter()));
            call.arg((scripts::span_ms(wait.unwrap_or_default()), clip_name(&name)));
            call.arg((
                row::note(fields.attempts, fields.reason),
                row::body(&Fields { id, via, ..fields }, list),
            ));
            shards.add_record_address(call, &spot, fields.depth);
        };
        let shard_of = |entry: &Entry| shards.locate(entry.digest()).shard;
        let start = |call: &mut Call<'_>| call.key(&self.ledger);
        let sent = shards.send_each(scripts::IMPORT.job(), entries, shard_of, start, add)?;
        Ok(sent.answers.into_iter().filter(|&answer| answer != Some(Answer::Yes)).count())
    }
}
