//! Hosts, patterns, rules and values: in the model, and as a store shows them.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use seenlog::{HostChange, HostState, Result, Rule, Store};

use super::model::HOSTS;

pub const VALUE_NAMES: [&str; 2] = ["offset", "state"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steering {
    pub hosts: [Steered; HOSTS],
    pub values: [Option<u32>; VALUE_NAMES.len()],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steered {
    pub quota: Option<u64>,
    pub is_paused: bool,
    pub rest_until_ms: u64,
    pub done: u64,
    /// If a rule blocks the host, how many pushes that has refused.
    pub refused: Option<u64>,
    pub pattern: Taught,
}

/// A host's one pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taught {
    pub done: u64,
    pub new: u64,
    pub is_first: bool,
}

pub fn pattern_name(host: usize) -> String {
    format!("{}/#", host_name(host))
}

/// Which of a few texts a page has. Those of some hosts have none.
pub fn text_of(key: usize) -> Option<u8> {
    (key % HOSTS < 3).then_some(key as u8 % 7)
}

pub fn host_name(host: usize) -> String {
    format!("host{host}.example")
}

pub fn block(host: usize) -> Rule {
    Rule::Block(format!("*//{}/*", host_name(host)))
}

impl Steered {
    /// Makes a random change to the settings, and returns it.
    pub fn change(&mut self, rng: &mut Rng) -> HostChange {
        match rng.u8(..4) {
            0 => {
                self.is_paused = true;
                HostChange::new().pause()
            }
            1 => {
                *self = Self {
                    done: self.done,
                    refused: self.refused,
                    pattern: self.pattern,
                    ..Self::default()
                };
                HostChange::new().reset()
            }
            // No workload does so many pages.
            _ => {
                let quota = rng.u64(1000..2000);
                (self.quota, self.is_paused, self.rest_until_ms) = (Some(quota), false, 0);
                HostChange::new().quota(quota).resume()
            }
        }
    }

    pub fn may_be_asked(&self, now_ms: u64) -> bool {
        !self.is_paused && self.refused.is_none() && self.rest_until_ms <= now_ms
    }
}

impl Steering {
    /// Without the rests that do not show: those that are over, or that a pause hides.
    pub fn at(mut self, now_ms: u64) -> Self {
        for host in
            self.hosts.iter_mut().filter(|host| host.is_paused || host.rest_until_ms <= now_ms)
        {
            host.rest_until_ms = 0;
        }
        self
    }

    /// `counts` are the unfinished and the failed entries that each host was found to have.
    pub fn of(store: &Store, counts: [(u64, u64); HOSTS]) -> Result<Self> {
        let (mut steering, rules) = (Self::default(), store.rules()?);
        let patterns = store.patterns()?;
        for (index, steered) in steering.hosts.iter_mut().enumerate() {
            let host = store.host(host_name(index))?;
            assert_eq!((host.pending + host.leased, host.failed), counts[index], "{host:?}");
            let since_epoch =
                |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap();
            let pattern = patterns.iter().find(|pattern| pattern.name == pattern_name(index));
            assert!(pattern.is_none_or(|pattern| pattern.pending <= host.pending), "{pattern:?}");
            *steered = Steered {
                pattern: pattern.map_or_else(Taught::default, |it| Taught {
                    done: it.done,
                    new: it.new,
                    is_first: it.is_first,
                }),
                quota: host.quota,
                is_paused: host.state == HostState::Paused,
                rest_until_ms: host.until.map_or(Duration::ZERO, since_epoch).as_millis() as u64,
                done: host.done,
                refused: rules
                    .iter()
                    .find(|(rule, _)| *rule == block(index))
                    .map(|&(_, refused)| refused),
            };
        }
        for (value, name) in steering.values.iter_mut().zip(VALUE_NAMES) {
            *value = store.value(name)?.map(|bytes| u32::from_le_bytes(bytes.try_into().unwrap()));
        }
        Ok(steering)
    }
}

/// Removes all that holds an entry back.
pub fn let_go(store: &Store) -> Result<()> {
    store.change_rules(&[], &Vec::from_iter(store.rules()?.into_iter().map(|(rule, _)| rule)))?;
    let held = store.hosts()?.map(Result::unwrap).filter(|host| host.state != HostState::Ready);
    held.map(|host| store.set_host(host.name, HostChange::new().reset()))
        .try_for_each(|set| set.map(drop))
}
