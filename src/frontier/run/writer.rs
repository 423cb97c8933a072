use super::{Chunk, Contents, Extent, Run};
use crate::disk::{Draft, Kind};
use crate::error::Result;
use crate::frontier::row::{FIRST_HOST, Queue, Rank, Row};
use crate::sealed::{Files, PAGE_BYTES, SealedWriter};
use crate::settings::Order;

/// Writes a run from rows that come in order.
pub struct RunWriter {
    writer: SealedWriter,
    order: Order,
    chunk_limit_bytes: usize,
    contents: Contents,
    /// The chunk that is being written.
    start: usize,
    roll: Vec<u8>,
    rows: u32,
    directory: Vec<(Queue, Extent)>,
}

impl RunWriter {
    /// A chunk ends with the row that takes it past `chunk_limit_bytes`.
    pub fn create(files: &Files, order: Order, chunk_limit_bytes: usize) -> Result<Self> {
        let contents = Contents {
            first_serial: u64::MAX,
            last_serial: 0,
            best_rank: (Rank::LAST.class, Rank::LAST.turn),
            chunks: Vec::new(),
        };
        Ok(Self {
            writer: files.create(Kind::Run)?,
            order,
            chunk_limit_bytes,
            contents,
            start: 0,
            roll: Vec::new(),
            rows: 0,
            directory: Vec::new(),
        })
    }

    fn chunk_bytes(&self) -> u32 {
        (self.writer.position() as usize - self.start) as u32
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        let key = row.header.key(self.order);
        let start = self.chunk_bytes();
        self.writer.write(row.bytes)?;
        let end = self.chunk_bytes();
        Extent::note(&mut self.directory, key, start..end);
        self.roll.extend(key.serial.to_le_bytes());
        self.roll.extend(row.header.digest.to_bytes());
        self.rows += 1;

        let contents = &mut self.contents;
        contents.first_serial = contents.first_serial.min(key.serial);
        contents.last_serial = contents.last_serial.max(key.serial);
        if key.queue >= FIRST_HOST {
            contents.best_rank = contents.best_rank.min((key.rank.class, key.rank.turn));
        }
        if end as usize >= self.chunk_limit_bytes { self.end_chunk() } else { Ok(()) }
    }

    fn end_chunk(&mut self) -> Result<()> {
        let Some(&(last_queue, _)) = self.directory.last() else { return Ok(()) };
        self.contents.chunks.push(Chunk {
            start: self.start,
            row_bytes: self.chunk_bytes(),
            rows: std::mem::take(&mut self.rows),
            queues: self.directory.len() as u32,
            last_queue,
        });
        let ending = &mut self.roll;
        Extent::encode_directory(&self.directory, ending);
        self.directory.clear();
        self.writer.align(PAGE_BYTES)?;
        self.writer.write(ending)?;
        ending.clear();
        self.start = self.writer.position() as usize;
        Ok(())
    }

    /// `None` if there were no rows.
    pub fn finish(mut self) -> Result<Option<(Run, Draft)>> {
        self.end_chunk()?;
        if self.contents.chunks.is_empty() {
            return Ok(None);
        }
        let (file, draft) = self.writer.finish(&self.contents)?;
        Ok(Some((Run::new(file, self.contents)?, draft)))
    }
}
