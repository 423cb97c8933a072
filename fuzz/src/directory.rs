//! A closed store whose files are changed, cut, removed, swapped, or replaced by whole files and
//! pieces of other stores, whose own checksums are good.
//!
//! Each answer must be right or an error that blames a file, and a repair must lose no page
//! without saying so.

use std::path::{Path, PathBuf};

use seenlog::Error;
use seenlog::internals::{Disk, FileName, Kind, repair_with, verify_with};

use crate::harness::check::look;
use crate::harness::forge::name_of;
use crate::harness::scenario::{Flavour, STORE};
use crate::input::Input;
use crate::sample::{REPAIRED, Sample, allow_damage};

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let sample = Sample::pick(input.byte());
    let sound_journal_bytes = journal_bytes(&sample);
    for _ in 0..=input.byte() % 4 {
        spoil(&sample, input);
    }
    let Sample { disk, setup, clock, view, .. } = &sample;
    let (options, before) = (sample.options(), disk.files());
    // With all its data gone, a store cannot be told from the start of one.
    if !before.keys().any(|path| path.extension().is_some()) {
        return;
    }
    let found = options.clone().read_only(true).open(STORE);
    if found.is_ok() && is_another_store(&sample, STORE) {
        return;
    }
    let found = allow_damage(found.and_then(|reader| look(&reader, setup.flavour, clock)));
    assert!(found.as_ref().is_none_or(|found| found == view), "{found:x?}, not {view:x?}");
    let report = allow_damage(verify_with(Path::new(STORE), options.setup()));
    assert!(found.is_some() || !report.is_some_and(|report| report.is_sound()));
    assert!(disk.files() == before, "a reader changed the store");

    if sample.is_to_be_repaired {
        let copy =
            Sample { disk: disk.after_kill(), clock: clock.clone(), view: view.clone(), ..sample };
        check_repair(&copy, journal_bytes(&copy) != sound_journal_bytes);
    }

    let Some(store) = allow_damage(options.open(STORE)) else {
        let mut after = disk.files();
        after.retain(|path, _| before.contains_key(path));
        return assert!(after == before, "a refusal changed the store");
    };
    allow_damage(store.compact());
    let found = allow_damage(look(&store, setup.flavour, clock));
    assert!(found.as_ref().is_none_or(|found| found == view), "{found:x?}, not {view:x?}");
}

/// Whether enough files were replaced for a folder to pass, rightly, as another sample.
fn is_another_store(sample: &Sample, folder: &str) -> bool {
    let id = sample.setup.environment(&sample.disk, &sample.clock).store_id.unwrap().to_le_bytes();
    let manifest = &sample.disk.files()[&Path::new(folder).join("MANIFEST")];
    !manifest.windows(id.len()).any(|bytes| bytes == id)
}

fn journal_bytes(sample: &Sample) -> Vec<usize> {
    let is_journal = |path: &Path| matches!(name_of(path), FileName::Numbered(Kind::Journal, _));
    let files = sample.disk.files();
    files.iter().filter(|(path, _)| is_journal(path)).map(|(_, bytes)| bytes.len()).collect()
}

fn check_repair(sample: &Sample, is_journal_resized: bool) {
    let (options, view) = (sample.options(), &sample.view);
    let report = match repair_with(Path::new(STORE), Path::new(REPAIRED), options.setup()) {
        Err(Error::NotAStore { .. }) => None,
        outcome => allow_damage(outcome),
    };
    let Some(report) = report else { return };
    let store = options.open(REPAIRED).unwrap();
    if is_another_store(sample, REPAIRED) {
        return;
    }
    // Bitmaps that have lost pages hold no entries to lose, and only an estimate of their keys.
    if report.is_safe() && (report.losses.is_empty() || sample.setup.flavour != Flavour::Bitmap) {
        let saved = look(&store, sample.setup.flavour, &sample.clock).unwrap();
        assert!(!report.losses.is_empty() || saved == *view, "{saved:x?}, not {view:x?}");
        // Only the manifest can show that a journal has lost its last frames, or that a frontier
        // has lost all its files.
        let is_of_frontier = |path: &PathBuf| {
            matches!(name_of(path), FileName::Numbered(Kind::Ledger | Kind::Run, _))
        };
        let mut remains = sample.disk.files().into_keys().filter(|path| path.starts_with(STORE));
        if (is_journal_resized || !remains.any(|path| is_of_frontier(&path)))
            && report.losses.iter().any(|loss| loss.damage.path.ends_with("MANIFEST"))
        {
            return;
        }
        for (tag, entry) in &view.entries {
            let is_queued = saved.entries.values().any(|other| other.key == entry.key);
            assert!(is_queued || saved.seen[0] >> entry.key & 1 == 0, "{tag} is lost: {report:?}");
        }
    }
}

fn spoil(sample: &Sample, input: &mut Input) {
    let pick = |sample: &Sample, input: &mut Input| {
        let files = sample.disk.files();
        let index = usize::from(input.byte()) % files.len().max(1);
        files.into_iter().nth(index)
    };
    let Some((path, mut bytes)) = pick(sample, input) else { return };
    match input.byte() % 8 {
        0 => return sample.disk.remove(&path).unwrap(),
        1 => bytes.truncate(input.below(bytes.len())),
        2 => {
            let (other, theirs) = pick(sample, input).expect("there is a file");
            sample.disk.put_file(&other, std::mem::replace(&mut bytes, theirs)).unwrap();
        }
        choice @ (3 | 4) => {
            let (_, theirs) = pick(&Sample::pick(input.byte()), input).expect("there is a file");
            let start =
                if choice == 3 { 0 } else { input.below(bytes.len().min(theirs.len()) + 1) };
            bytes.splice(start.., theirs[start..].iter().copied());
        }
        _ => input.mutate(&mut bytes),
    }
    sample.disk.put_file(&path, bytes).unwrap();
}
