//! What becomes of an entry, written as records. Nothing changes until they are applied.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::ledger::SERIAL_LIMIT;
use crate::clock::{Moment, whole_ms};
use crate::folder::format::{Frame, Record};
use crate::folder::history::{Event, Outcomes};
use crate::model::key::Digest;
use crate::model::pattern::{Kind, LaneId};
use crate::model::{
    BLOCKED, Done, Entry, FAILED, FIRST_HOST, Fields, HostProfile, Incident, Leasing, Queue,
    REVISITS, Requeue, Row, UrlState, VisitTag, WAITING, tag_of,
};

/// Work that may span frames ends one at about this size.
const FULL_FRAME_BYTES: usize = 1 << 20;
/// No limit of a batch covers what its pages were pushed with, so their events shrink from here on.
const WHOLE_EVENTS_BYTES: usize = 128 << 20;

/// The frame of one operation on the frontier.
#[derive(Default)]
pub struct Plan {
    pub frame: Frame,
    pub now: Moment,
    /// Of the handle that it is made for.
    pub terms: Leasing,
    /// To report once it is written.
    pub incidents: Vec<Incident>,
    pub keeps_history: bool,
    is_timed: bool,
    outcomes: Outcomes,
    store_id: u128,
    next_serial: u64,
    /// Rows taken off offer for this plan, to put back if it cannot be written.
    pub(super) taken: Vec<Entry>,
    /// The rows that it has leased, whose entries are among the active leases.
    pub(super) granted: Vec<u64>,
    /// Where its search for hosts that are down began.
    pub(super) revived_from: Option<Queue>,
    /// The hosts that it has changed so far, as they will be.
    pub(super) profiles: HashMap<Queue, HostProfile>,
    /// The keys that it has given a revisit.
    revisited: HashSet<Digest>,
    row: Vec<u8>,
}

impl Plan {
    pub(super) fn new(store_id: u128, next_serial: u64, now: Moment, terms: Leasing) -> Self {
        Self { now, terms, store_id, next_serial, ..Self::default() }
    }

    /// When a lease that begins now times out.
    pub(super) fn lease_deadline(&self) -> Duration {
        self.now.monotonic.saturating_add(self.terms.lease_timeout)
    }

    /// For the next row. The time keeps it from coming again after a backup is restored.
    pub fn new_visit(&self) -> VisitTag {
        tag_of([self.store_id as u64, self.next_serial, self.now.wall_ms])
    }

    pub fn is_full(&self) -> bool {
        self.frame.payload_bytes() >= FULL_FRAME_BYTES
    }

    /// Whether it needs more serial numbers than are left, as only a forged file can make it.
    pub fn is_out_of_serials(&self) -> bool {
        self.next_serial > SERIAL_LIMIT
    }

    /// Adds a new entry, whose first visit may be put off.
    pub fn push(&mut self, fields: Fields, after: Duration) {
        self.enqueue_after(Fields { id: self.next_serial, ..fields }, after, REVISITS);
    }

    /// Notes in the history how an entry ended, or that a link never became one.
    pub fn note(&mut self, entry: Fields, state: UrlState) {
        self.add_event(&Event::of(entry, state, self.now.wall_ms));
    }

    pub fn add_event(&mut self, event: &Event) {
        if !self.keeps_history {
            return;
        }
        self.tell_time();
        if self.frame.payload_bytes() < WHOLE_EVENTS_BYTES || event.state == UrlState::Refused {
            self.outcomes.write(event, &mut self.frame, &mut self.row);
        } else {
            self.outcomes.write(&event.shrunk(), &mut self.frame, &mut self.row);
        }
    }

    /// Before the frame's first event.
    fn tell_time(&mut self) {
        if self.keeps_history && !std::mem::replace(&mut self.is_timed, true) {
            self.frame.push(Record::Time(self.now.wall_ms));
        }
    }

    /// Has every row so far ask the history for its depth.
    pub fn note_shorter_paths(&mut self) {
        self.frame.push(Record::Shortened(self.next_serial));
    }

    /// Gives an entry up. A page that only waits for its revisit stays done.
    pub fn discard(&mut self, row: Row) {
        self.remove(row);
        if row.header.queue != REVISITS || row.fields().interval_ms == 0 {
            self.note(row.fields(), UrlState::Dropped);
        }
    }

    pub fn remove(&mut self, row: Row) {
        let (serial, host) = (row.header.serial, row.host(self.store_id));
        self.frame.push(Record::Remove { serial, host, is_done: false });
    }

    /// Retires a row whose page is done, and has the entry come back if it is to.
    #[inline]
    pub(super) fn finish(&mut self, row: Row, done: &Done) {
        let (serial, host) = (row.header.serial, row.header.queue);
        self.frame.push(Record::Remove { serial, host, is_done: !done.is_replaced });
        if let Some(next) = done.revisit.and_then(|_| done.revisit_of(row.fields()))
            && self.revisited.insert(next.digest)
        {
            let wait = Duration::from_millis(next.interval_ms);
            self.enqueue_after(Fields { visit: self.new_visit(), ..next }, wait, REVISITS);
        }
    }

    /// Parks the entry, or puts it at the end of its queue once its wait is over.
    pub(super) fn meet(&mut self, row: Row, Requeue { attempts, reason, wait }: Requeue) {
        self.remove(row);
        let old = row.fields();
        let fields =
            Fields { attempts, reason: reason.unwrap_or(old.reason), not_before_ms: 0, ..old };
        match wait {
            Some(wait) => self.enqueue_after(fields, wait, WAITING),
            None => self.enqueue(fields, FAILED),
        }
    }

    /// Puts the entry at the end of its host's queue, as it is.
    pub fn requeue(&mut self, row: Row) {
        self.remove(row);
        self.enqueue_after(row.fields(), Duration::ZERO, WAITING);
    }

    /// Makes a parked entry pending, with all its attempts before it.
    pub fn retry(&mut self, row: Row) {
        self.meet(row, Requeue { attempts: 0, reason: Some(""), wait: Some(Duration::ZERO) });
    }

    /// Puts the entry after those of this priority. One that waits goes on waiting, and one that is
    /// raised is pinned.
    pub fn prioritize(&mut self, row: Row, priority: i32) {
        if row.header.priority != priority {
            self.remove(row);
            let mut fields = Fields { priority, ..row.fields() };
            if priority > row.header.priority {
                fields.lane = LaneId::NONE;
            }
            let is_in_turn = row.header.queue >= FIRST_HOST;
            self.enqueue(
                fields,
                if is_in_turn { fields.queue(self.store_id) } else { row.header.queue },
            );
        }
    }

    /// Puts the entry at the end of its pattern's lane of variants.
    pub(super) fn put_among_variants(&mut self, row: Row) {
        self.remove(row);
        let fields = Fields { lane: row.fields().lane.with(Kind::Variant), ..row.fields() };
        self.enqueue(fields, fields.queue(self.store_id));
    }

    /// Sets the entry aside until the rules change.
    pub(super) fn block(&mut self, row: Row) {
        self.remove(row);
        self.enqueue(row.fields(), BLOCKED);
    }

    fn enqueue_after(&mut self, fields: Fields, wait: Duration, waiting_in: Queue) {
        let (queue, not_before_ms) = match wait {
            Duration::ZERO => (fields.queue(self.store_id), 0),
            _ => (waiting_in, self.now.wall_ms.saturating_add(whole_ms(wait))),
        };
        self.enqueue(Fields { not_before_ms, ..fields }, queue);
    }

    fn enqueue(&mut self, fields: Fields, queue: Queue) {
        self.tell_time();
        self.row.clear();
        let via = if self.keeps_history { fields.via } else { &[] };
        Fields { via, ..fields }.encode(self.next_serial, queue, &mut self.row);
        self.frame.push(Record::Enqueue(&self.row));
        self.next_serial += 1;
    }
}
