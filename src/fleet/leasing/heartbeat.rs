//! The thread that keeps a live handle's leases alive, and fails those that are overdue.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::MutexGuard;

use super::Lessee;
use super::holdings::Holding;
use crate::Result;
use crate::fleet::net::Patience;
use crate::model::Setback;

/// So that a few late beats lose no lease.
const BEATS_A_TERM: u32 = 5;

impl Lessee {
    /// The thread ends when the handle closes.
    pub(super) fn start_heartbeat(self: &Arc<Self>) -> Result<()> {
        let lessee = Arc::clone(self);
        let thread = std::thread::Builder::new().name("seenlog-leases".to_owned());
        match thread.spawn(move || lessee.beat_until_closed()) {
            Ok(_) => Ok(()),
            Err(error) => Err(self.shards.servers.error(format!(
                "cannot start a thread: {error}; run fewer jobs, or raise the limit (`ulimit -u`)"
            ))),
        }
    }

    fn beat_until_closed(&self) {
        let interval = self.term() / BEATS_A_TERM;
        let mut next_beat = Instant::now() + interval;
        let (mut holdings, mut overdue) = (self.holdings.lock(), VecDeque::new());
        while !holdings.closed || !overdue.is_empty() {
            let due = holdings
                .by_id
                .values()
                .filter_map(|held| held.overdue_at)
                .fold(next_beat, Instant::min);
            let now = Instant::now();
            if now < due && overdue.is_empty() {
                self.heartbeat.wait_until(&mut holdings, due);
                continue;
            }
            overdue
                .extend(holdings.remove_where(|held| held.overdue_at.is_some_and(|at| at <= now)));
            let mut live = Vec::new();
            if now >= next_beat {
                // One that ran out while it waited to be failed would pass for a crash.
                live.extend(holdings.by_id.values().chain(&overdue).cloned());
                next_beat = now + interval;
            }
            MutexGuard::unlocked(&mut holdings, || {
                // A shard that is away must not hold up the leases of the others. The caller's next
                // request meets the same outage, and reports it.
                if let Err(error) = self.extend(&live, Patience::OneTry) {
                    log::debug!("cannot renew leases: {error}");
                }
                self.fail_until(&mut overdue, next_beat);
            });
        }
    }

    /// Each takes two round trips, so those that would hold up the next beat wait until after it.
    fn fail_until(&self, overdue: &mut VecDeque<Holding>, next_beat: Instant) {
        while let Some(held) = overdue.pop_front() {
            if let Err(error) = self.set_back(held, Setback::TIMED_OUT, Patience::OneTry) {
                log::debug!("cannot fail an overdue lease: {error}");
            }
            if Instant::now() >= next_beat {
                break;
            }
        }
    }
}
