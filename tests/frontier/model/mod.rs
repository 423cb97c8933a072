//! Random operations against a reference, at sizes that spread the entries over many runs.
//!
//! `SEENLOG_MODEL_SEEDS=1000` runs more of them.

mod reference;

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, iter};

use fastrand::Rng;
use seenlog::internals::{Step, Tuning};
use seenlog::{Completion, HostChange, Lease, Options, Order, Push, Revisit, Rule, VisitId};

use crate::support::*;
use reference::{Host, Page, Reference, Rules, State, Ticket};

const OPERATIONS: usize = 1000;

#[test]
fn first_in_first_out_agrees_with_the_reference() {
    run_seeds(Order::Fifo);
}

#[test]
fn last_in_first_out_agrees_with_the_reference() {
    run_seeds(Order::Lifo);
}

fn run_seeds(order: Order) {
    let seeds = env::var("SEENLOG_MODEL_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut run = Run::new(order, Rng::with_seed(seed));
        for _ in 0..OPERATIONS {
            run.operate();
            run.compare_counts();
        }
        run.compare_listings();
    }
}

struct Run {
    random: Rng,
    rig: Rig,
    reference: Reference,
    leases: Vec<(Ticket, Lease)>,
    /// Each visit has one id, and each id one visit.
    id_of_visit: BTreeMap<Ticket, VisitId>,
    visit_of_id: BTreeMap<VisitId, Ticket>,
    hosts: u32,
    priorities: i32,
    /// Whether hosts and rules are changed, and pages revisited.
    is_steered: bool,
}

impl Run {
    fn new(order: Order, mut random: Rng) -> Self {
        let rules = Rules {
            is_lifo: order == Order::Lifo,
            least_busy_first: random.u32(..4) == 0,
            per_host: random.choice([1, 3, u32::MAX]).unwrap(),
            host_delay: random.choice([0, 0, 10]).unwrap(),
            max_attempts: random.u32(1..4),
            backoff: random.choice([0, 30]).unwrap(),
            lease_timeout: random.choice([40, 10_000]).unwrap(),
        };
        let options = Options::new()
            .memory(1 << 20)
            .order(order)
            .least_busy_first(rules.least_busy_first)
            .per_host(rules.per_host)
            .host_delay(Duration::from_millis(rules.host_delay))
            .rest_after_failures(0)
            .max_attempts(rules.max_attempts)
            .backoff(Duration::from_millis(rules.backoff))
            .lease_timeout(Duration::from_millis(rules.lease_timeout));
        let tuning = Tuning {
            journal_limit_bytes: random.u64(4_000..20_000),
            chunk_bytes: random.usize(100..2000),
            compaction_width: random.usize(2..7),
            saved_hosts: Some(random.usize(..3)),
            ..Tuning::default()
        };
        Self {
            rig: Rig::tuned(options, tuning),
            reference: Reference::new(rules),
            leases: Vec::new(),
            id_of_visit: BTreeMap::new(),
            visit_of_id: BTreeMap::new(),
            hosts: random.choice([1, 4, 60]).unwrap(),
            priorities: random.choice([0, 1, 50]).unwrap(),
            is_steered: random.bool(),
            random,
        }
    }

    fn operate(&mut self) {
        match self.random.u32(..200) {
            0..8 if self.is_steered => self.steer(),
            0..30 => self.complete(0),
            30..70 => self.lease(),
            70..100 => self.complete(self.leases.len().min(4)),
            100..150 => self.act_on_a_lease(),
            150..175 => {
                // A host stays in memory for a second after its lease.
                let ms = self.random.u64(..20) + 1000 * (self.random.u64(..8) / 7);
                self.reference.now += ms;
                self.rig.clock.advance(Duration::from_millis(ms));
            }
            175..183 => _ = self.rig.step(Step::Checkpoint).unwrap(),
            183..188 => _ = self.rig.step(Step::Compaction).unwrap(),
            188..191 => assert_eq!(self.rig.retry_failed().unwrap(), self.reference.retry_failed()),
            191..193 => self.drop_matching(),
            193..195 => self.compare_listings(),
            195 => self.rig.compact().unwrap(),
            196..198 => self.restart(false),
            _ => {
                for _ in 0..self.random.u32(1..7) {
                    self.lease();
                    if self.random.u32(..4) == 0 {
                        self.complete(0);
                    }
                    self.restart(true);
                }
            }
        }
    }

    fn lease(&mut self) {
        let max = self.random.usize(1..10);
        self.reference.settle();
        let expected = Vec::from_iter(iter::from_fn(|| self.reference.lease()).take(max));
        let leases = self.rig.lease_within(max, Duration::ZERO).unwrap();
        let is_over = self.reference.items.values().all(|item| {
            matches!(item.state, State::Failed | State::RevisitAt(_))
                || self.reference.is_held(item)
        });
        assert_eq!(leases.is_none(), is_over);

        let leases = leases.unwrap_or_default();
        assert_eq!(
            Vec::from_iter(leases.iter().map(|got| (url_of(got), got.priority(), got.attempts()))),
            Vec::from_iter(expected.iter().map(|(_, p)| (p.url.clone(), p.priority, p.attempts)))
        );
        assert!(leases.iter().all(|lease| lease.payload() == lease.url()));
        for (&(_, Page { visit, .. }), id) in
            expected.iter().zip(leases.iter().map(|it| it.visit_id()))
        {
            assert_eq!(*self.id_of_visit.entry(visit).or_insert(id), id);
            assert_eq!(*self.visit_of_id.entry(id).or_insert(visit), visit);
        }
        self.leases.extend(expected.into_iter().map(|(ticket, _)| ticket).zip(leases));
    }

    /// With no leases, this is a push.
    fn complete(&mut self, count: usize) {
        let (tickets, leases): (Vec<_>, Vec<Lease>) =
            (0..count).filter_map(|_| self.take_lease()).unzip();
        let links = Vec::from_iter((0..self.random.u32(..8)).map(|_| self.link()));
        let pushes = links.iter().map(|(page, force)| {
            let push =
                Push::new(&page.url).priority(page.priority).payload(&page.url).force(*force);
            // A refusal on a shorter path would take the first one's place.
            if self.reference.host(page.host).is_blocked { push.depth(0) } else { push }
        });
        let pushes: Vec<_> = pushes.collect();
        let mut pages: Vec<(Lease, Completion)> = leases.into_iter().map(Into::into).collect();
        let enqueued = match pages.last_mut() {
            Some((_, last)) => {
                *last = Completion::new().links(&pushes);
                self.rig.complete_all(pages).unwrap()
            }
            None => self.rig.push_many(&pushes).unwrap(),
        };

        tickets.into_iter().for_each(|ticket| self.reference.complete(ticket, None));
        let expected = links.into_iter().map(|(page, force)| self.reference.push(page, force));
        assert_eq!(enqueued, Vec::from_iter(expected));
    }

    fn steer(&mut self) {
        let Self { rig, reference, random, .. } = self;
        let (number, now, ms) = (random.u32(..self.hosts.min(4)), reference.now, random.u64(1..60));
        let (host, change) = (reference.hosts.entry(number).or_default(), HostChange::new());
        let change = match random.u32(..10) {
            0 => change.delay(Duration::from_millis(*host.delay.insert(ms / 3))),
            1 => change.per_host(*host.per_host.insert(random.u32(1..4))),
            2 => change.quota(*host.quota.insert(host.done + random.u64(..5))),
            3 if random.bool() => {
                host.paused_until = u64::MAX;
                change.pause()
            }
            3 => {
                host.paused_until = now + ms;
                change.pause_for(Duration::from_millis(ms))
            }
            4 => {
                let quota = *reference.default_quota.insert(host.done + random.u64(..40));
                return drop(rig.set_host("*", change.quota(quota)).unwrap());
            }
            5 | 6 if host.is_blocked || random.u32(..3) == 0 => {
                let rule = [Rule::Block(format!("*/host{number}/*"))];
                let (add, remove) = rule.split_at(reference.toggle_block(number).into());
                return rig.change_rules(add, remove).unwrap();
            }
            _ => {
                *host = Host {
                    delay: None,
                    per_host: None,
                    quota: None,
                    paused_until: 0,
                    rests_until: 0,
                    ..*host
                };
                change.reset()
            }
        };
        rig.set_host(format!("host{number}"), change).unwrap();
    }

    fn link(&mut self) -> (Page, bool) {
        let number = self.random.u32(..2000);
        let host = number % self.hosts;
        let priority = self.random.i32(-self.priorities..=self.priorities);
        let page = Page {
            url: format!("http://host{host}/{number}"),
            host,
            priority,
            attempts: 0,
            visit: 0,
        };
        (page, self.random.u32(..10) == 0)
    }

    fn act_on_a_lease(&mut self) {
        let Some((ticket, lease)) = self.take_lease() else { return };
        let Self { rig, reference, random, .. } = self;
        if random.u32(..4) == 0 {
            return reference.give_back(ticket);
        }
        let ms = random.u64(1..80);
        if self.is_steered && random.u32(..4) == 0 {
            let revisit = Completion::new().revisit(Revisit::after(Duration::from_millis(ms)));
            rig.complete_with(lease, revisit).unwrap();
            return reference.complete(ticket, Some(ms));
        }
        reference.settle();
        match random.u32(..8) {
            0 if self.is_steered => {
                let was_out = rig.throttle(lease, Duration::from_millis(ms)).unwrap();
                assert_eq!(was_out, reference.throttle(ticket, ms));
            }
            0..4 => assert_eq!(rig.fail(lease, "failed").unwrap(), reference.fail(ticket)),
            4 => assert_eq!(rig.park(lease, "parked").unwrap(), reference.park(ticket)),
            5 => {
                assert_eq!(rig.renew(&lease).unwrap(), reference.renew(ticket));
                self.leases.push((ticket, lease));
            }
            _ => {
                let ms = random.u64(..3) * 25;
                let was_out = rig.defer(lease, Duration::from_millis(ms)).unwrap();
                assert_eq!(was_out, reference.defer(ticket, ms));
            }
        }
    }

    fn take_lease(&mut self) -> Option<(Ticket, Lease)> {
        let index = self.random.choice(0..self.leases.len())?;
        Some(self.leases.swap_remove(index))
    }

    fn drop_matching(&mut self) {
        let part = format!("{}/", self.random.u32(..10));
        let dropped = self.rig.drop_matching(|entry| url_of(entry).contains(&part)).unwrap();
        let before = self.reference.items.len();
        self.reference.items.retain(|_, item| !item.page.url.contains(&part));
        assert_eq!(dropped as usize, before - self.reference.items.len());
    }

    fn restart(&mut self, by_crash: bool) {
        if by_crash {
            self.rig.kill()
        } else {
            self.rig.reopen()
        }
        self.leases.clear();
        self.reference.restart(by_crash);
    }

    fn compare_counts(&self) {
        let mut counts = [0; 4];
        for item in self.reference.items.values() {
            counts[match item.state {
                State::Ready | State::WaitingUntil(_) | State::Blocked => 0,
                State::RevisitAt(_) => 3,
                State::LeasedUntil(_) => 1,
                State::Failed => 2,
            }] += 1;
        }
        let stats = self.rig.stats().unwrap();
        assert_eq!([stats.pending, stats.leased, stats.failed, stats.revisits], counts);
        let held = self.reference.items.values().filter(|item| self.reference.is_held(item));
        assert_eq!(stats.held, held.count() as u64);
        assert_eq!(stats.done, self.reference.hosts.values().map(|host| host.done).sum::<u64>());
    }

    fn compare_listings(&self) {
        let expected = |is_failed: bool| {
            let tickets = self.reference.sorted(|state| (state == State::Failed) == is_failed);
            Vec::from_iter(
                tickets.iter().map(|ticket| self.reference.items[ticket].page.url.clone()),
            )
        };
        assert_eq!(listed(self.rig.failed()), expected(true));
        let (mut pending, mut expected) = (listed(self.rig.pending()), expected(false));
        pending.extend(listed(self.rig.revisits()));
        pending.sort();
        expected.sort();
        assert_eq!(pending, expected);
    }
}
