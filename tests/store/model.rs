use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use seenlog::internals::{Background, Environment, SimClock, Step, Tuning};
use seenlog::{Digest, Durability, Options, Store};

use crate::{scratch, tiny, urls};

#[test]
fn random_operations_agree_with_a_hash_set() {
    for seed in 0..6 {
        let (_folder, path) = scratch();
        let options = tiny().durability(Durability::Process);
        let (mut random, keys) = (fastrand::Rng::with_seed(seed), urls(0..900));
        let mut store = options.open(&path).unwrap();
        let mut model = HashSet::new();
        for step in 0..300 {
            let count = random.usize(0..70);
            let batch: Vec<_> = (0..count).map(|_| random.choice(&keys).unwrap()).collect();
            let context = format!("seed {seed}, step {step}");
            match random.u32(0..100) {
                0..60 => {
                    let expected: Vec<_> = batch.iter().map(|&key| model.insert(key)).collect();
                    assert_eq!(store.insert_many(&batch).unwrap(), expected, "{context}");
                }
                60..90 => {
                    let expected: Vec<_> = batch.iter().map(|&key| model.remove(key)).collect();
                    assert_eq!(store.forget_many(&batch).unwrap(), expected, "{context}");
                }
                90..93 => store.compact().unwrap(),
                _ => {
                    store.close().unwrap();
                    store = options.open(&path).unwrap();
                }
            }
            let expected: Vec<_> = keys.iter().map(|key| model.contains(key)).collect();
            assert_eq!(store.contains_many(&keys).unwrap(), expected, "{context}");
            assert_eq!(store.stats().unwrap().keys, model.len() as u64, "{context}");
        }
    }
}

#[test]
fn a_small_budget_errs_neither_way_through_many_checkpoints() {
    let (_folder, path) = scratch();
    let store = Options::new().memory(1 << 20).open(&path).unwrap();
    for start in (0..600_000).step_by(10_000) {
        assert!(store.insert_many(&urls(start..start + 10_000)).unwrap().iter().all(|&new| new));
    }
    store.close().unwrap();

    let store = Store::open(&path).unwrap();
    assert!(store.stats().unwrap().snapshots > 1);
    for _ in 0..2 {
        let seen = store.contains_many(&urls(0..1_200_000)).unwrap();
        assert!(seen.iter().enumerate().all(|(number, &seen)| seen == (number < 600_000)));
        store.compact().unwrap();
    }
    let stats = store.stats().unwrap();
    assert_eq!((stats.keys, stats.snapshots), (600_000, 1));
    assert!(stats.disk_bytes <= 20 * stats.keys, "{stats:?}");
    assert!(2 * stats.bitmap_bytes <= 5 * stats.keys, "{stats:?}");
}

#[test]
fn keys_are_bytes_and_are_never_trimmed() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let keys: [&[u8]; 6] = [b"a", b"a ", b" a", b"a\n", b"", b"\xff\0"];
    assert_eq!(store.insert_many(&keys).unwrap(), [true; 6]);
    assert!(keys.iter().all(|key| store.contains_digests(&[Digest::of(key)]).unwrap()[0]));
}

#[test]
fn compacting_returns_the_space_of_forgotten_keys() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    store.insert_many(&urls(0..100_000)).unwrap();
    store.compact().unwrap();
    store.forget_many(&urls(10_000..100_000)).unwrap();
    store.compact().unwrap();
    let stats = store.stats().unwrap();
    assert_eq!(stats.keys, 10_000);
    assert!(stats.disk_bytes <= 20 * stats.keys, "{stats:?}");
}

#[test]
fn a_forgotten_mark_stays_hidden_when_an_earlier_one_merged_in_expires() {
    let (folder, path) = scratch();
    let (other, clock) = (folder.path().join("other"), Arc::new(SimClock::at(1_000_000)));
    let options = Options::new().expire_after(Duration::from_secs(100)).environment(Environment {
        clock: clock.clone(),
        background: Background::Manual,
        tuning: Tuning { compaction_width: 2, ..Tuning::default() },
        ..Environment::default()
    });
    options.open(&other).unwrap().insert("key").unwrap();
    clock.advance(Duration::from_secs(50));
    let store = options.open(&path).unwrap();
    store.insert_many(&urls(0..100)).unwrap();
    store.insert("key").unwrap();
    store.compact().unwrap();
    store.forget("key").unwrap();
    store.merge_from(&[other]).unwrap();
    assert!(store.contains("key").unwrap());

    clock.advance(Duration::from_secs(51));
    while store.step(Step::Compaction).unwrap() {}
    assert!(!store.contains("key").unwrap());
}
