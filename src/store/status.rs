//! The calls that say what became of a URL.

use super::handle::Store;
use crate::error::Result;
use crate::model::{Entries, Status};

/// # The history
///
/// A folder keeps the last thing that became of each URL that was pushed or refused. That is in
/// the same journal as the queue, so the two agree after any crash.
///
/// ```
/// use seenlog::{Completion, Store, UrlState};
///
/// # let folder = tempfile::tempdir()?;
/// let store = Store::open(folder.path())?;
/// store.push("https://example.com/")?;
/// let page = store.lease_blocking()?.unwrap();
/// store.complete_with(page, Completion::new().links(&["https://example.com/a"]).result("200"))?;
///
/// assert_eq!(store.status("https://example.com/")?.result.unwrap(), b"200");
/// let link = store.status("https://example.com/a")?;
/// assert_eq!((link.state, link.via.unwrap()), (UrlState::Pending, b"https://example.com/".into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Store {
    /// What became of a URL, or of the entry with this key. A store without a history knows only
    /// whether it is seen.
    pub fn status(&self, url: impl AsRef<[u8]>) -> Result<Status> {
        let status = self.driver().status(self.digests(&[&url])[0])?;
        Ok(if status.time.is_some() {
            status
        } else {
            Status { url: url.as_ref().into(), ..status }
        })
    }

    /// The status of every URL that has a history, in the order in which they reached their states.
    pub fn history(&self) -> Result<Entries<Status>> {
        self.driver().history()
    }
}
