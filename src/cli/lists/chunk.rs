//! Some consecutive keys of an input, in one buffer.

use std::ops::Range;

/// Some consecutive lines of an input. Reusing a chunk reuses its buffers.
#[derive(Default)]
pub struct Chunk {
    pub(super) buffer: Vec<u8>,
    /// Where the keys are in the buffer.
    pub(super) spans: Vec<Range<u32>>,
    /// Where the record of each key is. Empty if the keys stand for themselves.
    record_spans: Vec<Range<u32>>,
    pub(super) header: Option<Vec<u8>>,
    /// What parts the cells, if the records are the rows of a table.
    pub(super) separator: Option<u8>,
}

impl Chunk {
    /// The most lines that a chunk holds, however short they are.
    pub const MAX_LINES: usize = 8192;

    /// The lines, as keys.
    pub fn lines(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.texts(&self.spans)
    }

    /// What to print for each key: the record that it was taken from, or else the key itself.
    pub fn records(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.texts(self.printed_spans())
    }

    /// One of the [records](Self::records).
    #[inline]
    pub fn record(&self, index: usize) -> &[u8] {
        self.text(&self.printed_spans()[index])
    }

    /// Whether the records are more than their keys. Only then can one hold a line break.
    pub fn has_records(&self) -> bool {
        !self.record_spans.is_empty()
    }

    /// The header of a table, if the records are its first.
    pub fn header(&self) -> Option<&[u8]> {
        self.header.as_deref()
    }

    /// The size of the buffer, which a long line makes grow.
    pub fn buffer_bytes(&self) -> usize {
        self.buffer.len()
    }

    pub(super) fn clear(&mut self) {
        self.spans.clear();
        self.record_spans.clear();
        self.header = None;
        self.separator = None;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.header.is_none()
    }

    /// Makes room to read into, after the first `filled` bytes.
    pub(super) fn make_room(&mut self, filled: usize, chunk_bytes: usize) {
        let wanted = (filled + chunk_bytes / 2 + 1).max(chunk_bytes);
        if self.buffer.is_empty() {
            // Zeroed pages cost nothing until they are written, so a small input stays small.
            self.buffer = vec![0; wanted];
        } else if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
    }

    /// How much of the buffer [`Self::push`] has filled.
    pub(super) fn pushed_bytes(&self) -> usize {
        self.spans.last().map_or(0, |span| span.end as usize)
    }

    /// Copies a key in. Either all the keys of a chunk have a record, or none has.
    pub(super) fn push(&mut self, key: &[u8], record: Option<&[u8]>) {
        let start = self.pushed_bytes();
        let key_start = start + record.map_or(0, <[u8]>::len);
        let end = key_start + key.len();
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        if let Some(record) = record {
            self.buffer[start..key_start].copy_from_slice(record);
            self.record_spans.push(start as u32..key_start as u32);
        }
        self.buffer[key_start..end].copy_from_slice(key);
        self.spans.push(key_start as u32..end as u32);
    }

    fn texts<'a>(&'a self, spans: &'a [Range<u32>]) -> impl ExactSizeIterator<Item = &'a [u8]> {
        spans.iter().map(|span| self.text(span))
    }

    #[inline]
    fn text(&self, span: &Range<u32>) -> &[u8] {
        &self.buffer[span.start as usize..span.end as usize]
    }

    #[inline]
    fn printed_spans(&self) -> &[Range<u32>] {
        if self.has_records() { &self.record_spans } else { &self.spans }
    }
}
