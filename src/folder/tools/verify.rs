//! Reading all of a store: each file on its own, and then the files against each other.

use std::path::Path;

use crate::damage::Damage;
use crate::disk::{FileName, Folder, Kind};
use crate::error::{Error, Result};
use crate::folder::dictionary::Dictionary;
use crate::folder::engine::{LastJournal, Setup, State, View};
use crate::folder::format::Part;
use crate::folder::frontier::{Catalog, Ledger, Run};
use crate::folder::history::HistoryFile;
use crate::folder::index::{BitmapIndex, Snapshot};
use crate::model::Queue;

/// What [`verify`] found. The keys and entries are counted only in a sound store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "damage is reported here, and not as an error"]
pub struct VerifyReport {
    /// The first damage in each file that has any.
    pub damage: Vec<Damage>,
    /// How many files make up the store.
    pub files: u64,
    /// Their size, by the manifest.
    pub bytes: u64,
    /// How many keys are seen. In bitmap mode, how many were called new.
    pub keys: u64,
    /// The entries still to fetch, whether leased, waiting for a revisit or neither.
    pub pending: u64,
    /// The entries parked as failed.
    pub failed: u64,
    /// The bytes of a write that a crash cut short. They are no damage: the next writer drops them.
    pub dropped_bytes: u64,
}

impl VerifyReport {
    /// Whether there is no damage.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
    }
}

/// Reads every byte of a store, and reports the files that are damaged or missing. It works beside
/// a live writer, and changes nothing.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("crawl.seen");
/// # seenlog::Store::open(&path)?.insert("https://example.com/")?;
/// let report = seenlog::verify(&path)?;
/// assert!(report.is_sound(), "{:?}", report.damage);
/// assert_eq!(report.keys, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If there is no store, it cannot be opened, or it is of a newer format.
pub fn verify(path: impl AsRef<Path>) -> Result<VerifyReport> {
    verify_with(path.as_ref(), &Setup::default())
}

/// [`verify`], with the memory budget and the environment of `setup`.
pub fn verify_with(path: &Path, setup: &Setup) -> Result<VerifyReport> {
    let folder = setup.folder(path)?;
    let view = match Damage::catch(View::open_what_is_there(&folder))? {
        Ok(view) => view,
        Err(damage) => return Ok(VerifyReport { damage: vec![damage], ..Default::default() }),
    };
    let mut report = VerifyReport {
        files: view.manifest.files().count() as u64 + 1,
        bytes: view.manifest.disk_bytes(),
        ..VerifyReport::default()
    };
    for part in &view.parts {
        report.damage.extend(Damage::catch(check_file(&view, part))?.err());
    }
    if report.is_sound() {
        let outcome = Damage::catch(check_whole(&folder, &view, setup, &mut report))?;
        report.damage.extend(outcome.err());
    }
    Ok(report)
}

/// Reads one of the manifest's files from end to end.
pub(super) fn check_file(view: &View, part: &Part) -> Result<()> {
    let settings = &view.manifest.settings;
    match part.kind {
        Kind::Journal => view.replay_journal(part, |_, _| Ok(())),
        Kind::Snapshot => Snapshot::open(part)?.check(),
        Kind::Bitmaps => {
            let sizing = settings.sizing.expect("a manifest names bitmaps only in bitmap mode");
            BitmapIndex::open_file(sizing, part)?.check()
        }
        Kind::Run => Run::open(part)?.check(settings.order),
        Kind::Ledger => Ledger::read(part).map(drop),
        Kind::History => HistoryFile::open(part)?.check(),
        Kind::Catalog => Catalog::new(part.store_id).read(part),
        Kind::Dictionary => Dictionary::open(part)?.check(),
    }
}

/// Opens the store, and counts its keys and rows against what it claims to hold.
fn check_whole(
    folder: &Folder,
    view: &View,
    setup: &Setup,
    report: &mut VerifyReport,
) -> Result<()> {
    let (state, last) = State::load(folder, view, setup)?;
    let agree = |what: &str, claimed: u64, found: u64| {
        let cause =
            || format!("the store should hold {claimed} {what}, and its files hold {found}");
        let error = || Error::damaged(folder.path_of(&FileName::Manifest), 0, cause());
        (claimed == found).then_some(()).ok_or_else(error)
    };
    let counted_keys = state.mode().keys();
    if let Some(exact) = state.as_exact() {
        let mut keys = 0;
        exact.for_each_seen(&state.space, |digests| {
            keys += digests.len() as u64;
            Ok(())
        })?;
        if !state.space.keys_expire() {
            agree("keys", counted_keys, keys)?;
        }
        let (mut rows, mut entries) = (exact.scan(0..=Queue::MAX), 0);
        let stored = exact.with_catalog(Catalog::clone);
        let mut found = stored.clone();
        found.forget_entries()?;
        while let Some(row) = rows.next_row()? {
            found.hosts.add_row(row);
            entries += 1;
        }
        let (live, failed) =
            exact.with_rows(|rows| (rows.ledger.live().len(), rows.ledger.failed().len()));
        agree("entries", live, entries)?;
        if stored.hosts.is_counted {
            check_counts(&stored, &found, agree)?;
        }
        (report.keys, report.failed, report.pending) = (keys, failed, entries - failed);
    } else {
        report.keys = counted_keys;
    }
    // Beside a live writer, half a frame is merely one that is being written.
    let torn = last.filter(|_| !folder.has_live_writer());
    report.dropped_bytes = torn.map_or(0, |LastJournal { ending, .. }| ending.dropped_bytes);
    Ok(())
}

/// Holds a catalog against itself, and against a copy in which the entries were counted afresh.
fn check_counts(
    stored: &Catalog,
    found: &Catalog,
    agree: impl Fn(&str, u64, u64) -> Result<()>,
) -> Result<()> {
    let (claimed, sums) = (stored.hosts.totals, stored.add_hosts_up()?);
    agree("hosts", claimed.hosts, sums.hosts)?;
    agree("hosts", claimed.hosts, found.hosts.totals.hosts)?;
    stored.for_each_host(|stored| {
        let found = found.host(stored.id)?.expect("the copy has every host");
        agree("pending entries of a host", stored.pending, found.pending)?;
        agree("blocked entries of a host", stored.blocked, found.blocked)?;
        agree("failed entries of a host", stored.failed, found.failed)
    })?;
    agree("pages done", claimed.done, sums.done)?;
    agree("hosts that are down", claimed.down, sums.down)?;
    agree("as the sum of its hosts' settings", claimed.settings, sums.settings)?;
    claimed
        .held
        .zip(sums.held)
        .map_or(Ok(()), |(claimed, sum)| agree("held entries", claimed, sum))?;
    let (stored, found) = (&stored.hosts.patterns, &found.hosts.patterns);
    (found.queues())
        .try_for_each(|lane| agree("entries of a pattern", stored.rows(lane), found.rows(lane)))
}
