//! Runs scripts on shards.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use redis::{FromRedisValue, ToRedisArgs, Value};

use super::layout::{KeySpace, Spot};
use super::net::{LOST_ITS_DATA, Patience, Reply, Request, Servers};
use super::policy::Policy;
use super::row::{RawRow, Row};
use super::scripts::{self, Script};
use super::settings::FleetSettings;
use crate::model::{CRASHES_TO_PARK, CRASHES_TO_SUSPECT, Keying, Leasing};
use crate::{Digest, Error, Order, Result};

/// A call takes no more items once it is this large.
const FULL_CALL_BYTES: usize = 4 << 20;
/// The shard that keeps what belongs to the whole fleet: its policy and its values.
pub(super) const FIRST_SHARD: usize = 0;

/// One run of one script on one shard.
pub(super) struct Call<'a> {
    script: &'static Script,
    space: &'a KeySpace,
    keys: Vec<String>,
    args: Vec<Vec<u8>>,
    args_bytes: usize,
}

impl Call<'_> {
    /// Adds the shard's key `part` to `KEYS`.
    pub fn key(&mut self, part: impl std::fmt::Display) {
        self.keys.push(self.space.key(part));
    }

    /// Adds to `ARGV`. A tuple adds each of its members.
    pub fn arg(&mut self, value: impl ToRedisArgs) {
        let before = self.args.len();
        value.write_redis_args(&mut self.args);
        self.args_bytes += self.args[before..].iter().map(Vec::len).sum::<usize>();
    }

    /// Adds a bucket to `KEYS` and a fingerprint to `ARGV`.
    pub fn spot(&mut self, spot: &Spot) {
        self.key(spot.bucket);
        self.arg(spot.fingerprint);
    }

    pub fn request(&self) -> Request {
        let mut command = redis::cmd("EVALSHA");
        command.arg(self.script.hash()).arg(self.keys.len()).arg(&self.keys).arg(&self.args);
        Request::new(self.space.slot, &command)
    }
}

/// A script, and how to run it.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub script: &'static Script,
    /// `None` for the one that was read last.
    pub policy: Option<&'a Policy>,
    pub patience: Patience,
}

/// At most one call for each shard. A roster is a call's shard, and the indices of its items.
pub(super) struct Round {
    pub requests: Vec<Request>,
    pub rosters: Vec<(usize, Vec<usize>)>,
}

/// What a script said of one item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Yes,
    No,
    /// It may have been done, by a call whose reply was lost.
    Unsure,
    /// No, and the link is a shorter path to its key than the history knows.
    Shorter,
}

/// The shards of an open fleet.
pub(super) struct Shards {
    pub servers: Servers,
    pub settings: FleetSettings,
    pub leasing: Leasing,
    /// As last read. A shard that knows of a newer one turns pushes and leases away.
    policy: RwLock<Arc<Policy>>,
    spaces: Vec<KeySpace>,
    /// Each shard's key count, as last heard.
    keys: Vec<AtomicU64>,
    outgrown: AtomicBool,
}

impl Shards {
    pub fn new(servers: Servers, settings: FleetSettings, leasing: Leasing) -> Self {
        let spaces = settings.shard_spaces(&servers.address.name);
        let keys = spaces.iter().map(|_| AtomicU64::new(0)).collect();
        let (policy, outgrown) = Default::default();
        Self { servers, settings, leasing, policy, spaces, keys, outgrown }
    }

    pub fn count(&self) -> usize {
        self.spaces.len()
    }

    pub fn space(&self, shard: usize) -> &KeySpace {
        &self.spaces[shard]
    }

    pub fn locate(&self, digest: Digest) -> Spot {
        self.settings.geometry.locate(digest, self.settings.id)
    }

    pub fn keying(&self) -> Keying<'_> {
        Keying(self.settings.chosen.normalization.as_ref())
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.read())
    }

    /// Reads the policy afresh, and the server's time. `heard` is a version that a shard knows of.
    pub fn read_policy(&self, heard: u64) -> Result<(Arc<Policy>, u64)> {
        self.exchange_policy(heard, None).map(|(_, policy, now_ms)| (policy, now_ms))
    }

    /// Returns whether `new` took the place of `version`, and then as [`Self::read_policy`].
    pub fn exchange_policy(
        &self,
        version: u64,
        new: Option<Vec<u8>>,
    ) -> Result<(bool, Arc<Policy>, u64)> {
        let request = self.request(&scripts::POLICY, FIRST_SHARD, (version, new));
        let (is_replaced, version, bytes, now_ms): (_, _, Vec<u8>, _) =
            self.servers.ask(request)?;
        let damaged = || self.servers.damaged("the fleet's rules on the server are damaged");
        let policy = Arc::new(Policy::decode(version, &bytes).ok_or_else(damaged)?);
        *self.policy.write() = Arc::clone(&policy);
        Ok((is_replaced, policy, now_ms))
    }

    /// Starts a call with what the script's libraries take.
    pub fn call(&self, script: &'static Script, shard: usize) -> Call<'_> {
        self.call_under(&self.policy(), script, shard)
    }

    pub fn call_under(&self, policy: &Policy, script: &'static Script, shard: usize) -> Call<'_> {
        let space = self.space(shard);
        let mut call = Call { script, space, keys: Vec::new(), args: Vec::new(), args_bytes: 0 };
        call.key("header");
        call.arg(self.settings.id);
        for &library in script.libraries {
            scripts::keys_of(library).iter().for_each(|part| call.key(part));
            match library {
                "hosts" => {
                    call.arg((&policy.terms(&self.leasing), CRASHES_TO_SUSPECT, CRASHES_TO_PARK))
                }
                "transit" => {
                    call.arg((shard, self.count() > 1, self.settings.chosen.order == Order::Lifo))
                }
                _ => {}
            }
        }
        call
    }

    /// A call that takes no keys of its own.
    pub fn request(
        &self,
        script: &'static Script,
        shard: usize,
        args: impl ToRedisArgs,
    ) -> Request {
        let mut call = self.call(script, shard);
        call.arg(args);
        call.request()
    }

    /// Runs one command on the key `part` of every shard at once.
    pub fn command_on_all<T: FromRedisValue>(&self, verb: &str, part: &str) -> Result<Vec<T>> {
        self.servers.ask_all(self.spaces.iter().map(|it| it.request(verb, part, None::<&str>)))
    }

    /// Sends pipelines of plain commands, each to its shard, and returns all their replies end to end.
    /// As the scripts do, it asks each shard whether it is still this fleet's.
    pub fn read_all(&self, all: impl Iterator<Item = (usize, Request)>) -> Result<Vec<Value>> {
        let with_check = |(shard, mut request): (usize, Request)| {
            request.add(redis::cmd("HMGET").arg((self.space(shard).key("header"), "id", "fleet")));
            request
        };
        let (id, mut replies) =
            (Value::BulkString(self.settings.id.to_string().into()), Vec::new());
        for mut reply in self.servers.ask_all::<Vec<Value>>(all.map(with_check))? {
            let check = reply.pop();
            if !check.as_ref().and_then(Value::as_sequence).is_some_and(|ids| ids.contains(&id)) {
                return Err(self.servers.error(format!("a server {LOST_ITS_DATA}")));
            }
            replies.append(&mut reply);
        }
        Ok(replies)
    }

    /// Runs a script on every shard at once.
    pub fn run_on_all<T: FromRedisValue>(
        &self,
        script: &'static Script,
        fill: impl Fn(&mut Call<'_>),
    ) -> Result<Vec<T>> {
        self.servers.ask_all((0..self.count()).map(|shard| {
            let mut call = self.call(script, shard);
            fill(&mut call);
            call.request()
        }))
    }

    /// Puts each item to a script on its shard: in order within a shard, and all shards at once.
    ///
    /// `start` adds what a call takes once, and `add` what it takes for an item.
    pub fn ask_each<T>(
        &self,
        job: Job<'_>,
        items: &[T],
        shard_of: impl Fn(&T) -> usize,
        start: impl Fn(&mut Call<'_>),
        add: impl Fn(&mut Call<'_>, &T),
    ) -> Result<Vec<Answer>> {
        let mut answers = vec![None; items.len()];
        self.ask_into(&mut answers, job.patience, self.rounds(job, items, shard_of, start, add))?;
        Ok(answers.into_iter().flatten().collect())
    }

    /// As [`Self::ask_each`]. After an error, the items that were never sent are still `None`.
    pub fn ask_into(
        &self,
        answers: &mut [Option<Answer>],
        patience: Patience,
        rounds: impl Iterator<Item = Round>,
    ) -> Result<()> {
        for Round { requests, rosters } in rounds {
            let sent = rosters.iter().flat_map(|(_, roster)| roster);
            sent.for_each(|&index| answers[index] = Some(Answer::Unsure));
            let replies = self.servers.exchange_with(patience, &requests)?;
            for ((shard, roster), reply) in rosters.iter().zip(replies) {
                reply.map_or(Ok(()), |reply| self.record(*shard, roster, reply, answers))?;
            }
        }
        Ok(())
    }

    /// Packs items into calls, a round at a time.
    pub fn rounds<T>(
        &self,
        job: Job<'_>,
        items: &[T],
        shard_of: impl Fn(&T) -> usize,
        start: impl Fn(&mut Call<'_>),
        add: impl Fn(&mut Call<'_>, &T),
    ) -> impl Iterator<Item = Round> {
        let (mut queues, latest) = (vec![VecDeque::new(); self.count()], self.policy());
        items.iter().enumerate().for_each(|(index, item)| queues[shard_of(item)].push_back(index));

        std::iter::from_fn(move || {
            let mut round = Round { requests: Vec::new(), rosters: Vec::new() };
            for (shard, queue) in queues.iter_mut().enumerate().filter(|(_, q)| !q.is_empty()) {
                let mut call = self.call_under(job.policy.unwrap_or(&latest), job.script, shard);
                let mut roster = Vec::new();
                start(&mut call);
                while let Some(index) = queue.pop_front() {
                    add(&mut call, &items[index]);
                    roster.push(index);
                    if roster.len() == job.script.max_items || call.args_bytes >= FULL_CALL_BYTES {
                        break;
                    }
                }
                round.requests.push(call.request());
                round.rosters.push((shard, roster));
            }
            Some(round).filter(|round| !round.requests.is_empty())
        })
    }

    /// Reads a digit for each item: `1` for yes, `0` for no, `r` for refused, and `s` for shorter.
    pub fn record(
        &self,
        shard: usize,
        roster: &[usize],
        reply: Reply<(String, u64)>,
        answers: &mut [Option<Answer>],
    ) -> Result<()> {
        let (digits, keys) = reply.value;
        if digits.len() != roster.len() {
            return Err(self.servers.damaged("a reply has the wrong number of answers"));
        }
        for (&index, digit) in roster.iter().zip(digits.bytes()) {
            answers[index] = Some(match digit {
                b'1' => Answer::Yes,
                b's' => Answer::Shorter,
                b'0' if reply.resent => Answer::Unsure,
                _ => Answer::No,
            });
        }
        self.note_keys(shard, keys);
        Ok(())
    }

    pub fn decode(&self, shard: usize, rows: Vec<RawRow>) -> Result<Vec<Row>> {
        let rows = rows.into_iter().map(|row| Row::decode(&self.settings, shard, row));
        rows.collect::<Option<_>>().ok_or_else(|| self.damaged())
    }

    pub fn damaged(&self) -> Error {
        self.servers.damaged("an entry on the server was evicted or is damaged")
    }

    /// Warns, once, when the fleet holds more keys than it was sized for.
    pub fn note_keys(&self, shard: usize, keys: u64) {
        if self.keys[shard].swap(keys, Relaxed) >= keys {
            return;
        }
        let total: u64 = self.keys.iter().map(|keys| keys.load(Relaxed)).sum();
        let capacity = self.settings.capacity;
        if total > capacity && !self.outgrown.swap(true, Relaxed) {
            log::warn!(
                "{} has outgrown its capacity of {capacity} keys: answers stay right, but keys will \
                 take about 8 times the memory; raise set-max-intset-entries on the servers to avoid that",
                self.servers.address
            );
        }
    }
}

impl Script {
    /// A job that waits for every reply.
    pub fn job<'a>(&'static self) -> Job<'a> {
        Job { script: self, policy: None, patience: Patience::Full }
    }

    pub fn under<'a>(&'static self, policy: &'a Policy) -> Job<'a> {
        Job { policy: Some(policy), ..self.job() }
    }
}
