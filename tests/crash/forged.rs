//! Files whose checksums pass and whose contents are wrong: each is damage, named as such.

use seenlog::internals::{
    Access, CallKind, Disk, FileName, Kind, Manifest, Step, repair_with, verify_with,
};
use seenlog::{Error, Mode, Normalization};

use crate::harness::forge::{self, Sealed, edit, edit_manifest, edit_sealed, manifest, newest};
use crate::harness::scenario::STORE;
use crate::rig::{Rig, assert_damage};

const URLS: [&str; 3] = ["https://a.example/1", "https://a.example/2", "https://a.example/3"];

/// A closed store with a file of each kind that its mode has.
fn compacted(mode: Mode) -> Rig {
    let rig = Rig::new();
    let options = rig.options().mode(mode);
    let options = if mode == Mode::Bitmap { options.capacity(100) } else { options };
    let store = options.open(STORE).unwrap();
    for url in URLS {
        if mode == Mode::Bitmap { store.insert(url) } else { store.push(url) }.unwrap();
    }
    store.compact().unwrap();
    store.insert("last").unwrap();
    rig
}

fn forged(kind: Kind, change: impl FnOnce(&mut Sealed)) -> (Rig, FileName) {
    let rig = compacted(if kind == Kind::Bitmaps { Mode::Bitmap } else { Mode::Exact });
    let name = newest(&rig.disk, kind);
    edit_sealed(&rig.disk, &name, change);
    (rig, name)
}

#[test]
fn forging_nothing_changes_nothing() {
    for kind in [Kind::Snapshot, Kind::Run, Kind::Ledger] {
        let (rig, _) = forged(kind, |_| {});
        forge::edit_header(&rig.disk, &FileName::Manifest, |_| {});
        assert!(rig.disk.files() == compacted(Mode::Exact).disk.files());
    }
}

#[test]
fn an_impossible_manifest_is_damage() {
    let changes: [fn(&mut Manifest); 6] = [
        |manifest| manifest.runs.push(manifest.runs[0]),
        |manifest| manifest.next_number = 2,
        |manifest| manifest.next_number = manifest.files().map(|(_, it)| it.number).max().unwrap(),
        |manifest| manifest.keys = 1 << 62,
        |manifest| manifest.frozen_journals = manifest.journals.len(),
        |manifest| manifest.bitmaps = manifest.ledger.take(),
    ];
    for change in changes {
        let rig = compacted(Mode::Exact);
        edit_manifest(&rig.disk, change);
        rig.assert_damaged(&FileName::Manifest, "impossible");
    }
    let changes: [fn(&mut Manifest); 4] = [
        |manifest| manifest.settings.sizing.as_mut().unwrap().lane_words = 0,
        |manifest| manifest.snapshots.extend(manifest.bitmaps.take()),
        |manifest| manifest.runs.extend(manifest.bitmaps.take()),
        |manifest| manifest.ledger = manifest.bitmaps.take(),
    ];
    for change in changes {
        let rig = compacted(Mode::Bitmap);
        edit_manifest(&rig.disk, change);
        rig.assert_damaged(&FileName::Manifest, "impossible");
    }
}

#[test]
fn a_manifest_is_checked_for_magic_checksum_version_and_length() {
    let damage = |change: &dyn Fn(&Rig), cause| {
        let rig = compacted(Mode::Exact);
        change(&rig);
        rig.assert_damaged(&FileName::Manifest, cause);
    };
    for (offset, cause) in [(0, "magic"), (8, "version"), (16, "checksum")] {
        damage(&|rig| edit(&rig.disk, &FileName::Manifest, |bytes| bytes[offset] ^= 2), cause);
    }
    damage(&|rig| forge::edit_header(&rig.disk, &FileName::Manifest, |v| v.push(0)), "malformed");
    damage(&|rig| edit(&rig.disk, &FileName::Manifest, |bytes| bytes.push(0)), "checksum");

    let rig = compacted(Mode::Exact);
    edit(&rig.disk, &FileName::Manifest, |bytes| *bytes = b"seenlogM\x04\0\0\0and more".to_vec());
    assert!(matches!(rig.options().open(STORE), Err(Error::NewerFormat { found: 4, .. })));
}

#[test]
fn a_journal_of_another_store_or_length_is_damage() {
    let rig = compacted(Mode::Exact);
    let journal = newest(&rig.disk, Kind::Journal);
    for field in 0..2 {
        let rig = rig.killed();
        forge::edit_header(&rig.disk, &journal, |header| header[field] ^= 16);
        rig.assert_damaged(&journal, "another store");
    }
    edit_manifest(&rig.disk, |manifest| manifest.journals[0].bytes -= 1);
    rig.assert_damaged(&journal, "no frame ends");
}

#[test]
fn a_record_that_no_writer_would_write_is_damage() {
    let enqueue = |row: &[u8]| [&[2][..], &(row.len() as u32).to_le_bytes(), row].concat();
    let row = |serial: u64| enqueue(&[&serial.to_le_bytes()[..], &[0; 64]].concat());
    let records = [
        (Mode::Exact, vec![99], "malformed"),
        (Mode::Exact, enqueue(b"too short for a row"), "does not fit"),
        (Mode::Exact, enqueue(&[&[9][..], &[0; 71], b"left over"].concat()), "does not fit"),
        // Serial numbers that are in use, going backwards, and about to overflow.
        (Mode::Exact, row(0), "does not fit"),
        (Mode::Exact, [row(9), row(8)].concat(), "does not fit"),
        (Mode::Exact, row(u64::MAX), "does not fit"),
        (Mode::Bitmap, row(0), "does not fit"),
        (Mode::Bitmap, forge::mark(0, &[[1; 16]]), "does not fit"),
    ];
    for (mode, record, cause) in records {
        let rig = compacted(mode);
        let (manifest, journal) = (manifest(&rig.disk), newest(&rig.disk, Kind::Journal));
        edit(&rig.disk, &journal, |bytes| {
            bytes.extend(forge::frame(&manifest, bytes.len(), 0, &record))
        });
        rig.assert_damaged(&journal, cause);
    }
}

#[test]
fn a_sealed_file_of_another_store_name_or_length_is_damage() {
    let changes: [(fn(&mut Sealed), _); 3] = [
        (|file| file.store_id += 1, "another store"),
        (|file| file.number += 1, "renamed"),
        (|file| file.claimed_body_bytes = Some(1), "misstates"),
    ];
    for kind in [Kind::Snapshot, Kind::Bitmaps, Kind::Run, Kind::Ledger, Kind::Dictionary] {
        for (change, cause) in changes {
            let (rig, name) = forged(kind, change);
            rig.assert_damaged(&name, cause);
        }
        let (rig, name) = forged(kind, |_| {});
        edit(&rig.disk, &name, |bytes| bytes.last_chunk_mut::<4>().unwrap().fill(255));
        rig.assert_damaged(&name, "longer than the file");
        edit(&rig.disk, &name, |bytes| bytes.push(0));
        rig.assert_damaged(&name, "bytes long");
    }
}

#[test]
fn a_body_that_its_footer_does_not_describe_is_damage() {
    let causes = [
        (Kind::Snapshot, "sections do not fit"),
        (Kind::Bitmaps, "not of the store's size"),
        (Kind::Run, "chunks do not fit"),
        (Kind::Ledger, "malformed"),
        (Kind::Dictionary, "items do not fit"),
    ];
    for (kind, cause) in causes {
        let (rig, name) = forged(kind, |file| file.body.truncate(file.body.len() - 1));
        rig.assert_damaged(&name, cause);
    }
}

#[test]
fn an_impossible_footer_is_damage() {
    type Change = fn(&mut Sealed);
    let changes: [(Kind, Change, &str); 7] = [
        // No section, more tombstones than keys, no chunk.
        (Kind::Snapshot, |file| (file.body, file.contents) = (vec![], vec![1, 0, 1, 0]), "fit"),
        (Kind::Snapshot, |file| file.contents[1] = 4, "fit"),
        (Kind::Run, |file| (file.body, file.contents) = (vec![], vec![0; 7]), "fit"),
        // The next serial number is below a live one, or about to overflow.
        (Kind::Ledger, |file| file.contents[0] = 0, "malformed"),
        (Kind::Ledger, |file| file.contents = [&[253; 9][..], &[0, 0]].concat(), "malformed"),
        // A row that is not live is leased, or failed.
        (Kind::Ledger, |file| file.contents = vec![3, 1, 9, 2, 0], "malformed"),
        (Kind::Ledger, |file| file.body.rotate_right(8), "malformed"),
    ];
    for (kind, change, cause) in changes {
        let (rig, name) = forged(kind, change);
        rig.assert_damaged(&name, cause);
    }
}

#[test]
fn a_file_that_is_cut_while_it_is_being_opened_is_damage() {
    let (rig, name) = forged(Kind::Snapshot, |_| {});
    let file = rig.disk.open(&forge::path_of(&name), Access::Write).unwrap();
    rig.once(
        |call| call.kind == CallKind::Map && call.path.extension().unwrap() == "snapshot",
        move || file.truncate(1).map(|()| None).unwrap(),
    );
    assert_damage(rig.options().open(STORE), &name, "ends too soon");
}

#[test]
fn newer_normalising_rules_are_refused_by_name() {
    let rig = Rig::new();
    rig.options().normalize(Normalization::new()).open(STORE).unwrap();
    forge::edit_header(&rig.disk, &FileName::Manifest, |value| {
        // The key scheme is followed by "there are rules", and by their version.
        let scheme = value.windows(3).position(|bytes| bytes == b"url").unwrap();
        value[scheme + 4] += 1;
    });
    let outcome = rig.options().open(STORE);
    assert!(matches!(outcome, Err(Error::NewerFormat { what: "normalising rules", .. })));
}

#[test]
fn a_bad_page_is_damage_once_it_is_needed() {
    let flipped = |kind| {
        let (rig, name) = forged(kind, |_| {});
        edit(&rig.disk, &name, |bytes| bytes[40] ^= 1);
        (rig, name)
    };
    let (rig, name) = flipped(Kind::Snapshot);
    assert_damage(rig.read().contains(URLS[0]), &name, "checksum");
    let (rig, name) = flipped(Kind::Run);
    assert_damage(rig.read().pending().unwrap().next().unwrap(), &name, "checksum");
    assert_damage(rig.open().lease(), &name, "checksum");
    let (rig, name) = flipped(Kind::Bitmaps);
    rig.assert_damaged(&name, "checksum");
}

#[test]
fn keys_out_of_order_stop_a_merge() {
    let (rig, name) = forged(Kind::Snapshot, |file| file.body[64..].rotate_left(16));
    assert_damage(rig.open().compact(), &name, "out of order");
    // An empty section is put before the one that holds all the keys.
    let sections = |file: &mut Sealed| file.contents = vec![1, 0, 1, 2, 0, 0, 0, 0, 3, 0];
    let (rig, name) = forged(Kind::Snapshot, sections);
    assert_damage(rig.open().compact(), &name, "out of order");
}

#[test]
fn a_row_that_overruns_its_chunk_or_is_in_the_wrong_queue_is_damage() {
    let (rig, name) = forged(Kind::Run, |file| file.body[33] = 8);
    assert_damage(rig.read().pending().unwrap().next().unwrap(), &name, "malformed");
    assert_damage(rig.open().lease(), &name, "malformed");
    let (rig, name) = forged(Kind::Run, |file| file.body[8] ^= 1);
    assert_damage(rig.open().lease(), &name, "malformed");
}

#[test]
fn a_footer_that_miscounts_its_stamps_fails_verification() {
    for field in [1, 2] {
        let (rig, name) = forged(Kind::Snapshot, |file| file.contents[field] += 1);
        let report = verify_with(STORE.as_ref(), rig.options().setup()).unwrap();
        assert_eq!(report.damage[0].path, forge::path_of(&name));
    }
}

#[test]
fn a_wrong_fence_filter_best_head_or_total_fails_verification() {
    type Change = fn(&mut Sealed);
    let changes: [(Kind, Change, &str); 5] = [
        (Kind::Dictionary, |file| *file.body.last_mut().unwrap() = 1, "fences disagree"),
        // It has one fence.
        (Kind::Dictionary, |file| *file.body.iter_mut().nth_back(16).unwrap() ^= 1, "filter dis"),
        (Kind::Run, |file| *file.contents.last_mut().unwrap() += 1, "malformed"),
        // The totals follow the kind of change.
        (Kind::Catalog, |file| file.body[1] += 1, "2 hosts"),
        (Kind::Catalog, |file| file.body[2] += 1, "1 pages done"),
    ];
    for (kind, change, cause) in changes {
        let (rig, _) = forged(kind, change);
        let report = verify_with(STORE.as_ref(), rig.options().setup()).unwrap();
        assert!(report.damage[0].cause.contains(cause), "{report:?}");
    }
}

#[test]
fn rows_that_share_a_serial_number_are_damage_and_are_not_rewritten_without_end() {
    let (rig, name) = forged(Kind::Run, |file| {
        let row_bytes = 72 + URLS[0].len();
        (0..URLS.len()).for_each(|row| file.body[row * row_bytes] = 0);
        // The last serial number of the run.
        file.contents[1] = 0;
    });
    assert_damage(rig.open().step(Step::Compaction), &name, "malformed");
}

#[test]
fn a_frontier_that_has_no_serial_numbers_left_refuses_new_rows() {
    let last = [&[253][..], &(1u64 << 62).to_le_bytes(), &[0, 0]].concat();
    let (rig, _) = forged(Kind::Ledger, |file| file.contents = last);
    let store = rig.open();
    assert!(matches!(store.push("https://a.example/4"), Err(Error::Damaged { .. })));
    let lease = store.lease().unwrap().unwrap();
    assert!(matches!(store.fail(lease, "it failed"), Err(Error::Damaged { .. })));
    assert!(!store.contains("https://a.example/4").unwrap());
    assert_eq!(store.pending().unwrap().count(), URLS.len());
}

#[test]
fn a_repair_without_manifest_or_ledger_does_not_vouch_for_the_frontier() {
    let rig = compacted(Mode::Exact);
    let [ledger, run] = [Kind::Ledger, Kind::Run].map(|kind| newest(&rig.disk, kind));
    rig.disk.remove(&forge::path_of(&run)).unwrap();
    for name in [ledger, FileName::Manifest] {
        edit(&rig.disk, &name, |bytes| bytes[0] ^= 1);
    }
    let report = repair_with(STORE.as_ref(), "/repaired".as_ref(), rig.options().setup()).unwrap();
    assert!(report.has_untraced_entries, "{report:?}");
}
