//! Reads a store out, for its move to a fleet.

use super::Store;
use crate::error::Result;
use crate::key::Digest;
use crate::snapshot::Merge;

/// How many digests are read at a time.
const SECTION_MARKS: usize = 1 << 16;

impl Store {
    /// Tells this store from others.
    pub(crate) fn id(&self) -> u128 {
        self.state.files.store_id
    }

    /// Hands over every digest that is seen, a section at a time. Changes wait meanwhile.
    pub(crate) fn export_digests(
        &self,
        mut take: impl FnMut(&[Digest]) -> Result<()>,
    ) -> Result<()> {
        self.state.require_exact("a list of its keys")?;
        let horizon = self.state.horizon();
        let index = self.state.index.read();
        let index = index.exact().expect("the mode was checked");
        let mut merge = Merge::new(index.sources(), SECTION_MARKS, horizon, false);
        while let Some(marks) = merge.next_section()? {
            let digests = marks.iter().map(|mark| index.scrambler().unscramble(mark.key));
            take(&Vec::from_iter(digests.map(Digest::from_bytes)))?;
        }
        Ok(())
    }
}
