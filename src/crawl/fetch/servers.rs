//! Hosts that are on one server share its patience.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::unsync::Cache;

/// A request that would wait longer for its turn gives its lease back, so that the hosts of one
/// server cannot take up all the requests.
pub const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// When a request may go out.
#[derive(Clone, Copy)]
pub struct Pace {
    /// As far as its host goes.
    pub not_before: Instant,
    /// The least time between two requests to its address.
    pub address_delay: Duration,
}

pub struct Servers(Mutex<Cache<IpAddr, Line>>);

#[derive(Clone, Copy)]
struct Line {
    next_turn: Instant,
    /// When the last host that was sent away is to come back.
    last_return: Instant,
}

impl Servers {
    pub fn new(remembered: usize) -> Self {
        Self(Mutex::new(Cache::new(remembered)))
    }

    /// Waits for a request's turn at its host, and at its address if that is shared. Fails with how
    /// long the host should rest instead.
    pub async fn wait_for_turn(&self, shared: Option<IpAddr>, pace: Pace) -> Result<(), Duration> {
        // A turn that was taken ahead of time would leave the address idle until then.
        wait_until(pace.not_before).await;
        if let Some(address) = shared.filter(|_| !pace.address_delay.is_zero()) {
            wait_until(self.take_turn(address, pace.address_delay, Instant::now())?).await;
        }
        Ok(())
    }

    fn take_turn(
        &self,
        address: IpAddr,
        delay: Duration,
        now: Instant,
    ) -> Result<Instant, Duration> {
        let mut lines = self.0.lock();
        let mut line =
            lines.get(&address).copied().unwrap_or(Line { next_turn: now, last_return: now });
        let turn = line.next_turn.max(now);
        let outcome = if turn <= now + LONGEST_WAIT {
            line.next_turn = turn + delay;
            Ok(turn)
        } else {
            // They come back one by one, as fast as there are turns.
            line.last_return = (line.last_return + delay).max(turn - LONGEST_WAIT);
            Err(line.last_return - now)
        };
        lines.insert(address, line);
        outcome
    }
}

/// A timer would wait for its next tick, even for a time that has passed.
async fn wait_until(time: Instant) {
    if time > Instant::now() {
        tokio::time::sleep_until(time.into()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_wait_for_a_second_at_most_and_the_other_hosts_come_back_one_by_one() {
        let (servers, now) = (Servers::new(10), Instant::now());
        let delay = Duration::from_millis(400);
        let turn = |address: &str| {
            let turn = servers.take_turn(address.parse().unwrap(), delay, now);
            turn.map(|turn| (turn - now).as_millis()).map_err(|rest| rest.as_millis())
        };
        let turns = ["192.0.2.1"; 5].map(turn);
        assert_eq!(turns, [Ok(0), Ok(400), Ok(800), Err(400), Err(800)]);
        assert_eq!(turn("192.0.2.2"), Ok(0));
    }
}
