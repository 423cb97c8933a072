//! Where pages are saved before they are completed.

use std::path::Path;

use super::page::Page;
use super::supervisor::WorkError;
use crate::store::output::{Bookmark, Tail};
use crate::{Lease, Store};

pub trait Sink: Send {
    /// Saves its part of each page. The bookmark must go into the record that completes them.
    /// Pages past the last lease belong to no entry. It may finish the parts of later sinks.
    fn save(
        &mut self,
        store: &Store,
        leases: &[Lease],
        pages: &mut [Page],
    ) -> Result<Option<Bookmark>, WorkError>;

    /// Called once the store has completed the pages that were saved last.
    fn confirm(&mut self, _store: &Store) -> Result<(), WorkError> {
        Ok(())
    }

    /// Called in place of [`Self::confirm`] if those pages have gone to other workers meanwhile.
    fn take_back(&mut self, _store: &Store) -> Result<(), WorkError> {
        Ok(())
    }

    /// Called between saves, and from time to time while there are none.
    fn tidy(&mut self) {}

    /// Called if the run ends in an error, as the last chance for bytes that only it has.
    fn rescue(&mut self, _store: &Store) {}

    /// Called at the end, if all that was saved was also completed.
    fn close(&mut self, _store: &Store) -> Result<(), WorkError> {
        Ok(())
    }
}

/// A file that gets each page's lines exactly once.
pub struct LineFile(Tail);

impl LineFile {
    pub fn open(store: &Store, path: &Path) -> crate::Result<Self> {
        Tail::open(store, path).map(Self)
    }
}

impl Sink for LineFile {
    fn save(
        &mut self,
        store: &Store,
        leases: &[Lease],
        pages: &mut [Page],
    ) -> Result<Option<Bookmark>, WorkError> {
        let lines = pages.iter().map(|page| &page.lines[..]).collect::<Vec<_>>().concat();
        let saved = leases.iter().zip(&*pages).filter(|(_, page)| !page.lines.is_empty());
        Ok(self.0.append(store, &lines, saved.map(|(lease, _)| &**lease), u64::MAX)?)
    }

    fn confirm(&mut self, _: &Store) -> Result<(), WorkError> {
        self.0.confirm();
        Ok(())
    }

    fn take_back(&mut self, store: &Store) -> Result<(), WorkError> {
        Ok(self.0.rewind(store)?)
    }

    fn rescue(&mut self, store: &Store) {
        self.0.rescue(store);
    }

    fn close(&mut self, store: &Store) -> Result<(), WorkError> {
        Ok(self.0.close(store)?)
    }
}
