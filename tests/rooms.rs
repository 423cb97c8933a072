//! Imports go one way through the rooms of `src/`. See docs/design.md.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A room may import from those before it.
const ROOMS: &str = "error clock memory flags damage platform disk sim key bitmap model format index \
    frontier waiting engine local store tools fleet backend output aio lists worker crawl cli internals";
/// The rooms of a folder's own, which a fleet must do without.
const FOLDER_ROOMS: [&str; 7] =
    ["format", "index", "frontier", "engine", "local", "store", "tools"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            Vec::from_iter(path.extension().filter(|&kind| kind == "rs").map(|_| path.into()))
        }
    }
}

/// Without comments, and without unit tests, which may drive a room through the public API.
fn code_of(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let text = text.split("\nmod tests {").next().unwrap();
    Vec::from_iter(text.lines().map(|line| line.split("//").next().unwrap())).join(" ")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that starts at the crate's root.
fn imports(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| words(path).next()).collect()
}

#[test]
fn each_room_imports_only_from_those_before_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code_of(&src.join("lib.rs"));
    let mut room_of = BTreeMap::from_iter(words(ROOMS).map(|room| (room, room)));
    for export in root.split("pub use ").skip(1) {
        let names = Vec::from_iter(words(export.split(';').next().unwrap()));
        room_of.extend(names.iter().map(|&name| (name, names[0])));
    }
    let floor = |room: &str| words(ROOMS).position(|known| known == room).expect(room);

    let mut checked = 0;
    for path in sources(&src) {
        let room = path.strip_prefix(&src).unwrap().iter().next().unwrap().to_str().unwrap();
        let room = room.trim_end_matches(".rs");
        for name in imports(&code_of(&path)).into_iter().filter(|_| room != "lib") {
            let other = room_of[name];
            let is_allowed =
                floor(other) <= floor(room) && !(room == "fleet" && FOLDER_ROOMS.contains(&other));
            assert!(is_allowed, "{} imports {name}, from {other}", path.display());
            checked += 1;
        }
    }
    assert!(checked > 500, "only {checked} imports were found");
}
