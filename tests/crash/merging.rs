//! A long merge of snapshots makes way for the short ones that fall due meanwhile.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use seenlog::Store;
use seenlog::internals::{CallKind, PowerCut, Step, Tuning};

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

fn snapshots(rig: &Rig) -> usize {
    rig.disk
        .files()
        .keys()
        .filter(|path| path.extension().is_some_and(|kind| kind == "snapshot"))
        .count()
}

#[test]
fn snapshots_that_come_during_a_merge_are_merged_before_it_ends_and_no_crash_loses_a_key() {
    let rig = Rig::new();
    let tuning = Tuning { table_keys: Some(EPOCH_KEYS as usize), section_marks: 8, ..rig.tuning };
    let rig = Rig { tuning, ..rig };
    let store = Arc::new(rig.open());
    fill(&store, 0..5);
    assert_eq!(snapshots(&rig), 4);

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
    assert!(store.step(Step::Merge).unwrap());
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
