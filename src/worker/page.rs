//! All that comes of an entry that is done.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::model::{Ending, WriteBatch};
use crate::{Completion, Entry, Fingerprint, Push, Revisit};

/// A page's links go into one record of the store, beside those of other pages.
const LINKS_LIMIT_BYTES: usize = 64 << 20;
/// More than the store adds to each link.
const LINK_OVERHEAD_BYTES: usize = 128;

#[cfg(feature = "crawl")]
type OnPlaced = Box<dyn FnOnce(&mut Page, &super::Spot) -> Result<(), super::WorkError> + Send>;

#[derive(Default)]
pub struct Page {
    pub links: Links,
    pub revisit: Option<Revisit>,
    pub fingerprint: Option<Box<Fingerprint>>,
    /// For the history.
    pub result: Vec<u8>,
    /// What a later visit carries in place of the entry's own payload.
    pub payload: Option<Vec<u8>>,
    /// Its links take its place, so it does not count as done.
    pub is_replaced: bool,
    /// The history is to have the keys of all its links.
    pub keeps_links: bool,
    /// Its host was not asked for it.
    pub is_unasked: bool,
    /// Its thread takes no other entry until it is recorded, so a kill repeats one job a thread.
    pub is_awaited: bool,
    /// Whole lines for the output.
    pub lines: Vec<u8>,
    /// Whole records for the archive.
    #[cfg(feature = "crawl")]
    pub records: Vec<super::Bytes>,
    /// Finishes the page, once it is known where those go.
    #[cfg(feature = "crawl")]
    pub on_placed: Option<OnPlaced>,
    /// A large page's place among the few that are in memory, until it is recorded.
    #[cfg(feature = "crawl")]
    pub _room: Option<tokio::sync::OwnedSemaphorePermit>,
}

impl Page {
    /// Those that it has in memory.
    pub(super) fn bytes(&self) -> usize {
        let payload = self.payload.as_ref().map_or(0, Vec::len);
        let bytes = self.links.bytes + payload + self.lines.len();
        #[cfg(feature = "crawl")]
        let bytes =
            self.records.iter().filter(|it| !it.is_on_disk()).fold(bytes, |sum, it| sum + it.len());
        bytes
    }

    /// Adds it to the batch that completes its entry.
    pub(super) fn complete(&self, entry: &Entry, batch: &mut WriteBatch) {
        let pushes = self.links.pushes();
        let refused = self.links.refused.iter();
        let refused: Vec<(_, Vec<_>)> = refused
            .map(|(reason, links)| (reason, links.iter().map(Link::push).collect()))
            .collect();
        let mut completion = Completion::new().links(&pushes).result(&self.result);
        for (reason, links) in &refused {
            completion = completion.refused(links, reason);
        }
        if let Some(revisit) = self.revisit {
            completion = completion.revisit(revisit);
        }
        if let Some(fingerprint) = &self.fingerprint {
            completion = completion.fingerprint(fingerprint);
        }
        if self.keeps_links {
            completion = completion.keep_links();
        }
        if self.is_unasked {
            completion = completion.unasked();
        }
        batch.add_page(entry, if self.is_replaced { completion.replaced() } else { completion });
        // Without a revisit too, since a page that is pushed again has the payload that it ended with.
        if let Some(Ending::Done(done)) = batch.endings.last_mut() {
            done.payload = self.payload.clone().map(Into::into);
        }
    }
}

#[derive(Default)]
pub struct Link {
    pub url: Vec<u8>,
    /// `None` for the one that the store makes of the URL.
    pub key: Option<Vec<u8>>,
    pub priority: i32,
    pub payload: Vec<u8>,
    /// `None` for one more than its page's.
    pub depth: Option<u32>,
    pub is_forced: bool,
    pub is_exempt: bool,
    pub is_pinned: bool,
}

impl Link {
    pub fn push(&self) -> Push<'_> {
        let push = Push::new(&self.url).priority(self.priority).payload(&self.payload);
        let push = push.force(self.is_forced).exempt(self.is_exempt).pinned(self.is_pinned);
        let push = self.key.as_ref().map_or(push, |key| push.key(key));
        self.depth.map_or(push, |depth| push.depth(depth))
    }
}

/// The links of one page, within their limit.
#[derive(Default)]
pub struct Links {
    all: Vec<Link>,
    /// Those that are not followed, by their reason.
    refused: BTreeMap<Cow<'static, str>, Vec<Link>>,
    bytes: usize,
}

impl Links {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Those that are followed, and those that are not.
    #[cfg(feature = "crawl")]
    pub fn count(&self) -> usize {
        self.all.len() + self.refused.values().map(Vec::len).sum::<usize>()
    }

    pub fn pushes(&self) -> Vec<Push<'_>> {
        self.all.iter().map(Link::push).collect()
    }

    /// Keeps a link for the history alone, while that leaves room for those that are followed.
    pub fn refuse(&mut self, link: Link, reason: impl Into<Cow<'static, str>>) {
        if self.bytes < LINKS_LIMIT_BYTES / 2 {
            let reason = reason.into();
            self.bytes += LINK_OVERHEAD_BYTES + link.url.len() + link.payload.len() + reason.len();
            self.refused.entry(reason).or_default().push(link);
        }
    }

    /// Keeps a link, or gives the reason why the attempt fails.
    pub fn add(&mut self, link: Link) -> Result<(), String> {
        self.bytes += LINK_OVERHEAD_BYTES + link.url.len() + link.payload.len();
        if self.bytes > LINKS_LIMIT_BYTES {
            let limit = LINKS_LIMIT_BYTES >> 20;
            return Err(format!(
                "its links take more than {limit} MiB: push them with `seenlog push`"
            ));
        }
        self.all.push(link);
        Ok(())
    }
}
