//! The hidden file beside an output file that says what was appended to it, and for which pages.
//!
//! It has a header, and then a frame for each append, which is written before the append itself.
//! The header says how many of those the store has recorded. The list is hardly ever synced, so a
//! power cut may spoil it. That costs a proof, and never a byte of the output.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bincode::config::Config;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::record::Position;
use super::refetch::SavedPage;
use crate::disk::{Access, Disk, File};
use crate::{Error, Result};

/// A write that a kill breaks off ends at a multiple of this.
const BLOCK_BYTES: u64 = 4 << 10;
/// A frame begins with the length and the checksum of the rest.
const PREFIX_BYTES: u64 = 16;
const HEADER_BYTES: u64 = PREFIX_BYTES + 32;
/// URLs and payloads may hold passwords and cookies.
const PRIVATE: u32 = 0o600;

#[derive(Serialize, Deserialize)]
struct Header {
    /// Where the store said that the output ends. It ties the list to that store.
    recorded: Position,
    /// Where the frames of recorded appends end.
    frames_end: u64,
    /// How much of the output had been saved before this list began.
    unlisted_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Append {
    pub start: Position,
    pub end: u64,
    /// A hash of its part of each block of the output.
    blocks: Vec<u64>,
    pub pages: Vec<SavedPage>,
}

impl Append {
    pub fn new(start: Position, bytes: &[u8], pages: Vec<SavedPage>) -> Self {
        let end = start.length + bytes.len() as u64;
        Self { start, end, blocks: hash_blocks(start.length, bytes), pages }
    }

    /// Whether all that the file has from this append's start to `size` was written by it.
    pub fn wrote(&self, file: &File, size: u64) -> Result<bool> {
        if !(self.start.length..=self.end).contains(&size) {
            return Ok(false);
        }
        let mut bytes = vec![0; (size - self.start.length) as usize];
        let read = file.read_up_to(&mut bytes, self.start.length)?;
        Ok(read == bytes.len() && self.blocks.starts_with(&hash_blocks(self.start.length, &bytes)))
    }
}

fn hash_blocks(offset: u64, bytes: &[u8]) -> Vec<u64> {
    let (first, rest) = bytes.split_at(bytes.len().min((BLOCK_BYTES - offset % BLOCK_BYTES) as _));
    [first].into_iter().chain(rest.chunks(BLOCK_BYTES as usize)).map(xxh3_64).collect()
}

pub struct PageList {
    file: File,
    header: Header,
    /// Where the frames end, with that of an append which is not recorded yet.
    written_end: u64,
}

impl PageList {
    pub fn path_for(output: &Path) -> PathBuf {
        let mut name = OsString::from(".");
        name.extend([output.file_name().unwrap_or_default(), ".seenlog".as_ref()]);
        output.with_file_name(name)
    }

    /// The list of an output that the store has recorded up to there, and the append that was under
    /// way. `None` if there is no list, or it is damaged, or it was kept for another store.
    pub fn open(
        disk: &dyn Disk,
        output: &Path,
        recorded: Position,
    ) -> Result<Option<(Self, Option<Append>)>> {
        let path = Self::path_for(output);
        let file = match disk.open(&path, Access::Write) {
            Ok(file) => File::outside_store(file, &path),
            Err(error) if is_out_of_reach(error.kind()) => return Ok(None),
            Err(error) => return Err(Error::io("open", path, error)),
        };
        let size = file.size()?;
        let Some((header, _)) = read_frame::<Header>(&file, 0, size)? else { return Ok(None) };
        if !(HEADER_BYTES..=size).contains(&header.frames_end) {
            return Ok(None);
        }
        let last = read_frame::<Append>(&file, header.frames_end, size)?;
        let mut list = Self { file, header, written_end: size };
        Ok(match last {
            Some((append, _)) if append.start == recorded => Some((list, Some(append))),
            // A kill came between the store's record and the header.
            Some((append, frame_end)) if append.end == recorded.length => {
                list.header.frames_end = frame_end;
                Some((list, None))
            }
            _ => (list.header.recorded == recorded).then_some((list, None)),
        })
    }

    /// `None` if the output's folder takes no such file from this user.
    pub fn create(disk: &dyn Disk, output: &Path, unlisted_bytes: u64) -> Result<Option<Self>> {
        let path = Self::path_for(output);
        let file = match disk.create_with_mode(&path, PRIVATE) {
            Ok(file) => File::outside_store(file, &path),
            Err(error) if is_out_of_reach(error.kind()) => return Ok(None),
            Err(error) => return Err(Error::io("create", path, error)),
        };
        let header =
            Header { recorded: Position::default(), frames_end: HEADER_BYTES, unlisted_bytes };
        Ok(Some(Self { file, header, written_end: HEADER_BYTES }))
    }

    pub fn remove(disk: &dyn Disk, output: &Path) -> Result<()> {
        let path = Self::path_for(output);
        match disk.remove(&path) {
            Err(error) if !is_out_of_reach(error.kind()) => Err(Error::io("remove", path, error)),
            _ => Ok(()),
        }
    }

    /// Whether nothing has been appended to the output since it was empty. That holds through a
    /// power cut too, because the first frame is synced.
    pub fn is_unused(&self) -> bool {
        self.written_end == HEADER_BYTES && self.header.recorded.length == 0
    }

    pub fn unlisted_bytes(&self) -> u64 {
        self.header.unlisted_bytes
    }

    /// Notes an append that is about to begin.
    pub fn add(&mut self, append: &Append) -> Result<()> {
        let frame = encode_frame(append);
        self.written_end = self.header.frames_end + frame.len() as u64;
        self.file.write_all(&frame, self.header.frames_end)?;
        if append.start.length == 0 { self.sync() } else { Ok(()) }
    }

    /// Notes that the store has recorded the last append.
    pub fn confirm(&mut self, recorded: Position) -> Result<()> {
        (self.header.frames_end, self.header.recorded) = (self.written_end, recorded);
        self.file.write_all(&encode_frame(&self.header), 0)
    }

    /// Drops any append that was not recorded, and notes where the output now ends.
    pub fn go_on_from(&mut self, recorded: Position) -> Result<()> {
        self.header.unlisted_bytes = self.header.unlisted_bytes.min(recorded.length);
        if self.written_end > self.header.frames_end {
            self.file.truncate(self.header.frames_end)?;
            self.written_end = self.header.frames_end;
        }
        self.confirm(recorded)
    }

    /// Has [`Self::go_on_from`] drop the appends from this frame on.
    pub fn end_at(&mut self, frame: u64) {
        self.header.frames_end = frame;
    }

    /// Shows each recorded append, with the offset of its frame. False if some cannot be read.
    pub fn visit(&self, mut visit: impl FnMut(u64, Append) -> Result<()>) -> Result<bool> {
        let (mut frame, end) = (HEADER_BYTES, self.header.frames_end);
        while frame < end {
            let Some((append, next)) = read_frame(&self.file, frame, end)? else {
                return Ok(false);
            };
            visit(frame, append)?;
            frame = next;
        }
        Ok(true)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync()
    }
}

fn is_out_of_reach(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(
        kind,
        NotFound | AlreadyExists | PermissionDenied | ReadOnlyFilesystem | InvalidFilename
    )
}

/// Integers have a fixed size, so that the header can be written again in place.
fn encoding() -> impl Config {
    bincode::config::legacy().with_limit::<{ 1 << 31 }>()
}

fn encode_frame(value: &impl Serialize) -> Vec<u8> {
    let body = bincode::serde::encode_to_vec(value, encoding()).expect("memory takes any value");
    [&(body.len() as u64).to_le_bytes()[..], &xxh3_64(&body).to_le_bytes(), &body].concat()
}

/// The value at an offset and where it ends, if a sound frame lies between there and `limit`.
fn read_frame<T: DeserializeOwned>(
    file: &File,
    offset: u64,
    limit: u64,
) -> Result<Option<(T, u64)>> {
    let Some(room) = limit.checked_sub(offset + PREFIX_BYTES) else { return Ok(None) };
    let mut prefix = [[0; 8]; 2];
    file.read_up_to(prefix.as_flattened_mut(), offset)?;
    let [length, checksum] = prefix.map(u64::from_le_bytes);
    if length > room {
        return Ok(None);
    }
    let mut body = vec![0; length as usize];
    file.read_up_to(&mut body, offset + PREFIX_BYTES)?;
    if xxh3_64(&body) != checksum {
        return Ok(None);
    }
    let decoded = bincode::serde::decode_from_slice(&body, encoding()).ok();
    Ok(decoded.map(|(value, _)| (value, offset + PREFIX_BYTES + length)))
}
