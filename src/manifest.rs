//! The manifest: the settings, and which files are live. Replacing it is the one step that
//! changes which files make up the store.

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::disk::{Access, FileName, Folder, Kind};
use crate::error::Result;
use crate::journal::Stamp;
use crate::sealed::FileRef;
use crate::settings::Settings;

/// What marks a manifest.
pub const MANIFEST_MAGIC: &[u8; 8] = b"seenlogM";
/// Thousands of times what a manifest takes.
const MANIFEST_LIMIT_BYTES: u64 = 16 << 20;

/// The state of a store at its last checkpoint, and the journals to replay on top of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Random, and in every checksum: files of two stores cannot be mixed up.
    pub store_id: u128,
    /// What was chosen at creation.
    pub settings: Settings,
    /// Above the number of every file that a manifest has named.
    pub next_number: u64,
    /// How many keys were seen at the checkpoint.
    pub keys: u64,
    /// The latest stamp given by then.
    pub latest_stamp: Stamp,
    /// Oldest first. In exact mode alone.
    pub snapshots: Vec<FileRef>,
    /// In bitmap mode alone.
    pub bitmaps: Option<FileRef>,
    /// Oldest first.
    pub runs: Vec<FileRef>,
    /// Which rows of the runs were live at the checkpoint.
    pub ledger: Option<FileRef>,
    /// Oldest first. Each ends at its stated size, but for the last: that one is synced up to
    /// its stated size, and may go on.
    pub journals: Vec<FileRef>,
    /// How many of the journals a checkpoint has begun to write out.
    pub frozen_journals: usize,
}

impl Manifest {
    /// The manifest of an empty store.
    pub fn new(store_id: u128, settings: Settings) -> Self {
        Self {
            store_id,
            settings,
            next_number: 1,
            keys: 0,
            latest_stamp: 0,
            snapshots: Vec::new(),
            bitmaps: None,
            runs: Vec::new(),
            ledger: None,
            journals: Vec::new(),
            frozen_journals: 0,
        }
    }

    /// Reads a folder's manifest.
    pub fn read(folder: &Folder) -> Result<Self> {
        let file = folder.open(&FileName::Manifest, Access::Read)?;
        let mut bytes = vec![0; file.size()?.min(MANIFEST_LIMIT_BYTES) as usize];
        file.read_exact(&mut bytes, 0)?;
        let manifest: Self = codec::unseal(MANIFEST_MAGIC, &bytes, file.path(), 0)?;
        manifest.settings.check(file.path())?;
        if !manifest.is_coherent() {
            return Err(file.damaged(0, "the list of files is impossible"));
        }
        Ok(manifest)
    }

    /// The bytes of its file.
    pub fn encode(&self) -> Vec<u8> {
        codec::seal(MANIFEST_MAGIC, self)
    }

    /// Every file that it names.
    pub fn files(&self) -> impl Iterator<Item = (Kind, FileRef)> {
        let lists = [
            (Kind::Journal, self.journals.as_slice()),
            (Kind::Snapshot, &self.snapshots),
            (Kind::Bitmaps, self.bitmaps.as_slice()),
            (Kind::Run, &self.runs),
            (Kind::Ledger, self.ledger.as_slice()),
        ];
        lists.into_iter().flat_map(|(kind, files)| files.iter().map(move |&file| (kind, file)))
    }

    /// The name of every file that it names.
    pub fn names(&self) -> impl Iterator<Item = FileName> {
        self.files().map(|(kind, file)| FileName::Numbered(kind, file.number))
    }

    /// The size of those files, and its own.
    pub fn disk_bytes(&self) -> u64 {
        self.files()
            .fold(self.encode().len() as u64, |sum, (_, file)| sum.saturating_add(file.bytes))
    }

    fn is_coherent(&self) -> bool {
        let mut numbers: Vec<_> = self.files().map(|(_, file)| file.number).collect();
        numbers.sort_unstable();
        let fits_mode = match self.settings.sizing {
            Some(_) => self.snapshots.is_empty() && self.runs.is_empty() && self.ledger.is_none(),
            None => self.bitmaps.is_none(),
        };
        fits_mode
            && numbers.is_sorted_by(|a, b| a < b)
            && numbers.last().is_none_or(|&last| last < self.next_number)
            && self.next_number.max(self.keys) < 1 << 62
            && self.frozen_journals < self.journals.len().max(1)
    }
}
