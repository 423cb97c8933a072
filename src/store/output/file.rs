use std::fmt;
use std::path::Path;

use parking_lot::Mutex;

use super::tail::Tail;
use crate::model::WriteBatch;
use crate::{Completion, Entry, Error, Lease, Result, Store};

/// A file that holds each done page's lines exactly once, and no torn line, after any crash.
///
/// The store remembers the file's length under its name, in the record that completes a page.
/// Opening cuts off what lies past that length. Unless that is the unfinished end of the last run,
/// it is kept in a side file, `NAME.kept-HASH`, and a warning is logged. Until the crawl has ended,
/// a hidden file, `.NAME.seenlog`, lists the pages that were saved. Threads can share one
/// `OutputFile`.
///
/// ```
/// use seenlog::{Completion, OutputFile, Store};
///
/// # let folder = tempfile::tempdir()?;
/// # let (path, items) = (folder.path().join("crawl.seen"), folder.path().join("items.txt"));
/// let store = Store::open(&path)?;
/// let output = OutputFile::open(&store, &items)?;
/// store.push("https://example.com/")?;
/// while let Some(lease) = store.lease_blocking()? {
///     output.complete(&store, lease, Completion::new(), b"Example Domain\n")?;
/// }
/// output.close(&store)?;
/// assert_eq!(std::fs::read(&items)?, b"Example Domain\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct OutputFile(Mutex<State>);

struct State {
    tail: Tail,
    /// Whether a call has failed, and may have left lines that the store does not know of.
    is_in_doubt: bool,
    /// A clone of an async file, or a call that was cancelled, may come after the closing.
    is_closed: bool,
}

impl OutputFile {
    /// Opens or creates the file. What it held before its first use stays, and gets a last line
    /// feed if it has none. Every later call must be given the same store.
    ///
    /// If the file was emptied or cut short before the crawl had ended, the pages that are gone
    /// become pending again. A file that is missing, another file, or open in another writer is
    /// [`Error::Output`], and is left as it is.
    pub fn open(store: &Store, path: impl AsRef<Path>) -> Result<Self> {
        let tail = Tail::open(store, path.as_ref())?;
        Ok(Self(Mutex::new(State { tail, is_in_doubt: false, is_closed: false })))
    }

    /// Appends `lines` as they are, and completes the page: both happen, or neither.
    ///
    /// Returns false, and does nothing, if the lease had timed out. The page's next attempt
    /// then writes its lines.
    ///
    /// If another program has changed the file, this and every later call fail with
    /// [`Error::Output`]. A file that was deleted or moved is put back first.
    pub fn complete(
        &self,
        store: &Store,
        lease: Lease,
        completion: Completion<'_>,
        lines: &[u8],
    ) -> Result<bool> {
        Ok(self.complete_all(store, vec![(lease, completion, lines)])?[0])
    }

    /// As [`complete`](Self::complete) for many pages, which share one sync of the file.
    pub fn complete_all(
        &self,
        store: &Store,
        pages: Vec<(Lease, Completion<'_>, &[u8])>,
    ) -> Result<Vec<bool>> {
        self.save(store, pages, WriteBatch::add_page)
    }

    /// `add` puts one page's completion into the batch.
    pub(crate) fn save<Page>(
        &self,
        store: &Store,
        pages: Vec<(Lease, Page, &[u8])>,
        add: impl Fn(&mut WriteBatch, &Entry, Page),
    ) -> Result<Vec<bool>> {
        let mut state = self.0.lock();
        if state.is_closed {
            let cause = "it has been closed: close it only after the last page".into();
            return Err(Error::Output { path: state.tail.path().into(), cause });
        }
        state.clear_doubt(store)?;
        let (mut in_time, mut leases, mut saved) = (Vec::new(), Vec::new(), Vec::new());
        let (mut batch, mut bytes) = (WriteBatch::default(), Vec::new());
        for (lease, page, lines) in pages {
            // Renewing also keeps the lease from timing out between here and the record.
            let is_in_time = store.renew(&lease)?;
            in_time.push(is_in_time);
            if is_in_time {
                bytes.extend_from_slice(lines);
                saved.extend((!lines.is_empty()).then(|| Entry::clone(&lease)));
                add(&mut batch, &lease, page);
                leases.push(lease);
            }
        }
        if leases.is_empty() {
            return Ok(in_time);
        }
        state.is_in_doubt = true;
        if let Some(bookmark) = state.tail.append(store, &bytes, saved.iter(), u64::MAX)? {
            bookmark.put_in(&mut batch);
        }
        if store.write(leases, &batch)?.is_late {
            return state.clear_doubt(store).map(|()| vec![false; in_time.len()]);
        }
        state.tail.confirm();
        state.is_in_doubt = false;
        Ok(in_time)
    }

    /// Tells the store that the file is whole. What another program appends to it after this is
    /// kept. Dropping it instead is safe, but the next `open` then moves such additions to a side
    /// file.
    pub fn close(self, store: &Store) -> Result<()> {
        self.finish(store)
    }

    pub(crate) fn finish(&self, store: &Store) -> Result<()> {
        let mut state = self.0.lock();
        if !state.is_closed {
            state.clear_doubt(store)?;
            state.tail.close(store)?;
            state.is_closed = true;
        }
        Ok(())
    }
}

impl State {
    fn clear_doubt(&mut self, store: &Store) -> Result<()> {
        if self.is_in_doubt {
            self.tail.rewind(store)?;
            self.is_in_doubt = false;
        }
        Ok(())
    }
}

impl fmt::Debug for OutputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OutputFile").field(&self.0.lock().tail.path()).finish()
    }
}
