//! Checking a whole run: that its indexes and footer say what its rows do.

use super::Run;
use super::chunk::Indexer;
use crate::error::Result;
use crate::folder::frontier::rank::RowKey;
use crate::model::{FIRST_HOST, Order, Row};

impl Run {
    /// Reads every byte.
    pub fn check(&self, order: Order) -> Result<()> {
        let (mut buffer, mut previous) = (Vec::new(), None::<RowKey>);
        for (index, &chunk) in self.contents.chunks.iter().enumerate() {
            let whole = self.file.read(chunk.whole(), &mut buffer)?;
            let (rows, rest) = buffer[whole].split_at(chunk.rows().len());
            let mut indexer = Indexer::default();
            while indexer.row_bytes() < rows.len() {
                let row = Row::parse(&rows[indexer.row_bytes()..]);
                let row = row.ok_or_else(|| self.malformed(index))?;
                let key = row.header.key(order);
                let is_head = previous.is_none_or(|previous| previous.queue != key.queue);
                let best = if is_head { self.best_head(index) } else { self.best_rank() };
                if previous.replace(key) >= Some(key)
                    || key.queue < self.contents.first_queue
                    || !self.serials().contains(&key.serial)
                    || (key.queue >= FIRST_HOST && key.rank < best.max(self.best_rank()))
                {
                    return Err(self.malformed(index));
                }
                indexer.add(key, row.header.digest, row.bytes.len());
            }
            let stored = &rest[chunk.digests().start - chunk.rows().end..];
            if indexer.finish(chunk.start).is_none_or(|made| made.0 != chunk || made.1 != stored) {
                let cause = "a chunk's index disagrees with its rows";
                return Err(self.file.damaged(chunk.digests().start, cause));
            }
        }
        Ok(())
    }
}
