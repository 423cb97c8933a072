//! All that comes of an entry that is done.

use std::collections::BTreeMap;

use crate::model::WriteBatch;
use crate::{Completion, Entry, Push, Revisit};

/// A page's links go into one record of the store, beside those of other pages.
const LINKS_LIMIT_BYTES: usize = 64 << 20;
/// More than the store adds to each link.
const LINK_OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub struct Page {
    pub links: Links,
    pub revisit: Option<Revisit>,
    /// For the history.
    pub result: Vec<u8>,
    /// What the revisit carries in place of the entry's own payload.
    pub payload: Option<Vec<u8>>,
    /// Its links take its place, so it does not count as done.
    pub is_replaced: bool,
    /// Its host was not asked for it.
    pub is_unasked: bool,
    /// Its thread takes no other entry until it is recorded, so a kill repeats one job a thread.
    pub is_awaited: bool,
    /// Whole lines for the output.
    pub lines: Vec<u8>,
    /// Whole records for the archive.
    pub records: Vec<u8>,
}

impl Page {
    pub(super) fn bytes(&self) -> usize {
        let payload = self.payload.as_ref().map_or(0, Vec::len);
        self.links.bytes + payload + self.lines.len() + self.records.len()
    }

    /// Adds it to the batch that completes its entry.
    pub(super) fn complete(&self, entry: &Entry, batch: &mut WriteBatch) {
        let pushes = self.links.pushes();
        let refused = self.links.refused.iter();
        let refused: Vec<(_, Vec<_>)> = refused
            .map(|(&reason, links)| (reason, links.iter().map(Link::push).collect()))
            .collect();
        let mut completion = Completion::new().links(&pushes).result(&self.result);
        for (reason, links) in &refused {
            completion = completion.refused(links, reason);
        }
        if let Some(revisit) = self.revisit {
            completion = completion.revisit(revisit);
        }
        if let Some(payload) = &self.payload {
            completion = completion.payload(payload);
        }
        if self.is_unasked {
            completion = completion.unasked();
        }
        batch.add_page(entry, if self.is_replaced { completion.replaced() } else { completion });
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
}

impl Link {
    pub fn push(&self) -> Push<'_> {
        let push = Push::new(&self.url).priority(self.priority).payload(&self.payload);
        let push = push.force(self.is_forced).exempt(self.is_exempt);
        let push = self.key.as_ref().map_or(push, |key| push.key(key));
        self.depth.map_or(push, |depth| push.depth(depth))
    }
}

/// The links of one page, within their limit.
#[derive(Default)]
pub struct Links {
    all: Vec<Link>,
    /// Those that are not followed, by their reason.
    refused: BTreeMap<&'static str, Vec<Link>>,
    bytes: usize,
}

impl Links {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn pushes(&self) -> Vec<Push<'_>> {
        self.all.iter().map(Link::push).collect()
    }

    /// Keeps a link for the history alone, while that leaves room for those that are followed.
    pub fn refuse(&mut self, link: Link, reason: &'static str) {
        if self.bytes < LINKS_LIMIT_BYTES / 2 {
            self.bytes += LINK_OVERHEAD_BYTES + link.url.len();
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
