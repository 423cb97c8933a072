//! Every flipped byte, every truncation and every missing file of a cleanly closed store.

use std::fmt::Debug;
use std::path::Path;

use seenlog::internals::{Checksum, Disk, Frame, Record};
use seenlog::{Digest, Error, Result};

use crate::repair::assert_repair_is_honest;
use crate::samples::Sample;
use crate::support::{Contents, World, id_of, url};

#[derive(Clone, Copy, Debug)]
enum Harm {
    Flip(usize),
    Cut(usize),
    Remove,
}

fn harm_every_file(sample: Sample, harms: impl Fn(usize) -> Vec<Harm>) {
    let (sound, contents) = (sample.world(), sample.contents(0));
    for (path, bytes) in sound.files("/store") {
        for harm in harms(bytes.len()) {
            let (world, mut bytes) = (sound.fork(), bytes.clone());
            match harm {
                Harm::Flip(offset) => bytes[offset] ^= [0x01, 0x80, 0xff][offset % 3],
                Harm::Cut(size) => bytes.truncate(size),
                Harm::Remove => {}
            }
            match harm {
                Harm::Remove => world.disk.remove(&path).unwrap(),
                _ => world.disk.put_file(&path, bytes).unwrap(),
            }
            check(&world, &path, &contents, &format!("{sample:?}, {path:?}, {harm:?}"));
        }
    }
}

fn check(world: &World, file: &Path, contents: &Contents, case: &str) {
    let before = world.files("/store");
    let report = world.verify("/store").unwrap();
    let named: Vec<_> = report.damage.iter().map(|damage| &damage.path).collect();
    assert_eq!(named, [file], "{case}");

    assert_right_or_damaged(world.read("/store").map(Some), &Some(contents.clone()), file, case);
    assert_right_or_damaged(world.backup("/store", "/copy").map(|()| true), &false, file, case);
    assert!(world.disk.list("/copy".as_ref()).is_err(), "{case}");
    let losses = assert_repair_is_honest(world, contents, case).losses;
    assert!(!losses.is_empty() && losses.iter().all(|loss| loss.damage.path == file), "{case}");
    assert!(world.files("/store") == before, "{case}");

    // A writer, which would create a store if it found none.
    let written = world.options("/store").open("/store").and_then(|store| Contents::of(&store));
    assert_right_or_damaged(written, contents, file, case);
    assert!(world.files("/store").get(file) == before.get(file), "{case}");
}

#[track_caller]
fn assert_right_or_damaged<T: PartialEq + Debug>(
    got: Result<T>,
    right: &T,
    file: &Path,
    case: &str,
) {
    match got {
        Ok(answer) => assert_eq!(&answer, right, "{case}"),
        Err(Error::Damaged { path, .. }) => assert_eq!(path, file, "{case}"),
        Err(error) => panic!("{case}: {error}"),
    }
}

fn flips(size: usize) -> Vec<Harm> {
    (0..size).map(Harm::Flip).collect()
}

fn cuts(size: usize) -> Vec<Harm> {
    (0..size).map(Harm::Cut).chain([Harm::Remove]).collect()
}

#[test]
fn every_flipped_byte_of_an_exact_store_is_caught() {
    harm_every_file(Sample::Exact, flips);
}

#[test]
fn every_flipped_byte_of_an_expiring_store_is_caught() {
    harm_every_file(Sample::Expiring, flips);
}

#[test]
fn every_flipped_byte_of_a_bitmap_store_is_caught() {
    harm_every_file(Sample::Bitmap, flips);
}

#[test]
fn every_short_or_missing_file_of_an_exact_store_is_caught() {
    harm_every_file(Sample::Exact, cuts);
}

#[test]
fn every_short_or_missing_file_of_an_expiring_store_is_caught() {
    harm_every_file(Sample::Expiring, cuts);
}

#[test]
fn every_short_or_missing_file_of_a_bitmap_store_is_caught() {
    harm_every_file(Sample::Bitmap, cuts);
}

#[test]
fn a_file_of_another_store_is_damage() {
    for sample in Sample::ALL {
        let sound = sample.world();
        sample.make(&sound, "/other", 0);
        for (theirs, bytes) in sound.files("/other") {
            let ours = Path::new("/store").join(theirs.file_name().unwrap());
            if ours.extension().is_some() {
                let world = sound.fork();
                world.disk.put_file(&ours, bytes).unwrap();
                check(&world, &ours, &sample.contents(0), &format!("{sample:?}, {ours:?}"));
            }
        }
    }
}

#[test]
fn verify_names_every_damaged_file_at_once() {
    let world = Sample::Exact.world();
    let mut harmed = [world.paths("/store", "snapshot"), world.paths("/store", "run")].concat();
    harmed[..2].iter().for_each(|path| world.disk.remove(path).unwrap());
    harmed[2..].iter().for_each(|path| world.edit(path, |bytes| bytes[0] ^= 1));
    let report = world.verify("/store").unwrap();
    let mut named: Vec<_> = report.damage.into_iter().map(|damage| damage.path).collect();
    named.sort();
    harmed.sort();
    assert_eq!(named, harmed);
}

#[test]
fn verify_counts_the_keys_that_the_checksums_pass() {
    let world = Sample::Exact.world();
    let journal = &world.paths("/store", "journal")[0];
    let number = journal.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    // No writer marks a key that is seen already.
    let mut frame = Frame::default();
    frame.push(Record::Mark { stamp: 1, digests: &[Digest::of(url(10)).to_bytes()] });
    world.edit(journal, |bytes| {
        let checksum = Checksum::for_file(id_of("/store"), number);
        bytes.extend(frame.seal(checksum, bytes.len() as u64, 0));
    });
    let cause = &world.verify("/store").unwrap().damage[0].cause;
    assert_eq!(cause, "the store should hold 61 keys, and its files hold 60");
    assert_eq!(world.repair("/store", "/new").unwrap().keys, 60);
}

#[test]
fn a_torn_tail_is_reported_and_is_no_damage() {
    let world = Sample::Exact.world();
    world.edit(&world.paths("/store", "journal")[0], |bytes| bytes.extend([7; 30]));
    let report = world.verify("/store").unwrap();
    assert_eq!((report.is_sound(), report.dropped_bytes, report.keys), (true, 30, 60));
    assert_eq!(world.repair("/store", "/new").unwrap().losses, []);
    world.backup("/store", "/copy").unwrap();
    assert_eq!(world.verify("/copy").unwrap().dropped_bytes, 0);
}
