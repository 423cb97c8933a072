//! Rates and rankings, from a series of looks at a store.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;

use crate::{Entry, Host, HostState, Pattern, Result, Stats, Store};

/// Rates are means over about this long.
const RATE_WINDOW: Duration = Duration::from_secs(10);
/// More rows than a screen has.
const KEPT_ROWS: usize = 200;
/// The pages done are remembered for this many of the busiest hosts, to tell their rates by.
const WATCHED_HOSTS: usize = 50_000;
/// A list is read again only after this many times as long as it took, since a million hosts take
/// the writer's time.
const REST_FACTOR: u32 = 20;

#[derive(Default)]
pub struct View {
    pub location: String,
    pub has_writer: bool,
    pub stats: Stats,
    /// Pages done, and the growth of the pending entries, in a second. `None` after the first look.
    pub rates: Option<(f64, f64)>,
    /// Each with its pages a second.
    pub busiest: Vec<(Host, f64)>,
    /// The hosts that are resting, paused or at their quota, and how many there are.
    pub resting: (Vec<Host>, usize),
    /// Each with its share of the latest fetches, or of all while none is made.
    pub patterns: Vec<(Pattern, f64)>,
    /// Newest first.
    pub failures: Vec<Entry>,
}

pub struct Observer {
    pub view: View,
    samples: VecDeque<(Instant, u64, u64)>,
    /// When the hosts were last read, and the pages that each of those watched had done.
    done_by_host: (Instant, HashMap<String, u64>),
    /// Whether any other host had done none.
    watches_all: bool,
    done_by_pattern: HashMap<String, u64>,
    hosts_due: Instant,
    failures_due: Instant,
    failed_when_listed: u64,
}

impl Observer {
    pub fn new(location: String) -> Self {
        let now = Instant::now();
        Self {
            view: View { location, ..View::default() },
            samples: VecDeque::new(),
            done_by_host: (now, HashMap::default()),
            watches_all: false,
            done_by_pattern: HashMap::default(),
            hosts_due: now,
            failures_due: now,
            failed_when_listed: 0,
        }
    }

    pub fn look(&mut self, store: &Store, has_writer: bool) -> Result<()> {
        (self.view.stats, self.view.has_writer) = (store.stats()?, has_writer);
        self.measure_rates();
        self.watches_all |= self.view.stats.hosts == 0;
        if self.view.stats.hosts > 0 && Instant::now() >= self.hosts_due {
            let started = Instant::now();
            self.rank(store)?;
            self.rank_patterns(store.patterns()?);
            self.hosts_due = started + started.elapsed() * REST_FACTOR;
        }
        if self.view.stats.failed != self.failed_when_listed && Instant::now() >= self.failures_due
        {
            let (started, mut latest) = (Instant::now(), VecDeque::new());
            for entry in store.failed()? {
                latest.push_front(entry?);
                latest.truncate(KEPT_ROWS);
            }
            (self.view.failures, self.failed_when_listed) = (latest.into(), self.view.stats.failed);
            self.failures_due = started + started.elapsed() * REST_FACTOR;
        }
        Ok(())
    }

    fn measure_rates(&mut self) {
        let (now, Stats { done, pending, .. }) = (Instant::now(), &self.view.stats);
        while self.samples.get(1).is_some_and(|&(at, ..)| now - at >= RATE_WINDOW) {
            self.samples.pop_front();
        }
        self.view.rates = self.samples.front().map(|&(at, done_then, pending_then)| {
            let rate = |new: u64, old: u64| (new as f64 - old as f64) / (now - at).as_secs_f64();
            (rate(*done, done_then), rate(*pending, pending_then))
        });
        self.samples.push_back((now, *done, *pending));
    }

    fn rank_patterns(&mut self, mut patterns: Vec<Pattern>) {
        let done = patterns.iter().map(|pattern| (pattern.name.clone(), pattern.done)).collect();
        let mut done_then = std::mem::replace(&mut self.done_by_pattern, done);
        if done_then == self.done_by_pattern {
            done_then.clear();
        }
        let fetches =
            |it: &Pattern| it.done.saturating_sub(done_then.get(&it.name).copied().unwrap_or(0));
        let all = patterns.iter().map(fetches).sum::<u64>().max(1);
        patterns.sort_by_cached_key(|pattern| Reverse(fetches(pattern)));
        let with_share = |pattern: Pattern| {
            let share = fetches(&pattern) as f64 / all as f64;
            (pattern, share)
        };
        self.view.patterns = patterns.into_iter().take(KEPT_ROWS).map(with_share).collect();
    }

    fn rank(&mut self, store: &Store) -> Result<()> {
        let (then, done_then) = &self.done_by_host;
        let seconds = then.elapsed().as_secs_f64();
        let (started, mut active) = (Instant::now(), Best::new(WATCHED_HOSTS));
        let (mut busiest, mut resting) = (Best::new(KEPT_ROWS), Best::new(KEPT_ROWS));
        for host in store.hosts_in_no_order() {
            let host = host?;
            let unwatched = if self.watches_all { 0 } else { host.done };
            let newly_done =
                host.done.saturating_sub(*done_then.get(&host.name).unwrap_or(&unwatched));
            let standing = [newly_done, host.leased, host.pending];
            if host.done > 0 || host.leased > 0 {
                active.add(standing, &host);
            }
            if is_stopped(&host) && newly_done == 0 {
                resting.add([0, 0, host.pending], &host);
            } else if standing != [0; 3] {
                busiest.add(standing, &host);
            }
        }
        self.watches_all = active.count <= WATCHED_HOSTS;
        let done = active.into_sorted().map(|(_, host)| (host.name, host.done));
        self.done_by_host = (started, done.collect());
        let with_rate =
            |([newly_done, ..], host): (Standing, _)| (host, newly_done as f64 / seconds);
        self.view.busiest = busiest.into_sorted().map(with_rate).collect();
        let count = resting.count;
        self.view.resting = (resting.into_sorted().map(|(_, host)| host).collect(), count);
        Ok(())
    }
}

type Standing = [u64; 3];

/// Of any number of hosts, the few that stand highest, and then come first by name.
struct Best {
    most: usize,
    /// Once it has been cut, it starts with the best so far, in order.
    hosts: Vec<(Standing, Host)>,
    count: usize,
}

impl Best {
    fn new(most: usize) -> Self {
        Self { most, hosts: Vec::new(), count: 0 }
    }

    fn add(&mut self, standing: Standing, host: &Host) {
        let last = self.hosts.get(self.most - 1).filter(|_| self.count >= 2 * self.most);
        if last.is_none_or(|last| (Reverse(standing), &host.name) < (Reverse(last.0), &last.1.name))
        {
            self.hosts.push((standing, host.clone()));
        }
        self.count += 1;
        if self.hosts.len() == 2 * self.most {
            self.cut();
        }
    }

    fn cut(&mut self) {
        self.hosts.sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.name.cmp(&b.1.name)));
        self.hosts.truncate(self.most);
    }

    fn into_sorted(mut self) -> impl Iterator<Item = (Standing, Host)> {
        self.cut();
        self.hosts.into_iter()
    }
}

/// The second between two pages of a polite crawl is not worth showing as a rest.
fn is_stopped(host: &Host) -> bool {
    match host.state {
        HostState::Resting => host.until > Some(SystemTime::now() + Duration::from_secs(2)),
        state => matches!(state, HostState::Paused | HostState::AtQuota | HostState::Down),
    }
}
