//! The calls that say what became of a URL.

use super::handle::Store;
use crate::error::{Error, Result};
use crate::model::{Entries, Status, UrlState};

/// # The history
///
/// A store keeps the last thing that became of each URL that was pushed or refused. That is in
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

    /// The status of every URL that has a history. A folder gives them in the order in which they
    /// last changed, and a fleet in none.
    pub fn history(&self) -> Result<Entries<Status>> {
        self.history_of(None)
    }

    /// False for a store that was created [without a history](crate::Options::history), or in bitmap
    /// mode.
    pub fn keeps_history(&self) -> bool {
        self.driver().keeps_history()
    }

    /// Pushes again those URLs that match, of all that are done, dropped or refused, and returns
    /// how many were queued. Each is as it was first pushed, with its depth and its payload, and the
    /// rules hold for it. A crash may leave only some queued.
    ///
    /// ```
    /// # use seenlog::{Store, UrlState};
    /// # let folder = tempfile::tempdir()?;
    /// # let store = Store::open(folder.path())?;
    /// store.push_again(UrlState::Done, |page| page.result.as_deref() == Some(b"404"))?;
    /// store.push_again(UrlState::Refused, |link| link.reason.as_deref() == Some("scope"))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Of a URL that is done or dropped, the history keeps no payload of more than 16 KiB. Such a
    /// URL is left out, with a warning.
    pub fn push_again(
        &self,
        state: UrlState,
        mut matches: impl FnMut(&Status) -> bool,
    ) -> Result<u64> {
        if !matches!(state, UrlState::Done | UrlState::Dropped | UrlState::Refused) {
            let cause = format!("it is {state}; name done, dropped or refused");
            return Err(Error::invalid("state", cause));
        }
        let statuses = self.history_of(Some(state))?;
        let mut chosen = statuses.filter(|it| it.as_ref().map_or(true, &mut matches));
        let (mut queued, mut left_out) = (0, 0);
        while let group = Status::next_group(&mut chosen)?
            && !group.is_empty()
        {
            let pushes = group.iter().filter_map(Status::to_push);
            let pushes: Vec<_> = pushes.map(|it| it.force(state != UrlState::Refused)).collect();
            queued += self.push_many(&pushes)?.into_iter().filter(|&is_in| is_in).count();
            left_out += group.len() - pushes.len();
        }
        if left_out > 0 {
            log::warn!(
                "{left_out} URLs were not queued again, as their payloads were too large for the \
                 history to keep: push them yourself"
            );
        }
        Ok(queued as u64)
    }

    /// The statuses of this state, or else of all.
    pub(crate) fn history_of(&self, state: Option<UrlState>) -> Result<Entries<Status>> {
        self.driver().history(state)
    }
}
