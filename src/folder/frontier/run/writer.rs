use super::Run;
use super::chunk::Indexer;
use crate::disk::{Draft, Kind};
use crate::error::Result;
use crate::folder::format::{Files, PAGE_BYTES, RunFooter, SealedWriter};
use crate::folder::frontier::rank::Rank;
use crate::model::{FIRST_HOST, Order, Queue, Row};

/// Writes a run from rows that come in order.
pub struct RunWriter<'a> {
    writer: SealedWriter<'a>,
    order: Order,
    chunk_limit_bytes: usize,
    contents: RunFooter,
    best_heads: Vec<(u32, u64)>,
    last_queue: Queue,
    /// Of the chunk that is being written.
    indexer: Indexer,
    best_head: Rank,
}

impl<'a> RunWriter<'a> {
    /// A chunk ends with the row that takes it past `chunk_limit_bytes`.
    pub fn create(files: &'a Files, order: Order, chunk_limit_bytes: usize) -> Result<Self> {
        let contents = RunFooter {
            first_serial: u64::MAX,
            last_serial: 0,
            best_rank: (Rank::LAST.class, Rank::LAST.turn),
            first_queue: Queue::MAX,
            chunks: Vec::new(),
        };
        let writer = SealedWriter::create(files, Kind::Run)?;
        Ok(Self {
            writer,
            order,
            chunk_limit_bytes,
            contents,
            best_heads: Vec::new(),
            last_queue: 0,
            indexer: Indexer::default(),
            best_head: Rank::LAST,
        })
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        let key = row.header.key(self.order);
        self.writer.write(row.bytes)?;
        self.indexer.add(key, row.header.digest, row.bytes.len());

        let contents = &mut self.contents;
        contents.first_serial = contents.first_serial.min(key.serial);
        contents.last_serial = contents.last_serial.max(key.serial);
        contents.first_queue = contents.first_queue.min(key.queue);
        if std::mem::replace(&mut self.last_queue, key.queue) != key.queue
            && key.queue >= FIRST_HOST
        {
            self.best_head = self.best_head.min(key.rank);
            contents.best_rank = contents.best_rank.min((key.rank.class, key.rank.turn));
        }
        if self.indexer.row_bytes() >= self.chunk_limit_bytes { self.end_chunk() } else { Ok(()) }
    }

    pub fn is_between_chunks(&self) -> bool {
        self.indexer.row_bytes() == 0
    }

    fn end_chunk(&mut self) -> Result<()> {
        let start = self.writer.position() as usize - self.indexer.row_bytes();
        let Some((chunk, index)) = self.indexer.finish(start) else { return Ok(()) };
        self.contents.chunks.push(chunk);
        let Rank { class, turn } = std::mem::replace(&mut self.best_head, Rank::LAST);
        self.best_heads.push((class, turn));
        self.writer.align(PAGE_BYTES)?;
        self.writer.write(&index)
    }

    /// `None` if there were no rows.
    pub fn finish(mut self) -> Result<Option<(Run, Draft)>> {
        self.end_chunk()?;
        if self.contents.chunks.is_empty() {
            return Ok(None);
        }
        let footer = (self.contents, self.best_heads);
        let (file, draft) = self.writer.finish(&footer)?;
        Ok(Some((Run::new(file, footer)?, draft)))
    }
}
