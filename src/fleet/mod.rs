//! The seen-set and frontier on Redis or Valkey, shared by many processes.
//!
//! A shard's keys share one Cluster slot, so a script changes a shard in one step. A key is marked
//! in the shard of its digest. Its entry is queued in the shard of its host, where one script can
//! keep every worker to that host's limits. From the bottom up:
//!
//! - `address`, `net`: reaching the servers, with bounded retries;
//! - `layout`, `settings`, `policy`, `row`, `scripts`: what is kept there;
//! - `shards`, `transit`: running a script for each of many items, and carrying entries between;
//! - `upgrade`, `listing`: reading queues, of format 1 too;
//! - `seen`, `pushing`, `queue`, `leasing`, `history`, `hosts`, `rules`, `values`, `stats`, `import`,
//!   `export`: the operations.

mod address;
mod driver;
#[cfg(feature = "export")]
mod export;
mod history;
mod hosts;
mod import;
mod layout;
mod leasing;
mod listing;
mod net;
mod policy;
mod pushing;
mod queue;
mod row;
mod rules;
mod scripts;
mod seen;
mod settings;
mod shards;
mod stats;
mod transit;
mod upgrade;
mod values;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::address::Address;
#[cfg(any(feature = "export", feature = "internals"))]
pub(crate) use self::import::config_to_import;
pub(crate) use self::import::{ImportSource, ImportedHost, Steering};
use self::leasing::Lessee;
use self::net::Servers;
use self::settings::FleetSettings;
use self::shards::Shards;
use crate::model::{Config, Driver, Keying};
use crate::{Error, Result};

/// One process's handle on a fleet.
pub(crate) struct Fleet {
    shards: Arc<Shards>,
    lessee: Arc<Lessee>,
    read_only: bool,
    awaits_upgrade: AtomicBool,
}

impl Fleet {
    pub fn open(address: &str, config: &Config) -> Result<Self> {
        let mut servers = Servers::new(Address::resolve(address)?, !config.read_only);
        config.check(&servers.location())?;
        settings::refuse_unoffered(&servers, config)?;
        servers.greet()?;
        let settings = FleetSettings::establish(&servers, config)?;
        servers.mark_open();

        let awaits_upgrade = AtomicBool::new(settings.awaits_upgrade);
        let shards = Arc::new(Shards::new(servers, settings, config.leasing));
        let lessee = Arc::new(Lessee::new(Arc::clone(&shards)));
        let fleet = Self { shards, lessee, read_only: config.read_only, awaits_upgrade };
        // Counting finds a lost shard or an outgrown capacity now, rather than in mid-crawl.
        fleet.stats()?;
        Ok(fleet)
    }

    pub fn keying(&self) -> Keying<'_> {
        self.shards.keying()
    }

    /// Hands back the leases that are still out.
    pub fn close(&self, by_crash: bool) -> Result<()> {
        self.lessee.close(by_crash)
    }

    fn refuse_if_read_only(&self) -> Result<()> {
        if self.read_only {
            return Err(Error::ReadOnly { path: self.shards.servers.location() });
        }
        self.shards.servers.refuse_if_forked()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        // Leases that cannot be handed back run out on the server.
        let _ = self.lessee.close(false);
    }
}
