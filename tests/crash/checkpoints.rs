//! When a checkpoint is due, and what closing leaves behind.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use seenlog::internals::{Step, Tuning};
use seenlog::{Push, Store};

use crate::harness::forge::{edit_manifest, manifest};
use crate::harness::scenario::STORE;
use crate::rig::Rig;

const NOW_MS: u64 = 1_800_000_000_000;
const LIFETIME_MS: u64 = 100_000;
const JOURNAL_BYTES: usize = 1 << 20;

/// Whether the next change starts a checkpoint.
fn is_due(store: &Store) -> bool {
    assert!(store.insert(store.stats().unwrap().keys.to_le_bytes()).unwrap());
    store.step(Step::Checkpoint).unwrap()
}

/// A store whose one row, of this size, has been retired.
fn drained(row_bytes: usize, reserve_limit_bytes: u64) -> (Rig, Store) {
    const HEADER_AND_URL_BYTES: usize = 73;
    let (rig, journal_limit_bytes) = (Rig::new(), JOURNAL_BYTES as u64);
    let rig =
        Rig { tuning: Tuning { journal_limit_bytes, reserve_limit_bytes, ..rig.tuning }, ..rig };
    let store = rig.open();
    store.push(Push::new("a").payload(&vec![0; row_bytes - HEADER_AND_URL_BYTES])).unwrap();
    store.complete(store.lease().unwrap().unwrap(), &[]).unwrap();
    (rig, store)
}

/// A store whose keys expire, with one that was seen at `NOW_MS`.
fn expiring(rig: &Rig, path: &str) -> Store {
    rig.clock.set_wall_ms(NOW_MS);
    let store = rig.options().expire_after(Duration::from_millis(LIFETIME_MS)).open(path).unwrap();
    store.insert("a").unwrap();
    store
}

fn reserve_bytes(rig: &Rig) -> u64 {
    rig.disk.used_bytes() - rig.disk.files().values().map(|bytes| bytes.len() as u64).sum::<u64>()
}

#[test]
fn retired_rows_are_freed_once_they_take_an_eighth_of_a_journal_or_a_256th_at_close() {
    for excess in [0, 1] {
        assert_eq!(is_due(&drained(JOURNAL_BYTES / 8 + excess, 0).1), excess == 1);
        let (rig, store) = drained(JOURNAL_BYTES / 256 + excess, 0);
        store.close().unwrap();
        assert_eq!(manifest(&rig.disk).ledger.is_some(), excess == 1);
    }
}

#[test]
fn closing_checkpoints_a_journal_that_has_changed_more_than_32768_hosts() {
    for excess in [0, 1, 2] {
        let (rig, hosts) = (Rig::new(), 0..32_768 + excess);
        let store = rig.open();
        store.push_many(&Vec::from_iter(hosts.map(|host| format!("http://h{host}/")))).unwrap();
        store.close().unwrap();
        assert_eq!(manifest(&rig.disk).runs.len(), excess.min(1));
    }
}

#[test]
fn a_checkpoint_writes_only_the_hosts_and_values_that_have_changed() {
    let rig = Rig::new();
    let rig = Rig { tuning: Tuning { journal_limit_bytes: 1, ..rig.tuning }, ..rig };
    let store = rig.open();
    let urls: Vec<_> = (0..1000).map(|host| format!("https://{host}.example/")).collect();
    store.push_many(&urls).unwrap();
    store.set_value("large", vec![0; 100_000]).unwrap();
    store.compact().unwrap();
    store.push("https://7.example/more").unwrap();
    assert!(is_due(&store));
    let files = manifest(&rig.disk);
    let [all, changed] = files.dictionaries[..] else { panic!("{files:?}") };
    assert!(all.bytes > 130_000 && changed.bytes + files.catalog.unwrap().bytes < 300, "{files:?}");
}

#[test]
fn a_checkpoint_is_due_once_the_first_key_of_the_journal_has_expired() {
    for age_ms in [LIFETIME_MS - 1, LIFETIME_MS] {
        let rig = Rig::new();
        let store = expiring(&rig, STORE);
        rig.clock.set_wall_ms(NOW_MS + age_ms);
        assert_eq!(is_due(&store), age_ms == LIFETIME_MS);
    }
}

#[test]
fn a_key_that_never_expires_makes_no_checkpoint_due() {
    let rig = Rig::new();
    let store = rig.options().expire_after(Duration::from_millis(LIFETIME_MS)).open(STORE).unwrap();
    store.pin(&["a"]).unwrap();
    assert!(!is_due(&store));
}

#[test]
fn a_stamp_more_than_four_lifetimes_ahead_is_checkpointed_at_the_next_change_or_at_close() {
    for excess_ms in [0, 1] {
        let [(_, changed), (rig, closed)] = [(); 2].map(|()| {
            let rig = Rig::new();
            let store = expiring(&rig, STORE);
            rig.clock.set_wall_ms(NOW_MS - 4 * LIFETIME_MS - excess_ms);
            (rig, store)
        });
        assert_eq!(is_due(&changed), excess_ms == 1);
        closed.close().unwrap();
        assert_eq!(manifest(&rig.disk).snapshots.len() as u64, excess_ms);
    }
}

#[test]
fn stamps_do_not_step_back_with_the_clock_after_a_checkpoint_or_a_merge() {
    for (is_merged, is_reopened) in [(false, false), (true, false), (true, true)] {
        let rig = Rig::new();
        let mut store = expiring(&rig, if is_merged { "/other" } else { STORE });
        store.compact().unwrap();
        rig.clock.set_wall_ms(NOW_MS - LIFETIME_MS / 2);
        if is_merged {
            store =
                rig.options().expire_after(Duration::from_millis(LIFETIME_MS)).open(STORE).unwrap();
            store.merge_from(&["/other"]).unwrap();
        }
        if is_reopened {
            drop(store);
            store = rig.open();
        }
        store.insert("b").unwrap();
        rig.clock.set_wall_ms(NOW_MS + LIFETIME_MS - 1);
        assert_eq!(rig.seen("ab"), "ab");
    }
}

#[test]
fn the_hosts_are_counted_once_and_stay_counted() {
    let rig = Rig::new();
    let is_counted = || manifest(&rig.disk).are_hosts_counted;
    let forget_counts = || edit_manifest(&rig.disk, |manifest| manifest.are_hosts_counted = false);
    rig.options().open("/other").unwrap().push("https://a.example/").unwrap();
    drop(rig.open());
    forget_counts();
    let store = rig.open();
    store.merge_from(&["/other"]).unwrap();
    assert!(is_counted());
    drop(store);
    forget_counts();
    drop(rig.open());
    assert!(is_counted());

    // An open that has nothing to do goes on with the same files.
    let before = manifest(&rig.disk);
    drop(rig.open());
    assert_eq!(manifest(&rig.disk), before);
}

#[test]
fn closing_fits_the_reserve_to_what_is_left() {
    let (rig, store) = drained(JOURNAL_BYTES / 10, 64 << 20);
    assert!(reserve_bytes(&rig) > JOURNAL_BYTES as u64 / 10);
    store.close().unwrap();
    assert!(reserve_bytes(&rig) < JOURNAL_BYTES as u64 / 20);
}

#[test]
fn closing_fills_a_reserve_that_had_no_room() {
    let rig = Rig::new();
    let rig = Rig { tuning: Tuning { reserve_limit_bytes: 64 << 20, ..rig.tuning }, ..rig };
    rig.disk.set_capacity(Some(4000));
    let store = rig.open();
    store.insert("a").unwrap();
    rig.disk.set_capacity(None);
    store.close().unwrap();
    assert!(reserve_bytes(&rig) >= 12 << 10);
}

#[test]
fn closing_counts_a_crash_against_the_leases_that_a_panic_has_met() {
    fn drop_in_a_panic(owned: impl Sized) {
        let work = move || {
            let _owned = owned;
            resume_unwind(Box::new(()))
        };
        let outcome: Result<(), _> = catch_unwind(AssertUnwindSafe(work));
        outcome.unwrap_err();
    }
    let endings: [fn(Store); 2] = [
        |store| {
            let _still_out = store.lease().unwrap().unwrap();
            drop_in_a_panic(store);
        },
        |store| {
            // The open batch keeps the drop from being recorded at once.
            let (lease, _batch) = (store.lease().unwrap().unwrap(), store.batch(&["b"]).unwrap());
            drop_in_a_panic(lease);
        },
    ];
    for end in endings {
        let rig = Rig::new();
        rig.open().push("https://poison.example/").unwrap();
        (0..5).for_each(|_| end(rig.open()));
        assert_eq!(rig.open().failed().unwrap().count(), 1);
    }
}
