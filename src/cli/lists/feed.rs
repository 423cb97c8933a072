//! The lines of a command's inputs, in batches.
//!
//! A second thread reads, splits and hashes ahead, into chunks that come back to it for reuse.
//! A batch is whatever is ready: one line of a slow pipe, or tens of thousands of a file. So the
//! slower a batch is to sync, the more lines the next one spreads its sync over. When
//! the command's thread has run out of work, it is left the next chunk to hash itself.

use std::cell::Cell;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use super::chunk::Chunk;
use super::error::{LineError, ListError};
use super::input::{Input, Source};
use super::reader::LineReader;
use super::records::RecordReader;
use super::repeats::hash_once;
use crate::disk::platform::process::POLL_INTERVAL;
use crate::flags::flagged;
use crate::model::Keying;
use crate::{Digest, Store};

/// The most lines in a batch.
pub const MAX_BATCH_LINES: usize = 4 * Chunk::MAX_LINES;
/// How many chunks may be read ahead or in the batch.
const CHUNKS_IN_FLIGHT: usize = 24;
/// A chunk of the largest size stays in the cache from reading to hashing.
const MAX_CHUNK_BYTES: u64 = 256 << 10;
const MIN_CHUNK_BYTES: u64 = 8 << 10;
/// A chunk takes this part of the memory budget, within those limits.
const CHUNKS_IN_BUDGET: u64 = 512;

/// A batch has at most one line for this much of the memory budget. On its way into a store, a line
/// takes some 500 bytes.
const BUDGET_BYTES_A_LINE: u64 = 8 << 10;

/// Gives the digest of each line, or none if they are not wanted.
type Hashing = Arc<dyn Fn(&Chunk) -> Vec<Digest> + Send + Sync>;

/// What the reading thread hands over.
#[derive(Default)]
struct Parcel {
    chunk: Chunk,
    /// `None` if the hashing is left to the receiver.
    digests: Option<Vec<Digest>>,
    input_bytes: u64,
}

/// Consecutive lines of the inputs: at least one, unless it has only a table's header.
#[derive(Default)]
pub struct Batch {
    parcels: Vec<Parcel>,
    digests: Vec<Digest>,
    line_count: usize,
}

impl Batch {
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.parcels.iter().flat_map(|parcel| parcel.chunk.lines())
    }

    /// What to print for each line: see [`Input::with_records`].
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        self.parcels.iter().flat_map(|parcel| parcel.chunk.records())
    }

    /// One of the [records](Self::records). Those at the end are found soonest.
    pub fn record(&self, index: usize) -> &[u8] {
        let mut first = self.line_count;
        let parcel = self.parcels.iter().rfind(|parcel| {
            first -= parcel.chunk.lines().len();
            first <= index
        });
        parcel.map_or(&[], |parcel| parcel.chunk.record(index - first))
    }

    /// What parts the cells, if the records are the rows of a table.
    pub fn separator(&self) -> Option<u8> {
        self.parcels.first()?.chunk.separator
    }

    /// Whether a record may hold a line break.
    pub fn has_records(&self) -> bool {
        self.parcels.iter().any(|parcel| parcel.chunk.has_records())
    }

    /// The header of a table, if this batch starts one.
    pub fn header(&self) -> Option<&[u8]> {
        self.parcels.first()?.chunk.header()
    }

    /// The records whose flags are set.
    pub fn flagged_records<'a>(&'a self, mut flags: &'a [bool]) -> impl Iterator<Item = &'a [u8]> {
        self.parcels.iter().flat_map(move |parcel| {
            let own_flags = flags.split_off(..parcel.chunk.lines().len()).unwrap_or_default();
            flagged(own_flags).map(|index| parcel.chunk.record(index))
        })
    }

    /// The digest of each line, if the feed is [`Feed::hashed`].
    pub fn digests(&self) -> &[Digest] {
        &self.digests
    }

    /// How much of the inputs was read by the end of this batch, before decompression.
    pub fn input_bytes(&self) -> u64 {
        self.parcels.last().map_or(0, |parcel| parcel.input_bytes)
    }

    fn add(&mut self, mut parcel: Parcel, hashing: &Hashing) {
        self.line_count += parcel.chunk.lines().len();
        self.digests.extend(parcel.digests.take().unwrap_or_else(|| hashing(&parcel.chunk)));
        self.parcels.push(parcel);
    }
}

/// A parcel, `None` at the end of the inputs, or why they cannot be read.
type Message = Result<Option<Parcel>, ListError>;

pub struct Feed {
    filled: Receiver<Message>,
    spent: Sender<Parcel>,
    /// What came after the last batch and could not join it.
    held: Option<Message>,
    batch: Batch,
    /// A single chunk may have more.
    batch_lines: usize,
    hashing: Hashing,
    is_idle: Arc<AtomicBool>,
}

impl Feed {
    /// Starts to read lines, in buffers that suit a memory budget.
    pub fn lines(input: Input, budget_bytes: u64) -> Result<Self, ListError> {
        Self::start(input, budget_bytes, Arc::new(|_| Vec::new()))
    }

    /// Starts to read lines, and to hash them by the rules of a store.
    pub fn hashed(input: Input, budget_bytes: u64, store: &Store) -> Result<Self, ListError> {
        let rules = store.normalization().cloned();
        let hashing = move |chunk: &Chunk| {
            hash_once(&chunk.lines().collect::<Vec<_>>(), |it| Keying(rules.as_ref()).digests(it))
        };
        Self::start(input, budget_bytes, Arc::new(hashing))
    }

    fn start(input: Input, budget_bytes: u64, hashing: Hashing) -> Result<Self, ListError> {
        let (filled_sender, filled) = mpsc::channel();
        let (spent, spent_receiver) = mpsc::channel();
        let chunk_bytes = (budget_bytes / CHUNKS_IN_BUDGET).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        let is_idle = Arc::new(AtomicBool::new(false));
        let producer = Producer {
            filled: filled_sender,
            spent: spent_receiver,
            hashing: hashing.clone(),
            is_receiver_idle: is_idle.clone(),
            chunk_bytes: chunk_bytes as usize,
            lent_bytes: 0,
            finished_bytes: 0,
        };
        // The thread is never joined: it may wait for ever on a pipe that nobody writes to.
        thread::Builder::new()
            .name("seenlog-input".into())
            .spawn(move || producer.run(&input))
            .map_err(|error| ListError(format!("cannot start a thread: {error}")))?;
        let batch_lines = (budget_bytes / BUDGET_BYTES_A_LINE).min(MAX_BATCH_LINES as u64) as usize;
        let (held, batch) = Default::default();
        Ok(Self { filled, spent, held, batch, batch_lines, hashing, is_idle })
    }

    /// Waits for the next lines: `None` at the end, or once `is_stopping` says so. An input's error
    /// comes after all the lines before it.
    pub fn next_batch(
        &mut self,
        is_stopping: impl Fn() -> bool,
    ) -> Result<Option<&Batch>, ListError> {
        for parcel in self.batch.parcels.drain(..) {
            // The thread is gone once it has read everything.
            let _ = self.spent.send(parcel);
        }
        self.batch.digests.clear();
        self.batch.line_count = 0;

        let Some(first) = self.wait(is_stopping)? else { return Ok(None) };
        self.batch.add(first, &self.hashing);
        while self.held.is_none()
            && let Ok(message) = self.filled.try_recv()
        {
            let room = self.batch_lines.saturating_sub(self.batch.line_count);
            match message {
                Ok(Some(parcel))
                    if parcel.chunk.lines().len() <= room && parcel.chunk.header().is_none() =>
                {
                    self.batch.add(parcel, &self.hashing)
                }
                other => self.held = Some(other),
            }
        }
        Ok(Some(&self.batch))
    }

    /// Waits a moment for the next lines, or the end, and tells whether they have come.
    pub fn is_ready_soon(&mut self) -> bool {
        self.held = self.held.take().or_else(|| self.filled.try_recv().ok()).or_else(|| {
            self.is_idle.store(true, Relaxed);
            match self.filled.recv_timeout(POLL_INTERVAL) {
                Ok(message) => Some(message),
                Err(RecvTimeoutError::Timeout) => None,
                Err(_) => Some(Err(ListError("the thread that reads the input died".into()))),
            }
        });
        self.held.is_some()
    }

    fn wait(&mut self, is_stopping: impl Fn() -> bool) -> Message {
        loop {
            self.is_ready_soon();
            // Asked last: Ctrl-C also kills the producer, maybe in the middle of a line.
            if is_stopping() {
                return Ok(None);
            } else if let Some(message) = self.held.take() {
                return message;
            }
        }
    }
}

/// The reading thread.
struct Producer {
    filled: Sender<Message>,
    spent: Receiver<Parcel>,
    hashing: Hashing,
    is_receiver_idle: Arc<AtomicBool>,
    chunk_bytes: usize,
    /// The size of the chunks that have not come back yet.
    lent_bytes: usize,
    /// The size of the sources that were read to their end.
    finished_bytes: u64,
}

impl Producer {
    fn run(mut self, input: &Input) {
        let outcome = input.sources.iter().try_for_each(|source| {
            self.read_source(source, input).map_err(|error| source.failure(&error, &input.reading))
        });
        // Nobody listens if the command stopped first.
        let _ = self.filled.send(outcome.map(|()| None));
    }

    fn read_source(&mut self, source: &Source, input: &Input) -> Result<(), LineError> {
        let mut opened = source.open()?;
        loop {
            let bytes = Cell::new(0);
            self.read_list(Counted { source: &mut opened, bytes: &bytes }, source, input)?;
            self.finished_bytes += bytes.get();
            match source {
                // A pipe that can get no other writer, such as a shell's `<(...)`, ends at once.
                Source::FollowedPipe(_) if bytes.get() == 0 => thread::sleep(POLL_INTERVAL),
                Source::FollowedPipe(_) => {}
                _ => return Ok(()),
            }
            // The old end stays open meanwhile: a pipe without a reader would fail its writer.
            opened = source.open()?;
        }
    }

    /// Reads a file, or what one writer puts into a pipe.
    fn read_list(
        &mut self,
        list: Counted,
        source: &Source,
        input: &Input,
    ) -> Result<(), LineError> {
        let (reading, bytes, skipped) = (&input.reading, list.bytes, Cell::new(0_u64));
        let skip = reading.skip_invalid.then_some(|error| {
            skipped.set(skipped.get() + 1);
            log::warn!("{source}: {error}: skipped");
        });
        let mut read: Box<dyn FnMut(&mut Chunk) -> _> = if reading.takes_whole_lines() {
            let mut reader = LineReader::new(list, reading.raw, self.chunk_bytes)?;
            Box::new(move |chunk| reader.read_or_skip(chunk, skip))
        } else {
            let mut reader = RecordReader::new(list, reading, self.chunk_bytes)?;
            Box::new(move |chunk| reader.read_or_skip(chunk, skip))
        };
        let mut parcel = self.spare_parcel()?;
        while read(&mut parcel.chunk)? {
            self.send(Parcel { input_bytes: self.finished_bytes + bytes.get(), ..parcel })?;
            parcel = self.spare_parcel()?;
        }
        match skipped.get() {
            0 => {}
            1 => log::warn!("{source}: skipped 1 invalid line"),
            count => log::warn!("{source}: skipped {count} invalid lines"),
        }
        Ok(())
    }

    fn send(&mut self, mut parcel: Parcel) -> io::Result<()> {
        let is_ours = !self.is_receiver_idle.swap(false, Relaxed);
        parcel.digests = is_ours.then(|| (self.hashing)(&parcel.chunk));
        self.lent_bytes += parcel.chunk.buffer_bytes();
        self.filled.send(Ok(Some(parcel))).map_err(|_| command_ended())
    }

    /// A parcel that came back, or else a new one. It waits while too much is read ahead.
    fn spare_parcel(&mut self) -> io::Result<Parcel> {
        loop {
            let parcel = if self.lent_bytes >= CHUNKS_IN_FLIGHT * self.chunk_bytes {
                self.spent.recv().map_err(|_| command_ended())?
            } else if let Ok(parcel) = self.spent.try_recv() {
                parcel
            } else {
                return Ok(Parcel::default());
            };
            self.lent_bytes -= parcel.chunk.buffer_bytes();
            // One that grew for a long line is dropped.
            if parcel.chunk.buffer_bytes() <= 2 * self.chunk_bytes {
                return Ok(parcel);
            }
        }
    }
}

fn command_ended() -> io::Error {
    io::ErrorKind::BrokenPipe.into()
}

/// Counts what is read, for the progress bar.
struct Counted<'a> {
    source: &'a mut dyn Read,
    bytes: &'a Cell<u64>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = loop {
            match self.source.read(buffer) {
                // Some parents leave standard input non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    thread::sleep(Duration::from_millis(1));
                }
                result => break result?,
            }
        };
        self.bytes.set(self.bytes.get() + count as u64);
        Ok(count)
    }
}
