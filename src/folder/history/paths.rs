//! Shorter paths to URLs that are known already.
//!
//! A shorter path gives a URL a new event, and leaves its row as it is, so the entry keeps its turn.
//! Whoever takes a row out of the queue asks here for the depth that it has now.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use foldhash::HashSet;

use super::layers::History;
use crate::error::Result;
use crate::model::key::Digest;
use crate::model::{Entry, Fields, Row, kept_links, referrer};

/// How a URL can be reached.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub depth: u32,
    pub key: Digest,
    pub via: Rc<[u8]>,
}

impl History {
    /// The entry with the depth and the referrer of the shortest path, unless it has them.
    #[inline]
    pub fn shortened(&self, entry: &Entry) -> Result<Option<Entry>> {
        match self.bounds().shortened_before {
            0 => Ok(None),
            before if entry.row().header.serial >= before => Ok(None),
            _ => self.look_up_path(entry.row()),
        }
    }

    fn look_up_path(&self, row: Row) -> Result<Option<Entry>> {
        let (old, mut bytes) = (row.fields(), Vec::new());
        let Some(found) = self.find(old.digest)? else { return Ok(None) };
        if found.depth()? >= old.depth {
            return Ok(None);
        }
        found.read(|event| {
            let Fields { depth, via, .. } = event.entry;
            Fields { depth, via, ..old }.encode(row.header.serial, row.header.queue, &mut bytes);
        })?;
        Ok(Row::parse(&bytes).map(Entry::from_row))
    }

    /// As [`Self::shortened`], for an entry that is given away.
    #[inline]
    pub fn current(&self, entry: Entry) -> Result<Entry> {
        Ok(self.shortened(&entry)?.unwrap_or(entry))
    }

    /// Those of these links that are shorter than the known paths, and all that the links kept of
    /// their pages make shorter in turn. Each comes after the one that leads to it.
    pub fn shorter_paths<'a>(
        &self,
        links: impl Iterator<Item = (Digest, u32, &'a [u8])>,
    ) -> Result<Vec<Path>> {
        let (deepest, mut open) = (self.bounds().depth, BinaryHeap::new());
        let is_shorter = |key, depth: u32| -> Result<bool> {
            let found = if depth < deepest { self.find(key)? } else { None };
            found.map_or(Ok(false), |found| Ok(depth < found.depth()?))
        };
        for (key, depth, via) in links {
            if is_shorter(key, depth)? {
                open.push(Reverse(Path { depth, key, via: via.into() }));
            }
        }
        let (mut paths, mut settled) = (Vec::new(), HashSet::default());
        while let Some(Reverse(path)) = open.pop() {
            if !settled.insert(path.key) {
                continue;
            }
            let mut follow = |url: &[u8], links: &[u8]| -> Result<()> {
                let via = Rc::<[u8]>::from(referrer(url));
                for (key, step) in kept_links(links) {
                    if let Some(depth) = step.map(|step| path.depth.saturating_add(step.into()))
                        && is_shorter(key, depth)?
                    {
                        open.push(Reverse(Path { depth, key, via: via.clone() }));
                    }
                }
                Ok(())
            };
            self.read(path.key, |event| follow(event.entry.url, event.links))?.transpose()?;
            paths.push(path);
        }
        Ok(paths)
    }
}
