use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use seenlog::{Digest, Error, Options, Push, Store};

use crate::{scratch, tiny, urls};

#[test]
fn a_prefix_longer_than_its_batch_is_refused() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let too_long = store.batch(&["d"]).unwrap().commit_prefix(2);
    assert!(matches!(too_long, Err(Error::Invalid { what: "prefix", .. })));
    assert!(!store.contains("d").unwrap());
}

#[test]
fn a_change_on_the_holders_own_thread_is_an_error_not_a_deadlock() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let batch = store.batch(&["a"]).unwrap();
    assert!(matches!(store.insert("b"), Err(Error::BatchOpen { .. })));
    assert!(matches!(store.batch(&["b"]), Err(Error::BatchOpen { .. })));
    assert!(matches!(store.push("b"), Err(Error::BatchOpen { .. })));
    assert!(matches!(store.compact(), Err(Error::BatchOpen { .. })));
    batch.commit().unwrap();
    assert!(store.insert("b").unwrap());
}

#[test]
fn another_threads_change_waits_for_the_batch() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let batch = store.batch(&["a"]).unwrap();
    let (sender, answers) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| sender.send(store.insert("a").unwrap()).unwrap());
        assert!(answers.recv_timeout(Duration::from_millis(100)).is_err());
        batch.commit().unwrap();
        assert!(!answers.recv().unwrap());
    });
}

#[test]
fn a_batch_larger_than_the_table_is_taken_whole() {
    let (_folder, path) = scratch();
    let store = tiny().open(&path).unwrap();
    for keys in [urls(0..10), urls(10..5000), urls(5000..5010)] {
        assert!(store.insert_many(&keys).unwrap().iter().all(|&new| new));
    }
    drop(store);
    let store = tiny().open(&path).unwrap();
    assert!(store.contains_many(&urls(0..5010)).unwrap().iter().all(|&seen| seen));
}

#[test]
fn a_batch_past_the_record_limit_is_refused() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let digests = vec![Digest::default(); (8 << 20) + 1];
    assert!(matches!(store.insert_digests(&digests), Err(Error::TooLarge { .. })));
    assert_eq!(store.stats().unwrap().keys, 0);
}

#[test]
fn a_key_that_comes_twice_in_one_call_changes_once() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    assert_eq!(store.insert_many(&["a", "b", "a"]).unwrap(), [true, true, false]);
    assert_eq!(store.forget_many(&["a", "a"]).unwrap(), [true, false]);
    assert_eq!(store.stats().unwrap().keys, 1);
}

#[test]
fn a_batch_that_two_threads_look_up_is_answered_in_order() {
    let (_folder, path) = scratch();
    let (store, keys) = (Store::open(&path).unwrap(), urls(0..40_000));
    let is_kept = Vec::from_iter((0..keys.len()).map(|index| index % 7 < 3));
    let kept = keys.iter().zip(&is_kept).filter_map(|(key, &is_kept)| is_kept.then_some(key));
    store.insert_many(&Vec::from_iter(kept)).unwrap();
    store.compact().unwrap();
    assert!(store.contains_many(&keys).unwrap() == is_kept);
}

#[test]
fn rows_that_are_shorter_and_longer_than_a_buffer_are_read_back_whole() {
    let (_folder, path) = scratch();
    let store = Options::new().memory(1 << 20).open(&path).unwrap();
    let payloads = [9000, 90_000, 9000].map(|bytes| vec![7; bytes]);
    for payload in &payloads {
        store.push(Push::new("https://example.com/").payload(payload).force(true)).unwrap();
    }
    store.compact().unwrap();
    assert!(store.pending().unwrap().map(|entry| entry.unwrap().payload().to_vec()).eq(payloads));
}
