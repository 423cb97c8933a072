use std::fs;
use std::path::Path;
use std::time::Duration;

use seenlog::{Error, Mode, Options, Store};

use crate::{scratch, urls};

fn contents(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut files: Vec<_> = entries
        .filter(|entry| entry.path().is_file())
        .map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap()))
        .collect();
    files.sort();
    files
}

#[test]
fn a_second_writer_is_refused_with_the_holders_pid() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let Err(Error::Locked { pid, .. }) = Store::open(&path) else { panic!("not refused") };
    assert_eq!(pid, Some(std::process::id()));
    drop(store);
    Store::open(&path).unwrap();
}

#[test]
fn a_reader_is_a_fixed_view_and_changes_nothing() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    store.insert("a").unwrap();
    let before = contents(&path);
    let reader = Store::open_read_only(&path).unwrap();
    assert!(matches!(reader.insert("b"), Err(Error::ReadOnly { .. })));
    assert!(matches!(reader.compact(), Err(Error::ReadOnly { .. })));
    assert_eq!(contents(&path), before);

    store.insert("b").unwrap();
    store.compact().unwrap();
    assert_eq!(reader.contains_many(&["a", "b"]).unwrap(), [true, false]);
}

#[test]
fn impossible_options_create_nothing() {
    let (_folder, path) = scratch();
    let bitmap = || Options::new().mode(Mode::Bitmap);
    for options in [
        bitmap(),
        bitmap().capacity(0),
        bitmap().capacity(u64::MAX),
        bitmap().capacity(10).error_rate(f64::NAN),
        bitmap().capacity(10).error_rate(1.0),
        bitmap().capacity(10).expire_after(Duration::from_secs(1)),
        Options::new().capacity(10),
        Options::new().memory(1000),
        Options::new().expire_after(Duration::ZERO),
    ] {
        assert!(matches!(options.open(&path), Err(Error::Invalid { .. })), "{options:?}");
    }
    assert!(!path.exists());
}

#[test]
fn what_is_not_a_store_is_left_alone() {
    for name in ["notes.txt", "MANIFEST"] {
        let (folder, _) = scratch();
        fs::write(folder.path().join(name), "mine").unwrap();
        fs::write(folder.path().join("setup.py"), "mine too").unwrap();
        let before = contents(folder.path());
        assert!(matches!(Store::open(folder.path()), Err(Error::NotAStore { .. })));
        assert!(matches!(Store::open(folder.path().join(name)), Err(Error::NotAStore { .. })));
        assert_eq!(contents(folder.path()), before);
    }
}

#[test]
fn opening_sweeps_our_leftovers_and_no_one_elses() {
    let (_folder, path) = scratch();
    drop(Store::open(&path).unwrap());
    let (ours, theirs) = (["seenlog-abc123.tmp", "000099.snapshot"], ["notes.tmp", "99.snapshot"]);
    ours.iter().chain(&theirs).for_each(|name| fs::write(path.join(name), "x").unwrap());
    drop(Store::open(&path).unwrap());
    assert!(ours.iter().all(|name| !path.join(name).exists()));
    assert!(theirs.iter().all(|name| path.join(name).exists()));
}

#[test]
fn a_small_store_is_small_and_stats_give_its_size() {
    let (folder, _) = scratch();
    let path = folder.path().join("missing/parents/crawl.seen");
    let store = Store::open(&path).unwrap();
    urls(0..1000).iter().for_each(|url| assert!(store.insert(url).unwrap()));
    let bytes = || -> usize {
        contents(&path)
            .iter()
            .filter(|(name, _)| name != "LOCK" && name != ".gitignore")
            .map(|(_, file)| file.len())
            .sum()
    };
    assert!(bytes() < 1 << 20);
    store.close().unwrap();
    assert_eq!(Store::open_read_only(&path).unwrap().stats().unwrap().disk_bytes, bytes() as u64);
}

#[cfg(unix)]
#[test]
fn the_manifest_is_no_more_private_than_other_files() {
    let (_folder, path) = scratch();
    drop(Store::open(&path).unwrap());
    let mode = |name| fs::metadata(path.join(name)).unwrap().permissions();
    assert_eq!(mode("MANIFEST"), mode("LOCK"));
}
