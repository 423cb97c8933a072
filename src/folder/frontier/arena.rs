//! Rows in memory, in the order that they came.

use std::sync::Arc;

use crate::memory;
use crate::memory::Zeroed;
use crate::model::{Row, USUAL_ROW_BYTES};

const LEAST_BLOCK_BYTES: usize = 4 << 10;
/// A new block is this part of all before it.
const BLOCK_SHARE: usize = 8;

/// Rows end to end in blocks, which clones share.
///
/// One growing buffer would be copied whole for a clone's sake, and the allocator would keep the
/// sizes that it outgrew. Large blocks go straight back to the system.
#[derive(Clone, Default)]
pub struct Arena {
    blocks: Vec<Block>,
    rows: usize,
    bytes: usize,
}

#[derive(Clone)]
struct Block {
    room: Arc<Zeroed<u8>>,
    filled: usize,
}

/// Where a row lies in an arena. The default is before all rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Address {
    block: u32,
    offset: u32,
}

impl Arena {
    pub fn push(&mut self, row: Row) -> Address {
        let length = row.bytes.len();
        if self.blocks.last().is_none_or(|last| last.room.len() - last.filled < length) {
            let share = (self.bytes / BLOCK_SHARE).clamp(LEAST_BLOCK_BYTES, u32::MAX as usize);
            self.blocks
                .push(Block { room: Arc::new(Zeroed::or_abort(share.max(length))), filled: 0 });
        }
        let address = self.end();
        let Block { room, filled } = &mut self.blocks[address.block as usize];
        Arc::make_mut(room)[*filled..][..length].copy_from_slice(row.bytes);
        *filled += length;
        self.rows += 1;
        self.bytes += length;
        address
    }

    pub fn row(&self, address: Address) -> Row<'_> {
        Row::parse(self.rest_of_block(address)).expect("an arena holds whole rows")
    }

    /// Starts to load a row into the processor's cache.
    pub fn prefetch(&self, address: Address) {
        let bytes = self.rest_of_block(address).iter().take(USUAL_ROW_BYTES);
        bytes.step_by(64).for_each(memory::prefetch);
    }

    pub fn rows(&self) -> impl Iterator<Item = (Address, Row<'_>)> {
        self.rows_from(Address::default())
    }

    /// The rows that came since this was [the end](Self::end).
    pub fn rows_from(&self, mut next: Address) -> impl Iterator<Item = (Address, Row<'_>)> {
        std::iter::from_fn(move || {
            while self.blocks.get(next.block as usize)?.filled == next.offset as usize {
                next = Address { block: next.block + 1, offset: 0 };
            }
            let (address, row) = (next, self.row(next));
            next.offset += row.bytes.len() as u32;
            Some((address, row))
        })
    }

    /// Just after the last row.
    pub fn end(&self) -> Address {
        let offset = self.blocks.last().map_or(0, |last| last.filled as u32);
        Address { block: self.blocks.len().saturating_sub(1) as u32, offset }
    }

    pub fn row_count(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn rest_of_block(&self, Address { block, offset }: Address) -> &[u8] {
        &self.blocks[block as usize].room[offset as usize..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Fields;

    #[test]
    fn rows_of_any_size_come_back_and_a_clone_keeps_only_its_own() {
        let (mut arena, mut random) = (Arena::default(), fastrand::Rng::with_seed(1));
        let (mut rows, mut clones) = (Vec::new(), Vec::new());
        for serial in 0..300 {
            clones.push(arena.clone());
            let bits = random.u32(..18);
            let (payload, mut row) = (vec![serial as u8; random.usize(..1 << bits)], Vec::new());
            Fields { payload: &payload, ..Fields::default() }.encode(serial, 4, &mut row);
            let address = arena.push(Row::parse(&row).unwrap());
            assert_eq!(arena.row(address).bytes, row);
            rows.push(row);
        }
        for (count, clone) in clones.iter().enumerate().step_by(7) {
            assert!(clone.rows().map(|(_, row)| row.bytes).eq(&rows[..count]));
            assert!(arena.rows_from(clone.end()).map(|(_, row)| row.bytes).eq(&rows[count..]));
        }
    }
}
