//! The folders in which a store's crawls have saved pages.

use std::path::{Path, PathBuf};

use crate::{Result, Store};

const VALUE_NAME: &str = "crawl:archives";
const MOST_PATHS: usize = 64;

/// The folder that holds the store, if that is no fleet.
fn home_of(store: &Store) -> Option<PathBuf> {
    Some(store.path().canonicalize().ok()?.parent()?.to_owned())
}

fn stored(store: &Store) -> Result<Vec<String>> {
    Ok(serde_json::from_slice(&store.value(VALUE_NAME)?.unwrap_or_default()).unwrap_or_default())
}

/// Keeps its whole path, and the one from the store, so that the store may move with it or alone.
pub fn remember_folder(store: &Store, folder: &Path) -> Result<()> {
    let whole = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let within = home_of(store).and_then(|home| whole.strip_prefix(home).ok());
    let spellings = within.into_iter().chain([&*whole]);
    let mut paths: Vec<_> = spellings.map(|path| path.to_string_lossy().into_owned()).collect();
    let older: Vec<_> = stored(store)?.into_iter().filter(|path| !paths.contains(path)).collect();
    paths.extend(older);
    paths.truncate(MOST_PATHS);
    store.set_value(VALUE_NAME, serde_json::to_vec(&paths).expect("they are strings"))
}

/// The latest first.
pub fn known_folders(store: &Store) -> Result<Vec<PathBuf>> {
    let (home, mut folders) = (home_of(store).unwrap_or_default(), Vec::new());
    for folder in stored(store)?.into_iter().map(|path| home.join(path)) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    Ok(folders)
}

/// The names of its WARC files.
pub fn archives_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let files = folder.read_dir().into_iter().flatten().flatten();
    let names = files.filter_map(|file| file.file_name().into_string().ok());
    names.filter(|name| name.ends_with(".warc.gz"))
}
