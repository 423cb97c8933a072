//! How each host behaves, and what it has been asked.

use std::net::Ipv4Addr;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::Settings;

const FIRST_ADDRESS: u32 = Ipv4Addr::new(127, 1, 0, 0).to_bits();
/// In tenths of the mean.
const DELAYS: [u32; 9] = [1, 2, 3, 4, 6, 8, 10, 16, 40];

#[derive(Clone, Copy)]
pub struct Host(pub u32);

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    HasNoName,
    Closes,
    HangsAtOnce,
    HangsWhenAsked,
}

impl Host {
    pub fn at(address: Ipv4Addr) -> Self {
        Self(address.to_bits().wrapping_sub(FIRST_ADDRESS))
    }

    pub fn address(self) -> Ipv4Addr {
        (FIRST_ADDRESS + self.0).into()
    }

    pub fn fault(self, settings: &Settings) -> Option<Fault> {
        use Fault::*;
        let kind = [HasNoName, Closes, HangsAtOnce, HangsWhenAsked][self.0 as usize / 10 % 4];
        (settings.dead && self.0 % 10 == 9).then_some(kind)
    }

    pub fn delay(self, settings: &Settings) -> Duration {
        let tenths = if settings.spread { DELAYS[self.0 as usize % DELAYS.len()] } else { 10 };
        Duration::from_millis((settings.delay_ms * tenths / 10).into())
    }
}

pub struct Log {
    pages_of_a_host: usize,
    patience: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_asked: Vec<Option<SystemTime>>,
    is_served: Vec<bool>,
    pages: u64,
    repeats: u64,
    robots: u64,
    too_soon: u64,
    /// Of those that came too soon.
    shortest_gap: Option<Duration>,
    bytes: u64,
}

impl Log {
    pub fn new(hosts: u32, pages: u32, patience: Duration) -> Self {
        let (hosts, pages_of_a_host) = (hosts as usize, pages as usize);
        let (last_asked, is_served) = (vec![None; hosts], vec![false; hosts * pages_of_a_host]);
        let state = Mutex::new(State { last_asked, is_served, ..State::default() });
        Self { pages_of_a_host, patience, state }
    }

    pub fn note_request(&self, Host(host): Host, arrival: SystemTime) {
        let mut state = self.state.lock();
        let last = state.last_asked[host as usize].replace(arrival);
        let gap = last.map(|last| arrival.duration_since(last).unwrap_or_default());
        if let Some(gap) = gap.filter(|&gap| gap < self.patience) {
            state.too_soon += 1;
            state.shortest_gap = state.shortest_gap.or(Some(gap)).min(Some(gap));
        }
    }

    pub fn note_robots(&self) {
        self.state.lock().robots += 1;
    }

    pub fn note_page(&self, Host(host): Host, page: u32, bytes: usize) {
        let mut state = self.state.lock();
        let is_served = &mut state.is_served[host as usize * self.pages_of_a_host + page as usize];
        *if std::mem::replace(is_served, true) { &mut state.repeats } else { &mut state.pages } +=
            1;
        state.bytes += bytes as u64;
    }

    pub fn counts(&self) -> String {
        let State { pages, repeats, robots, too_soon, bytes, shortest_gap, .. } =
            *self.state.lock();
        let gap_ms = shortest_gap.unwrap_or_default().as_millis();
        format!("{pages} {repeats} {robots} {too_soon} {bytes} {gap_ms}")
    }
}
