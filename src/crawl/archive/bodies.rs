//! Where the archive has a body already.
//!
//! This is a hash table in a hidden file of the archive's folder. A slot is only a hint, and is held
//! against the record that it points to. So the table needs no sync and no lock: whatever becomes of
//! it, the worst is a body that is saved again.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use parking_lot::Mutex;
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::cannot;
use super::folders::archives_in;
use super::outcome::Place;
use super::reading::read_head;
use super::records::Source;
use crate::Store;
use crate::crawl::note::Original;
use crate::worker::{Spot, WorkError};

const FILE_NAME: &str = ".seenlog-bodies";
/// It goes into each key, so that no crawl comes to depend on another's files in the same folder.
const ID_VALUE: &str = "crawl:id";
/// Four bytes of a key, four of a hash of the file's name, and the offset.
const SLOT_BYTES: usize = 16;
const BUCKET_BYTES: usize = 16 * SLOT_BYTES;
/// A key whose bucket is full goes on to the next level, which has four times as many.
const FIRST_BUCKETS: u64 = 256;
const LEVELS: u32 = 13;

pub struct Bodies {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With the crawl's id. That is read late, when processes that began together have agreed on it.
    table: Option<(File, Vec<u8>)>,
    names: HashMap<[u8; 4], String>,
}

impl Bodies {
    pub fn open(store: &Store, folder: &Path) -> crate::Result<Self> {
        if store.value(ID_VALUE)?.is_none() {
            store.set_value(ID_VALUE, Uuid::new_v4().to_string())?;
        }
        Ok(Self { folder: folder.into(), state: Mutex::default() })
    }

    /// The record that has this body. If none has, the one that goes to `spot` is noted as that.
    pub fn find_or_add(
        &self,
        spot: &Spot,
        payload_digest: &str,
        content_digest: &str,
    ) -> Result<Option<Source>, WorkError> {
        let path = self.folder.join(FILE_NAME);
        let State { table, names } = &mut *self.state.lock();
        let (table, id) = match table {
            Some(open) => open,
            None => {
                let file = OpenOptions::new()
                    .read(true)
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(&path);
                let file = file.map_err(|error| cannot("open", &path, error))?;
                table.insert((file, spot.store.value(ID_VALUE)?.unwrap_or_default()))
            }
        };
        // The same bytes are another body if they are to be decompressed in another way.
        let key = xxh3_128(&[id, payload_digest.as_bytes(), content_digest.as_bytes()].concat());
        let (at, slot) = find_slot(table, key).map_err(|error| cannot("read", &path, error))?;
        if let Some((tag, offset)) = slot {
            if !names.contains_key(&tag) {
                names.extend(archives_in(&self.folder).map(|name| (tag_of(&name), name)));
            }
            let file = names.entry(tag).or_default();
            if !file.is_empty()
                && let Some(source) = read_source(spot, file, offset)?
                && source.record.payload_digest == payload_digest
            {
                return Ok(Some(source));
            }
        }
        let slot = [&mark_of(key)[..], &tag_of(spot.file), &spot.offset.to_le_bytes()].concat();
        let written = table.seek(SeekFrom::Start(at)).and_then(|_| table.write_all(&slot));
        written.map(|()| None).map_err(|error| cannot("write", &path, error))
    }
}

fn tag_of(file: &str) -> [u8; 4] {
    (xxh3_64(file.as_bytes()) as u32).to_le_bytes()
}

/// It is never zero, as that of an empty slot is.
fn mark_of(key: u128) -> [u8; 4] {
    ((key >> 96) as u32).max(1).to_le_bytes()
}

/// A file's tag, and an offset in it.
type Hint = ([u8; 4], u64);

/// Where the key's slot is, or is to be, and what it holds.
fn find_slot(table: &mut File, key: u128) -> io::Result<(u64, Option<Hint>)> {
    let (mut level_start, mut bucket) = (0, Vec::with_capacity(BUCKET_BYTES));
    for buckets in (0..LEVELS).map(|level| FIRST_BUCKETS << (2 * level)) {
        let start = (level_start + key as u64 % buckets) * BUCKET_BYTES as u64;
        table.seek(SeekFrom::Start(start))?;
        bucket.clear();
        table.take(BUCKET_BYTES as u64).read_to_end(&mut bucket)?;
        bucket.resize(BUCKET_BYTES, 0);
        for (slot, at) in bucket.chunks(SLOT_BYTES).zip((start..).step_by(SLOT_BYTES)) {
            let (words, offset) = (slot.as_chunks::<4>().0, slot.as_chunks::<8>().0[1]);
            if words[0] == [0; 4] || words[0] == mark_of(key) {
                return Ok((
                    at,
                    (words[0] != [0; 4]).then(|| (words[1], u64::from_le_bytes(offset))),
                ));
            }
        }
        level_start += buckets;
    }
    Ok((0, None))
}

/// `None` unless a whole response is there, and is sure to stay.
fn read_source(spot: &Spot, file: &str, offset: u64) -> crate::Result<Option<Source>> {
    let head = spot.read(file, offset)?.and_then(|input| Some(read_head(input).ok()?.0));
    let source = head.filter(|head| head.kind() == "response").and_then(|head| {
        let field = |name| head.field(name).map(String::from);
        let record = Original {
            id: field("WARC-Record-ID")?,
            payload_digest: field("WARC-Payload-Digest")?,
            url: field("WARC-Target-URI"),
            place: Some(Place { length: head.length?, offset, file: file.into() }),
        };
        Some(Source { record, time: field("WARC-Date")? })
    });
    Ok(source)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_again_past_the_first_levels() {
        let mut table = tempfile::tempfile().unwrap();
        let keys = (0..30_000u64).map(|number| (xxh3_128(&number.to_le_bytes()), number));
        for (key, number) in keys.clone() {
            let (at, hint) = find_slot(&mut table, key).unwrap();
            assert_eq!(hint, None);
            table.seek(SeekFrom::Start(at)).unwrap();
            table.write_all(&[&mark_of(key)[..], b"file", &number.to_le_bytes()].concat()).unwrap();
        }
        for (key, number) in keys {
            assert_eq!(find_slot(&mut table, key).unwrap().1, Some((*b"file", number)));
        }
        assert!(table.metadata().unwrap().len() < 2 << 20);
    }
}
