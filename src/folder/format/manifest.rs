//! The manifest: the settings, and which files are live. Replacing it is the one step that
//! changes which files make up the store.

use std::path::Path;

use super::envelope::{Envelope, Version, seal};
use super::journal::Poison;
use super::v1::FileRef;
use super::{v1, v2, v3};
use crate::damage::Damage;
use crate::disk::{Access, Draft, File, FileName, Folder, Kind};
use crate::error::{Error, Result};
use crate::model::{Settings, Stamp};

/// What marks a manifest.
const MANIFEST_MAGIC: &[u8; 8] = b"seenlogM";
/// Thousands of times what a manifest takes.
const MANIFEST_LIMIT_BYTES: u64 = 16 << 20;

/// Builds one form of a manifest from another: the fields given, and the rest as they stand.
macro_rules! with_fields_of {
    ($from:ident => $($to:ident)::+ { $($fields:tt)* }) => {
        $($to)::+ {
            store_id: $from.store_id,
            next_number: $from.next_number,
            keys: $from.keys,
            latest_stamp: $from.latest_stamp,
            snapshots: $from.snapshots,
            bitmaps: $from.bitmaps,
            runs: $from.runs,
            ledger: $from.ledger,
            journals: $from.journals,
            frozen_journals: $from.frozen_journals,
            $($fields)*
        }
    };
}

/// A file of a store, and what it is taken to be.
pub struct Part {
    pub store_id: u128,
    pub kind: Kind,
    pub name: FileRef,
    pub file: Result<File, Damage>,
}

impl Part {
    pub fn file_name(&self) -> FileName {
        FileName::Numbered(self.kind, self.name.number)
    }

    pub fn file(&self) -> Result<File> {
        self.file.clone().map_err(Damage::into_error)
    }
}

/// The state of a store at its last checkpoint, and the journals to replay on top of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    /// The format that it is written in. A writer raises it, and a backup keeps it.
    pub version: Version,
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
    /// The rules, the patterns and the totals of the hosts at the checkpoint.
    pub catalog: Option<FileRef>,
    /// Oldest first.
    pub histories: Vec<FileRef>,
    /// The hosts and values at the checkpoint, oldest first.
    pub dictionaries: Vec<FileRef>,
    /// Whether the catalog counts each host's entries. After an upgrade it does not at first.
    pub are_hosts_counted: bool,
    /// Oldest first. Each ends at its stated size, but for the last: that one is synced up to
    /// its stated size, and may go on.
    pub journals: Vec<FileRef>,
    /// How many of the journals a checkpoint has begun to write out.
    pub frozen_journals: usize,
}

impl Manifest {
    /// The manifest of an empty store.
    pub fn new(store_id: u128, settings: Settings) -> Self {
        let version = Version::LATEST;
        Self {
            version,
            store_id,
            settings,
            next_number: 1,
            are_hosts_counted: true,
            ..Self::default()
        }
    }

    /// Reads a folder's manifest.
    pub fn read(folder: &Folder) -> Result<Self> {
        let file = folder.open(&FileName::Manifest, Access::Read)?;
        let mut bytes = vec![0; file.size()?.min(MANIFEST_LIMIT_BYTES) as usize];
        file.read_exact(&mut bytes, 0)?;
        let manifest = Self::decode(&bytes, file.path())?;
        if !manifest.is_coherent() {
            return Err(file.damaged(0, "the list of files is impossible"));
        }
        Ok(manifest)
    }

    /// From the bytes of the file at `path`.
    pub fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let envelope = Envelope::open(MANIFEST_MAGIC, bytes, path, 0)?;
        let version = envelope.version;
        let from_v2 = |base| v3::Manifest {
            base,
            settings: Default::default(),
            histories: Vec::new(),
            dictionaries: Vec::new(),
        };
        let v3::Manifest { base, settings: latest, histories, dictionaries } = match version {
            Version::V1 => from_v2(v2::Manifest {
                base: envelope.decode()?,
                settings: v2::Settings::default(),
                catalog: None,
                are_hosts_counted: false,
            }),
            Version::V2 => from_v2(envelope.decode()?),
            Version::V3 => envelope.decode()?,
        };
        let v2::Manifest { base, settings, catalog, are_hosts_counted } = base;
        let settings = base.settings.accept((settings, latest), path)?;
        Ok(
            with_fields_of!(base => Self { version, settings, catalog, histories, dictionaries, are_hosts_counted }),
        )
    }

    /// The bytes of its file.
    pub fn encode(&self) -> Vec<u8> {
        let Self { version, catalog, are_hosts_counted, ref settings, .. } = *self;
        let own = self.clone();
        let base = with_fields_of!(own => v1::Manifest { settings: settings.into() });
        let base = v2::Manifest { base, settings: settings.into(), catalog, are_hosts_counted };
        let (histories, dictionaries) = (own.histories, own.dictionaries);
        let whole = v3::Manifest { base, settings: settings.into(), histories, dictionaries };
        match version {
            Version::V1 => seal(MANIFEST_MAGIC, version, &whole.base.base),
            Version::V2 => seal(MANIFEST_MAGIC, version, &whole.base),
            Version::V3 => seal(MANIFEST_MAGIC, version, &whole),
        }
    }

    /// Every file that it names.
    pub fn files(&self) -> impl Iterator<Item = (Kind, FileRef)> {
        let lists = [
            (Kind::Journal, self.journals.as_slice()),
            (Kind::Snapshot, &self.snapshots),
            (Kind::Bitmaps, self.bitmaps.as_slice()),
            (Kind::Run, &self.runs),
            (Kind::Ledger, self.ledger.as_slice()),
            (Kind::Catalog, self.catalog.as_slice()),
            (Kind::History, &self.histories),
            (Kind::Dictionary, &self.dictionaries),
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

    /// Durably replaces a folder's manifest with this one. The `drafts` that it names must be synced.
    ///
    /// A failure before the rename changes nothing, and removes the drafts. After it, either manifest
    /// may be the one that lasts: all files stay, and the writer is poisoned.
    pub fn publish(&self, folder: &Folder, drafts: Vec<Draft>, poison: &Poison) -> Result<()> {
        poison.check()?;
        let (file, temporary) = folder.create_temporary()?;
        file.write_all(&self.encode(), 0)?;
        file.sync()?;
        if !drafts.is_empty() {
            // Or the manifest could outlast a power cut without the names of its files.
            poison.unless(folder.sync())?;
        }
        let renamed = match folder.replace_manifest(file) {
            Err(error) if error.is_disk_full() || matches!(error, Error::Replaced { .. }) => {
                return Err(error);
            }
            renamed => renamed,
        };
        drafts.into_iter().chain([temporary]).for_each(Draft::keep);
        poison.unless(renamed.and_then(|()| folder.sync()))
    }

    fn is_coherent(&self) -> bool {
        let mut numbers: Vec<_> = self.files().map(|(_, file)| file.number).collect();
        numbers.sort_unstable();
        let fits_mode = match self.settings.sizing {
            Some(_) => {
                self.snapshots.is_empty()
                    && self.runs.is_empty()
                    && self.histories.is_empty()
                    && self.dictionaries.is_empty()
                    && self.ledger.or(self.catalog).is_none()
            }
            None => self.bitmaps.is_none(),
        };
        fits_mode
            && numbers.is_sorted_by(|a, b| a < b)
            && numbers.last().is_none_or(|&last| last < self.next_number)
            && self.next_number.max(self.keys) < 1 << 62
            && self.frozen_journals < self.journals.len().max(1)
    }
}
