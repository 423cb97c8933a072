//! Records finished pages many at a time, so that they share their syncs.

use std::time::Duration;
use std::{iter, mem};

use parking_lot::{Condvar, Mutex};

use super::page::Page;
use super::sink::Sink;
use super::supervisor::WorkError;
use crate::model::WriteBatch;
use crate::{Lease, Store};

/// Jobs wait while this much is unrecorded. It bounds memory, and the work that a kill repeats.
/// A fleet retires no more pages than these in one step.
const WAITING_PAGES: usize = 500;
const WAITING_BYTES: usize = 16 << 20;
/// How often the sinks may tidy up while no page comes.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Recorder {
    waiting: Mutex<Waiting>,
    has_pages: Condvar,
    has_room: Condvar,
    has_recorded: Condvar,
}

#[derive(Default)]
struct Waiting {
    pages: Vec<(Option<Lease>, Page)>,
    bytes: usize,
    /// How many rounds of pages have been taken, and how many of those are recorded.
    taken: u64,
    recorded: u64,
    is_closed: bool,
}

impl Recorder {
    /// Hands a page over, once there is room. After [`Self::close`], its entry is pending again.
    /// A page without a lease is only saved.
    pub fn submit(&self, lease: Option<Lease>, page: Page) {
        let mut waiting = self.waiting.lock();
        self.has_room.wait_while(&mut waiting, |Waiting { pages, bytes, is_closed, .. }| {
            let is_full = pages.len() >= WAITING_PAGES || *bytes >= WAITING_BYTES;
            is_full && !*is_closed
        });
        if waiting.is_closed {
            return;
        }
        let (is_awaited, round) = (page.is_awaited, waiting.taken + 1);
        waiting.bytes +=
            page.bytes() + lease.as_ref().map_or(0, |it| it.url().len() + it.payload().len());
        waiting.pages.push((lease, page));
        self.has_pages.notify_one();
        self.has_recorded
            .wait_while(&mut waiting, |now| is_awaited && now.recorded < round && !now.is_closed);
    }

    /// Takes no more pages.
    pub fn close(&self) {
        self.waiting.lock().is_closed = true;
        self.has_pages.notify_all();
        self.has_room.notify_all();
        self.has_recorded.notify_all();
    }

    /// Also lets go of the pages that wait, and of all that they hold.
    pub fn abandon(&self) {
        self.close();
        let pages = mem::take(&mut self.waiting.lock().pages);
        drop(pages);
    }

    /// Records pages until it is closed and none waits, and tells `count` each time how many are
    /// done, and how many were replaced or had lost their leases.
    pub fn run(
        &self,
        store: &Store,
        mut sinks: Vec<Box<dyn Sink + '_>>,
        count: impl Fn(usize, usize),
    ) -> Result<(), WorkError> {
        iter::from_fn(|| self.take())
            .try_for_each(|pages| {
                let taken = pages.iter().filter(|(lease, _)| lease.is_some()).count();
                if !pages.is_empty() {
                    record(store, &mut sinks, pages).map(|done| count(done, taken - done))?;
                    self.note_recorded();
                }
                sinks.iter_mut().for_each(|sink| sink.tidy());
                Ok(())
            })
            .and_then(|()| sinks.iter_mut().try_for_each(|sink| sink.close(store)))
            .inspect_err(|_| sinks.iter_mut().for_each(|sink| sink.rescue(store)))
    }

    fn note_recorded(&self) {
        let mut waiting = self.waiting.lock();
        waiting.recorded = waiting.taken;
        self.has_recorded.notify_all();
    }

    /// Gives no pages if none has come for a while.
    fn take(&self) -> Option<Vec<(Option<Lease>, Page)>> {
        let mut waiting = self.waiting.lock();
        let is_idle = |now: &mut Waiting| now.pages.is_empty() && !now.is_closed;
        self.has_pages.wait_while_for(&mut waiting, is_idle, IDLE_INTERVAL);
        waiting.bytes = 0;
        waiting.taken += 1;
        self.has_room.notify_all();
        Some(mem::take(&mut waiting.pages)).filter(|pages| !pages.is_empty() || !waiting.is_closed)
    }
}

fn record(
    store: &Store,
    sinks: &mut [Box<dyn Sink + '_>],
    finished: Vec<(Option<Lease>, Page)>,
) -> Result<usize, WorkError> {
    let (mut leases, mut pages, mut unleased) = (Vec::new(), Vec::new(), Vec::new());
    for (lease, page) in finished {
        match lease {
            Some(lease) if store.renew(&lease)? => {
                leases.push(lease);
                pages.push(page);
            }
            Some(_) => {}
            None => unleased.push(page),
        }
    }
    let done = pages.iter().filter(|page| !page.is_replaced).count();
    pages.append(&mut unleased);
    if pages.is_empty() {
        return Ok(0);
    }
    let bookmarks =
        sinks.iter_mut().filter_map(|sink| sink.save(store, &leases, &mut pages).transpose());
    let bookmarks: Vec<_> = bookmarks.collect::<Result<_, _>>()?;
    let mut batch = WriteBatch::default();
    for (lease, page) in leases.iter().zip(&pages) {
        page.complete(lease, &mut batch);
    }
    bookmarks.iter().for_each(|bookmark| bookmark.put_in(&mut batch));
    if store.write(leases, &batch)?.is_late {
        return sinks.iter_mut().try_for_each(|sink| sink.take_back(store)).map(|()| 0);
    }
    sinks.iter_mut().try_for_each(|sink| sink.confirm(store))?;
    Ok(done)
}
