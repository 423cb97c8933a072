//! The decision table of docs/durability.md, a test to a row.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use seenlog::internals::{Call, Checksum, FrameHeader, Step};
use seenlog::internals::{CallKind, Clock, Disk, Fault, FileName, Kind, PowerCut, Tuning};
use seenlog::{Digest, Durability, Error, Mode};

use crate::harness::forge::{self, edit, manifest, newest, path_of};
use crate::harness::scenario::STORE;
use crate::rig::{Rig, is_journal};

fn mark(key: &str) -> Vec<u8> {
    forge::mark(1, &[Digest::of(key).to_bytes()])
}

/// A closed store of `a`, whose journal goes on with frames for `b` and `c`. Returns where those
/// start. The second says that the first had been synced if `vouches`.
fn with_tail(vouches: bool) -> (Rig, FileName, [usize; 2]) {
    let rig = Rig::closed_with(&["a"]);
    let (manifest, journal) = (manifest(&rig.disk), newest(&rig.disk, Kind::Journal));
    let mut starts = [0; 2];
    edit(&rig.disk, &journal, |bytes| {
        starts[0] = bytes.len();
        bytes.extend(forge::frame(&manifest, starts[0], starts[0], &mark("b")));
        starts[1] = bytes.len();
        bytes.extend(forge::frame(&manifest, starts[1], starts[usize::from(vouches)], &mark("c")));
    });
    (rig, journal, starts)
}

#[test]
fn a_crash_at_any_call_of_creation_and_of_the_next_open_leaves_a_store_to_be_had() {
    let rig = Rig::new();
    for killed in rig.kills_during(|| drop(rig.open())) {
        let mut store = None;
        for again in killed.kills_during(|| store = Some(killed.open())) {
            again.random_cuts(8).for_each(|rig| assert!(rig.open().insert("a").unwrap()));
        }
        // Whatever the first process left unsynced, the folders too, is durable now.
        store.as_ref().unwrap().insert("b").unwrap();
        assert_eq!(killed.cut(PowerCut::LoseAll).seen("ab"), "b");
    }
}

#[test]
fn a_store_created_by_another_process_just_before_the_lock_is_kept() {
    let rig = Rig::new();
    let rival = rig.clone();
    let create = move || rival.open().insert("a").map(|_| None).unwrap();
    rig.once(|call| call.kind == CallKind::Lock, create);
    assert!(rig.open().contains("a").unwrap());
}

#[test]
fn a_store_created_by_another_process_while_we_look_is_found() {
    let rig = Rig::new();
    let rival = rig.clone();
    let create = move || rival.open().insert("a").map(|_| None).unwrap();
    rig.once(|call| call.kind == CallKind::List, create);
    assert!(rig.open().contains("a").unwrap());
}

#[test]
fn other_settings_are_refused_before_the_lock_is_made_and_again_once_it_is_held() {
    let open_otherwise = |rig: &Rig| rig.options().expire_after(Duration::from_secs(9)).open(STORE);
    let rig = Rig::closed_with(&["a"]);
    rig.disk.remove(&path_of(&FileName::Lock)).unwrap();
    let before = rig.disk.files();
    assert!(matches!(open_otherwise(&rig), Err(Error::Mismatch { .. })));
    assert!(rig.disk.files() == before);

    let rig = Rig::new();
    let rival = rig.clone();
    rig.once(
        |call| call.kind == CallKind::Lock,
        move || rival.open().close().map(|()| None).unwrap(),
    );
    assert!(matches!(open_otherwise(&rig), Err(Error::Mismatch { .. })));
}

#[test]
fn a_manifest_that_a_killed_writer_had_not_synced_is_published_again() {
    let rig = Rig::closed_with(&["a"]);
    let store = rig.open();
    for killed in rig.kills_during(|| store.compact().unwrap()) {
        let store = killed.open();
        store.insert("b").unwrap();
        assert_eq!(killed.cut(PowerCut::LoseAll).seen("ab"), "ab");
    }
}

#[test]
fn a_frame_that_claims_more_bytes_than_the_file_has_is_torn() {
    let (rig, journal, _) = with_tail(false);
    let manifest = manifest(&rig.disk);
    let checksum = Checksum::for_file(manifest.store_id, manifest.journals[0].number);
    edit(&rig.disk, &journal, |bytes| {
        let (offset, payload) = (bytes.len() as u64, mark("d"));
        let payload_sum = checksum.at(offset, &payload);
        let header = FrameHeader { payload_bytes: u32::MAX, payload_sum, synced_to: 0 };
        bytes.extend([&header.encode(checksum, offset)[..], &payload].concat());
    });
    assert_eq!(rig.seen("abcd"), "abc");
}

#[test]
fn a_checkpoint_that_a_crash_cut_short_is_taken_up_again() {
    let rig = Rig::new();
    let rig = Rig { tuning: Tuning { table_keys: Some(2), ..rig.tuning }, ..rig };
    let store = rig.open();
    store.insert_many(&["a", "b"]).unwrap();
    store.insert("c").unwrap();
    let killed = rig.killed();
    let store = killed.open();
    assert!(store.step(Step::Checkpoint).unwrap());
    assert_eq!((store.stats().unwrap().snapshots, &*killed.seen("abc")), (1, "abc"));
}

#[test]
fn a_second_writer_is_refused_and_a_dead_ones_lock_is_free() {
    let rig = Rig::new();
    let _first = rig.open();
    assert!(matches!(rig.options().open(STORE), Err(Error::Locked { pid: Some(_), .. })));
    rig.killed().open();
}

#[test]
fn data_without_a_manifest_is_damage_and_not_a_place_for_a_new_store() {
    let rig = Rig::closed_with(&["a"]);
    rig.disk.remove(&path_of(&FileName::Manifest)).unwrap();
    rig.assert_damaged(&FileName::Manifest, "missing");
}

#[test]
fn a_folder_of_other_files_is_not_a_store() {
    let rig = Rig::new();
    rig.disk.put_file(Path::new("/notes.txt"), vec![1]).unwrap();
    assert!(matches!(rig.options().open("/"), Err(Error::NotAStore { .. })));
    assert_eq!(rig.disk.files().len(), 1);
}

#[test]
fn a_file_that_the_manifest_names_must_be_there() {
    let sound = Rig::closed_with(&["a"]);
    sound.open().push("https://example.com/").unwrap();
    sound.open().compact().unwrap();
    for name in manifest(&sound.disk).names() {
        let rig = sound.killed();
        rig.disk.remove(&path_of(&name)).unwrap();
        rig.assert_damaged(&name, "missing");
    }
}

#[test]
fn a_damaged_manifest_beside_other_files_is_still_damage() {
    let rig = Rig::closed_with(&["a"]);
    rig.disk.put_file(&Path::new(STORE).join("notes.txt"), vec![1]).unwrap();
    edit(&rig.disk, &FileName::Manifest, |bytes| bytes[20] ^= 1);
    rig.assert_damaged(&FileName::Manifest, "checksum");
}

#[test]
fn a_disk_that_fails_while_the_store_is_looked_for_is_not_taken_for_damage() {
    let closed = || Rig::closed_with(&["a"]);
    type IsWanted = fn(Call) -> bool;
    let faults: [(Rig, IsWanted); 3] = [
        (Rig::new(), |call| call.kind == CallKind::List),
        (closed(), |call| call.kind == CallKind::Open),
        (closed(), |call| call.kind == CallKind::Open && is_journal(call)),
    ];
    for (rig, is_wanted) in faults {
        rig.once(is_wanted, || Some(Fault::Io));
        assert!(matches!(rig.options().open(STORE), Err(Error::Io { .. })));
    }
}

#[test]
fn our_files_that_no_manifest_names_are_swept_and_other_files_stay() {
    let rig = Rig::closed_with(&["a"]);
    let paths = ["000900.snapshot", "seenlog-x.tmp", "notes.tmp"].map(|n| Path::new(STORE).join(n));
    paths.iter().for_each(|path| rig.disk.put_file(path, vec![1]).unwrap());
    let old_journal = newest(&rig.disk, Kind::Journal);
    let its_bytes = forge::read(&rig.disk, &old_journal);
    rig.open().compact().unwrap();
    rig.disk.put_file(&path_of(&old_journal), its_bytes).unwrap();
    drop(rig.open());
    assert!(!rig.disk.files().contains_key(&path_of(&old_journal)));
    assert_eq!(paths.map(|path| rig.disk.files().contains_key(&path)), [false, false, true]);
}

#[test]
fn files_are_swept_only_once_the_manifest_that_omits_them_is_durable() {
    let rig = Rig::closed_with(&["a"]);
    let store = rig.open();
    for killed in rig.kills_during(|| store.compact().unwrap()) {
        for again in killed.kills_during(|| drop(killed.open())) {
            again.random_cuts(8).for_each(|rig| assert_eq!(rig.seen("a"), "a"));
        }
    }
}

#[test]
fn any_bad_byte_of_a_closed_journal_is_damage() {
    let sound = Rig::closed_with(&["a", "b"]);
    let journal = newest(&sound.disk, Kind::Journal);
    for offset in 0..forge::read(&sound.disk, &journal).len() {
        let [flipped, cut] = [sound.killed(), sound.killed()];
        edit(&flipped.disk, &journal, |bytes| bytes[offset] ^= 4);
        edit(&cut.disk, &journal, |bytes| bytes.truncate(offset));
        flipped.assert_damaged(&journal, "");
        cut.assert_damaged(&journal, "");
    }
}

#[test]
fn whole_frames_past_the_vouched_offset_are_kept_and_made_durable() {
    let rig = Rig::new();
    let store = rig.options().durability(Durability::Process).open(STORE).unwrap();
    store.insert("a").unwrap();
    let killed = rig.killed();
    assert_eq!(killed.cut(PowerCut::LoseAll).seen("a"), "");
    let _reopened = killed.open();
    assert_eq!(killed.cut(PowerCut::LoseAll).seen("a"), "a");
}

#[test]
fn a_long_tail_is_copied_whole_and_the_synced_frames_before_it_stay() {
    let rig = Rig::new();
    let store = rig.options().durability(Durability::Process).open(STORE).unwrap();
    store.insert("a").and_then(|_| store.sync()).unwrap();
    let keys = Vec::from_iter((0..50_000u32).map(u32::to_le_bytes));
    keys.chunks(10_000).for_each(|keys| drop(store.insert_many(keys).unwrap()));
    let killed = rig.killed();
    let _reopened = killed.open();
    assert_eq!(killed.cut(PowerCut::LoseAll).read().stats().unwrap().keys, 50_001);
}

#[test]
fn a_bad_frame_that_nothing_vouches_for_is_a_torn_tail_and_is_reported() {
    let (sound, journal, [b, c]) = with_tail(false);
    for offset in b..c {
        let rig = sound.killed();
        edit(&rig.disk, &journal, |bytes| bytes[offset] ^= 4);
        let store = rig.open();
        assert_eq!(store.stats().unwrap().dropped_bytes, 2 * (c - b) as u64);
        // Were this appended where `b` was, `c` would come back behind it.
        store.insert("d").unwrap();
        assert_eq!(rig.killed().seen("abcd"), "ad");
    }
}

#[test]
fn a_bad_frame_that_a_later_one_vouches_for_is_damage() {
    let (sound, journal, [b, c]) = with_tail(true);
    assert_eq!(sound.seen("abc"), "abc");
    for offset in b..c {
        let rig = sound.killed();
        edit(&rig.disk, &journal, |bytes| bytes[offset] ^= 4);
        rig.assert_damaged(&journal, "had been synced");
    }
}

#[test]
fn a_writers_frames_vouch_for_those_synced_before_them() {
    let rig = Rig::new();
    let store = rig.open();
    let journal = newest(&rig.disk, Kind::Journal);
    store.insert("a").unwrap();
    let end_of_a = forge::read(&rig.disk, &journal).len();
    store.insert("b").unwrap();
    let killed = rig.killed();
    edit(&killed.disk, &journal, |bytes| bytes[end_of_a - 1] ^= 4);
    killed.assert_damaged(&journal, "had been synced");
}

#[test]
fn a_tail_of_zeros_is_neither_a_frame_nor_a_loss() {
    let (rig, journal, _) = with_tail(false);
    edit(&rig.disk, &journal, |bytes| bytes.extend([0; 5000]));
    assert_eq!(rig.open().stats().unwrap().dropped_bytes, 0);
    assert_eq!(rig.seen("abc"), "abc");
}

#[test]
fn a_frame_from_another_store_journal_or_offset_is_not_a_frame() {
    for place in 0..3 {
        let (rig, journal, _) = with_tail(false);
        let mut elsewhere = manifest(&rig.disk);
        elsewhere.store_id += u128::from(place == 0);
        elsewhere.journals[0].number += u64::from(place == 1);
        edit(&rig.disk, &journal, |bytes| {
            let offset = bytes.len() + usize::from(place == 2);
            bytes.extend(forge::frame(&elsewhere, offset, 0, &mark("d")));
        });
        assert_eq!(rig.seen("abcd"), "abc");
    }
}

#[test]
fn an_empty_frame_or_one_that_vouches_for_itself_ends_the_journal() {
    for (payload, ahead) in [(Vec::new(), 0), (mark("d"), 1)] {
        let (rig, journal, _) = with_tail(false);
        let manifest = manifest(&rig.disk);
        edit(&rig.disk, &journal, |bytes| {
            bytes.extend(forge::frame(&manifest, bytes.len(), bytes.len() * ahead + 1, &payload));
            bytes.extend(forge::frame(&manifest, bytes.len(), 0, &mark("e")));
        });
        assert_eq!(rig.seen("abcde"), "abc");
    }
}

#[test]
fn a_reader_looks_again_at_a_frame_that_a_live_writer_was_still_writing() {
    let rig = Rig::new();
    let rig = Rig { tuning: Tuning { padding_bytes: 4096, ..rig.tuning }, ..rig };
    let store = Arc::new(rig.open());
    let keys: Vec<_> = (0..300u32).map(u32::to_le_bytes).collect();
    store.insert("a").unwrap();
    // The reader's one big read is cut in two, and the writer works between the halves.
    let (reads, writer) = (AtomicU32::new(0), store.clone());
    rig.disk.set_hook(move |call| {
        if call.kind == CallKind::Read && is_journal(call) {
            match reads.fetch_add(1, Ordering::Relaxed) {
                0 => return Some(Fault::Short),
                1 => drop((writer.insert_many(&keys[..200]).unwrap(), writer.insert("b").unwrap())),
                _ => {}
            }
        }
        None
    });
    assert_eq!(rig.seen("ab"), "ab");
    rig.disk.clear_hook();
}

#[test]
fn a_reader_starts_again_if_a_checkpoint_removes_its_files() {
    let rig = Rig::closed_with(&["a"]);
    let store = rig.open();
    let compact = move || store.compact().map(|()| None).unwrap();
    let has_compacted = rig.once(is_journal, compact);
    assert_eq!(rig.seen("a"), "a");
    assert!(has_compacted.load(Ordering::Relaxed));
}

#[test]
fn five_crashes_park_a_leased_entry_and_crashes_of_recovery_do_not_count() {
    let mut rig = Rig::new();
    rig.open().push("https://poison.example/").unwrap();
    for _ in 0..5 {
        let store = rig.open();
        let _lease = store.lease().unwrap().expect("it is pending again");
        let killed = rig.killed();
        let kills = killed.kills_during(|| drop(killed.open()));
        let counts =
            |rig: &Rig| rig.killed().open().stats().map(|s| (s.pending, s.failed)).unwrap();
        assert!(kills.iter().all(|rig| counts(rig) == counts(&killed)));
        rig = kills[kills.len() / 2].clone();
    }
    assert_eq!(rig.open().failed().unwrap().count(), 1);
}

#[test]
fn a_clock_that_steps_back_over_a_crash_expires_nothing_early() {
    for is_checkpointed in [false, true] {
        let rig = Rig::new();
        let store = rig.options().expire_after(Duration::from_secs(100)).open(STORE).unwrap();
        store.insert("a").unwrap();
        if is_checkpointed {
            store.compact().unwrap();
        }
        let (rig, true_ms) = (rig.cut(PowerCut::LoseAll), rig.clock.wall_ms());
        rig.clock.set_wall_ms(true_ms - 500_000);
        rig.open().insert("b").unwrap();
        rig.clock.set_wall_ms(true_ms + 99_999);
        assert_eq!(rig.seen("ab"), "ab");
        rig.clock.set_wall_ms(true_ms + 100_000);
        assert_eq!(rig.seen("ab"), "");
    }
}

#[test]
fn a_crash_while_stores_are_united_leaves_a_prefix() {
    for mode in [Mode::Exact, Mode::Bitmap] {
        let rig = Rig::new();
        let options = rig.options().mode(mode).durability(Durability::Process);
        let options = if mode == Mode::Bitmap { options.capacity(100) } else { options };
        options.open("/other").unwrap().insert_many(&["b", "c"]).unwrap();
        let store = options.open(STORE).unwrap();
        store.insert("a").unwrap();
        for killed in rig.kills_during(|| _ = store.merge_from(&["/other"]).unwrap()) {
            for rig in killed.random_cuts(8) {
                let (seen, keys) = (rig.seen("abc"), rig.read().stats().unwrap().keys);
                assert!(["", "a", "abc"].contains(&&*seen) && keys == seen.len() as u64, "{seen}");
            }
        }
        assert_eq!(rig.cut(PowerCut::LoseAll).seen("abc"), "abc");
    }
}
