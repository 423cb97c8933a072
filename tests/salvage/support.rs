use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use seenlog::internals::{
    Background, Environment, SimClock, SimDisk, Tuning, backup_with, repair_with, verify_with,
};
use seenlog::{Entries, Options, Push, RepairReport, Result, Store, VerifyReport};

pub const DAY: Duration = Duration::from_secs(24 * 3600);
/// The start of 2026.
pub const START_MS: u64 = 1_767_225_600_000;

/// A simulated disk and clock, with sizes at which a few dozen keys make a checkpoint.
#[derive(Clone)]
pub struct World {
    pub disk: SimDisk,
    pub clock: Arc<SimClock>,
    pub tuning: Tuning,
}

impl World {
    pub fn new() -> Self {
        let tuning = Tuning {
            table_keys: Some(24),
            section_marks: 8,
            saved_hosts: Some(2),
            padding_bytes: 0,
            ..Tuning::default()
        };
        Self { disk: SimDisk::new(), clock: Arc::new(SimClock::at(START_MS)), tuning }
    }

    /// With the sizes that users get, at which a file has many pages.
    pub fn full_size() -> Self {
        Self { tuning: Tuning::default(), ..Self::new() }
    }

    pub fn on(&self, disk: SimDisk) -> Self {
        Self { disk, ..self.clone() }
    }

    /// The same, on a copy of the disk.
    pub fn fork(&self) -> Self {
        self.on(self.disk.after_kill())
    }

    pub fn environment(&self) -> Environment {
        Environment {
            disk: Arc::new(self.disk.clone()),
            clock: self.clock.clone(),
            store_id: None,
            background: Background::Manual,
            tuning: self.tuning,
        }
    }

    pub fn options(&self, path: &str) -> Options {
        let store_id = Some(id_of(path));
        Options::new().memory(1 << 20).environment(Environment { store_id, ..self.environment() })
    }

    pub fn open(&self, path: &str) -> Store {
        self.options(path).open(path).unwrap()
    }

    pub fn read(&self, path: &str) -> Result<Contents> {
        Contents::of(&self.options(path).read_only(true).open(path)?)
    }

    pub fn verify(&self, path: &str) -> Result<VerifyReport> {
        verify_with(path.as_ref(), self.options(path).setup())
    }

    pub fn backup(&self, path: &str, dest: &str) -> Result<()> {
        backup_with(path.as_ref(), dest.as_ref(), self.options(path).setup())
    }

    pub fn repair(&self, path: &str, into: &str) -> Result<RepairReport> {
        repair_with(path.as_ref(), into.as_ref(), self.options(path).setup())
    }

    /// What a store holds, once `verify` has passed it and agreed on its counts.
    #[track_caller]
    pub fn read_sound(&self, path: &str) -> Contents {
        let (report, contents) = (self.verify(path).unwrap(), self.read(path).unwrap());
        assert_eq!(report.damage, []);
        assert_eq!(report.pending, contents.pending.len() as u64);
        assert_eq!(report.failed, contents.failed.len() as u64);
        contents
    }

    /// The files of a store, but for its lock.
    pub fn files(&self, store: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = self.disk.files();
        files.retain(|path, _| path.starts_with(store) && !path.ends_with("LOCK"));
        files
    }

    /// The files of one kind, oldest first.
    pub fn paths(&self, store: &str, extension: &str) -> Vec<PathBuf> {
        let paths = self.files(store).into_keys();
        paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
    }

    pub fn edit(&self, path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.disk.files().remove(path).unwrap();
        edit(&mut bytes);
        self.disk.put_file(path, bytes).unwrap();
    }
}

/// A store's id follows from its path, so that every run is the same.
pub fn id_of(path: &str) -> u128 {
    u128::from_le_bytes(seenlog::Digest::of(path).to_bytes())
}

/// The tests use the keys numbered below this.
pub const KEYS: usize = 160;

pub fn url(number: usize) -> String {
    format!("https://host{}.example/{number}", number % 5)
}

pub fn urls(numbers: Range<usize>) -> Vec<String> {
    numbers.map(url).collect()
}

fn number_of(url: &[u8]) -> usize {
    str::from_utf8(url).unwrap().rsplit('/').next().unwrap().parse().unwrap()
}

/// Pushes in one step. Each entry's number is its payload, and lower numbers are leased first.
pub fn push(store: &Store, numbers: Range<usize>) {
    let texts: Vec<_> = numbers.map(|number| (number, url(number), number.to_string())).collect();
    let pushes = texts
        .iter()
        .map(|(number, url, payload)| Push::new(url).priority(-(*number as i32)).payload(payload));
    store.push_many(&Vec::from_iter(pushes)).unwrap();
}

/// Every answer that a store gives, by the numbers of the keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub seen: BTreeSet<usize>,
    pub pending: Vec<usize>,
    pub failed: Vec<usize>,
}

impl Contents {
    pub fn of(store: &Store) -> Result<Self> {
        Self::among(store, KEYS)
    }

    pub fn among(store: &Store, keys: usize) -> Result<Self> {
        let flags = store.contains_many(&urls(0..keys))?;
        let seen = (0..keys).filter(|&number| flags[number]).collect();
        if store.stats()?.mode == seenlog::Mode::Bitmap {
            return Ok(Self { seen, ..Self::default() });
        }
        Ok(Self { seen, pending: numbers(store.pending()?)?, failed: numbers(store.failed()?)? })
    }

    pub fn entries(&self) -> BTreeSet<usize> {
        self.pending.iter().chain(&self.failed).copied().collect()
    }
}

/// In order, having checked that each entry is as [`push`] made it.
fn numbers(entries: Entries) -> Result<Vec<usize>> {
    let mut numbers = Vec::new();
    for entry in entries {
        let entry = entry?;
        let number = number_of(entry.url());
        assert_eq!(entry.url(), url(number).as_bytes());
        assert_eq!(entry.payload(), number.to_string().as_bytes());
        assert_eq!(entry.priority(), -(number as i32));
        numbers.push(number);
    }
    numbers.sort_unstable();
    Ok(numbers)
}

/// Leases and completes all that is ready, and returns the numbers in that order.
pub fn drain(store: &Store) -> Vec<usize> {
    let leases = store.lease_many(usize::MAX).unwrap();
    let numbers = leases.iter().map(|lease| number_of(lease.url())).collect();
    store.complete_all(leases).unwrap();
    numbers
}
