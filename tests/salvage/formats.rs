//! Stores as each format wrote them, and stores of a format yet to come.

use std::fs;
use std::path::{Path, PathBuf};

use seenlog::Error;
use seenlog::internals::{Disk, Version};

use crate::samples::Sample;
use crate::steering;
use crate::support::{DAY, World, drain, url};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A world with a copy of a fixture at `/store`.
pub fn world_with(name: &str) -> World {
    let world = World::full_size();
    world.disk.create_dir("/store".as_ref()).unwrap();
    for entry in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
        let path = Path::new("/store").join(entry.file_name());
        world.disk.put_file(&path, fs::read(entry.path()).unwrap()).unwrap();
    }
    ["/", "/store"]
        .into_iter()
        .for_each(|dir| world.disk.open_dir(dir.as_ref()).unwrap().sync().unwrap());
    world
}

fn name_of(sample: Sample, format: u32) -> String {
    format!("format-{format}/{sample:?}").to_lowercase()
}

/// On the day that the fixture was closed.
fn world_with_format(sample: Sample, format: u32) -> World {
    let world = world_with(&name_of(sample, format));
    world.clock.advance(10 * DAY);
    world
}

fn world_with_fixture(sample: Sample) -> World {
    world_with_format(sample, 1)
}

#[test]
#[ignore = "writes the fixtures of a new format; see tests/fixtures/README.md"]
fn write_fixtures() {
    let format = Version::LATEST as u32;
    let samples = Sample::ALL.map(|sample| (name_of(sample, format), sample.world()));
    for (name, world) in
        samples.into_iter().chain([(format!("format-{format}/steered"), steering::killed_world())])
    {
        fs::create_dir_all(fixture(&name).parent().unwrap()).unwrap();
        fs::create_dir(fixture(&name)).expect("fixtures are written once");
        for (path, bytes) in world.files("/store") {
            fs::write(fixture(&name).join(path.file_name().unwrap()), bytes).unwrap();
        }
    }
}

#[test]
fn a_store_of_format_2_or_3_keeps_its_hosts_rules_revisits_and_values() {
    steering::assert_whole(&world_with("format-2/steered"), "/store");
    steering::assert_whole(&world_with("format-3/steered"), "/store");
}

#[test]
fn a_revisit_without_a_tag_is_no_first_visit_and_keeps_its_id_in_a_merge() {
    let world = world_with("format-2/steered");
    let later_visits = |store: &seenlog::Store| -> Vec<_> {
        let revisits = store.revisits().unwrap().map(Result::unwrap);
        let later = revisits.filter(|it| it.visit_id().to_string() != it.digest().to_string());
        later.map(|entry| entry.visit_id()).collect()
    };
    let ids = later_visits(&world.open("/store"));
    assert!(!ids.is_empty());
    let merged = seenlog::internals::open_to_merge(
        "/merged".as_ref(),
        &["/store"],
        &world.options("/merged"),
    )
    .unwrap();
    merged.merge_from(&["/store"]).unwrap();
    assert_eq!(later_visits(&merged), ids);
}

#[test]
fn stores_of_each_format_open_answer_and_take_changes() {
    for (sample, format) in
        Sample::ALL.into_iter().flat_map(|sample| [(sample, 1), (sample, 2), (sample, 3)])
    {
        let (world, mut expected) = (world_with_format(sample, format), sample.contents(0));
        assert_eq!(world.read_sound("/store"), expected, "{sample:?}");
        let store = sample.open(&world, "/store");
        assert_eq!(store.stats().unwrap().key_scheme, "url");
        assert!(store.insert(url(100)).unwrap());
        store.compact().unwrap();
        store.close().unwrap();
        expected.seen.insert(100);
        assert_eq!(world.read_sound("/store"), expected, "{sample:?}");
    }
}

#[test]
fn a_format_1_frontier_goes_on_where_it_stopped() {
    let world = world_with_fixture(Sample::Exact);
    let store = world.options("/store").per_host(1).open("/store").unwrap();
    let reasons = store.failed().unwrap().map(|entry| entry.unwrap().reason().unwrap().to_owned());
    assert_eq!(Vec::from_iter(reasons), ["status 404", "status 500"]);
    // A new entry joins its host's old queue, and so waits its turn.
    assert!(store.push(url(100)).unwrap());
    assert_eq!(drain(&store), [100, 27, 28, 29, 31]);
}

#[test]
fn format_1_keys_are_normalised_and_expire_as_they_were_set_to() {
    let world = world_with_fixture(Sample::Expiring);
    let store = world.open("/store");
    assert!(store.contains("HTTPS://Host0.example:443/a/../10?utm_source=x#top").unwrap());
    world.clock.advance(21 * DAY);
    assert_eq!(world.read("/store").unwrap().seen, (20..66).collect());
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_alone() {
    let world = world_with_fixture(Sample::Exact);
    let target = world.open("/target");
    world.edit("/store/MANIFEST".as_ref(), |bytes| {
        bytes.truncate(bytes.len() - 4);
        bytes[8] = 4;
        bytes.extend(crc32fast::hash(bytes).to_le_bytes());
    });
    let before = world.disk.files();
    for error in [
        world.options("/store").open("/store").unwrap_err(),
        world.read("/store").unwrap_err(),
        world.verify("/store").unwrap_err(),
        world.backup("/store", "/new").unwrap_err(),
        world.repair("/store", "/new").unwrap_err(),
        target.merge_from(&["/store"]).unwrap_err(),
    ] {
        assert!(matches!(error, Error::NewerFormat { found: 4, supported: 3, .. }), "{error}");
        let start = format!("/store{}MANIFEST has format version 4", std::path::MAIN_SEPARATOR);
        assert!(error.to_string().starts_with(&start), "{error}");
    }
    assert!(world.disk.files() == before);
}
