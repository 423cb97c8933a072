//! The records inside a frame.

use crate::model::{Reader, Stamp};

const MARK: u8 = 1;
const ENQUEUE: u8 = 2;
const RETIRE: u8 = 3;
const LEASE: u8 = 4;
const RELEASE: u8 = 5;
const CRASH: u8 = 6;
const REMOVE: u8 = 7;
const DONE: u8 = 8;
const ASKED: u8 = 9;
const CHANGE: u8 = 10;
const TIME: u8 = 11;
const OUTCOME: u8 = 12;
const SHORTENED: u8 = 13;

/// One step of an operation. The frontier's records name a row by its serial number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// Stamps digests. Only a key whose standing changes is recorded, so marks can be counted.
    Mark {
        /// What they now bear.
        stamp: Stamp,
        /// The four lanes of each, unreduced.
        digests: &'a [[u8; 16]],
    },
    /// Adds this row to the frontier.
    Enqueue(&'a [u8]),
    /// Takes a row out for good, in format 1, which kept no counts by host.
    Retire(u64),
    /// Notes that a row is out, so that a crash can be counted against it.
    Lease {
        /// The row.
        serial: u64,
        /// The queue that holds it.
        queue: u64,
    },
    /// Notes that a row came back unharmed.
    Release(u64),
    /// Notes that a row was out during a crash.
    Crash(u64),
    /// Takes a row out for good.
    Remove {
        /// The row.
        serial: u64,
        /// The queue of its host.
        host: u64,
        /// Whether that is because its page was done.
        is_done: bool,
    },
    /// Notes that a lease of a host with a delay has begun.
    Asked {
        /// Its queue.
        host: u64,
        /// Milliseconds since the Unix epoch.
        at_ms: u64,
    },
    /// Changes a host, a rule or a value.
    Change(&'a [u8]),
    /// The rows after it are queued at this time, and that goes into the history. The outcomes after
    /// it build on none before it.
    Time(u64),
    /// Adds an event to the history.
    Outcome(&'a [u8]),
    /// The history may have a lesser depth than its row has for any row before this one.
    Shortened(u64),
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub(super) fn encode(self, out: &mut Vec<u8>) {
        let mut start = |tag: u8, field: &[u8]| {
            out.push(tag);
            out.extend_from_slice(field);
        };
        let pair =
            |first: u64, second: u64| (u128::from(second) << 64 | u128::from(first)).to_le_bytes();
        match self {
            Self::Mark { stamp, digests } => {
                start(MARK, &stamp.to_le_bytes());
                out.extend((digests.len() as u32).to_le_bytes());
                out.extend_from_slice(digests.as_flattened());
            }
            Self::Enqueue(bytes) | Self::Change(bytes) | Self::Outcome(bytes) => {
                let tag = match self {
                    Self::Enqueue(_) => ENQUEUE,
                    Self::Change(_) => CHANGE,
                    _ => OUTCOME,
                };
                start(tag, &(bytes.len() as u32).to_le_bytes());
                out.extend_from_slice(bytes);
            }
            Self::Lease { serial, queue } => start(LEASE, &pair(serial, queue)),
            Self::Remove { serial, host, is_done } => {
                start(if is_done { DONE } else { REMOVE }, &pair(serial, host))
            }
            Self::Asked { host, at_ms } => start(ASKED, &pair(host, at_ms)),
            Self::Time(time_ms) => start(TIME, &time_ms.to_le_bytes()),
            Self::Shortened(serial) => start(SHORTENED, &serial.to_le_bytes()),
            Self::Retire(serial) => start(RETIRE, &serial.to_le_bytes()),
            Self::Release(serial) => start(RELEASE, &serial.to_le_bytes()),
            Self::Crash(serial) => start(CRASH, &serial.to_le_bytes()),
        }
    }

    #[inline(always)]
    fn decode(fields: &mut Reader<'a>) -> Option<Self> {
        Some(match fields.u8()? {
            MARK => {
                let stamp = fields.u64()?;
                let bytes = (fields.u32()? as usize).checked_mul(16)?;
                Self::Mark { stamp, digests: fields.bytes(bytes)?.as_chunks().0 }
            }
            ENQUEUE => Self::Enqueue(fields.u32().and_then(|bytes| fields.bytes(bytes as usize))?),
            CHANGE => Self::Change(fields.u32().and_then(|bytes| fields.bytes(bytes as usize))?),
            OUTCOME => Self::Outcome(fields.u32().and_then(|bytes| fields.bytes(bytes as usize))?),
            TIME => Self::Time(fields.u64()?),
            tag @ (REMOVE | DONE) => {
                Self::Remove { serial: fields.u64()?, host: fields.u64()?, is_done: tag == DONE }
            }
            ASKED => Self::Asked { host: fields.u64()?, at_ms: fields.u64()? },
            SHORTENED => Self::Shortened(fields.u64()?),
            RETIRE => Self::Retire(fields.u64()?),
            LEASE => Self::Lease { serial: fields.u64()?, queue: fields.u64()? },
            RELEASE => Self::Release(fields.u64()?),
            CRASH => Self::Crash(fields.u64()?),
            _ => return None,
        })
    }
}

/// What a frame holds, so that nobody need pass over its records to find none of a kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub marked_digests: usize,
    pub added_rows: usize,
    pub removed_rows: usize,
}

impl Counts {
    #[inline(always)]
    pub(super) fn add(&mut self, record: Record) {
        match record {
            Record::Mark { digests, .. } => self.marked_digests += digests.len(),
            Record::Enqueue(_) => self.added_rows += 1,
            Record::Remove { .. } | Record::Retire(_) => self.removed_rows += 1,
            _ => {}
        }
    }
}

/// The records of a frame's payload.
#[derive(Clone, Copy, Debug)]
pub struct Records<'a> {
    pub(super) unread: Reader<'a>,
    /// Of all of them, read or not.
    pub counts: Counts,
}

impl<'a> Records<'a> {
    /// `None` unless the payload is records from end to end.
    pub fn parse(payload: &'a [u8]) -> Option<Self> {
        let (mut fields, mut counts) = (Reader::new(payload), Counts::default());
        while !fields.is_empty() {
            counts.add(Record::decode(&mut fields)?);
        }
        Some(Self { unread: Reader::new(payload), counts })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        Record::decode(&mut self.unread)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_as_written_and_a_cut_one_spoils_the_payload() {
        let records = [
            Record::Mark { stamp: 9, digests: &[[1; 16], [2; 16]] },
            Record::Enqueue(b"row"),
            Record::Lease { serial: 4, queue: 5 },
            Record::Release(4),
            Record::Crash(6),
            Record::Remove { serial: 8, host: 9, is_done: true },
            Record::Remove { serial: 9, host: 8, is_done: false },
            Record::Asked { host: 10, at_ms: 11 },
            Record::Change(b"change"),
            Record::Time(12),
            Record::Outcome(b"outcome"),
            Record::Shortened(13),
            Record::Retire(7),
        ];
        let mut payload = Vec::new();
        records.iter().for_each(|record| record.encode(&mut payload));
        assert!(Records::parse(&payload).unwrap().eq(records));
        assert!(Records::parse(&payload[..payload.len() - 1]).is_none());
    }
}
