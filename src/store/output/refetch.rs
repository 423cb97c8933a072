//! Making pages pending again, because what was saved of them is gone.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::page_list::PageList;
use crate::{Digest, Entry, Push, Result, Store};

/// Pages are pushed once this much of them has gathered.
const BATCH_BYTES: usize = 1 << 20;

/// All that it takes to push an entry again.
#[derive(Serialize, Deserialize)]
pub struct SavedPage {
    id: u64,
    digest: [u8; 16],
    url: ByteBuf,
    group: Option<ByteBuf>,
    payload: ByteBuf,
    priority: i32,
    depth: u32,
    is_exempt: bool,
}

impl SavedPage {
    pub fn of(entry: &Entry) -> Self {
        let fields = entry.fields();
        Self {
            id: fields.id,
            digest: fields.digest.to_bytes(),
            url: ByteBuf::from(fields.url),
            group: fields.group.map(ByteBuf::from),
            payload: ByteBuf::from(fields.payload),
            priority: fields.priority,
            depth: fields.depth,
            is_exempt: fields.is_exempt,
        }
    }

    fn push<'a>(&'a self, digest_of_url: Digest, via: &'a [u8]) -> Push<'a> {
        let push =
            Push { via, ..Push::new(&self.url) }.payload(&self.payload).priority(self.priority);
        let push = push.depth(self.depth).exempt(self.is_exempt).force(true);
        let push = self.group.as_ref().map_or(push, |group| push.group(group));
        // A key of its own is not known any more, and its URL must not become seen in its place.
        if digest_of_url.to_bytes() == self.digest { push } else { push.key(&self.digest) }
    }
}

/// Pushes the pages of the appends from one frame on, and counts them. Doing it twice does no harm.
pub fn push_again(store: &Store, list: &PageList, first_frame: u64) -> Result<u64> {
    let visit_lost = |visit: &mut dyn FnMut(SavedPage) -> Result<()>| {
        list.visit(|frame, append| {
            append.pages.into_iter().filter(|_| frame >= first_frame).try_for_each(&mut *visit)
        })
    };
    let (mut entries, mut contents) = (HashSet::default(), HashSet::default());
    visit_lost(&mut |page| {
        entries.insert((page.id, page.digest));
        contents.insert(hash_contents(&page.url, &page.payload));
        Ok(())
    })?;
    // A page may be waiting for its revisit, or have been pushed again for another lost file.
    store.drop_matching(|entry| {
        entries.contains(&(entry.id(), entry.digest().to_bytes()))
            || contents.contains(&hash_contents(entry.url(), entry.payload()))
    })?;

    let (mut batch, mut bytes, mut count) = (Vec::new(), 0, 0);
    visit_lost(&mut |page| {
        // Of several visits the first counts: the payloads of the others refer to what is lost.
        if entries.remove(&(page.id, page.digest)) {
            bytes += size_of::<SavedPage>() + page.url.len() + page.payload.len();
            batch.push(page);
        }
        if bytes >= BATCH_BYTES {
            count += push_all(store, &batch)?;
            (batch, bytes) = (Vec::new(), 0);
        }
        Ok(())
    })?;
    count += push_all(store, &batch)?;
    store.sync().map(|()| count)
}

fn hash_contents(url: &[u8], payload: &[u8]) -> u128 {
    xxh3_128_with_seed(url, xxh3_64(payload))
}

fn push_all(store: &Store, pages: &[SavedPage]) -> Result<u64> {
    let urls: Vec<&[u8]> = pages.iter().map(|page| &page.url[..]).collect();
    let via = |page: &SavedPage| store.driver().status(Digest::from_bytes(page.digest));
    let vias = pages.iter().map(|page| Ok(via(page)?.via.unwrap_or_default()));
    let vias: Vec<_> = vias.collect::<Result<_>>()?;
    let pushes = pages.iter().zip(store.digests(&urls)).zip(&vias);
    let pushes = pushes.map(|((page, digest), via)| page.push(digest, via));
    let enqueued = store.push_many(&pushes.collect::<Vec<_>>())?;
    Ok(enqueued.into_iter().filter(|&is_enqueued| is_enqueued).count() as u64)
}
