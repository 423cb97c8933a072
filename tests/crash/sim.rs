//! The simulated disk is as hostile as the other tests assume, and no more.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use seenlog::internals::{Disk, DiskFile, Fault, PowerCut, SimDisk};

/// A disk with one durable file, `/a`.
fn disk_with(contents: &[u8]) -> (SimDisk, Box<dyn DiskFile>) {
    let disk = SimDisk::new();
    let file = disk.create(Path::new("/a")).unwrap();
    file.write_at(contents, 0).unwrap();
    file.sync().unwrap();
    disk.sync_dir(Path::new("/")).unwrap();
    (disk, file)
}

fn read(disk: &SimDisk, path: &str) -> Option<Vec<u8>> {
    disk.files().remove(Path::new(path))
}

fn power_cuts(disk: &SimDisk) -> impl Iterator<Item = SimDisk> {
    (0..500).map(|seed| disk.after_power_cut(PowerCut::Random(seed)))
}

#[test]
fn a_power_cut_drops_tears_zeroes_and_reorders_only_what_was_not_synced() {
    let (disk, file) = disk_with(&[1; 100]);
    file.write_at(&[2; 412], 100).unwrap();
    file.write_at(&[3; 512], 512).unwrap();
    let whole = read(&disk, "/a").unwrap();
    let outcomes: Vec<_> = power_cuts(&disk).map(|disk| read(&disk, "/a").unwrap()).collect();
    let occurs = |outcome: &dyn Fn(&[u8]) -> bool| outcomes.iter().any(|bytes| outcome(bytes));

    assert!(outcomes.iter().all(|bytes| bytes.starts_with(&[1; 100])));
    assert!(occurs(&|bytes| bytes == whole), "all landed");
    assert!(occurs(&|bytes| bytes.len() == 100), "nothing landed");
    assert!(occurs(&|bytes| bytes.len() % 512 > 100 && whole.starts_with(bytes)), "cut short");
    assert!(occurs(&|bytes| bytes.ends_with(&[0; 512])), "the length without the contents");
    assert!(
        occurs(&|bytes| bytes.ends_with(&[3; 512]) && bytes[100..512] == [0; 412]),
        "reordered"
    );
    assert!(occurs(&|bytes| bytes.iter().any(|&byte| byte > 3)), "noise");
}

#[test]
fn a_seed_gives_the_same_power_cut_each_time() {
    let (disk, file) = disk_with(b"");
    file.write_at(&[2; 5000], 0).unwrap();
    assert!(power_cuts(&disk).zip(power_cuts(&disk)).all(|(a, b)| a.files() == b.files()));
}

#[test]
fn syncing_a_file_does_not_keep_its_name_nor_a_folder_its_contents() {
    let disk = SimDisk::new();
    disk.create(Path::new("/named")).unwrap().write_at(b"lost", 0).unwrap();
    disk.sync_dir(Path::new("/")).unwrap();
    disk.create(Path::new("/synced")).unwrap().sync().unwrap();
    let after = disk.after_power_cut(PowerCut::LoseAll);
    assert_eq!((read(&after, "/named"), read(&after, "/synced")), (Some(vec![]), None));
}

#[test]
fn a_folder_is_lost_with_its_files_unless_its_parent_was_synced() {
    let disk = SimDisk::new();
    disk.create_dir(Path::new("/folder")).unwrap();
    disk.put_file(Path::new("/folder/a"), vec![1]).unwrap();
    assert!(disk.after_power_cut(PowerCut::LoseAll).files().is_empty());
    disk.sync_dir(Path::new("/")).unwrap();
    assert_eq!(disk.after_power_cut(PowerCut::LoseAll).files(), disk.files());
}

#[test]
fn a_rename_is_atomic_but_a_later_removal_may_land_without_it() {
    let (disk, _) = disk_with(b"old");
    disk.put_file(Path::new("/b"), b"new".to_vec()).unwrap();
    disk.put_file(Path::new("/c"), b"+".to_vec()).unwrap();
    disk.rename(Path::new("/b"), Path::new("/a")).unwrap();
    disk.remove(Path::new("/c")).unwrap();
    let outcomes: BTreeSet<Vec<u8>> =
        power_cuts(&disk).map(|disk| disk.files().into_values().flatten().collect()).collect();
    assert_eq!(outcomes, ["oldnew+", "oldnew", "new+", "new"].map(Vec::from).into());
}

#[test]
fn a_kill_frees_the_lock_and_leaves_unsynced_writes_unsynced() {
    let (disk, file) = disk_with(b"old");
    let _lock = disk.try_lock(Path::new("/lock")).unwrap().unwrap();
    assert!(disk.try_lock(Path::new("/lock")).unwrap().is_none());
    file.write_at(b"new", 3).unwrap();
    let killed = disk.after_kill();
    assert!(killed.try_lock(Path::new("/lock")).unwrap().is_some());
    assert_eq!(read(&killed, "/a").unwrap(), b"oldnew");
    assert_eq!(read(&killed.after_power_cut(PowerCut::LoseAll), "/a").unwrap(), b"old");
}

#[test]
fn after_a_failed_sync_the_data_reads_back_but_never_reaches_the_disk() {
    let (disk, file) = disk_with(b"a");
    file.write_at(b"b", 1).unwrap();
    disk.set_hook(|_| Some(Fault::Io));
    file.sync().unwrap_err();
    disk.clear_hook();
    file.write_at(b"c", 2).unwrap();
    file.sync().unwrap();
    assert_eq!(read(&disk, "/a").unwrap(), b"abc");
    assert!(power_cuts(&disk).all(|disk| read(&disk, "/a").unwrap() == b"a\0c"));
}

#[test]
fn a_disk_that_fills_takes_part_of_a_write_and_then_refuses() {
    let (disk, file) = disk_with(b"abc");
    disk.set_capacity(Some(5));
    assert_eq!(disk.free_bytes(Path::new("/")).unwrap(), 2);
    assert_eq!(file.write_at(b"defg", 3).unwrap(), 2);
    assert_eq!(file.write_at(b"fg", 5).unwrap_err().kind(), ErrorKind::StorageFull);
    disk.set_capacity(None);
    disk.set_hook(|_| Some(Fault::Short));
    assert_eq!(file.write_at(b"fg", 5).unwrap(), 1);
    assert_eq!(read(&disk, "/a").unwrap(), b"abcdef");
}
