//! A frame's bytes. Nothing here does I/O.

use super::record::{Counts, Record, Records};
use crate::folder::format::checksum::Checksum;
use crate::model::Reader;

/// The size of what comes before a frame's payload.
pub const FRAME_HEADER_BYTES: usize = 20;

/// What comes before a frame's payload.
///
/// It has a checksum of its own, so that a scan past a bad frame can try every offset cheaply.
#[derive(Clone, Copy, Debug)]
pub struct FrameHeader {
    /// The payload's length; never 0.
    pub payload_bytes: u32,
    /// The payload's checksum.
    pub payload_sum: u32,
    /// How much of the journal was known to be synced when this frame was written.
    pub synced_to: u64,
}

impl FrameHeader {
    /// The bytes of this header, for a frame that starts at `offset`.
    pub fn encode(self, checksum: Checksum, offset: u64) -> [u8; FRAME_HEADER_BYTES] {
        let mut bytes = [0; FRAME_HEADER_BYTES];
        bytes[..4].copy_from_slice(&self.payload_bytes.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.payload_sum.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.synced_to.to_le_bytes());
        let sum = checksum.at(offset, &bytes[..16]);
        bytes[16..].copy_from_slice(&sum.to_le_bytes());
        bytes
    }

    /// `None` unless `bytes` start with a header that was written at `offset`.
    pub fn decode(bytes: &[u8], checksum: Checksum, offset: u64) -> Option<Self> {
        let mut fields = Reader::new(bytes);
        let header = Self {
            payload_bytes: fields.u32()?,
            payload_sum: fields.u32()?,
            synced_to: fields.u64()?,
        };
        let sound = header.payload_bytes > 0
            && header.synced_to <= offset
            && fields.u32()? == checksum.at(offset, &bytes[..16]);
        sound.then_some(header)
    }
}

/// The records of one operation, on their way to the journal.
#[derive(Debug)]
pub struct Frame {
    /// Room for the header, and then the payload.
    bytes: Vec<u8>,
    counts: Counts,
}

impl Default for Frame {
    fn default() -> Self {
        let mut bytes = Vec::with_capacity(128);
        bytes.resize(FRAME_HEADER_BYTES, 0);
        Self { bytes, counts: Counts::default() }
    }
}

impl Frame {
    /// Adds a record, unless it is a mark of nothing.
    #[inline(always)]
    pub fn push(&mut self, record: Record) {
        if !matches!(record, Record::Mark { digests: [], .. }) {
            self.counts.add(record);
            record.encode(&mut self.bytes);
        }
    }

    /// The records so far.
    pub fn records(&self) -> Records<'_> {
        Records { unread: Reader::new(&self.bytes[FRAME_HEADER_BYTES..]), counts: self.counts }
    }

    /// The size of the records so far.
    pub fn payload_bytes(&self) -> usize {
        self.bytes.len() - FRAME_HEADER_BYTES
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.payload_bytes() == 0
    }

    /// Fills the header in, and returns the bytes to write at `offset`.
    pub fn seal(&mut self, checksum: Checksum, offset: u64, synced_to: u64) -> &[u8] {
        let (header, payload) = self.bytes.split_at_mut(FRAME_HEADER_BYTES);
        let payload_bytes = u32::try_from(payload.len()).expect("operations are limited in size");
        let payload_sum = checksum.at(offset, payload);
        let fields = FrameHeader { payload_bytes, payload_sum, synced_to };
        header.copy_from_slice(&fields.encode(checksum, offset));
        &self.bytes
    }
}
