//! What is chosen when a fleet is created. It is kept on the server, in a hash that a person can read.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use redis::{FromRedisValue, ToRedisArgs};

use super::layout::{Geometry, KeySpace};
use super::net::{Request, Servers};
use super::scripts;
use crate::model::{Config, Settings, agree};
use crate::{Error, GroupBy, Mode, Normalization, Result};

pub(super) const FORMAT_VERSION: u32 = 3;
/// Room to spare costs about 0.3 B a key of capacity, and too little costs 60 B a key.
pub(super) const DEFAULT_CAPACITY: u64 = 100_000_000;
const MAX_CAPACITY: u64 = 1_000_000_000_000;
/// The field that is set once every shard has its header.
const READY: &str = "ready";
/// The field that is set while an upgrade is under way.
const UPGRADING: &str = "upgrading";
const HISTORY: &str = "history";

type Hash = HashMap<String, String>;

pub(super) struct FleetSettings {
    /// Tells this fleet from an earlier one of the same name, and seeds its hashes.
    pub id: u64,
    pub capacity: u64,
    pub geometry: Geometry,
    /// Those that a folder has too.
    pub chosen: Settings,
    /// Whether some entries were in format 1 when the fleet was opened.
    pub has_old_queue: bool,
    /// Whether it was of an older format then, or its upgrade was unfinished.
    pub awaits_upgrade: bool,
}

/// A number that no other process, or call, is likely to draw.
pub(super) fn random_id() -> u64 {
    // A forked child inherits the parent's `RandomState`.
    RandomState::new().hash_one((std::process::id(), SystemTime::now()))
}

/// Refuses options that no fleet can honour, before anything is sent.
pub(super) fn refuse_unoffered(servers: &Servers, config: &Config) -> Result<()> {
    let refuse =
        |operation, cause| Err(Error::Unsupported { path: servers.location(), operation, cause });
    if config.mode == Some(Mode::Bitmap) {
        return refuse(
            "bitmap mode",
            "a fleet keeps a fingerprint for each key; leave the mode out, or use a folder",
        );
    }
    if config.error_rate.is_some() {
        return refuse(
            "an error rate",
            "that belongs to bitmap mode, which a fleet lacks; leave it out, or use a folder",
        );
    }
    if config.expire_after.is_some() {
        return refuse(
            "expiry (expire-after)",
            "a fleet keeps no time beside a key; use revisits instead, or a folder",
        );
    }
    config.check_new_keys()?;
    if config.capacity.is_some_and(|capacity| !(1..=MAX_CAPACITY).contains(&capacity)) {
        return Err(Error::invalid(
            "capacity",
            "a fleet is sized for 1 to 10^12 keys; give a number in that range",
        ));
    }
    Ok(())
}

impl FleetSettings {
    /// Reads the fleet's settings, creating the fleet if `config` allows it.
    pub fn establish(servers: &Servers, config: &Config) -> Result<Self> {
        let space = KeySpace::of_settings(&servers.address.name);
        let mut hash: Hash = Self::ask(servers, "HGETALL", None::<&str>)?;
        if !hash.contains_key(READY) && (config.must_exist || config.read_only) {
            return Err(Error::NotFound { path: servers.location() });
        }
        if hash.is_empty() {
            let fields = Self::choose(servers, config)?.to_fields();
            hash = servers.ask(create(&space, "settings", &fields))?;
        }
        // A fleet of an older format has yet to choose.
        hash.entry(HISTORY.into()).or_insert_with(|| config.history.unwrap_or(true).to_string());
        let settings = Self::from_hash(servers, &hash)?;
        // A folder's capacity is that of its bitmaps.
        let (path, rest) = (servers.location(), Config { capacity: None, ..config.clone() });
        rest.check_against(&settings.chosen, &path)?;
        agree(&path, "capacity", Some(settings.capacity), config.capacity)?;
        // Whoever finds a creation unfinished finishes it, so its creator may die at any point.
        if !hash.contains_key(READY) {
            let name = if settings.awaits_upgrade { "fleet" } else { "id" };
            let header = [(name.to_owned(), settings.id.to_string())];
            let spaces = settings.shard_spaces(&servers.address.name);
            servers.ask_all::<()>(spaces.iter().map(|space| create(space, "header", &header)))?;
            Self::ask::<()>(servers, "HSET", (READY, 1))?;
        }
        Ok(settings)
    }

    pub fn read_format(servers: &Servers) -> Result<u32> {
        Self::ask(servers, "HGET", "format")
    }

    /// From here on, an older seenlog refuses the fleet by name. The first handle to get here settles
    /// whether it keeps a history.
    pub fn mark_upgrading(&self, servers: &Servers) -> Result<()> {
        let keeps_history = self.chosen.keeps_history().to_string();
        Self::ask::<()>(servers, "HSETNX", (HISTORY, &keeps_history))?;
        let stored = Self::ask(servers, "HGET", HISTORY)?;
        agree(&servers.location(), HISTORY, stored, Some(keeps_history))?;
        Self::ask(servers, "HSET", ("format", FORMAT_VERSION, UPGRADING, 1))
    }

    pub fn mark_upgraded(servers: &Servers) -> Result<()> {
        Self::ask(servers, "HDEL", UPGRADING)
    }

    fn ask<T: FromRedisValue>(servers: &Servers, verb: &str, args: impl ToRedisArgs) -> Result<T> {
        servers.ask(KeySpace::of_settings(&servers.address.name).request(verb, "settings", args))
    }

    pub fn shard_spaces(&self, name: &str) -> Vec<KeySpace> {
        let count = self.geometry.shards;
        (0..count).map(|index| KeySpace::of_shard(name, index, count)).collect()
    }

    fn choose(servers: &Servers, config: &Config) -> Result<Self> {
        let (imported_keys, order) = config.imports.unwrap_or_default();
        let capacity = config.capacity.or(config.fleet_hash.map(|hash| hash.capacity));
        let capacity = capacity.unwrap_or(DEFAULT_CAPACITY.max(2 * imported_keys));
        let primaries = servers.address.cluster.then(|| servers.primaries().len());
        let geometry = Geometry::new(capacity, primaries);
        let (id, geometry) =
            config.fleet_hash.map_or((random_id(), geometry), |it| (it.seed, geometry.refit(it)));
        let order = config.order.or(Some(order));
        let chosen = Config { capacity: None, order, ..config.clone() }.settings()?;
        Ok(Self { id, capacity, geometry, chosen, has_old_queue: false, awaits_upgrade: false })
    }

    fn to_fields(&self) -> Vec<(String, String)> {
        let mut fields = Vec::new();
        let mut add =
            |name: &str, value: &dyn Display| fields.push((name.into(), value.to_string()));
        add("format", &FORMAT_VERSION);
        add("id", &self.id);
        add("capacity", &self.capacity);
        add("shards", &self.geometry.shards);
        add("buckets", &self.geometry.buckets);
        add("key-scheme", &self.chosen.key_scheme);
        add("order", &self.chosen.order);
        add("group-by", &self.chosen.group_by);
        add(HISTORY, &self.chosen.keeps_history());
        if let Some(normalization) = &self.chosen.normalization {
            add("normalize", &Normalization::VERSION);
            add("normalize-options", &normalization.options());
            for (index, glob) in normalization.stripped_params().iter().enumerate() {
                add(&format!("strip-param-{index}"), glob);
            }
        }
        fields
    }

    fn from_hash(servers: &Servers, hash: &Hash) -> Result<Self> {
        for (name, what, supported) in [
            ("format", "format", FORMAT_VERSION),
            ("normalize", "normalising rules", Normalization::VERSION),
        ] {
            let found = field(hash, name).unwrap_or(0);
            Error::refuse_newer(&servers.location(), what, found, supported)?;
        }
        Self::parse(hash)
            .ok_or_else(|| servers.damaged("the fleet's settings on the server are damaged"))
    }

    fn parse(hash: &Hash) -> Option<Self> {
        let mut normalization = None;
        if hash.contains_key("normalize") {
            let globs = (0..).map_while(|index| hash.get(&format!("strip-param-{index}")));
            let rules = match hash.get("normalize-options") {
                Some(options) => Normalization::with_options(options.parse().ok()?)?,
                // Format 1 had this one option.
                None => Normalization::new().sort_query(field(hash, "sort-query")?),
            };
            normalization = Some(globs.fold(rules, Normalization::strip_param));
        }
        let (format, is_upgrading) = (field::<u32>(hash, "format")?, hash.contains_key(UPGRADING));
        Some(Self {
            id: field(hash, "id")?,
            capacity: field(hash, "capacity")?,
            geometry: Geometry {
                shards: field(hash, "shards").filter(|n| (1..=Geometry::MAX_SHARDS).contains(n))?,
                buckets: field(hash, "buckets").filter(|&buckets| buckets > 0)?,
            },
            chosen: Settings {
                key_scheme: field(hash, "key-scheme")?,
                normalization,
                order: field(hash, "order")?,
                group_by: hash.get("group-by").map_or(Ok(GroupBy::Host), |it| it.parse()).ok()?,
                is_without_history: !field::<bool>(hash, HISTORY)?,
                ..Settings::default()
            },
            has_old_queue: format == 1 || is_upgrading,
            awaits_upgrade: format < FORMAT_VERSION || is_upgrading,
        })
    }
}

fn field<T: std::str::FromStr>(hash: &Hash, name: &str) -> Option<T> {
    hash.get(name)?.parse().ok()
}

fn create(space: &KeySpace, part: &str, fields: &[(String, String)]) -> Request {
    let mut command = redis::cmd("EVALSHA");
    command.arg(scripts::CREATE.hash()).arg(1).arg(space.key(part)).arg(fields);
    Request::new(space.slot, &command)
}
