use std::path::Path;

use seenlog::Error;
use seenlog::internals::{CallKind, Disk, PowerCut};

use crate::samples::Sample;
use crate::support::{World, push, url};

#[test]
fn a_backup_is_a_durable_store_with_a_life_of_its_own() {
    for sample in Sample::ALL {
        let world = sample.world();
        let before = world.files("/store");
        world.backup("/store", "/backups/monday").unwrap();
        let world = world.on(world.disk.after_power_cut(PowerCut::LoseAll));
        assert_eq!(world.read_sound("/backups/monday"), sample.contents(0));
        assert!(sample.open(&world, "/backups/monday").insert(url(100)).unwrap());
        assert!(world.files("/store") == before);
    }
}

#[test]
fn a_backup_of_an_open_store_is_cleanly_closed() {
    let world = World::full_size();
    let store = world.open("/store");
    push(&store, 0..10);
    let _leases = store.lease_many(3).unwrap();
    world.backup("/store", "/copy").unwrap();
    assert_eq!(world.read_sound("/copy").pending, Vec::from_iter(0..10));

    // Opening it finds no tail to copy, and no lease to count a crash against.
    let opened = world.fork();
    opened.open("/copy").close().unwrap();
    assert!(opened.files("/copy") == world.files("/copy"));
    // And its last byte is vouched for.
    world.edit(&world.paths("/copy", "journal")[0], |bytes| *bytes.last_mut().unwrap() ^= 1);
    assert!(!world.verify("/copy").unwrap().is_sound());
}

#[test]
fn a_copy_that_does_not_read_back_right_is_not_published() {
    let world = Sample::Exact.world();
    let (hooked, run) = (world.clone(), world.paths("/store", "run").remove(0));
    let copy = Path::new("/copy").join(run.file_name().unwrap());
    world.disk.set_hook(move |call| {
        if call.kind == CallKind::Open && call.path == copy {
            hooked.edit(&copy, |bytes| bytes[0] ^= 1);
        }
        None
    });
    assert!(matches!(world.backup("/store", "/copy"), Err(Error::Damaged { .. })));
    world.disk.clear_hook();
    assert!(world.files("/copy").is_empty());
}

#[test]
fn a_destination_that_holds_anything_is_refused_and_left_alone() {
    let world = Sample::Exact.world();
    Sample::Bitmap.make(&world, "/other", 0);
    world.disk.create_dir("/notes".as_ref()).unwrap();
    world.disk.put_file("/notes/todo.txt".as_ref(), b"keep".to_vec()).unwrap();
    let before = world.disk.files();
    for dest in ["/other", "/notes", "/notes/todo.txt", "/store", "/store/inner"] {
        for outcome in [world.backup("/store", dest), world.repair("/store", dest).map(drop)] {
            let message = outcome.unwrap_err().to_string();
            assert!(
                message.starts_with(&format!("cannot make a new store at {dest}: ")),
                "{message}"
            );
        }
    }
    assert!(world.disk.files() == before);

    world.disk.create_dir("/empty".as_ref()).unwrap();
    world.backup("/store", "/empty").unwrap();
}

#[test]
fn where_there_is_no_store_nothing_is_made() {
    let world = World::new();
    assert!(matches!(world.verify("/none"), Err(Error::NotFound { .. })));
    assert!(matches!(world.backup("/none", "/copy"), Err(Error::NotFound { .. })));
    assert!(matches!(world.repair("/none", "/new"), Err(Error::NotFound { .. })));
    assert!(world.disk.list("/".as_ref()).unwrap().is_empty());
}
