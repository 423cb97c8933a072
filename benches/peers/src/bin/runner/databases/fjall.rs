use std::path::Path;

use anyhow::Result;
use fjall::config::{HashRatioPolicy, PinningPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};

use super::{CACHE_BYTES, KeyValueStore};

pub struct Fjall {
    seen: Keyspace,
    database: Database,
}

impl Fjall {
    pub fn create(folder: &Path) -> Result<Self> {
        let database = Database::builder(folder).cache_size(CACHE_BYTES).open()?;
        let seen = database.keyspace("seen", || {
            KeyspaceCreateOptions::default()
                .filter_block_pinning_policy(PinningPolicy::all(true))
                .index_block_pinning_policy(PinningPolicy::all(true))
                .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
        })?;
        Ok(Self { seen, database })
    }
}

impl KeyValueStore for Fjall {
    fn contains(&self, digest: &[u8; 16]) -> Result<bool> {
        Ok(self.seen.contains_key(digest)?)
    }

    fn write(&self, digests: &[[u8; 16]]) -> Result<()> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for digest in digests {
            batch.insert(&self.seen, digest, b"");
        }
        Ok(batch.commit()?)
    }
}
