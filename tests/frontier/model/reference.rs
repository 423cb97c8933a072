//! The frontier's rules, as a list that is searched from end to end. Times are in milliseconds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub is_lifo: bool,
    pub least_busy_first: bool,
    pub per_host: u32,
    pub host_delay: u64,
    pub max_attempts: u32,
    pub backoff: u64,
    pub lease_timeout: u64,
}

#[derive(Clone, Debug)]
pub struct Page {
    pub url: String,
    pub host: u32,
    pub priority: i32,
    pub attempts: u32,
    /// The ticket with which its visit began.
    pub visit: Ticket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Ready,
    LeasedUntil(u64),
    WaitingUntil(u64),
    RevisitAt(u64),
    Blocked,
    Failed,
}

/// Names an entry until it next joins the end of a queue.
pub type Ticket = u64;

#[derive(Debug)]
pub struct Item {
    pub page: Page,
    pub state: State,
    crashes: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Host {
    pub delay: Option<u64>,
    pub per_host: Option<u32>,
    pub quota: Option<u64>,
    pub paused_until: u64,
    pub rests_until: u64,
    pub is_blocked: bool,
    pub done: u64,
    pub asked: Option<u64>,
    /// A lease is remembered across a restart only if the host had a delay then.
    pub asked_durably: Option<u64>,
}

pub struct Reference {
    rules: Rules,
    pub now: u64,
    pub items: BTreeMap<Ticket, Item>,
    seen: BTreeSet<String>,
    /// The links that a block kept out, each as it was first met.
    refused: Vec<Page>,
    next_ticket: Ticket,
    pub hosts: BTreeMap<u32, Host>,
    pub default_quota: Option<u64>,
    /// The entry that had its fourth crash just before this run, until its host is ready.
    last_chance: Option<Ticket>,
}

impl Reference {
    pub fn new(rules: Rules) -> Self {
        let (items, seen, refused, hosts, default_quota, last_chance) = Default::default();
        Self {
            rules,
            now: 0,
            items,
            seen,
            refused,
            next_ticket: 0,
            hosts,
            default_quota,
            last_chance,
        }
    }

    pub fn push(&mut self, page: Page, force: bool) -> bool {
        if self.host(page.host).is_blocked {
            if !self.seen.contains(&page.url) && self.refused.iter().all(|it| it.url != page.url) {
                self.refused.push(page);
            }
            return false;
        }
        let is_enqueued = self.seen.insert(page.url.clone()) || force;
        if is_enqueued {
            self.enqueue(Page { visit: self.next_ticket, ..page }, State::Ready);
        }
        is_enqueued
    }

    /// Times leases out, and then ends the waits that are over.
    pub fn settle(&mut self) {
        let now = self.now;
        for ticket in self.sorted(|state| matches!(state, State::LeasedUntil(end) if end <= now)) {
            self.fail(ticket);
        }
        for ticket in self.sorted(|state| matches!(state, State::WaitingUntil(end) if end <= now)) {
            self.defer(ticket, 0);
        }
        for ticket in self.sorted(|state| matches!(state, State::RevisitAt(end) if end <= now)) {
            self.defer(ticket, 0);
        }
    }

    pub fn lease(&mut self) -> Option<(Ticket, Page)> {
        let Rules { per_host, host_delay, is_lifo, least_busy_first, .. } = self.rules;
        let out = Vec::from_iter(self.leased().into_iter().map(|ticket| &self.items[&ticket]));
        let busy = |host| out.iter().filter(|item| item.page.host == host).count() as u32;
        let is_ready = |number| {
            let host = self.host(number);
            let delay_end = host.asked.map_or(0, |asked| asked + host.delay.unwrap_or(host_delay));
            delay_end.max(host.rests_until).max(host.paused_until) <= self.now
                && busy(number) < host.per_host.unwrap_or(per_host)
                && host
                    .quota
                    .or(self.default_quota)
                    .is_none_or(|quota| host.done + u64::from(busy(number)) < quota)
        };
        let has_suspect = out.iter().any(|item| item.crashes >= 3);
        let ready = self.items.iter().filter(|(_, Item { page, state, crashes })| {
            let is_held_back = has_suspect && *crashes >= 3;
            *state == State::Ready && is_ready(page.host) && !is_held_back
        });
        let (&ticket, _) = ready.min_by_key(|&(&ticket, Item { page, .. })| {
            let turn = if is_lifo { !ticket } else { ticket };
            let waits_its_turn = self.last_chance != Some(ticket);
            (
                waits_its_turn,
                least_busy_first.then(|| busy(page.host)),
                Reverse(page.priority),
                turn,
            )
        })?;
        self.last_chance.take_if(|first| *first == ticket);
        if self.host(self.items[&ticket].page.host).is_blocked {
            let Item { page, .. } = self.items.remove(&ticket)?;
            self.enqueue(page, State::Blocked);
            return self.lease();
        }
        let item = self.items.get_mut(&ticket)?;
        item.state = State::LeasedUntil(self.now + self.rules.lease_timeout);
        let host = self.hosts.entry(item.page.host).or_default();
        host.asked = Some(self.now);
        if host.delay.unwrap_or(host_delay) > 0 {
            host.asked_durably = host.asked;
        }
        Some((ticket, item.page.clone()))
    }

    /// Retires an entry, and with it the failed entries of its URL.
    pub fn complete(&mut self, ticket: Ticket, revisit: Option<u64>) {
        if let Some(Item { page, .. }) = self.items.remove(&ticket) {
            self.items.retain(|_, item| item.state != State::Failed || item.page.url != page.url);
            self.hosts.entry(page.host).or_default().done += 1;
            if let Some(wait) = revisit {
                // A page has one revisit.
                self.items.retain(|_, item| {
                    !matches!(item.state, State::RevisitAt(_)) || item.page.url != page.url
                });
                self.enqueue(
                    Page { attempts: 0, visit: self.next_ticket, ..page },
                    State::RevisitAt(self.now + wait),
                );
            }
        }
    }

    /// Like the others that take a ticket, it returns false if that is out of date.
    pub fn fail(&mut self, ticket: Ticket) -> bool {
        let Some(Item { page, .. }) = self.items.get_mut(&ticket) else { return false };
        if page.attempts + 1 >= self.rules.max_attempts {
            return self.park(ticket);
        }
        let backoff = self.rules.backoff << page.attempts;
        page.attempts += 1;
        self.defer(ticket, backoff)
    }

    pub fn park(&mut self, ticket: Ticket) -> bool {
        let Some(Item { page, .. }) = self.items.remove(&ticket) else { return false };
        self.enqueue(Page { attempts: page.attempts + 1, ..page }, State::Failed);
        true
    }

    pub fn defer(&mut self, ticket: Ticket, delay: u64) -> bool {
        let Some(Item { page, .. }) = self.items.remove(&ticket) else { return false };
        let state = if delay == 0 { State::Ready } else { State::WaitingUntil(self.now + delay) };
        self.enqueue(page, state);
        true
    }

    pub fn throttle(&mut self, ticket: Ticket, rest: u64) -> bool {
        if let Some(Item { page, .. }) = self.items.get(&ticket) {
            let host = self.hosts.entry(page.host).or_default();
            host.rests_until = host.rests_until.max(self.now + rest);
        }
        self.defer(ticket, 0)
    }

    /// Returns whether the host is now blocked.
    pub fn toggle_block(&mut self, number: u32) -> bool {
        for ticket in self.sorted(|state| state == State::Blocked) {
            if self.items[&ticket].page.host == number {
                self.defer(ticket, 0);
            }
        }
        let host = self.hosts.entry(number).or_default();
        host.is_blocked = !host.is_blocked;
        for page in std::mem::take(&mut self.refused) {
            self.push(page, false);
        }
        self.host(number).is_blocked
    }

    pub fn host(&self, number: u32) -> Host {
        self.hosts.get(&number).copied().unwrap_or_default()
    }

    /// Whether an entry is pending, and no wait will free it.
    pub fn is_held(&self, Item { page, state, .. }: &Item) -> bool {
        let host = self.host(page.host);
        let is_stopped = host.paused_until == u64::MAX
            || host.quota.or(self.default_quota).is_some_and(|quota| host.done >= quota);
        *state == State::Blocked
            || (is_stopped && matches!(state, State::Ready | State::WaitingUntil(_)))
    }

    pub fn renew(&mut self, ticket: Ticket) -> bool {
        let state = State::LeasedUntil(self.now + self.rules.lease_timeout);
        self.items.get_mut(&ticket).map(|item| item.state = state).is_some()
    }

    /// It is too late for a lease that has timed out.
    pub fn give_back(&mut self, ticket: Ticket) {
        if let Some(item) = self.items.get_mut(&ticket)
            && matches!(item.state, State::LeasedUntil(end) if end > self.now)
        {
            (item.state, item.crashes) = (State::Ready, 0);
        }
    }

    pub fn retry_failed(&mut self) -> u64 {
        let failed = self.sorted(|state| state == State::Failed);
        for ticket in &failed {
            let Item { page, .. } = self.items.remove(ticket).unwrap();
            self.enqueue(Page { attempts: 0, ..page }, State::Ready);
        }
        failed.len() as u64
    }

    pub fn restart(&mut self, by_crash: bool) {
        self.hosts.values_mut().for_each(|host| host.asked = host.asked_durably);
        self.last_chance = None;
        let has_suspect = self.leased().iter().any(|ticket| self.items[ticket].crashes >= 3);
        for ticket in BTreeSet::from_iter(self.leased()) {
            let item = self.items.get_mut(&ticket).unwrap();
            item.state = State::Ready;
            let is_blamed = by_crash && (item.crashes >= 3 || !has_suspect);
            item.crashes = if is_blamed { item.crashes + 1 } else { 0 };
            match item.crashes {
                4 => self.last_chance = Some(ticket),
                5 => _ = self.park(ticket),
                _ => {}
            }
        }
    }

    pub fn leased(&self) -> Vec<Ticket> {
        self.sorted(|state| matches!(state, State::LeasedUntil(_)))
    }

    /// The entries in some states, earliest first.
    pub fn sorted(&self, wanted: impl Fn(State) -> bool) -> Vec<Ticket> {
        let states = self.items.iter().map(|(&ticket, item)| (item.state, ticket));
        let sorted = BTreeSet::from_iter(states.filter(|&(state, _)| wanted(state)));
        sorted.into_iter().map(|(_, ticket)| ticket).collect()
    }

    fn enqueue(&mut self, page: Page, state: State) {
        self.items.insert(self.next_ticket, Item { page, state, crashes: 0 });
        self.next_ticket += 1;
    }
}
