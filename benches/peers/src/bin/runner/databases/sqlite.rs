use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use rusqlite::Connection;
use seenlog::Status;
use seenlog_peers::{SeenSet, md5};

use super::CACHE_BYTES;
use crate::inputs;

/// In WAL mode, `Full` matches seenlog's `sync` and `Normal` its `process`.
#[derive(Clone, Copy, Debug)]
pub enum Synchronous {
    Full,
    Normal,
}

pub struct SqliteSet(Connection);

impl SqliteSet {
    pub fn create(folder: &Path, synchronous: Synchronous) -> Result<Self> {
        let connection = Connection::open(folder.join("seen.sqlite"))?;
        let cache_kib = CACHE_BYTES >> 10;
        connection.execute_batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA journal_mode = WAL;
             PRAGMA synchronous = {synchronous:?};
             PRAGMA cache_size = -{cache_kib};
             CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID;"
        ))?;
        Ok(Self(connection))
    }

    /// Outside a transaction, this is one of its own.
    pub fn insert_now(&self, key: &[u8]) -> Result<bool> {
        let mut insert = self.0.prepare_cached("INSERT OR IGNORE INTO seen VALUES (?)")?;
        Ok(insert.execute([md5(key)])? == 1)
    }

    /// A batch of random digests dirties more pages than the default limit of the WAL, so every
    /// commit would be followed by a checkpoint.
    fn begin(&self) -> Result<()> {
        Ok(self.0.execute_batch("PRAGMA wal_autocheckpoint = 65536; BEGIN")?)
    }
}

impl SeenSet for SqliteSet {
    fn insert(&mut self, key: &[u8]) -> Result<bool> {
        if self.0.is_autocommit() {
            self.begin()?;
        }
        self.insert_now(key)
    }

    fn commit(&mut self) -> Result<()> {
        if !self.0.is_autocommit() {
            self.0.execute_batch("COMMIT")?;
        }
        Ok(())
    }
}

/// A seen-set and a priority queue in one database. Unlike seenlog, it knows nothing of hosts.
pub struct SqliteQueue(SqliteSet);

/// The same with a history: a row stays when its page is done, and is found by its URL's digest.
pub struct SqliteHistory(SqliteQueue);

const PAGES: &str = "CREATE TABLE pages (
    id INTEGER PRIMARY KEY, url BLOB, state INTEGER, time INTEGER, depth INTEGER, attempts INTEGER,
    via INTEGER, result BLOB";

impl SqliteHistory {
    pub fn create(folder: &Path) -> Result<Self> {
        let seen = SqliteSet::create(folder, Synchronous::Full)?;
        seen.0.execute_batch(&format!(
            "{PAGES}, priority INTEGER, payload BLOB);
             CREATE TABLE ids (digest BLOB PRIMARY KEY, id INTEGER) WITHOUT ROWID;
             CREATE INDEX ready ON pages (priority DESC, id) WHERE state = 0;"
        ))?;
        Ok(Self(SqliteQueue(seen)))
    }

    pub fn push(&self, urls: &[Vec<u8>]) -> Result<()> {
        self.0.transaction(Synchronous::Full, |connection| {
            let last = "SELECT coalesce(max(id), 0) FROM pages";
            let (mut id, now): (i64, _) =
                (connection.query_row(last, [], |row| row.get(0))?, now_ms());
            let mut mark = connection.prepare_cached("INSERT OR IGNORE INTO ids VALUES (?, ?)")?;
            let mut enqueue = connection.prepare_cached(
                "INSERT INTO pages VALUES (?, ?, 0, ?, 0, 0, NULL, NULL, 0, x'')",
            )?;
            for url in urls {
                if mark.execute((md5(url), id + 1))? == 1 {
                    id += 1;
                    enqueue.execute((id, url, now))?;
                }
            }
            Ok(())
        })
    }

    pub fn lease(&self, most: u32) -> Result<Vec<(i64, Vec<u8>)>> {
        let statement = "UPDATE pages SET state = 1 WHERE id IN (
             SELECT id FROM pages WHERE state = 0 ORDER BY priority DESC, id LIMIT ?
         ) RETURNING id, url";
        self.0.lease_by(statement, most)
    }

    pub fn complete(&self, leases: &[(i64, Vec<u8>)]) -> Result<()> {
        self.0.transaction(Synchronous::Full, |connection| {
            let statement = "UPDATE pages SET state = 2, time = ?, result = ? WHERE id = ?";
            let (mut finish, now) = (connection.prepare_cached(statement)?, now_ms());
            for &(id, _) in leases {
                finish.execute((now, inputs::result(id as u64), id))?;
            }
            Ok(())
        })
    }

    /// The size of a table of these pages with an index on the URL, vacuumed. A referrer is the
    /// number of its row.
    pub fn size_of(
        folder: &Path,
        pages: impl Iterator<Item = seenlog::Result<Status>>,
    ) -> Result<u64> {
        let path = folder.join("pages.sqlite");
        let connection = Connection::open(&path)?;
        connection
            .execute_batch(&format!("{PAGES}); CREATE UNIQUE INDEX urls ON pages (url); BEGIN"))?;
        let mut insert = connection.prepare(
            "INSERT INTO pages VALUES (NULL, ?, 2, ?, ?, 0, (SELECT id FROM pages WHERE url = ?), ?)",
        )?;
        for page in pages {
            let Status { url, depth, via, result, .. } = page?;
            insert.execute((url, now_ms(), depth, via, result))?;
        }
        connection.execute_batch("COMMIT; VACUUM")?;
        Ok(path.metadata()?.len())
    }
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

impl SqliteQueue {
    pub fn create(folder: &Path) -> Result<Self> {
        let seen = SqliteSet::create(folder, Synchronous::Full)?;
        seen.0.execute_batch(
            "CREATE TABLE queue (
                 id INTEGER PRIMARY KEY, priority INTEGER, leased INTEGER, url BLOB, payload BLOB
             );
             CREATE INDEX ready ON queue (priority DESC, id) WHERE leased = 0;",
        )?;
        Ok(Self(seen))
    }

    pub fn push(&self, urls: &[Vec<u8>]) -> Result<()> {
        self.transaction(Synchronous::Full, |connection| {
            let mut enqueue =
                connection.prepare_cached("INSERT INTO queue VALUES (NULL, 0, 0, ?, x'')")?;
            for url in urls {
                if self.0.insert_now(url)? {
                    enqueue.execute([url])?;
                }
            }
            Ok(())
        })
    }

    /// Ids and URLs. As in seenlog, a lease is written but not synced.
    pub fn lease(&self, most: u32) -> Result<Vec<(i64, Vec<u8>)>> {
        let statement = "UPDATE queue SET leased = 1 WHERE id IN (
             SELECT id FROM queue WHERE leased = 0 ORDER BY priority DESC, id LIMIT ?
         ) RETURNING id, url";
        self.lease_by(statement, most)
    }

    fn lease_by(&self, statement: &str, most: u32) -> Result<Vec<(i64, Vec<u8>)>> {
        self.transaction(Synchronous::Normal, |connection| {
            let mut lease = connection.prepare_cached(statement)?;
            let rows = lease.query_map([most], |row| Ok((row.get(0)?, row.get(1)?)))?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    pub fn complete(&self, leases: &[(i64, Vec<u8>)]) -> Result<()> {
        self.transaction(Synchronous::Full, |connection| {
            let mut retire = connection.prepare_cached("DELETE FROM queue WHERE id = ?")?;
            for (id, _) in leases {
                retire.execute([id])?;
            }
            Ok(())
        })
    }

    fn transaction<T>(
        &self,
        synchronous: Synchronous,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let Self(seen @ SqliteSet(connection)) = self;
        connection.execute_batch(&format!("PRAGMA synchronous = {synchronous:?}"))?;
        seen.begin()?;
        let result = work(connection)?;
        connection.execute_batch("COMMIT")?;
        Ok(result)
    }
}
