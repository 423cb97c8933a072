//! Merges in particular straits: behind a long one, and on a disk that is nearly full.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use seenlog::internals::{CallKind, Fault, FileName, Kind, PowerCut, Step, Tuning};
use seenlog::{Push, Store};

use crate::harness::forge::{manifest, path_of};
use crate::rig::Rig;

const EPOCH_KEYS: u32 = 20;

fn keys(epochs: Range<u32>) -> Vec<[u8; 4]> {
    (epochs.start * EPOCH_KEYS..epochs.end * EPOCH_KEYS).map(u32::to_le_bytes).collect()
}

/// Each epoch's keys fill the table, and so end the epoch before.
fn fill(store: &Store, epochs: Range<u32>) {
    for epoch in epochs {
        store.insert_many(&keys(epoch..epoch + 1)).unwrap();
        store.step(Step::Checkpoint).unwrap();
    }
}

fn files(rig: &Rig, kind: &str) -> usize {
    rig.disk.files().keys().filter(|path| path.extension().is_some_and(|own| own == kind)).count()
}

fn snapshots(rig: &Rig) -> usize {
    files(rig, "snapshot")
}

fn with_a_merge_due() -> (Rig, Arc<Store>) {
    let rig = Rig::new();
    let tuning = Tuning { table_keys: Some(EPOCH_KEYS as usize), section_marks: 8, ..rig.tuning };
    let rig = Rig { tuning, ..rig };
    let store = Arc::new(rig.open());
    fill(&store, 0..5);
    assert_eq!(snapshots(&rig), 4);
    (rig, store)
}

#[test]
fn snapshots_that_come_during_a_merge_are_merged_before_it_ends_and_no_crash_loses_a_key() {
    let (rig, store) = with_a_merge_due();
    let crashes = Arc::new(Mutex::new(Vec::new()));
    let (writer, watched, log) = (Mutex::new(Some(store.clone())), rig.clone(), crashes.clone());
    rig.disk.set_hook(move |call| {
        let writer = writer.lock().take_if(|_| call.kind == CallKind::Create);
        if let Some(store) = writer {
            // Its tombstone must outlast the short merge, to hide a key of the long one's.
            assert!(store.forget(keys(0..1)[0]).unwrap());
            fill(&store, 5..9);
            log.lock().clear();
        } else if call.kind.changes_disk() {
            log.lock().extend([watched.killed(), watched.cut(PowerCut::LoseAll)]);
        }
        None
    });
    assert!(store.step(Step::Compaction).unwrap());
    rig.disk.clear_hook();
    assert_eq!(snapshots(&rig), 2);

    let crashes = std::mem::take(&mut *crashes.lock());
    assert!(crashes.len() > 20, "{}", crashes.len());
    for store in crashes.iter().map(|crash| Arc::new(crash.open())).chain([store]) {
        let seen = store.contains_many(&keys(0..10)).unwrap();
        let expected = (0..10 * EPOCH_KEYS).map(|key| (1..9 * EPOCH_KEYS).contains(&key));
        assert_eq!(seen, Vec::from_iter(expected));
    }
}

/// As [`fill`], with an entry for each key.
fn push(store: &Store, epochs: Range<u32>) {
    for epoch in epochs {
        store.push_many(&Vec::from_iter(keys(epoch..epoch + 1).iter().map(Push::new))).unwrap();
        store.step(Step::Checkpoint).unwrap();
    }
}

fn with_three_runs() -> (Rig, Arc<Store>) {
    let rig = Rig::new();
    let table_keys = Some(EPOCH_KEYS as usize);
    let tuning = Tuning { table_keys, chunk_bytes: 500, compaction_width: 3, ..rig.tuning };
    let rig = Rig { tuning, ..rig };
    let store = Arc::new(rig.open());
    push(&store, 0..4);
    assert_eq!((files(&rig, "run"), snapshots(&rig)), (3, 3));
    (rig, store)
}

fn lease_all(store: &Store) -> Vec<[u8; 4]> {
    let leases = store.lease_many(usize::MAX).unwrap();
    leases.iter().map(|lease| lease.url().try_into().unwrap()).collect()
}

#[test]
fn files_that_come_during_a_merge_of_runs_are_merged_before_it_ends_and_no_crash_loses_an_entry() {
    let (rig, store) = with_three_runs();
    let (crashes, counts) = (Arc::new(Mutex::new(Vec::new())), Arc::new(OnceLock::new()));
    let (writer, watched, output) = (Mutex::new(Some(store.clone())), rig.clone(), OnceLock::new());
    let (log, at_end) = (crashes.clone(), counts.clone());
    rig.disk.set_hook(move |call| {
        let writer = writer.lock().take_if(|_| call.kind == CallKind::Create);
        if let Some(store) = writer {
            output.set(call.path.to_owned()).unwrap();
            store.complete_all(store.lease_many(5).unwrap()).unwrap();
            push(&store, 4..7);
            log.lock().clear();
        } else if call.kind.changes_disk() {
            log.lock().extend([watched.killed(), watched.cut(PowerCut::LoseAll)]);
        }
        if call.kind == CallKind::Sync && output.get().is_some_and(|path| path == call.path) {
            at_end.set((files(&watched, "run"), snapshots(&watched))).unwrap();
        }
        None
    });
    assert!(store.step(Step::Compaction).unwrap());
    rig.disk.clear_hook();
    // The long merge's three inputs and its output, and the three newer runs as one.
    assert_eq!(counts.get(), Some(&(5, 1)));
    assert_eq!(files(&rig, "run"), 2);

    let crashes = std::mem::take(&mut *crashes.lock());
    assert!(crashes.len() > 20, "{}", crashes.len());
    for store in crashes.iter().map(|crash| Arc::new(crash.open())).chain([store]) {
        assert_eq!(lease_all(&store), keys(0..7)[5..]);
    }
}

#[test]
fn a_merge_that_made_way_and_then_fails_leaves_the_next_best_to_be_done() {
    let (rig, store) = with_three_runs();
    // Now the first run is due to be rewritten, and all four to be merged.
    store.complete_all(store.lease_many(11).unwrap()).unwrap();
    push(&store, 4..5);
    let (writer, output) = (Mutex::new(Some(store.clone())), OnceLock::new());
    rig.disk.set_hook(move |call| {
        let writer = writer.lock().take_if(|_| call.kind == CallKind::Create);
        if let Some(store) = writer {
            output.set(call.path.to_owned()).unwrap();
            push(&store, 5..6);
        }
        let is_output = output.get().is_some_and(|path| path == call.path);
        (is_output && call.kind == CallKind::Write).then_some(Fault::NoSpace)
    });
    assert!(store.step(Step::Compaction).unwrap());
    rig.disk.clear_hook();
    assert_eq!(files(&rig, "run"), 2);
    assert_eq!(lease_all(&store), keys(0..6)[11..]);
}

#[test]
fn a_merge_of_runs_makes_way_at_once_if_snapshots_are_overdue() {
    let rig = Rig::new();
    let tuning = Tuning { table_keys: Some(EPOCH_KEYS as usize), chunk_bytes: 500, ..rig.tuning };
    let rig = Rig { tuning, ..rig };
    let store = rig.open();
    push(&store, 0..26);
    assert_eq!(snapshots(&rig), 25);
    let watched = rig.clone();
    let has_ended = rig.once(
        |call| {
            call.kind == CallKind::Sync && call.path.extension().is_some_and(|kind| kind == "run")
        },
        move || {
            assert_eq!(snapshots(&watched), 1);
            None
        },
    );
    assert!(store.step(Step::Compaction).unwrap());
    assert!(has_ended.load(Ordering::Relaxed));
}

#[test]
fn a_writer_that_outran_the_merges_goes_on_before_the_long_one_ends() {
    let (rig, store) = with_a_merge_due();
    let ((begun, has_begun), (written, is_written)) = (mpsc::channel(), mpsc::channel());
    let (output, watched, is_written) = (OnceLock::new(), rig.clone(), Mutex::new(is_written));
    rig.disk.set_hook(move |call| {
        if call.kind == CallKind::Create && output.set(call.path.to_owned()).is_ok() {
            begun.send(()).unwrap();
            // One more, and the writer must wait.
            while snapshots(&watched) <= 24 {
                thread::sleep(Duration::from_millis(1));
            }
            thread::sleep(Duration::from_millis(100));
        } else if call.kind == CallKind::Sync && output.get().is_some_and(|path| path == call.path)
        {
            is_written.lock().recv_timeout(Duration::from_secs(30)).expect("the writer went on");
        }
        None
    });
    thread::scope(|scope| {
        scope.spawn(|| store.step(Step::Compaction).unwrap());
        has_begun.recv().unwrap();
        fill(&store, 5..30);
        written.send(()).unwrap();
    });
    assert!(!store.contains_many(&keys(0..30)).unwrap().contains(&false));
}

#[test]
fn a_run_of_huge_retired_rows_is_rewritten_in_the_room_that_its_live_ones_need() {
    const HUGE_BYTES: u64 = 1 << 20;
    let (rig, payload) = (Rig::new(), vec![1; HUGE_BYTES as usize]);
    let (store, urls) = (rig.open(), keys(0..50));
    let (huge, small) = urls.split_at(12);
    for url in huge {
        store.push(Push::new(url).payload(&payload)).unwrap();
    }
    store.push_many(&Vec::from_iter(small.iter().map(Push::new))).unwrap();
    store.compact().unwrap();
    store.complete_all(store.lease_many(huge.len()).unwrap()).unwrap();
    rig.disk.set_capacity(Some(rig.disk.used_bytes() + HUGE_BYTES));
    store.close().unwrap();
    assert!(rig.disk.used_bytes() < HUGE_BYTES, "{}", rig.disk.used_bytes());
}

#[test]
fn a_damaged_input_is_read_once_and_the_files_after_it_are_still_merged() {
    let (rig, store) = with_a_merge_due();
    drop(store);
    let rig = Rig { tuning: Tuning { compaction_width: 2, ..rig.tuning }, ..rig };
    let oldest = FileName::Numbered(Kind::Snapshot, manifest(&rig.disk).snapshots[0].number);
    let store = rig.open();
    // More keys than the first snapshot has, so that it is due to be merged.
    fill(&store, 5..10);
    let (bad, reads) = (path_of(&oldest), Arc::new(AtomicUsize::new(0)));
    let counted = reads.clone();
    rig.disk.set_hook(move |call| {
        let is_bad = call.kind == CallKind::Read && call.path == bad;
        counted.fetch_add(is_bad.into(), Ordering::Relaxed);
        is_bad.then_some(Fault::Io)
    });
    while store.step(Step::Compaction).unwrap() {}
    assert!(!store.step(Step::Compaction).unwrap());
    assert_eq!((reads.load(Ordering::Relaxed), snapshots(&rig)), (1, 2));
}
