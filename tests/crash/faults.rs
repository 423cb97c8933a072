//! What a store does after the disk has failed it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use seenlog::internals::{CallKind, Fault, PowerCut, Step, Tuning, backup_with};
use seenlog::{Digest, Error, Push};

use crate::harness::forge::manifest;
use crate::harness::scenario::STORE;
use crate::rig::Rig;

#[test]
fn a_failed_journal_sync_is_never_retried_and_reopening_saves_the_frame() {
    let rig = Rig::closed_with(&["a"]);
    let store = rig.open();
    rig.once(|call| call.kind == CallKind::Sync, || Some(Fault::Io));
    assert!(matches!(store.insert("b"), Err(Error::Io { .. })));
    // "Seen" would be a promise that `b` is durable.
    assert!(matches!(store.insert("b"), Err(Error::Poisoned { .. })));
    assert!(matches!(store.sync(), Err(Error::Poisoned { .. })));
    assert!(matches!(store.close(), Err(Error::Poisoned { .. })));

    assert_eq!(rig.cut(PowerCut::KeepContents).seen("ab"), "a");
    let store = rig.open();
    assert!(!store.insert("b").unwrap());
    assert_eq!(rig.cut(PowerCut::LoseAll).seen("ab"), "ab");
}

#[test]
fn an_insert_whose_sync_fails_still_answers_and_one_whose_write_fails_marks_nothing() {
    let rig = Rig::closed_with(&["a"]);
    let store = rig.open();
    for (call, answers) in [(CallKind::Write, &[][..]), (CallKind::Sync, &[false, true])] {
        store.insert(format!("{call:?}")).unwrap();
        rig.once(move |made| made.kind == call, || Some(Fault::NoSpace));
        assert_eq!(store.insert_many(&["a", "b"]).unwrap_err().answers(), answers);
    }
    assert_eq!(rig.killed().seen("ab"), "ab");
}

#[test]
fn a_failed_sync_of_the_folder_stops_all_changes() {
    for spared in 0..2 {
        let rig = Rig::closed_with(&["a"]);
        let (store, syncs) = (rig.open(), AtomicUsize::new(0));
        rig.once(
            move |call| {
                call.kind == CallKind::SyncDir && syncs.fetch_add(1, Ordering::Relaxed) == spared
            },
            || Some(Fault::Io),
        );
        store.compact().unwrap_err();
        assert!(matches!(store.insert("b"), Err(Error::Poisoned { .. })));
        drop(store);
        rig.open().insert("c").unwrap();
        rig.random_cuts(20).for_each(|rig| assert_eq!(rig.seen("abc"), "ac"));
    }
}

#[test]
fn a_failed_rename_of_the_manifest_stops_all_changes_unless_the_disk_was_full() {
    for fault in [Fault::Io, Fault::NoSpace] {
        let rig = Rig::new();
        let rig = Rig { tuning: Tuning { table_keys: Some(1), ..rig.tuning }, ..rig };
        let store = rig.open();
        store.insert("a").unwrap();
        rig.once(|call| call.kind == CallKind::Rename, move || Some(fault));
        assert!(matches!(store.insert("b"), Err(Error::Io { .. })));
        assert_eq!(matches!(store.insert("b"), Err(Error::Poisoned { .. })), fault == Fault::Io);
    }
}

#[test]
fn no_checkpoint_is_published_after_a_failed_sync() {
    let rig = Rig::new();
    let rig = Rig { tuning: Tuning { table_keys: Some(2), ..rig.tuning }, ..rig };
    let store = rig.open();
    store.insert_many(&["a", "b"]).and_then(|_| store.insert("c")).unwrap();
    rig.once(|call| call.kind == CallKind::Sync, || Some(Fault::Io));
    store.insert("d").unwrap_err();
    let before = manifest(&rig.disk);
    assert!(matches!(store.step(Step::Checkpoint), Err(Error::Poisoned { .. })));
    assert_eq!(manifest(&rig.disk), before);
}

#[test]
fn a_failed_write_cannot_come_back_in_the_place_of_a_later_one() {
    let rig = Rig::new();
    let rig = Rig { tuning: Tuning { padding_bytes: 4096, ..rig.tuning }, ..rig };
    let store = rig.open();
    store.insert("padding").unwrap();
    // The write fails short of the digest's zeros, which the padding supplies: the frame is whole.
    let [failed, second, third] = [1u128, 2, 3].map(|n| Digest::from_bytes(n.to_le_bytes()));
    let calls = AtomicUsize::new(0);
    let faults = [Fault::Short, Fault::Short, Fault::NoSpace];
    rig.disk.set_hook(move |_| faults.get(calls.fetch_add(1, Ordering::Relaxed)).copied());
    store.insert_digests(&[failed]).unwrap_err();
    assert!(!store.contains_digests(&[failed]).unwrap()[0]);
    assert!(rig.killed().read().contains_digests(&[failed]).unwrap()[0]);

    for digest in [second, third] {
        drop(store.batch_digests(&[digest]).unwrap().submit(1).unwrap());
    }
    let seen = |rig: Rig| rig.read().contains_digests(&[failed, second, third]).unwrap();
    let prefixes = [[false, false, false], [false, true, false], [false, true, true]];
    assert_eq!(
        BTreeSet::from_iter(rig.random_cuts(3000).map(seen)),
        prefixes.map(Vec::from).into()
    );
}

#[test]
fn a_full_disk_gives_a_clear_error_and_the_store_goes_on_once_there_is_room() {
    let rig = Rig::closed_with(&["a"]);
    let store = rig.open();
    rig.disk.set_capacity(Some(rig.disk.used_bytes() + 10));
    let Err(Error::Io { source, path, .. }) = store.insert("b") else { panic!("it had room") };
    assert!(source.kind() == ErrorKind::StorageFull && path.starts_with(STORE));
    store.compact().unwrap_err();
    rig.disk.set_capacity(None);
    assert_eq!(store.insert_many(&["a", "b"]).unwrap(), [false, true]);
    assert_eq!(rig.cut(PowerCut::LoseAll).seen("ab"), "ab");
}

#[test]
fn a_merge_without_room_is_put_off_before_it_writes_and_inserts_go_on() {
    let rig = Rig::new();
    let tuning = Tuning { table_keys: Some(1000), compaction_width: 2, ..rig.tuning };
    let rig = Rig { tuning, ..rig };
    let store = rig.open();
    let keys: Vec<_> = (0..2001u32).map(u32::to_le_bytes).collect();
    keys.chunks(1000).for_each(|keys| drop(store.insert_many(keys).unwrap()));
    store.step(Step::Checkpoint).unwrap();
    rig.disk.set_capacity(Some(rig.disk.used_bytes() + 5000));
    assert_eq!(rig.kills_during(|| drop(store.step(Step::Compaction).unwrap_err())).len(), 1);
    assert!(store.insert("a").unwrap());
    rig.disk.set_capacity(None);
    assert!(store.step(Step::Compaction).unwrap());
}

#[test]
fn a_merge_without_room_does_not_hold_up_smaller_ones() {
    let rig = Rig::new();
    let tuning = Tuning { table_keys: Some(1000), compaction_width: 2, ..rig.tuning };
    let tuning = Tuning { journal_limit_bytes: 1, ..tuning };
    let rig = Rig { tuning, ..rig };
    let store = rig.open();
    let keys: Vec<_> = (0..2100u32).map(u32::to_le_bytes).collect();
    let (large, small) = keys.split_at(2000);
    large.chunks(1000).for_each(|keys| drop(store.insert_many(keys).unwrap()));
    store.insert("a").unwrap();
    store.step(Step::Checkpoint).unwrap();
    rig.disk.set_capacity(Some(rig.disk.used_bytes() + 20_000));
    for key in small {
        assert!(store.insert(key).unwrap());
    }
    assert!(store.stats().unwrap().snapshots <= 12);
    assert!(store.contains_many(&keys).unwrap().iter().all(|&seen| seen));
}

#[test]
fn closing_syncs_the_journal_before_its_slow_work() {
    let rig = Rig::new();
    let tuning = Tuning { table_keys: Some(1), ..rig.tuning };
    let rig = Rig { tuning, ..rig };
    let store = rig.options().durability(seenlog::Durability::Process).open(STORE).unwrap();
    // The second insert leaves a checkpoint for the close to do.
    assert!(store.insert("a").unwrap() && store.insert("b").unwrap());
    let first_call = Arc::new(std::sync::OnceLock::new());
    let noted = first_call.clone();
    rig.disk.set_hook(move |call| {
        noted.get_or_init(|| (call.kind, call.path.extension().map(ToOwned::to_owned)));
        None
    });
    store.close().unwrap();
    assert_eq!(first_call.get(), Some(&(CallKind::Sync, Some("journal".into()))));
}

#[test]
fn a_long_file_is_synced_as_it_grows() {
    let rig = Rig::new();
    let (store, payload) = (rig.open(), vec![7; 9 << 20]);
    store.push(Push::new("https://example.com/").payload(&payload)).unwrap();
    let syncs = Arc::new(AtomicUsize::new(0));
    let counted = syncs.clone();
    rig.disk.set_hook(move |call| {
        let is_run = call.path.extension().is_some_and(|kind| kind == "run");
        counted.fetch_add(usize::from(is_run && call.kind == CallKind::Sync), Ordering::Relaxed);
        None
    });
    store.compact().unwrap();
    assert_eq!(syncs.swap(0, Ordering::Relaxed), 2);
    backup_with(Path::new(STORE), Path::new("/backup"), rig.options().setup()).unwrap();
    assert_eq!(syncs.load(Ordering::Relaxed), 2);
}
