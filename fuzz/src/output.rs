//! A killed crawl whose output file is cut or appended to, and whose page list is changed.
//!
//! The next run refuses the file, or destroys no byte of it and ends with each page's line once.
//! A list that is forged with good checksums has no right answer, but nothing may panic or hang.

use std::path::Path;
use std::sync::Arc;

use seenlog::internals::{Access, Background, Disk, Environment, SimDisk};
use seenlog::{Completion, Error, Options, OutputFile, Push, Store};
use xxhash_rust::xxh3::xxh3_64;

use crate::input::Input;

const FILE: &str = "/items";
const LIST: &str = "/.items.seenlog";
const PAGES: usize = 9;

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let disk = killed_after(1 + input.byte() % 4);
    let (mut list, choice) = (contents(&disk, LIST), input.byte());
    let is_forged = !choice.is_multiple_of(2);
    for _ in 0..choice / 64 {
        if is_forged { forge(&mut list, input) } else { input.mutate(&mut list) }
    }
    disk.put_file(Path::new(LIST), list).unwrap();

    let (file, saved) = (disk.open(Path::new(FILE), Access::Write).unwrap(), contents(&disk, FILE));
    let size = saved.len() as u64;
    match input.byte() % 4 {
        0 => drop(file.write_at(input.bytes(), size).unwrap()),
        1 => file.truncate(0).unwrap(),
        2 => file.truncate(input.below(saved.len() + 1) as u64).unwrap(),
        _ => {}
    }
    let (before, store) = (contents(&disk, FILE), open(&disk));
    let output = match OutputFile::open(&store, FILE) {
        Err(Error::Output { .. } | Error::Invalid { .. }) if is_forged => return,
        Err(Error::Output { .. }) if before.len() < saved.len() => {
            return assert!(contents(&disk, FILE) == before, "a refusal changed the file");
        }
        opened => opened.unwrap(),
    };
    // The side file sorts after the file, and has what was cut from it.
    let files = disk.files().into_iter();
    let kept = files.filter(|(path, _)| path.to_string_lossy().starts_with(FILE));
    assert!(is_forged || kept.flat_map(|(_, bytes)| bytes).eq(before), "bytes are gone");

    while save_two(&store, &output) {}
    output.close(&store).unwrap();
    let text = contents(&disk, FILE);
    let mut lines = Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n'));
    lines.sort_unstable();
    assert!(is_forged || lines == Vec::from_iter((0..PAGES).map(url).map(line)));
}

fn killed_after(appends: u8) -> SimDisk {
    let disk = SimDisk::new();
    let store = open(&disk);
    let output = OutputFile::open(&store, FILE).unwrap();
    for url in (0..PAGES).map(url) {
        store.push(Push::new(&url).payload("payload")).unwrap();
    }
    (0..appends).for_each(|_| assert!(save_two(&store, &output)));
    disk.after_kill()
}

fn open(disk: &SimDisk) -> Store {
    let disk = Arc::new(disk.clone());
    let environment = Environment { disk, background: Background::Manual, ..<_>::default() };
    Options::new().memory(1 << 20).environment(environment).open("/store").unwrap()
}

fn save_two(store: &Store, output: &OutputFile) -> bool {
    let leases = store.lease_many(2).unwrap();
    let lines = Vec::from_iter(leases.iter().map(|lease| line(lease.url())));
    let pages = leases.into_iter().zip(&lines);
    let done = pages.map(|(lease, line)| (lease, Completion::new(), &line[..]));
    !output.complete_all(store, done.collect()).unwrap().is_empty()
}

fn url(page: usize) -> String {
    format!("https://host{page}.example/")
}

/// A few of these pass the end of a block, by which the list hashes an append.
fn line(url: impl AsRef<[u8]>) -> Vec<u8> {
    [url.as_ref(), &[b'x'; 700], b"\n"].concat()
}

fn contents(disk: &SimDisk, path: &str) -> Vec<u8> {
    disk.files().remove(Path::new(path)).unwrap()
}

/// Changes the body of one frame, and makes its length and its checksum good.
fn forge(list: &mut Vec<u8>, input: &mut Input) {
    let (mut bodies, mut rest) = (Vec::new(), &list[..]);
    while let Some((length, after)) = rest.split_first_chunk() {
        let (body, after) = after[size_of::<u64>()..].split_at(u64::from_le_bytes(*length) as _);
        bodies.push(body.to_vec());
        rest = after;
    }
    let index = usize::from(input.byte()) % bodies.len();
    input.mutate(&mut bodies[index]);
    list.clear();
    for body in bodies {
        list.extend([body.len() as u64, xxh3_64(&body)].map(u64::to_le_bytes).as_flattened());
        list.extend(body);
    }
}
