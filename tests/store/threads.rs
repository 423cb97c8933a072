use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::thread;

use seenlog::{Durability, Store};

use crate::{scratch, tiny, urls};

#[test]
fn of_threads_inserting_one_key_exactly_one_is_told_new() {
    for durability in [Durability::Sync, Durability::Process] {
        let (_folder, path) = scratch();
        let store = tiny().durability(durability).open(&path).unwrap();
        let keys = urls(0..1500);
        let winners: Vec<_> = keys.iter().map(|_| AtomicU32::new(0)).collect();
        thread::scope(|scope| {
            for batch_keys in [1, 1, 1, 2, 3, 5, 8, 40] {
                let (store, keys, winners) = (&store, &keys, &winners);
                scope.spawn(move || {
                    let answers =
                        keys.chunks(batch_keys).flat_map(|keys| store.insert_many(keys).unwrap());
                    for (is_new, winners) in answers.zip(winners) {
                        winners.fetch_add(is_new.into(), Ordering::Relaxed);
                    }
                });
            }
        });
        assert!(winners.into_iter().all(|winners| winners.into_inner() == 1));
        assert_eq!(store.stats().unwrap().keys, 1500);
    }
}

#[test]
fn readers_see_all_that_was_acknowledged_while_files_come_and_go() {
    const KEYS: u64 = 6000;
    let (_folder, path) = scratch();
    let store = tiny().open(&path).unwrap();
    let acknowledged = AtomicU64::new(0);
    let check = |reader: &dyn Fn(&[String]) -> Vec<bool>| loop {
        let keys = acknowledged.load(Ordering::Acquire);
        assert!(reader(&urls(0..keys)).iter().all(|&seen| seen), "of {keys}");
        if keys == KEYS {
            return;
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| check(&|keys| store.contains_many(keys).unwrap()));
        scope.spawn(|| {
            check(&|keys| Store::open_read_only(&path).unwrap().contains_many(keys).unwrap())
        });
        for start in (0..KEYS).step_by(20) {
            store.insert_many(&urls(start..start + 20)).unwrap();
            acknowledged.store(start + 20, Ordering::Release);
            if start % 1000 == 0 {
                store.compact().unwrap();
            }
        }
    });
}
