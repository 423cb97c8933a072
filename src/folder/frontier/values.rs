//! The named values. Those that have changed since the last checkpoint are in memory, and the rest in
//! the dictionaries, under their names.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::catalog::Catalog;
use crate::error::Result;
use crate::folder::dictionary::{Dictionaries, Item};
use crate::model::{
    FleetHash, LAST_FORGET, Page, TAGGED, Value, ValueChange, VisitTag, check_value, unpage,
};

/// What a value takes in memory beyond its name and its bytes.
const OVERHEAD_BYTES: usize = 112;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Values {
    recent: Changes,
    /// What a checkpoint is writing out.
    frozen: Arc<Changes>,
    /// It is not listed.
    pub last_forget: VisitTag,
}

#[derive(Clone, Default)]
pub struct Changes {
    /// `None` for one that is removed.
    by_name: BTreeMap<String, Option<Vec<u8>>>,
    memory_bytes: usize,
}

impl Changes {
    pub fn items(&self) -> impl ExactSizeIterator<Item = Item<'_>> {
        self.by_name
            .iter()
            .map(|(name, bytes)| Item { key: name.as_bytes(), value: bytes.as_deref() })
    }
}

impl Values {
    pub fn apply(&mut self, change @ (name, bytes): ValueChange) {
        if name == LAST_FORGET {
            let tag = bytes.and_then(<[u8]>::first_chunk);
            self.last_forget = tag.map_or(0, |&tag| u64::from_le_bytes(tag) | TAGGED);
        } else if check_value(change).is_ok() {
            let size =
                |bytes: Option<&[u8]>| OVERHEAD_BYTES + name.len() + bytes.map_or(0, <[u8]>::len);
            let old = self.recent.by_name.insert(name.to_owned(), bytes.map(<[u8]>::to_vec));
            self.recent.memory_bytes += size(bytes);
            self.recent.memory_bytes -= old.map_or(0, |old| size(old.as_deref()));
        }
    }

    pub fn recent_bytes(&self) -> usize {
        self.recent.memory_bytes
    }

    pub(super) fn frozen_bytes(&self) -> usize {
        self.frozen.memory_bytes
    }

    pub(super) fn freeze(&mut self) -> Arc<Changes> {
        self.frozen = Arc::new(std::mem::take(&mut self.recent));
        self.frozen.clone()
    }

    pub(super) fn thaw(&mut self) {
        self.frozen = Arc::default();
    }

    /// Newest first.
    fn layers(&self) -> impl Iterator<Item = &BTreeMap<String, Option<Vec<u8>>>> {
        [&self.recent.by_name, &self.frozen.by_name].into_iter()
    }
}

/// What is known of a value without reading the disk.
pub enum Lookup<'a> {
    Known(Option<Vec<u8>>),
    Among(Dictionaries, &'a str),
}

impl Lookup<'_> {
    /// It needs no lock.
    pub fn finish(self) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Known(bytes) => Ok(bytes),
            Self::Among(dictionaries, name) => {
                let mut found = None;
                dictionaries.look_up(&[name], |_, bytes| {
                    found = Some(bytes.to_vec());
                    Some(())
                })?;
                Ok(found)
            }
        }
    }
}

impl Catalog {
    pub fn value<'a>(&self, name: &'a str) -> Lookup<'a> {
        match self.values.layers().find_map(|layer| layer.get(name)) {
            Some(bytes) => Lookup::Known(bytes.clone()),
            None => Lookup::Among(self.dictionaries.clone(), name),
        }
    }

    /// The first values whose names have a prefix, and come after a name.
    pub fn page_of_values(&self, prefix: &str, mut after: String) -> Result<Page<Value, String>> {
        let mut stored = self.dictionaries.scan(prefix.max(&after).as_bytes())?;
        let (mut page, mut page_bytes) = (Vec::new(), 0);
        while page_bytes < PAGE_BYTES {
            while stored.item().is_some_and(|item| item.key <= after.as_bytes()) {
                stored.advance()?;
            }
            let start =
                if *after < *prefix { Bound::Included(prefix) } else { Bound::Excluded(&*after) };
            let unsaved = (self.values.layers())
                .filter_map(|layer| layer.range::<str, _>((start, Bound::Unbounded)).next())
                .map(|(name, bytes)| (&**name, bytes.as_deref()));
            // The keys of hosts come last, and are no text.
            let saved = stored.item().and_then(|it| Some((str::from_utf8(it.key).ok()?, it.value)));
            let next = unsaved.chain(saved).min_by_key(|&(name, _)| name);
            let Some((name, bytes)) = next.filter(|(name, _)| name.starts_with(prefix)) else {
                return Ok((page, None));
            };
            page_bytes += OVERHEAD_BYTES + name.len() + bytes.map_or(0, <[u8]>::len);
            page.extend(bytes.map(|bytes| (name.to_owned(), bytes.to_vec())));
            after = name.to_owned();
        }
        Ok((page, Some(after)))
    }

    /// By name.
    pub fn values_with(&self, prefix: &str) -> impl Iterator<Item = Result<Value>> {
        unpage(|after| self.page_of_values(prefix, after))
    }

    pub fn fleet_hashes(&self) -> Result<Vec<FleetHash>> {
        FleetHash::all_in(self.values_with(FleetHash::VALUE_PREFIX))
    }
}
