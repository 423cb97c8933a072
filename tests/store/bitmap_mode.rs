use std::path::Path;
use std::sync::Mutex;

use seenlog::{Error, Mode, Options, Store};

use crate::{scratch, urls};

fn create(path: &Path, capacity: u64) -> Store {
    Options::new().mode(Mode::Bitmap).capacity(capacity).open(path).unwrap()
}

#[test]
fn the_measured_rate_agrees_with_the_reported_one_and_the_one_asked_for() {
    let (_folder, path) = scratch();
    let store = create(&path, 200_000);
    // More than a journal's worth, so that a checkpoint is reopened too.
    for keys in urls(0..200_000).chunks(5000) {
        store.insert_many(keys).unwrap();
    }
    store.close().unwrap();

    let store = Store::open(&path).unwrap();
    assert!(store.contains_many(&urls(0..200_000)).unwrap().iter().all(|&seen| seen));
    let absent = store.contains_many(&urls(200_000..1_200_000)).unwrap();
    let measured = absent.iter().filter(|&&seen| seen).count() as f64 / 1e6;
    let stats = store.stats().unwrap();
    assert_eq!(stats.mode, Mode::Bitmap);
    assert!(stats.journal_bytes < 16 * stats.keys / 2, "{stats:?}");
    // Sampling gives a deviation of 0.0001.
    assert!((measured - stats.false_positive_rate).abs() < 0.0004, "{measured}, {stats:?}");
    assert!((measured - 0.01).abs() < 0.0005, "{measured}");
}

#[test]
fn what_needs_digests_is_refused() {
    let (_folder, path) = scratch();
    let store = create(&path, 100);
    assert!(matches!(store.forget("a"), Err(Error::Unsupported { .. })));
    assert!(matches!(store.push("a"), Err(Error::Unsupported { .. })));
    assert!(matches!(store.lease(), Err(Error::Unsupported { .. })));
    assert!(store.insert("a").unwrap());
}

struct Warnings(Mutex<Vec<String>>);

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
fn it_warns_once_as_it_passes_the_rate_asked_for() {
    static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));
    log::set_logger(&WARNINGS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let (_folder, path) = scratch();
    let store =
        Options::new().mode(Mode::Bitmap).capacity(2000).overfill(true).open(&path).unwrap();
    for keys in urls(0..5000).chunks(25) {
        store.insert_many(keys).unwrap();
        let warnings = WARNINGS.0.lock().unwrap().clone();
        let ours = warnings.iter().filter(|warning| warning.contains(path.to_str().unwrap()));
        let has_passed = store.stats().unwrap().false_positive_rate > 0.01;
        assert_eq!(ours.count(), usize::from(has_passed));
    }
    assert!(store.stats().unwrap().false_positive_rate > 0.1);
}

#[test]
fn it_stops_at_three_times_the_rate_asked_for_unless_told_to_go_on() {
    let (_folder, path) = scratch();
    let (store, keys) = (create(&path, 2000), urls(0..20_000));
    let taken = keys.iter().take_while(|key| store.insert(key).is_ok()).count();
    let stats = store.stats().unwrap();
    assert!((0.03..0.031).contains(&stats.false_positive_rate), "{stats:?}");
    assert!(matches!(store.insert_many(&keys), Err(Error::Overfull { capacity: 2000, .. })));
    assert!(matches!(store.batch(&keys), Err(Error::Overfull { .. })));
    assert_eq!(store.stats().unwrap().keys, stats.keys);

    let client = Options::new().shared(true).open(&path).unwrap();
    let refusal = client.insert_digests(&client.digests(&[b"a"]));
    assert!(matches!(refusal, Err(Error::Overfull { .. })), "{refusal:?}");
    client.close().unwrap();
    store.close().unwrap();
    let reader = Store::open_read_only(&path).unwrap();
    assert!(matches!(reader.contains("a"), Err(Error::Overfull { .. })));

    let store = Options::new().overfill(true).open(&path).unwrap();
    let is_new = store.insert_many(&keys).unwrap();
    assert!(!is_new[..taken].contains(&true) && is_new[taken..].contains(&true));
}
