//! Checking a whole run: that its rolls, directories and footer say what its rows do.

use super::{Extent, Run};
use crate::error::Result;
use crate::frontier::row::{FIRST_HOST, Queue, Row};
use crate::settings::Order;

impl Run {
    /// Reads every byte.
    pub fn check(&self, order: Order) -> Result<()> {
        let (mut buffer, mut previous) = (Vec::new(), None);
        for (index, chunk) in self.contents.chunks.iter().enumerate() {
            let whole = self.file.read(chunk.start..chunk.extents().end, &mut buffer)?;
            let (rows, rest) = buffer[whole].split_at(chunk.rows().len());
            let (mut ending, mut directory) = (Vec::new(), Vec::<(Queue, Extent)>::new());
            let mut start = 0;
            while start < rows.len() {
                let row = Row::parse(&rows[start..]).ok_or_else(|| self.malformed(index))?;
                let key = row.header.key(order);
                if previous.replace(key) >= Some(key)
                    || !self.serials().contains(&key.serial)
                    || (key.queue >= FIRST_HOST && key.rank < self.best_rank())
                {
                    return Err(self.malformed(index));
                }
                let end = start + row.bytes.len();
                Extent::note(&mut directory, key, start as u32..end as u32);
                ending.extend(key.serial.to_le_bytes());
                ending.extend(row.header.digest.to_bytes());
                start = end;
            }
            Extent::encode_directory(&directory, &mut ending);
            if rest[chunk.roll().start - chunk.rows().end..] != ending
                || directory.len() != chunk.queues as usize
                || previous.is_none_or(|last| last.queue != chunk.last_queue)
            {
                let cause = "a chunk's directory disagrees with its rows";
                return Err(self.file.damaged(chunk.roll().start, cause));
            }
        }
        Ok(())
    }
}
