//! The live rows of several runs and arenas, in order.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::arena::{Address, Arena};
use super::ledger::Ledger;
use super::rank::RowKey;
use super::run::{Run, RunWriter};
use crate::disk::Draft;
use crate::error::Result;
use crate::folder::format::Files;
use crate::model::{Entry, Order, Queue, Row};

/// An arena's rows are read in another order than they lie in, so each is loaded this far ahead.
const PREFETCH_ROWS: usize = 8;

/// A fixed view of rows: it holds its runs, so later changes and compactions do not disturb it.
pub struct RowScan {
    ledger: Arc<Ledger>,
    order: Order,
    queues: std::ops::RangeInclusive<Queue>,
    sources: Vec<Source>,
    /// The key of each source's current row; `None` once it has run out.
    heads: Vec<Option<RowKey>>,
    /// The sources to step on before the next row is chosen.
    spent: Range<usize>,
}

enum Source {
    Run {
        run: Arc<Run>,
        next_chunk: usize,
        buffer: Vec<u8>,
        row: Range<usize>,
        end: usize,
    },
    /// The live rows that are still to come, last first.
    Arena {
        arena: Arena,
        rows: Vec<(RowKey, Address)>,
        current: Address,
    },
}

impl RowScan {
    pub fn new(
        ledger: Arc<Ledger>,
        order: Order,
        queues: std::ops::RangeInclusive<Queue>,
        runs: impl IntoIterator<Item = Arc<Run>>,
        arenas: impl IntoIterator<Item = Arena>,
    ) -> Self {
        let runs = runs.into_iter().filter(|run| run.live_rows(&ledger) > 0).map(|run| {
            let next_chunk = run.first_chunk_of(*queues.start());
            Source::Run { run, next_chunk, buffer: Vec::new(), row: 0..0, end: 0 }
        });
        let arenas = arenas.into_iter().map(|arena| {
            let keyed = arena.rows().map(|(address, row)| (row.header.key(order), address));
            let wanted = |key: &RowKey| queues.contains(&key.queue) && ledger.is_live(key.serial);
            let mut rows = Vec::with_capacity(arena.row_count());
            rows.extend(keyed.filter(|(key, _)| wanted(key)));
            rows.sort_unstable_by_key(|&(key, _)| Reverse(key));
            Source::Arena { arena, rows, current: Address::default() }
        });
        let sources: Vec<_> = runs.chain(arenas).collect();
        let (heads, spent) = (vec![None; sources.len()], 0..sources.len());
        Self { ledger, order, queues, sources, heads, spent }
    }

    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        for index in std::mem::take(&mut self.spent) {
            self.heads[index] = None;
            while let Some(key) = self.sources[index].advance(self.order)? {
                if key.queue > *self.queues.end() {
                    break;
                }
                if key.queue >= *self.queues.start() && self.ledger.is_live(key.serial) {
                    self.heads[index] = Some(key);
                    break;
                }
            }
        }
        let heads = self.heads.iter().enumerate();
        let Some((_, index)) = heads.filter_map(|(index, key)| Some((key.as_ref()?, index))).min()
        else {
            return Ok(None);
        };
        self.spent = index..index + 1;
        Ok(self.sources[index].row())
    }

    /// Writes the rows as a run, unless there are none. `proceed` is asked between chunks, and
    /// may call the work off with an error.
    pub fn write(
        mut self,
        files: &Files,
        chunk_limit_bytes: usize,
        mut proceed: impl FnMut() -> Result<()>,
    ) -> Result<Option<(Run, Draft)>> {
        let order = self.order;
        let Some(first) = self.next_row()? else { return Ok(None) };
        let mut writer = RunWriter::create(files, order, chunk_limit_bytes)?;
        writer.add(first)?;
        while let Some(row) = self.next_row()? {
            if writer.is_between_chunks() {
                proceed()?;
            }
            writer.add(row)?;
        }
        writer.finish()
    }
}

impl Source {
    fn advance(&mut self, order: Order) -> Result<Option<RowKey>> {
        match self {
            Self::Arena { arena, rows, current } => {
                if let Some(&(_, coming)) = rows.iter().nth_back(PREFETCH_ROWS) {
                    arena.prefetch(coming);
                }
                let Some((key, address)) = rows.pop() else { return Ok(None) };
                *current = address;
                Ok(Some(key))
            }
            Self::Run { run, next_chunk, buffer, row, end } => {
                while row.end == *end {
                    if *next_chunk == run.chunk_count() {
                        return Ok(None);
                    }
                    let rows = run.read_rows(*next_chunk, buffer)?;
                    (*row, *end) = (rows.start..rows.start, rows.end);
                    *next_chunk += 1;
                }
                let next = Row::parse(&buffer[row.end..*end]);
                let next = next.ok_or_else(|| run.malformed(*next_chunk - 1))?;
                *row = row.end..row.end + next.bytes.len();
                Ok(Some(next.header.key(order)))
            }
        }
    }

    fn row(&self) -> Option<Row<'_>> {
        match self {
            Self::Arena { arena, current, .. } => Some(arena.row(*current)),
            Self::Run { buffer, row, .. } => Row::parse(&buffer[row.clone()]),
        }
    }
}

/// The rows of a scan as entries. The caller stops at an error.
pub fn entries_of(mut scan: RowScan) -> impl Iterator<Item = Result<Entry>> {
    std::iter::from_fn(move || scan.next_row().map(|row| row.map(Entry::from_row)).transpose())
}
