//! Reads a list of entries from every shard, a page at a time.

use std::collections::HashSet;
use std::sync::Arc;

use super::row::{Place, Row};
use super::shards::Shards;
use super::{scripts, upgrade};
use crate::model::List;
use crate::{Entry, Result};

/// The entries of a list. One that stays in it throughout is met exactly once.
pub(super) fn rows(
    shards: &Arc<Shards>,
    list: List,
) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
    let in_transit = shards.rows_in_transit(list)?;
    let met: HashSet<Place> = in_transit.iter().map(|row| row.place).collect();
    let queued = pages(shards, move |shards, shard, from: &mut Vec<u8>| {
        let page = read_page(shards, shard, list.name(), from)?;
        if let Some(last) = page.last() {
            let time = if list == List::Revisits { &last.due_ms().to_be_bytes()[1..] } else { &[] };
            // A place is followed by a count of crashes, which is less than this.
            *from = [time, &last.place.bytes, &[u8::MAX]].concat();
        }
        Ok(page)
    })?;
    let is_unmet = move |row: &Result<Row>| !row.as_ref().is_ok_and(|row| met.contains(&row.place));
    Ok(in_transit.into_iter().map(Ok).chain(queued.filter(is_unmet)))
}

/// As [`rows`], after those that are still in format 1.
pub(super) fn entries(
    shards: &Arc<Shards>,
    list: List,
) -> Result<impl Iterator<Item = Result<Entry>> + use<>> {
    let read_old = move |shards: &Shards, shard, after: &mut String| {
        let page = upgrade::list_old(shards, shard, list, after)?;
        if let Some(last) = page.last() {
            after.clone_from(&last.place);
        }
        Ok(page)
    };
    let has_old = shards.settings.has_old_queue && list != List::Revisits;
    let old = has_old.then(|| pages(shards, read_old)).transpose()?.into_iter().flatten();
    Ok(old.map(|row| Ok(row?.entry)).chain(rows(shards, list)?.map(|row| Ok(row?.entry))))
}

pub(super) fn read_page(
    shards: &Shards,
    shard: usize,
    list: &str,
    from: &[u8],
) -> Result<Vec<Row>> {
    shards.decode(shard, shards.servers.ask(shards.request(&scripts::LIST, shard, (list, from)))?)
}

/// Calls `read` on each shard until it gives an empty page. The first page is read at once.
/// The caller stops at an error.
fn pages<T, C: Default, F: FnMut(&Shards, usize, &mut C) -> Result<Vec<T>>>(
    shards: &Arc<Shards>,
    mut read: F,
) -> Result<impl Iterator<Item = Result<T>> + use<T, C, F>> {
    let (shards, mut shard, mut cursor) = (Arc::clone(shards), 0, C::default());
    let mut next_page = move || {
        while shard < shards.count() {
            match read(&shards, shard, &mut cursor) {
                Ok(page) if page.is_empty() => (shard, cursor) = (shard + 1, C::default()),
                page => return Some(page),
            }
        }
        None
    };
    let first = next_page().transpose()?.map(Ok);
    Ok(first.into_iter().chain(std::iter::from_fn(next_page)).flat_map(|page| match page {
        Ok(page) => page.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    }))
}
