//! Where the records are kept: in hashes, called pages, beside the buckets of their keys.
//!
//! A record is too long for a server's compact hashes, so small pages would save nothing. Pages of up
//! to 100,000 records keep the keys few, and each quick to move to another node.

use redis::{FromRedisValue, Value};

use super::record::Record;
use crate::fleet::layout::Spot;
use crate::fleet::net::Request;
use crate::fleet::scripts;
use crate::fleet::shards::{Answer, Call, Shards};
use crate::{Digest, Result};

/// A field starts with one byte, which tells the buckets of its page apart.
const BUCKETS_A_PAGE: u64 = 256;
/// A scan reads this many pages at once, and about as many records of each.
const SCANNED_TOGETHER: usize = 64;
/// The most records that are read, or changed, before a reply is awaited.
pub const RECORDS_AN_EXCHANGE: usize = 4096;

/// What a script tells the history of an entry that it changes. It adds the pointer.
pub struct Event {
    spot: Spot,
    record: Vec<u8>,
}

/// A record as it was read, and the one that is to take its place.
pub struct Swap {
    pub spot: Spot,
    pub old: Record,
    pub new: Record,
}

fn page_name(page: u64) -> String {
    format!("history-{page}")
}

impl Spot {
    fn page(&self) -> String {
        page_name(self.bucket / BUCKETS_A_PAGE)
    }

    fn field(&self) -> [u8; 9] {
        let mut field = [(self.bucket % BUCKETS_A_PAGE) as u8; 9];
        field[1..].copy_from_slice(&self.fingerprint.to_be_bytes());
        field
    }
}

impl Shards {
    pub fn keeps_history(&self) -> bool {
        self.settings.chosen.keeps_history()
    }

    /// Adds what `next_address` in `history.lua` takes.
    pub fn add_record_address(&self, call: &mut Call<'_>, spot: &Spot, depth: u32) {
        if self.keeps_history() {
            call.key(spot.page());
            call.arg((&spot.field()[..], depth));
        } else {
            call.arg("");
        }
    }

    /// `None` in a fleet without a history.
    pub fn event(&self, key: Digest, record: impl FnOnce() -> Record) -> Option<Event> {
        self.keeps_history().then(|| Event { spot: self.locate(key), record: record().encode() })
    }

    /// Adds what `next_event` in `history.lua` takes, to a call on this shard.
    pub fn add_event(&self, call: &mut Call<'_>, shard: usize, event: Option<&Event>) {
        let Some(Event { spot, record }) = event else { return call.arg("") };
        call.arg((record, spot.shard, spot.page(), &spot.field()[..]));
        if spot.shard == shard {
            call.key(spot.page());
        }
    }

    pub fn read_records(&self, spots: &[Spot]) -> Result<Vec<Record>> {
        let mut records = Vec::with_capacity(spots.len());
        for spots in spots.chunks(RECORDS_AN_EXCHANGE) {
            let read = |spot: &Spot, request: &mut Request| {
                let page = self.space(spot.shard).key(spot.page());
                request.add(redis::cmd("HGET").arg(page).arg(&spot.field()[..]));
            };
            for bytes in self.read_each::<_, Option<Vec<u8>>>(spots, |spot| spot.shard, read)? {
                records.push(bytes.map_or(Ok(Record::default()), |it| self.decode_record(&it))?);
            }
        }
        Ok(records)
    }

    pub(super) fn decode_record(&self, bytes: &[u8]) -> Result<Record> {
        let is_sound = |it: &Record| it.pointer.is_none_or(|it| it.place.shard < self.count());
        Record::decode(bytes).filter(is_sound).ok_or_else(|| self.damaged())
    }

    /// Makes each swap whose record is still as it was read, and tells which those were.
    pub fn swap_records(&self, swaps: &[Swap]) -> Result<Vec<bool>> {
        let stored = |it: &Record| if it.is_none() { Vec::new() } else { it.encode() };
        let add = |call: &mut Call<'_>, Swap { spot, old, new }: &Swap| {
            call.key(spot.page());
            call.arg((&spot.field()[..], stored(old), stored(new)));
        };
        let answers = self.ask_each(scripts::SWAP.job(), swaps, |it| it.spot.shard, |_| (), add)?;
        Ok(answers.into_iter().map(|answer| answer == Answer::Yes).collect())
    }

    /// Puts in the place of each item's record what `change` makes of it, if anything. It is asked
    /// again if the record has changed meanwhile.
    pub(super) fn change_records<T>(
        &self,
        items: &[T],
        key_of: impl Fn(&T) -> Digest,
        change: impl Fn(&T, &Record) -> Option<Record>,
    ) -> Result<()> {
        for items in items.chunks(RECORDS_AN_EXCHANGE).take_while(|_| self.keeps_history()) {
            let mut open: Vec<_> = items.iter().map(|it| (it, self.locate(key_of(it)))).collect();
            while !open.is_empty() {
                let spots: Vec<_> = open.iter().map(|&(_, spot)| spot).collect();
                let read = open.into_iter().zip(self.read_records(&spots)?);
                let (changed, swaps): (Vec<_>, Vec<_>) = read
                    .filter_map(|((item, spot), old)| {
                        Some(((item, spot), Swap { spot, new: change(item, &old)?, old }))
                    })
                    .unzip();
                let tried = changed.into_iter().zip(self.swap_records(&swaps)?);
                open = tried.filter(|(_, is_made)| !is_made).map(|(item, _)| item).collect();
            }
        }
        Ok(())
    }

    /// Sends one plain command for each item, and returns their replies in the items' order.
    fn read_each<T, Reply: FromRedisValue>(
        &self,
        items: &[T],
        shard_of: impl Fn(&T) -> usize,
        add: impl Fn(&T, &mut Request),
    ) -> Result<Vec<Reply>> {
        let mut order: Vec<_> = (0..items.len()).collect();
        order.sort_by_key(|&index| shard_of(&items[index]));
        let shares = order.chunk_by(|&a, &b| shard_of(&items[a]) == shard_of(&items[b]));
        let request = |share: &[usize]| {
            let shard = shard_of(&items[share[0]]);
            let mut request = Request::pipeline(self.space(shard).slot);
            share.iter().for_each(|&index| add(&items[index], &mut request));
            (shard, request)
        };
        let mut replies = vec![Value::Nil; items.len()];
        for (&index, reply) in order.iter().zip(self.read_all(shares.map(request))?) {
            replies[index] = reply;
        }
        let parse = |reply| Reply::from_redis_value(reply).map_err(|_| self.damaged());
        replies.into_iter().map(parse).collect()
    }
}

impl Event {
    /// An event as [`Self::record`] gave it.
    pub fn restore(shards: &Shards, key: Digest, record: &[u8]) -> Option<Self> {
        (!record.is_empty()).then(|| Self { spot: shards.locate(key), record: record.into() })
    }

    pub fn record(&self) -> &[u8] {
        &self.record
    }
}

/// What `HSCAN` returns: the next cursor, and fields with their records.
type Scanned = (u64, Vec<(Vec<u8>, Vec<u8>)>);

/// A pass over all records. It meets each that is there throughout.
#[derive(Default)]
pub(super) struct Scan {
    /// The pages that it has begun, numbered through all shards, each with its cursor.
    open: Vec<(u64, u64)>,
    next_page: u64,
}

impl Scan {
    /// Some more records, or perhaps none. `None` at the end.
    pub fn advance(&mut self, shards: &Shards) -> Result<Option<Vec<(Spot, Record)>>> {
        let count = shards.count() as u64;
        let pages = shards.settings.geometry.buckets.div_ceil(BUCKETS_A_PAGE) * count;
        while self.open.len() < SCANNED_TOGETHER && self.next_page < pages {
            self.open.push((self.next_page, 0));
            self.next_page += 1;
        }
        if self.open.is_empty() {
            return Ok(None);
        }
        let (asked, mut records) = (std::mem::take(&mut self.open), Vec::new());
        let shard_of = |&(page, _): &(u64, u64)| (page % count) as usize;
        let scan = |open @ &(page, cursor): &(u64, u64), request: &mut Request| {
            let key = shards.space(shard_of(open)).key(page_name(page / count));
            request.add(redis::cmd("HSCAN").arg((key, cursor, "COUNT", SCANNED_TOGETHER)));
        };
        let replies: Vec<Scanned> = shards.read_each(&asked, shard_of, scan)?;
        for (open @ (page, _), (cursor, found)) in asked.into_iter().zip(replies) {
            self.open.extend((cursor > 0).then_some((page, cursor)));
            for (field, bytes) in found {
                let [bucket, fingerprint @ ..]: [u8; 9] =
                    field.try_into().map_err(|_| shards.damaged())?;
                let spot = Spot {
                    shard: shard_of(&open),
                    bucket: page / count * BUCKETS_A_PAGE + u64::from(bucket),
                    fingerprint: i64::from_be_bytes(fingerprint),
                };
                records.push((spot, shards.decode_record(&bytes)?));
            }
        }
        Ok(Some(records))
    }
}
