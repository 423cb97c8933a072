//! How many requests the network and the resolver bear, and whose fault a time-out is.
//!
//! A host that hangs says nothing about the network. Steps that succeed, but slowly, do: names and
//! connections that had to be asked for twice, and bodies that crawl while the line is as full as it
//! has ever been. While most steps of one kind are like that, the window of requests shrinks, and no
//! time-out counts. The window has a floor, so a time-out that is the host's counts in the end.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// So few requests overload nothing.
const FLOOR: f32 = 4.0;
const TICK: Duration = Duration::from_millis(250);
/// A tick that is later than this means that the process was stopped, or starved.
const STALL: Duration = Duration::from_secs(2);
/// About what a lost packet adds to a step.
const RESENDING: Duration = Duration::from_secs(1);
/// What is left of the window, and of what was seen, after a tick.
const KEPT: f32 = 0.85;
/// What each request that ends without strain adds to the window.
const GROWTH: f32 = 0.25;
/// Below this share of its best rate, the line is not what holds bodies up.
const FULL_LINE: f32 = 2.0 / 3.0;

#[derive(Clone, Copy)]
pub enum Step {
    Name,
    Connection,
}

pub struct Load {
    received_bytes: AtomicU64,
    state: Mutex<State>,
}

struct State {
    window: f32,
    running: f32,
    /// For each [`Step`], with the quickest of them.
    steps: [(Gauge, Duration); 2],
    bodies: Gauge,
    /// The bytes of the last few ticks, and the most that those have been.
    rate: f32,
    best_rate: f32,
    last_tick: Instant,
    last_strain: Option<Instant>,
}

/// Counts the steps of the last few ticks.
#[derive(Clone, Copy, Default)]
struct Gauge {
    slow: f32,
    quick: f32,
}

impl Gauge {
    fn note(&mut self, is_slow: bool) {
        *if is_slow { &mut self.slow } else { &mut self.quick } += 1.0;
    }

    /// Returns whether most were slow.
    fn tick(&mut self) -> bool {
        let is_strained = self.slow >= FLOOR && self.slow > self.quick;
        (self.slow, self.quick) = (self.slow * KEPT, self.quick * KEPT);
        is_strained
    }
}

impl Load {
    pub fn new() -> Self {
        let state = State {
            window: f32::MAX,
            running: 0.0,
            steps: [(Gauge::default(), Duration::MAX); 2],
            bodies: Gauge::default(),
            rate: 0.0,
            best_rate: 0.0,
            last_tick: Instant::now(),
            last_strain: None,
        };
        Self { received_bytes: AtomicU64::new(0), state: Mutex::new(state) }
    }

    /// How many more requests may begin.
    pub fn room(&self, running: u32) -> u32 {
        let mut state = self.state.lock();
        state.running = running as f32;
        (state.window - state.running) as u32
    }

    /// For a step that has succeeded. A resolver or a proxy may be far away, and never be quick.
    pub fn note_step(&self, step: Step, time: Duration) {
        let (gauge, quickest) = &mut self.state.lock().steps[step as usize];
        *quickest = time.min(*quickest);
        gauge.note(time >= RESENDING + 2 * *quickest);
    }

    pub fn note_bytes(&self, bytes: usize) {
        self.received_bytes.fetch_add(bytes as u64, Relaxed);
    }

    /// For a body that has ended, or has just become slow.
    pub fn note_body(&self, is_slow: bool) {
        let mut state = self.state.lock();
        state.bodies.note(is_slow);
        state.window += if is_slow { 0.0 } else { GROWTH };
    }

    /// For a request that this machine had no file, port or memory for.
    pub fn note_lack(&self) {
        self.state.lock().shrink(Instant::now());
    }

    /// Whether the crawl itself may be why a request that began then has failed.
    pub fn excuses(&self, began: Instant) -> bool {
        let mut state = self.state.lock();
        let is_excused =
            state.last_tick.elapsed() > STALL || state.last_strain.is_some_and(|it| it >= began);
        // Or hosts that hang could come to fill a small window.
        state.window += if is_excused { 0.0 } else { GROWTH };
        is_excused
    }

    /// Must run on the thread that serves the connections, for as long as there are any.
    pub async fn watch(&self) {
        loop {
            self.state.lock().tick(Instant::now(), self.received_bytes.swap(0, Relaxed));
            tokio::time::sleep(TICK).await;
        }
    }
}

impl State {
    fn tick(&mut self, now: Instant, received_bytes: u64) {
        if now - std::mem::replace(&mut self.last_tick, now) > STALL {
            self.last_strain = Some(now);
        }
        self.rate = self.rate * KEPT + received_bytes as f32;
        self.best_rate = self.best_rate.max(self.rate);
        let is_line_full = self.rate > FULL_LINE * self.best_rate;
        let are_bodies_held_up = self.bodies.tick() && is_line_full;
        if self.steps.iter_mut().fold(are_bodies_held_up, |any, (gauge, _)| any | gauge.tick()) {
            self.shrink(now);
        } else if !is_line_full {
            // The requests that fill the window may all hang, and only one that ends would widen it.
            self.window = self.window.max(self.running + 1.0);
        }
    }

    fn shrink(&mut self, now: Instant) {
        if self.running > FLOOR {
            self.window = (self.window.min(self.running) * KEPT).max(FLOOR);
            self.last_strain = Some(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The room for more than 100 requests, and whether a time-out is excused, after some ticks
    /// with so many bytes.
    fn after(bytes: &[u64], note: impl Fn(&Load)) -> (u32, bool) {
        let (load, began) = (Load::new(), Instant::now());
        load.note_step(Step::Name, Duration::ZERO);
        load.room(100);
        let (last, earlier) = bytes.split_last().unwrap();
        earlier.iter().for_each(|&bytes| load.state.lock().tick(Instant::now(), bytes));
        (0..10).for_each(|_| note(&load));
        load.state.lock().tick(Instant::now(), *last);
        (load.room(100).min(1), load.excuses(began))
    }

    #[test]
    fn slow_steps_are_strain_unless_they_are_few_or_were_always_slow() {
        let slow = |step| move |load: &Load| load.note_step(step, 3 * RESENDING);
        assert_eq!(after(&[0], slow(Step::Name)), (0, true));
        assert_eq!(after(&[0], slow(Step::Connection)), (1, false));
        let mixed = |load: &Load| {
            [0, 0, 3].into_iter().for_each(|it| load.note_step(Step::Name, it * RESENDING));
        };
        assert_eq!(after(&[0], mixed), (1, false));
    }

    #[test]
    fn slow_bodies_are_strain_only_on_a_full_line() {
        assert_eq!(after(&[900, 900, 900], |load| load.note_body(true)), (0, true));
        assert_eq!(after(&[900, 1, 1, 1, 1], |load| load.note_body(true)), (1, false));
    }

    #[test]
    fn a_few_requests_are_never_excused_and_the_window_grows_back() {
        let (load, began) = (Load::new(), Instant::now());
        load.room(4);
        load.note_lack();
        assert!(!load.excuses(began));
        load.room(5);
        (0..9).for_each(|_| load.note_lack());
        assert!(load.excuses(began) && load.room(0) == 4);
        (0..40).for_each(|_| load.note_body(false));
        assert_eq!(load.room(0), 14);
    }

    #[test]
    fn requests_that_hang_do_not_keep_the_window_shut_once_the_strain_is_over() {
        for (bytes, room) in [(0, 1), (900, 0)] {
            let load = Load::new();
            load.room(100);
            (0..30).for_each(|_| load.note_lack());
            assert_eq!(load.room(100), 0);
            load.state.lock().tick(Instant::now(), bytes);
            assert_eq!(load.room(100), room, "with {bytes} bytes on the line");
        }
    }

    #[test]
    fn a_process_that_was_stopped_blames_nobody() {
        let (load, began) = (Load::new(), Instant::now());
        load.state.lock().tick(began + 2 * STALL, 0);
        assert!(load.excuses(began) && load.room(0) > 1000);
    }
}
