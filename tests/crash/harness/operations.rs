//! Each operation, on the model and then on the store, whose answers must agree.

use std::time::Duration;

use fastrand::Rng;
use seenlog::internals::{Clock, SimDisk, Step};
use seenlog::{
    Completion, Durability, Lease, PatternChange, Push, Result, Revisit, Store, UrlState,
};

use super::check::{queued, tag_of};
use super::model::{Contents, HOSTS, KEYS, Queued, Tag, depth, payload, url};
use super::run::Run;
use super::scenario::{Action, LEASE_TIMEOUT_MS, Op};
use super::steering::{VALUE_NAMES, block, host_name, pattern_name, text_of};

/// The most keys in one operation.
pub const BATCH_KEYS: usize = 8;
/// A fifth crash would park a leased entry, which the model does not follow.
const CRASHES_BEFORE_PARKING: u32 = 4;

/// A lease that the workload holds.
pub struct Loan {
    lease: Lease,
    tag: Tag,
    /// `None` once it has timed out, or its entry was dropped.
    deadline_ms: Option<u64>,
}

struct Link {
    key: usize,
    tag: Tag,
    priority: i32,
    force: bool,
}

impl Run {
    pub fn apply(&self, store: &Store, Op { action, seed }: Op) -> Result<()> {
        let (rng, now_ms) = (&mut Rng::with_seed(seed), self.clock.wall_ms());
        let keys: Vec<_> = (0..rng.usize(1..=BATCH_KEYS)).map(|_| rng.usize(..KEYS)).collect();
        let urls: Vec<_> = keys.iter().copied().map(url).collect();
        let each = |keys: &[usize], change: fn(&mut Contents, usize, u64) -> bool| {
            self.propose(|model| Vec::from_iter(keys.iter().map(|&key| change(model, key, now_ms))))
        };
        // Whether the call promises that all so far will outlast a power cut.
        let mut is_durable = self.setup.durability == Durability::Sync;
        match action {
            Action::Insert => {
                let expected = each(&keys, Contents::insert);
                assert_eq!(store.insert_many(&urls)?, expected);
            }
            Action::Submit => {
                let (batch, prefix) = (store.batch(&urls)?, rng.usize(..=keys.len()));
                assert_eq!(batch.is_new()[..prefix], each(&keys[..prefix], Contents::insert));
                drop(batch.submit(prefix)?);
                is_durable = false;
            }
            Action::Forget => {
                let expected = each(&keys, Contents::forget);
                assert_eq!(store.forget_many(&urls)?, expected);
            }
            Action::Push => self.complete(store, Vec::new(), &keys, rng)?,
            Action::Complete => {
                let loans = (0..rng.usize(1..4)).filter_map(|_| self.take_loan(rng)).collect();
                self.complete(store, loans, &keys[..keys.len() / 3], rng)?;
            }
            Action::Lease => {
                self.lease(store, rng.usize(1..6))?;
                is_durable = false;
            }
            Action::Fail | Action::Park | Action::Defer | Action::Throttle => {
                is_durable &= self.end_lease(store, action, rng)?;
            }
            Action::DropLease => {
                drop(self.take_loan(rng));
                is_durable = false;
            }
            Action::SetHost if self.has_pattern(keys[0] % HOSTS) && rng.bool() => {
                let (host, is_first) = (keys[0] % HOSTS, rng.bool());
                self.propose(|model| model.steering.hosts[host].pattern.is_first = is_first);
                let change = if is_first { PatternChange::First } else { PatternChange::Reset };
                store.set_pattern(&pattern_name(host), change)?;
            }
            Action::SetHost => {
                let host = keys[0] % HOSTS;
                let change = self.propose(|model| model.steering.hosts[host].change(rng));
                store.set_host(host_name(host), change)?;
            }
            Action::SetValue => {
                let (which, value) =
                    (rng.usize(..VALUE_NAMES.len()), rng.bool().then(|| self.new_tag()));
                self.propose(|model| model.steering.values[which] = value);
                match value {
                    Some(value) => store.set_value(VALUE_NAMES[which], value.to_le_bytes())?,
                    None => store.remove_value(VALUE_NAMES[which])?,
                }
            }
            // The model cannot tell whether that entry was set aside, and so would come back in the
            // link's place. The checks after a crash lift the rule all the same.
            Action::ChangeRules if self.has_entry_of_refused_link(store) => is_durable = false,
            Action::ChangeRules => {
                // Few hosts, so that a block is soon lifted again.
                let host = keys[0] % 2;
                let was_blocked = self.propose(|model| {
                    let refused = &mut model.steering.hosts[host].refused;
                    std::mem::replace(refused, refused.xor(Some(0))).is_some()
                });
                self.propose_take_up(store);
                match was_blocked {
                    true => store.change_rules(&[], &[block(host)])?,
                    false => store.change_rules(&[block(host)], &[])?,
                }
            }
            Action::RetryFailed => self.retry_failed(store)?,
            Action::DropMatching => self.drop_matching(store, rng.u32(..4))?,
            Action::Sync => is_durable = store.sync().map(|()| true)?,
            Action::Compact => is_durable = store.compact().map(|()| false)?,
            Action::Step(step) => {
                // A sync covers what came before it, and not what is written in the midst of it.
                let before = self.watch.lock().intrusions;
                store.step(step)?;
                is_durable = step == Step::Sync && self.watch.lock().intrusions == before;
            }
            _ => unreachable!("{action:?} is not a call on the store"),
        }
        let mut history = self.history.lock();
        history.acknowledge();
        if is_durable {
            history.make_durable();
        }
        Ok(())
    }

    fn propose<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> T {
        self.history.lock().propose(change)
    }

    fn has_pattern(&self, host: usize) -> bool {
        self.history.lock().latest().steering.hosts[host].pattern.done > 0
    }

    fn has_entry_of_refused_link(&self, store: &Store) -> bool {
        let model = self.history.lock().latest().clone();
        let mut entries = model.entries.values().filter(|entry| !entry.is_failed);
        let is_refused =
            |it: &Queued| store.status(url(it.key)).unwrap().state == UrlState::Refused;
        self.sheltered(|| entries.any(is_refused))
    }

    /// The links that are refused, and whose hosts are not blocked, come back in one step.
    fn propose_take_up(&self, store: &Store) {
        let is_refused = |&key: &usize| store.status(url(key)).unwrap().state == UrlState::Refused;
        let model = self.history.lock().latest().clone();
        let is_let_in = |&key: &usize| {
            model.refusals[key].is_some() && model.steering.hosts[key % HOSTS].refused.is_none()
        };
        let keys: Vec<_> =
            self.sheltered(|| (0..KEYS).filter(is_let_in).filter(is_refused).collect());
        self.propose(|model| {
            for key in keys {
                let (tag, priority) = model.refusals[key].take().unwrap();
                model.mark(key, self.clock.wall_ms());
                let queued =
                    Queued { key, priority, depth: depth(key), attempts: 0, is_failed: false };
                model.entries.insert(tag, queued);
            }
        });
    }

    fn take_loan(&self, rng: &mut Rng) -> Option<Loan> {
        let mut loans = self.loans.lock();
        let index = rng.choice(0..loans.len())?;
        let loan = loans.swap_remove(index);
        self.note_if_overdue(&loan);
        Some(loan)
    }

    /// Letting go of a lease that is past its time does not spare it the time-out.
    pub fn note_if_overdue(&self, loan: &Loan) -> bool {
        let is_overdue =
            loan.deadline_ms.is_some_and(|deadline_ms| deadline_ms <= self.clock.wall_ms());
        self.overdue.lock().extend(is_overdue.then(|| (loan.tag, loan.lease.attempts())));
        is_overdue
    }

    fn complete(
        &self,
        store: &Store,
        loans: Vec<Loan>,
        keys: &[usize],
        rng: &mut Rng,
    ) -> Result<()> {
        let model = self.history.lock().latest().clone();
        let mut refusals = model.refusals;
        let link = |&key: &usize| {
            let own = (self.new_tag(), rng.i32(-1..2));
            let is_blocked = model.steering.hosts[key % HOSTS].refused.is_some();
            let (tag, priority) = if is_blocked { *refusals[key].get_or_insert(own) } else { own };
            Link { key, tag, priority, force: rng.u8(..4) == 0 }
        };
        let (links, now_ms) = (Vec::from_iter(keys.iter().map(link)), self.clock.wall_ms());
        // The first page has the links. It may come back under a new tag, and may set a value.
        let has_page = !loans.is_empty();
        let [revisit, value] =
            [(); 2].map(|()| (has_page && rng.u8(..3) == 0).then(|| self.new_tag()));
        // It would replace a revisit of the same key that is not due yet, which the model cannot tell.
        let is_alone = |loan: &Loan| {
            let (key, model) =
                (queued(&loan.lease, false).key, self.history.lock().latest().clone());
            model.entries.iter().all(|(&tag, it)| tag == loan.tag || it.key != key || it.is_failed)
        };
        let revisit = revisit.filter(|_| is_alone(&loans[0]));
        let expected = self.propose(|model| {
            for (index, loan) in
                loans.iter().enumerate().filter(|(_, loan)| loan.deadline_ms.is_some())
            {
                let done = model.entries.remove(&loan.tag).expect("a leased entry is in the model");
                model.entries.retain(|_, entry| !entry.is_failed || entry.key != done.key);
                model.entries.extend(
                    revisit.filter(|_| index == 0).map(|tag| (tag, Queued { attempts: 0, ..done })),
                );
                model.steering.hosts[done.key % HOSTS].done += 1;
                if let Some(text) = text_of(done.key) {
                    let pattern = &mut model.steering.hosts[done.key % HOSTS].pattern;
                    pattern.done += 1;
                    pattern.new += u64::from(model.texts >> text & 1 == 0);
                    model.texts |= 1 << text;
                }
                model.end(done.key, UrlState::Done);
                model.endings[done.key].take_if(|_| index == 0 && revisit.is_some());
            }
            model.steering.values[0] = value.or(model.steering.values[0]);
            let push = |&Link { key, tag, priority, force }: &Link| {
                if !force && model.is_seen(key, now_ms) {
                    return false;
                }
                if let Some(refused) = &mut model.steering.hosts[key % HOSTS].refused {
                    *refused += 1;
                    model.refusals[key] = Some((tag, priority));
                    if !model.is_seen(key, now_ms) {
                        model.end(key, UrlState::Refused);
                    }
                    return false;
                }
                if model.is_seen(key, now_ms) {
                    model.endings[key] = None;
                }
                model.mark(key, now_ms);
                model.entries.insert(
                    tag,
                    Queued { key, priority, depth: depth(key), attempts: 0, is_failed: false },
                );
                true
            };
            Vec::from_iter(links.iter().map(push))
        });
        let texts: Vec<_> = links.iter().map(|link| (url(link.key), payload(link.tag))).collect();
        let pushes = Vec::from_iter(links.iter().zip(&texts).map(|(link, (url, payload))| {
            let after = Duration::from_secs((link.tag % 7 == 0).into());
            let push = Push::new(url).payload(payload).depth(depth(link.key));
            push.priority(link.priority).force(link.force).after(after)
        }));
        let (new_payload, value) = (revisit.map(payload), value.map(Tag::to_le_bytes));
        let mut first = Completion::new().links(&pushes);
        if let Some(payload) = &new_payload {
            first =
                first.revisit(Revisit::after(Duration::from_secs(rng.u64(..3)))).payload(payload);
        }
        if let Some(value) = &value {
            first = first.value(VALUE_NAMES[0], value);
        }
        let completions = [first].into_iter().chain(std::iter::repeat_with(Completion::new));
        let text_for = |loan: &Loan| {
            let text = text_of(queued(&loan.lease, false).key)?;
            Some(format!("the text of a page, number {}", 1000 + 100 * u32::from(text)))
        };
        let texts: Vec<_> = loans.iter().map(text_for).collect();
        let completions = completions
            .zip(&texts)
            .map(|(page, text)| text.iter().fold(page, |page, text| page.text(text)));
        let pages = loans.into_iter().map(|loan| loan.lease).zip(completions).collect();
        assert_eq!(
            if has_page { store.complete_all(pages)? } else { store.push_many(&pushes)? },
            expected
        );
        Ok(())
    }

    /// The store notices time-outs when a lease begins or ends, and records them in one step.
    fn propose_timeouts(&self) {
        for loan in self.loans.lock().iter_mut() {
            if self.note_if_overdue(loan) {
                loan.deadline_ms = None;
            }
        }
        let mut overdue = self.overdue.lock();
        self.propose(|model| {
            // Each stays on the list until it is seen to have ended, since this step may fail.
            overdue.retain(|(tag, attempts)| {
                model.entries.get(tag).is_some_and(|entry| entry.attempts == *attempts)
            });
            overdue.iter().for_each(|&(tag, _)| model.fail(tag, false));
        });
    }

    fn lease(&self, store: &Store, max: usize) -> Result<()> {
        if self.watch.lock().crashes >= CRASHES_BEFORE_PARKING {
            return Ok(());
        }
        self.propose_take_up(store);
        self.propose_timeouts();
        let deadline_ms = Some(self.clock.wall_ms() + LEASE_TIMEOUT_MS);
        for lease in store.lease_many(max)? {
            let (tag, mut loans) = (tag_of(&lease), self.loans.lock());
            assert_eq!(
                self.history.lock().latest().entries.get(&tag),
                Some(&queued(&lease, false))
            );
            let host =
                self.history.lock().latest().steering.hosts[queued(&lease, false).key % HOSTS];
            assert!(
                host.may_be_asked(self.clock.wall_ms()),
                "entry {tag} was leased from {host:?}"
            );
            let is_out = |loan: &Loan| loan.tag == tag && loan.deadline_ms.is_some();
            assert!(!loans.iter().any(is_out), "entry {tag} is leased twice");
            loans.push(Loan { lease, tag, deadline_ms });
        }
        Ok(())
    }

    /// Returns whether there was a lease to end.
    fn end_lease(&self, store: &Store, action: Action, rng: &mut Rng) -> Result<bool> {
        if self.loans.lock().is_empty() {
            return Ok(false);
        }
        self.propose_timeouts();
        let Loan { lease, tag, deadline_ms } = self.take_loan(rng).expect("there is one");
        let wait = Duration::from_secs(rng.u64(..3));
        self.propose(|model| match action {
            _ if deadline_ms.is_none() => {}
            Action::Defer => {}
            Action::Throttle => {
                let until_ms =
                    &mut model.steering.hosts[model.entries[&tag].key % HOSTS].rest_until_ms;
                *until_ms = (self.clock.wall_ms() + wait.as_millis() as u64).max(*until_ms);
            }
            _ => model.fail(tag, action == Action::Park),
        });
        let was_out = match action {
            Action::Fail => store.fail(lease, "it failed")?,
            Action::Park => store.park(lease, "it is hopeless")?,
            Action::Throttle => store.throttle(lease, wait)?,
            _ => store.defer(lease, wait)?,
        };
        assert_eq!(was_out, deadline_ms.is_some());
        Ok(true)
    }

    fn retry_failed(&self, store: &Store) -> Result<()> {
        let expected = self.propose(|model| {
            let failed = model.entries.values_mut().filter(|entry| entry.is_failed);
            failed.map(|entry| *entry = Queued { attempts: 0, is_failed: false, ..*entry }).count()
        });
        assert_eq!(store.retry_failed()?, expected as u64);
        Ok(())
    }

    fn drop_matching(&self, store: &Store, remainder: Tag) -> Result<()> {
        let matches = |tag: Tag| tag % 4 == remainder;
        let tuning = self.setup.environment(&SimDisk::default(), &self.clock).tuning;
        let expected = self.propose(|model| {
            let dropped = model.entries.iter().filter(|&(&tag, _)| matches(tag));
            let keys: Vec<_> = dropped.map(|(_, entry)| entry.key).collect();
            model.entries.retain(|&tag, _| !matches(tag));
            for &key in &keys {
                model.end(key, UrlState::Dropped);
                // A drop that has to borrow the reserve leaves no history.
                model.endings[key].take_if(|_| tuning.reserve_limit_bytes > 0);
            }
            keys.len()
        });
        assert_eq!(store.drop_matching(|entry| matches(tag_of(entry)))?, expected as u64);
        for loan in self.loans.lock().iter_mut().filter(|loan| matches(loan.tag)) {
            loan.deadline_ms = None;
        }
        Ok(())
    }
}
