//! Reading a run's indexes for the head of every host. No row is read.

use super::Run;
use crate::error::Result;
use crate::folder::frontier::rank::Rank;
use crate::model::{FIRST_HOST, Order, Queue};

/// How many chunks have their indexes read from the disk together.
const WINDOW_CHUNKS: usize = 64;

impl Run {
    /// Offers each host that has an available row here, with the rank of the first.
    pub(super) fn heads(
        &self,
        order: Order,
        is_available: impl Fn(u64) -> bool,
        mut offer: impl FnMut(Queue, Rank),
    ) -> Result<()> {
        let chunks = &self.contents.chunks;
        let announce = |index: usize| {
            self.file.will_need(chunks[index].directory().start..chunks[index].slots().end);
        };
        // Otherwise it only goes on with the last host, and is not needed if that has its head.
        let has_new_host =
            |index: usize| index == 0 || chunks[index - 1].last_queue != chunks[index].last_queue;
        let (first, mut last_offered) = (self.first_chunk_of(FIRST_HOST), None);
        for (step, index) in (first..chunks.len()).enumerate() {
            if step % WINDOW_CHUNKS == 0 {
                let window = (index..chunks.len()).take(WINDOW_CHUNKS);
                window.filter(|&index| has_new_host(index)).for_each(announce);
            }
            let chunk = chunks[index];
            if last_offered == Some(chunk.last_queue) {
                continue;
            } else if !has_new_host(index) {
                announce(index);
            }
            let directory = self.directory(chunk)?;
            for (queue, slots) in (0..).map_while(|place| directory.get(place)) {
                if slots.is_empty() {
                    return Err(self.malformed(index));
                }
                if queue >= FIRST_HOST
                    && last_offered != Some(queue)
                    && let Some((_, slot)) = self.first_available(chunk, slots, &is_available)?
                {
                    offer(queue, slot.rank(order));
                    last_offered = Some(queue);
                }
            }
        }
        Ok(())
    }
}
