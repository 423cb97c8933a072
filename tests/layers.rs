//! Imports go one way through the layers of `src/`. See docs/design.md.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A layer may import from those before it. A name that is not here counts as its parent's.
const LAYERS: &str = "error location clock memory flags damage platform disk sim key bitmap model format \
    index dictionary history frontier waiting engine tools share fleet store output aio worker crawl lists cli internals";
/// The layers of a folder's own, which a fleet must do without.
const FOLDER_LAYERS: [&str; 8] =
    ["format", "index", "dictionary", "history", "frontier", "engine", "tools", "share"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            Vec::from_iter(path.extension().filter(|&kind| kind == "rs").map(|_| path.into()))
        }
    }
}

/// Without comments, and without unit tests, which may drive a layer through the public API.
fn code_of(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let text = text.split("\nmod tests {").next().unwrap();
    Vec::from_iter(text.lines().map(|line| line.split("//").next().unwrap())).join(" ")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The layer that a path of names lies in: that of its second name, or else of its first.
fn layer_of<'a>(names: impl Iterator<Item = &'a str>) -> &'a str {
    let names: Vec<_> = names.take(2).collect();
    let is_parent = ["folder", "model", "disk", "store", "cli"].contains(&names[0]);
    let inner = names.get(1).filter(|&&name| is_parent && words(LAYERS).any(|known| known == name));
    inner.copied().filter(|&name| name != "waiting").unwrap_or(names[0])
}

/// The layer, or the exported name, at which each path from the crate's root starts.
fn imports(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest.split(['{', ';', '(', ' ']).next().unwrap()],
    });
    paths.filter(|path| words(path).next().is_some()).map(|path| layer_of(words(path))).collect()
}

#[test]
fn each_layer_imports_only_from_those_before_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code_of(&src.join("lib.rs"));
    let mut exported_from = BTreeMap::from_iter(words(LAYERS).map(|layer| (layer, layer)));
    for export in root.split("pub use ").skip(1).map(|rest| rest.split(';').next().unwrap()) {
        let types = words(export).filter(|name| !words(LAYERS).any(|layer| layer == *name));
        exported_from.extend(types.map(|name| (name, layer_of(words(export)))));
    }
    let floor = |layer: &str| words(LAYERS).position(|known| known == layer).expect(layer);

    let mut checked = 0;
    for path in sources(&src) {
        let layer = layer_of(words(path.strip_prefix(&src).unwrap().to_str().unwrap()));
        for name in imports(&code_of(&path)).into_iter().filter(|_| layer != "lib") {
            let other = exported_from[name];
            let is_allowed = floor(other) <= floor(layer)
                && !(layer == "fleet" && FOLDER_LAYERS.contains(&other))
                // Of the store, the crawler uses only the names that the crate exports.
                && !(layer == "crawl" && name == other && floor(other) < floor("worker"));
            assert!(is_allowed, "{} imports {name}, from {other}", path.display());
            checked += 1;
        }
    }
    assert!(checked > 500, "only {checked} imports were found");
}
