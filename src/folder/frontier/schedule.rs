//! Which host goes next. Nothing here does I/O, or holds a row.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::time::Duration;

use super::backlog::Backlog;
use super::hosts::{HostSlot, HostTable};
use super::rank::Rank;
use super::ranking::Ranking;
use crate::clock::{Moment, whole_ms};
use crate::memory;
use crate::model::{Leasing, Pacing, Queue};

/// The time of day has stepped if it gains this much on the monotonic clock.
const CLOCK_STEP_MS: u64 = 1000;
/// A host stays in memory for this long after a lease began: a delay that its answer calls for must
/// hold at once, and only a host that has a delay keeps that time on the disk.
const STAY_AFTER_LEASE: Nanos = 1_000_000_000;

/// The hosts that may have rows: best first among those that are ready, and soonest first among
/// those that wait for a time. One that is full, paused or at its quota is in neither, so it costs
/// a lease nothing.
///
/// A host's rank here is a bound: of the rows that were offered, its head is no better, but may be
/// worse or gone. The caller checks the best host's bound against its rows, and corrects it. So
/// dropping entries and compacting runs need not look at any head.
///
/// A host that is not in memory is *absent*. It has a note in a backlog if it may be ready, or will
/// be at some time. One that is paused or at its quota has none.
#[derive(Default)]
pub struct Schedule {
    /// After a change, every host needs a [review](Self::review_all).
    pub leasing: Leasing,
    /// As of the last [`Self::tick`].
    now: Moment,
    /// By slot.
    seats: Vec<Seat>,
    /// How many seats have a bound.
    bounded: usize,
    /// Holds the current candidate of each ready host, and stale ones that are skipped.
    candidates: Ranking<Candidate>,
    /// When to look at a host again. Looking too soon, or twice, does no harm.
    timers: BinaryHeap<Reverse<Timer>>,
    /// By their bounds.
    absent_ready: Backlog<Rank>,
    /// By the ends of their waits.
    absent_waiting: Backlog<Nanos>,
    /// Whether a host has left that had rows and was not ready. A change may then free rows that
    /// nothing here knows of.
    has_lost_track: bool,
    /// Set by a change that may have done so for any host. The caller must offer all rows again.
    pub needs_all_offers: bool,
}

/// A ready host, and its bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Candidate {
    pub busyness: u32,
    pub rank: Rank,
    pub host: HostSlot,
}

impl Candidate {
    /// All that it is sorted by but the host, as one number, which compares without a branch.
    #[inline(always)]
    fn standing(&self) -> u128 {
        let Rank { class, turn } = self.rank;
        u128::from(self.busyness) << 96 | u128::from(class) << 64 | u128::from(turn)
    }
}

impl Ord for Candidate {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.standing(), self.host).cmp(&(other.standing(), other.host))
    }
}

impl PartialOrd for Candidate {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    #[inline(always)]
    fn lt(&self, other: &Self) -> bool {
        let (own, theirs) = (self.standing(), other.standing());
        (own < theirs) | ((own == theirs) & (self.host < other.host))
    }
}

/// Nanoseconds on the monotonic clock. A lease of an earlier run began before its zero.
type Nanos = i64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Timer {
    due: Nanos,
    host: HostSlot,
}

/// What only this handle knows of a host.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Seat {
    bound: Rank,
    /// When its last lease began.
    asked: Nanos,
    leases: u32,
    has_bound: bool,
    has_timer: bool,
    is_taken: bool,
}

impl Seat {
    const VACANT: Self = Self {
        bound: Rank::LAST,
        asked: Nanos::MIN,
        leases: 0,
        has_bound: false,
        has_timer: false,
        is_taken: false,
    };
}

#[derive(Clone, Copy)]
enum Gate {
    /// With what hosts are sorted by before rank.
    Open(u32),
    ClosedUntil(Nanos),
    /// Until one of its leases ends, or its settings change.
    Closed,
}

impl Schedule {
    pub fn new(leasing: Leasing) -> Self {
        Self { leasing, ..Self::default() }
    }

    /// Moves on to the present, and lets in the hosts whose waits are over.
    pub fn tick(&mut self, hosts: &HostTable, now: Moment) {
        let then = std::mem::replace(&mut self.now, now);
        // Replaying the journal may seat a host, before the time or its last lease is known.
        let is_first = then.wall_ms == 0 && then.monotonic.is_zero();
        for host in (0..self.seats.len() as HostSlot).take_while(|_| is_first) {
            self.seats[host as usize].asked = self.asked(hosts, host);
        }
        let passed = now.monotonic.saturating_sub(then.monotonic);
        let expected_ms = then.wall_ms.saturating_add(whole_ms(passed));
        // After a sleep or a step of the clock, the timers of rests and pauses are late.
        if now.wall_ms > expected_ms.saturating_add(CLOCK_STEP_MS) {
            self.review_all(hosts);
        }
        while let Some(&Reverse(Timer { due, host })) = self.timers.peek()
            && due <= nanos(now.monotonic)
        {
            self.timers.pop();
            self.review(hosts, host);
        }
    }

    /// Notes that a host has a row of this rank.
    #[inline]
    pub fn offer(&mut self, hosts: &HostTable, host: HostSlot, rank: Rank) {
        self.seat(hosts, host);
        let Seat { bound, has_bound, .. } = self.seats[host as usize];
        if !has_bound || rank < bound {
            self.correct(hosts, host, Some(rank));
        }
    }

    /// The same, for a host that is not in memory.
    pub fn offer_absent(&mut self, hosts: &HostTable, id: Queue, rank: Rank) {
        self.absent_ready.push(rank, id, hosts.totals.hosts);
    }

    /// No absent host that may be ready has a better row.
    #[inline]
    pub fn best_absent(&self) -> Option<Rank> {
        if self.is_wait_over() { Some(Rank::FIRST) } else { self.absent_ready.least() }
    }

    /// Takes the note of that host.
    pub fn take_absent(&mut self) -> Option<(Queue, Rank)> {
        match self.is_wait_over() {
            true => self.absent_waiting.pop().map(|(_, id)| (id, Rank::FIRST)),
            false => self.absent_ready.pop().map(|(rank, id)| (id, rank)),
        }
    }

    #[inline]
    fn is_wait_over(&self) -> bool {
        self.absent_waiting.least().is_some_and(|due| due <= nanos(self.now.monotonic))
    }

    /// Gives up the seat of a host that is to leave memory. Returns false if it must stay.
    pub fn dismiss(&mut self, hosts: &HostTable, host: HostSlot, now: Moment) -> bool {
        let Some(&seat) = self.seats.get(host as usize) else { return true };
        if seat.leases > 0 || seat.asked > nanos(now.monotonic) - STAY_AFTER_LEASE {
            return false;
        }
        // A lease that began before its host had a delay is known to the seat alone.
        if seat.asked > self.asked(hosts, host).saturating_add(STAY_AFTER_LEASE)
            && seat.asked.saturating_add(nanos(self.pacing(hosts, host).delay()))
                > nanos(now.monotonic)
        {
            return false;
        }
        if seat.has_bound {
            let (id, gate) = (hosts.record(host).id, self.gate(hosts, host));
            match gate {
                Gate::Open(_) => self.offer_absent(hosts, id, seat.bound),
                Gate::ClosedUntil(due) => self.absent_waiting.push(due, id, hosts.totals.hosts),
                Gate::Closed => {}
            }
            self.has_lost_track |= !matches!(gate, Gate::Open(_));
            self.bounded -= 1;
        }
        self.seats[host as usize] = Seat::VACANT;
        if self.timers.len() > 2 * self.seats.len() {
            self.review_seats(hosts);
        }
        true
    }

    #[inline]
    fn seat(&mut self, hosts: &HostTable, host: HostSlot) {
        if self.seats.get(host as usize).is_none_or(|seat| !seat.is_taken) {
            self.seats.resize(self.seats.len().max(host as usize + 1), Seat::VACANT);
            let asked = self.asked(hosts, host);
            self.seats[host as usize] = Seat { asked, is_taken: true, ..Seat::VACANT };
        }
    }

    /// When a host's last lease began, by its record.
    fn asked(&self, hosts: &HostTable, host: HostSlot) -> Nanos {
        let asked_ms = hosts.record(host).asked_ms;
        let ago = Duration::from_millis(self.now.wall_ms.saturating_sub(asked_ms));
        if asked_ms == 0 { Nanos::MIN } else { nanos(self.now.monotonic) - nanos(ago) }
    }

    /// Notes the true rank of a host's head, or that it has none.
    pub fn correct(&mut self, hosts: &HostTable, host: HostSlot, rank: Option<Rank>) {
        let seat = &mut self.seats[host as usize];
        self.bounded = self.bounded + usize::from(rank.is_some()) - usize::from(seat.has_bound);
        (seat.bound, seat.has_bound) = (rank.unwrap_or(Rank::LAST), rank.is_some());
        self.nominate(hosts, host);
    }

    /// Looks at a host afresh: its wait may now be shorter than its timer says.
    fn review(&mut self, hosts: &HostTable, host: HostSlot) {
        if let Some(seat) = self.seats.get_mut(host as usize) {
            seat.has_timer = false;
            self.nominate(hosts, host);
        }
    }

    /// The same, after a change to a host that may have been absent until then.
    pub fn review_changed(&mut self, hosts: &HostTable, host: HostSlot) {
        self.review(hosts, host);
        if self.has_lost_track && hosts.record(host).pending > 0 {
            self.offer(hosts, host, Rank::FIRST);
        }
    }

    pub fn review_all(&mut self, hosts: &HostTable) {
        if std::mem::take(&mut self.has_lost_track) {
            (self.absent_ready, self.absent_waiting) = Default::default();
            self.needs_all_offers = true;
        }
        self.review_seats(hosts);
    }

    fn review_seats(&mut self, hosts: &HostTable) {
        (self.candidates, self.timers) = Default::default();
        (0..self.seats.len() as HostSlot).for_each(|host| self.review(hosts, host));
    }

    pub fn best(&mut self, hosts: &HostTable) -> Option<Candidate> {
        loop {
            let top = self.candidates.peek()?;
            if self.candidate(hosts, top.host) == Some(top) {
                return Some(top);
            }
            self.candidates.pop();
        }
    }

    /// Whether a host may have a lease now, be it the best or not.
    pub fn is_ready(&mut self, hosts: &HostTable, host: HostSlot) -> bool {
        self.seat(hosts, host);
        matches!(self.gate(hosts, host), Gate::Open(_))
    }

    /// Now and then, the queues of hosts that will soon be the best, with their bounds. They are
    /// looked up in one loop, so that the cache misses overlap.
    #[inline]
    pub fn upcoming(&mut self, hosts: &HostTable) -> Option<Vec<(Queue, Rank)>> {
        let upcoming = Some(self.candidates.upcoming()).filter(|next| !next.is_empty())?;
        for next in upcoming {
            hosts.prefetch_record(next.host);
            memory::prefetch(&self.seats[next.host as usize]);
            memory::prefetch(&self.seats[next.host as usize].has_timer);
        }
        Some(upcoming.iter().map(|next| (hosts.record(next.host).id, next.rank)).collect())
    }

    pub fn prefetch_seat(&self, host: HostSlot) {
        if let Some(seat) = self.seats.get(host as usize) {
            memory::prefetch(seat);
        }
    }

    /// Notes that a lease of the [best](Self::best) host has begun, and the rank of its next row.
    pub fn begin_lease(&mut self, hosts: &HostTable, host: HostSlot, next: Option<Rank>) {
        self.candidates.pop();
        let seat = &mut self.seats[host as usize];
        (seat.leases, seat.asked) = (seat.leases + 1, nanos(self.now.monotonic));
        self.correct(hosts, host, next);
    }

    /// Notes that a lease of any [ready](Self::is_ready) host has begun.
    pub fn begin_lease_out_of_turn(&mut self, hosts: &HostTable, host: HostSlot) {
        let seat = &mut self.seats[host as usize];
        (seat.leases, seat.asked) = (seat.leases + 1, nanos(self.now.monotonic));
        self.nominate(hosts, host);
    }

    /// Notes a lease of a row of this rank that began under an earlier writer.
    pub fn resume_lease(&mut self, hosts: &HostTable, host: HostSlot, rank: Rank) {
        self.offer(hosts, host, rank);
        self.seats[host as usize].leases += 1;
        self.nominate(hosts, host);
    }

    /// Has a host's delay count as over, as it was when this lease began, unless another has begun
    /// since.
    pub fn give_turn_back(&mut self, hosts: &HostTable, (host, began): (HostSlot, Duration)) {
        let seat = &mut self.seats[host as usize];
        if seat.asked == nanos(began) {
            seat.asked = Nanos::MIN;
            self.review(hosts, host);
        }
    }

    pub fn leases(&self, host: HostSlot) -> u32 {
        self.seats.get(host as usize).map_or(0, |seat| seat.leases)
    }

    pub fn end_lease(&mut self, hosts: &HostTable, host: HostSlot) {
        let leases = self.seats[host as usize].leases;
        self.seats[host as usize].leases -= 1;
        let was_full = !self.pacing(hosts, host).has_room(hosts.record(host).done, leases);
        if was_full || self.leasing.least_busy_first {
            self.nominate(hosts, host);
        }
    }

    /// On the monotonic clock.
    pub fn next_timer(&self) -> Option<Duration> {
        let dues =
            [self.timers.peek().map(|&Reverse(timer)| timer.due), self.absent_waiting.least()];
        dues.into_iter().flatten().min().map(|due| Duration::from_nanos(due.max(0) as u64))
    }

    #[inline]
    pub fn pacing<'a>(&'a self, hosts: &'a HostTable, host: HostSlot) -> Pacing<'a> {
        Pacing { own: hosts.profile(host), run: &self.leasing, defaults: hosts.defaults() }
    }

    #[inline]
    fn gate(&self, hosts: &HostTable, host: HostSlot) -> Gate {
        let (Seat { asked, leases, .. }, pacing) =
            (self.seats[host as usize], self.pacing(hosts, host));
        if !pacing.has_room(hosts.record(host).done, leases) {
            return Gate::Closed;
        }
        let mut due = asked.saturating_add(nanos(pacing.delay()));
        let wall_ms = pacing.own.rest_until_ms.max(pacing.own.paused_until_ms);
        if wall_ms > self.now.wall_ms {
            due = due.max(nanos(self.now.monotonic_at(wall_ms)));
        }
        match due <= nanos(self.now.monotonic) {
            true => Gate::Open(if self.leasing.least_busy_first { leases } else { 0 }),
            false => Gate::ClosedUntil(due),
        }
    }

    /// A host's candidate, if it is ready. One that waits for a time gets its timer instead.
    #[inline]
    fn candidate(&mut self, hosts: &HostTable, host: HostSlot) -> Option<Candidate> {
        let Seat { bound: rank, has_bound, has_timer, .. } = self.seats[host as usize];
        match has_bound.then(|| self.gate(hosts, host))? {
            Gate::Open(busyness) => return Some(Candidate { busyness, rank, host }),
            Gate::ClosedUntil(due) if !has_timer => {
                self.seats[host as usize].has_timer = true;
                self.timers.push(Reverse(Timer { due, host }));
            }
            Gate::ClosedUntil(_) | Gate::Closed => {}
        }
        None
    }

    fn nominate(&mut self, hosts: &HostTable, host: HostSlot) {
        let Some(candidate) = self.candidate(hosts, host) else { return };
        self.candidates.push(candidate);
        // Stale candidates are swept out before they take much room.
        if self.candidates.len() > self.bounded + self.bounded / 4 + 1024 {
            let mut all = std::mem::take(&mut self.candidates).into_items();
            all.retain(|&known| self.candidate(hosts, known.host) == Some(known));
            all.sort_unstable();
            all.dedup();
            self.candidates = Ranking::new(all);
        }
    }
}

#[inline]
fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(Nanos::MAX)
}
