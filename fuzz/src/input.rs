//! A fuzzer's bytes, taken from the front. Past their end all is zeros.

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// A number below `limit`, from two bytes; 0 if there is none.
    pub fn below(&mut self, limit: usize) -> usize {
        usize::from(u16::from_le_bytes([self.byte(), self.byte()])) % limit.max(1)
    }

    /// A length, and then up to that many bytes.
    pub fn bytes(&mut self) -> &'a [u8] {
        let length = usize::from(self.byte()).min(self.0.len());
        self.0.split_off(..length).unwrap_or_default()
    }

    /// Overwrites, inserts, removes or copies some bytes.
    pub fn mutate(&mut self, target: &mut Vec<u8>) {
        let (choice, at) = (self.byte() % 8, self.below(target.len() + 1));
        let within = |length: usize| at..target.len().min(at + length);
        let (range, new) = match choice {
            0 => (at..at, self.bytes().to_vec()),
            1 => (within(self.byte().into()), Vec::new()),
            2 => {
                let from = &target[self.below(target.len())..];
                let new = from[..from.len().min(self.byte().into())].to_vec();
                (within(new.len()), new)
            }
            3 | 4 => {
                let new = self.bytes().to_vec();
                (within(new.len()), new)
            }
            _ => (within(1), vec![target.get(at).unwrap_or(&0).wrapping_add(self.byte())]),
        };
        target.splice(range, new);
    }
}
