//! The seen-set: many small sets of integers.
//!
//! The server's time goes mostly to the overhead of each command. So the two halves of `dedup` send
//! one command for all the keys of a bucket, and the half that only reads stays out of Lua.

use foldhash::{HashSet, HashSetExt};
use redis::Value;

use super::layout::Spot;
use super::net::Request;
use super::shards::{Answer, Call, Shards};
use super::{Fleet, scripts};
use crate::model::{Marker, Receipt};
use crate::{Digest, Result};

/// The most keys that are asked about before a reply is read.
const KEYS_AN_EXCHANGE: usize = 1 << 16;
/// The most keys in one command, which keeps a script short even if the buckets are few.
const KEYS_A_COMMAND: usize = 16;

impl Fleet {
    pub(super) fn contains_digests(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.shards.are_seen(&self.spots(digests))
    }

    /// It locks nothing: another process, or thread, may be told that the same keys are new.
    pub(super) fn find_new(&self, digests: &[Digest]) -> Result<(Vec<bool>, Marker<'_>)> {
        let mut sorted = self.sort(digests);
        sorted.dedup_by_key(|key| key.spot);
        let mut seen = self.shards.look_up(&sorted)?.into_iter();
        sorted.retain(|_| seen.next() == Some(false));

        let mut is_new = vec![false; digests.len()];
        sorted.iter().for_each(|key| is_new[key.index] = true);
        let mark = move |is_new: &[bool], _| {
            sorted.retain(|key| key.index < is_new.len());
            self.mark(&sorted)?;
            self.lessee.counters.add_duplicates(is_new.len() - sorted.len());
            Ok(Receipt::DONE)
        };
        Ok((is_new, Box::new(mark)))
    }

    /// Marks digests seen, and does not ask which were.
    pub(super) fn mark_digests(&self, digests: &[Digest]) -> Result<()> {
        self.mark(&self.sort(digests))
    }

    pub(super) fn spots(&self, digests: &[Digest]) -> Vec<Spot> {
        digests.iter().map(|&digest| self.shards.locate(digest)).collect()
    }

    fn sort(&self, digests: &[Digest]) -> Vec<Key> {
        sort(digests.iter().map(|&digest| self.shards.locate(digest)))
    }

    pub(super) fn change(&self, command: &str, digests: &[Digest]) -> Result<Vec<bool>> {
        let spots = self.spots(digests);
        let start = |call: &mut Call<'_>| call.arg((command, new_tag()));
        let add = |call: &mut Call<'_>, spot: &Spot| call.spot(spot);
        let (mut answers, job) = (vec![None; spots.len()], scripts::CHANGE.job());
        let rounds = self.shards.rounds(job, &spots, |spot| spot.shard, start, add);
        let asked = self.shards.ask_into(&mut answers, job.patience, rounds);
        let sent = answers.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let answers = answers[..sent].iter().map(|answer| answer.unwrap_or(Answer::Unsure));
        let answers = yes_if_unsure(&spots, &answers.collect::<Vec<_>>());
        match asked {
            Ok(()) => Ok(answers),
            Err(error) => Err(error.with_answers(answers)),
        }
    }

    fn mark(&self, sorted: &[Key]) -> Result<()> {
        let add = |call: &mut Call<'_>, keys: &&[Key]| {
            call.key(keys[0].spot.bucket);
            call.arg(keys.len());
            keys.iter().for_each(|key| call.arg(key.spot.fingerprint));
        };
        let (buckets, job) = (by_bucket(sorted).collect::<Vec<_>>(), scripts::MARK.job());
        self.shards.ask_each(job, &buckets, |keys| keys[0].spot.shard, |_| (), add).map(drop)
    }
}

impl Shards {
    pub fn are_seen(&self, spots: &[Spot]) -> Result<Vec<bool>> {
        let (sorted, mut seen) = (sort(spots.iter().copied()), vec![false; spots.len()]);
        for (key, is_seen) in sorted.iter().zip(self.look_up(&sorted)?) {
            seen[key.index] = is_seen;
        }
        Ok(seen)
    }

    /// Whether each key is seen.
    fn look_up(&self, sorted: &[Key]) -> Result<Vec<bool>> {
        let mut seen = Vec::with_capacity(sorted.len());
        for keys in sorted.chunks(KEYS_AN_EXCHANGE) {
            let shards = keys.chunk_by(|a, b| a.spot.shard == b.spot.shard);
            let replies = self.read_all(shards.map(|keys| self.look_up_request(keys)))?;
            let answers = replies.iter().filter_map(Value::as_sequence).flatten();
            seen.extend(answers.map(|answer| *answer == Value::Int(1)));
        }
        if seen.len() != sorted.len() {
            return Err(self.servers.damaged("a reply has the wrong number of answers"));
        }
        Ok(seen)
    }

    /// Asks about keys of one shard.
    fn look_up_request(&self, sorted: &[Key]) -> (usize, Request) {
        let space = self.space(sorted[0].spot.shard);
        let mut request = Request::pipeline(space.slot);
        let mut command = redis::Cmd::new();
        for keys in by_bucket(sorted) {
            command.clear();
            command.arg("SMISMEMBER").arg(space.key(keys[0].spot.bucket));
            for key in keys {
                command.arg(key.spot.fingerprint);
            }
            request.add(&command);
        }
        (sorted[0].spot.shard, request)
    }
}

/// For the tag of the first visits that follow a `forget`. Lua holds it exactly, and it is not 0.
pub(super) fn new_tag() -> u64 {
    super::settings::random_id() >> 12 | 1
}

/// A key of a batch. Sorted, the keys of a bucket are neighbours, and repeats follow their first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    spot: Spot,
    index: usize,
}

fn sort(spots: impl Iterator<Item = Spot>) -> Vec<Key> {
    let mut keys: Vec<_> = spots.enumerate().map(|(index, spot)| Key { spot, index }).collect();
    keys.sort_unstable();
    keys
}

fn by_bucket(sorted: &[Key]) -> impl Iterator<Item = &[Key]> {
    let bucket = |key: &Key| (key.spot.shard, key.spot.bucket);
    sorted.chunk_by(move |a, b| bucket(a) == bucket(b)).flat_map(|keys| keys.chunks(KEYS_A_COMMAND))
}

/// After a lost reply, "seen" may be the echo of our own first try. Calling such a key new can repeat
/// a URL; calling it seen could swallow one. A repeat within the batch is still known to be a repeat.
pub(super) fn yes_if_unsure(spots: &[Spot], answers: &[Answer]) -> Vec<bool> {
    let mut doubted = HashSet::new();
    let decide = |(spot, &answer)| match answer {
        Answer::Unsure => doubted.insert(spot),
        _ => answer == Answer::Yes,
    };
    spots.iter().zip(answers).map(decide).collect()
}
