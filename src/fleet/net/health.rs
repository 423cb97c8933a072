//! Keeps a writer off a server that is set to lose data, and warns of lesser faults.
//!
//! The check belongs to a connection, so it also meets a server that was restarted, promoted, added
//! to a Cluster or reconfigured after the fleet was opened.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue};

use super::connection::Connection;
use super::request_error::RequestError;
use crate::fleet::layout::INTSET_ENTRIES;

const CHECK_EVERY: Duration = Duration::from_secs(2);
const IF_MEANT: &str = "if this fleet may lose data, say so in its address, with `?volatile=true` \
    before the `#`";

pub(super) struct Health {
    is_writer: bool,
    /// The user knows that the servers may lose data.
    is_volatile: bool,
    warned: Mutex<HashSet<String>>,
}

impl Health {
    pub fn new(is_writer: bool, is_volatile: bool) -> Self {
        Self { is_writer, is_volatile, warned: Mutex::default() }
    }

    /// To be called before requests go down a link.
    pub fn check(&self, link: &mut Connection) -> Result<(), RequestError> {
        let refuses = self.is_writer && !self.is_volatile;
        if link.checked_at.is_some_and(|when| !refuses || when.elapsed() < CHECK_EVERY) {
            return Ok(());
        }
        let settings = ServerSettings::read(link)?;
        // It takes no writes, and calls its append-only file off while it loads.
        if settings.get("loading") == Some("1") || settings.get("role") == Some("slave") {
            return Ok(());
        }
        let mut concerns = if self.is_volatile { Vec::new() } else { settings.losses() };
        if refuses && !concerns.is_empty() {
            let (node, losses) = (&link.node, concerns.join("; and "));
            return Err(RequestError::Lasting(format!(
                "will not write to {node}, where {losses}; or, {IF_MEANT}"
            )));
        }
        concerns.extend(settings.doubt().filter(|_| !self.is_volatile));
        concerns.extend(settings.waste());
        for concern in concerns {
            if self.warned.lock().insert(concern.clone()) {
                log::warn!("on {}, {concern}", link.node);
            }
        }
        link.checked_at = Some(Instant::now());
        Ok(())
    }
}

/// The fields of `INFO` and the parameters of `CONFIG GET`, as far as the user may read them.
struct ServerSettings(HashMap<String, String>);

impl ServerSettings {
    /// Hosted servers tend to forbid `CONFIG` and allow `INFO`, so both are asked.
    fn read(link: &mut Connection) -> Result<Self, RequestError> {
        let info: String = ask_if_allowed(link, &redis::cmd("INFO"))?;
        let fields = info.lines().filter_map(|line| line.split_once(':'));
        let mut settings = Self(fields.map(|(name, value)| (name.into(), value.into())).collect());
        if link.checked_at.is_none() || !settings.are_known() {
            for pattern in ["append*", "maxmemory-policy", "set-max-intset-entries"] {
                let found: HashMap<String, String> =
                    ask_if_allowed(link, redis::cmd("CONFIG").arg("GET").arg(pattern))?;
                settings.0.extend(found);
            }
        }
        Ok(settings)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn is_append_only(&self) -> Option<bool> {
        self.get("appendonly").or(self.get("aof_enabled")).map(|on| !matches!(on, "no" | "0"))
    }

    fn eviction_policy(&self) -> Option<&str> {
        self.get("maxmemory-policy").or(self.get("maxmemory_policy"))
    }

    fn are_known(&self) -> bool {
        self.is_append_only().is_some() && self.eviction_policy().is_some()
    }

    /// The settings under which an ordinary event loses data.
    fn losses(&self) -> Vec<String> {
        let mut losses = Vec::new();
        if self.is_append_only() == Some(false) {
            losses.push(
                "appendonly is no, so a restart loses all since the last snapshot: set it to yes"
                    .to_owned(),
            );
        }
        // The other policies evict only keys with a time to live, and a fleet has none.
        if let Some(policy) = self.eviction_policy().filter(|policy| policy.starts_with("allkeys"))
        {
            losses.push(format!(
                "maxmemory-policy is {policy}, so a full server evicts seen keys and pending \
                 pages: set it to noeviction"
            ));
        }
        losses
    }

    fn doubt(&self) -> Option<String> {
        let doubt = if !self.are_known() {
            "the settings could not be checked: see that appendonly is yes and maxmemory-policy is \
             noeviction, or give this user the rights +info +config|get"
        } else if self.is_append_only() == Some(true) && self.get("appendfsync") == Some("no") {
            "appendfsync is no: a power cut loses the latest changes; set it to always"
        } else {
            return None;
        };
        Some(doubt.to_owned())
    }

    fn waste(&self) -> Option<String> {
        let entries: u64 = self.get("set-max-intset-entries")?.parse().ok()?;
        (entries < INTSET_ENTRIES).then(|| {
            format!(
                "set-max-intset-entries is {entries}: below {INTSET_ENTRIES}, keys can take several \
                 times the memory; set it to {INTSET_ENTRIES}"
            )
        })
    }
}

/// The answer is empty if the command is forbidden. A server that is only busy must be asked again.
fn ask_if_allowed<T: FromRedisValue + Default>(
    link: &mut Connection,
    command: &Cmd,
) -> Result<T, RequestError> {
    match link.ask(command) {
        Ok(reply) => Ok(redis::from_redis_value(reply).unwrap_or_default()),
        Err(RequestError::Lasting(_)) => Ok(T::default()),
        Err(trouble) => Err(trouble),
    }
}
