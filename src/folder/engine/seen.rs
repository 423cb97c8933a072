//! Marking keys, and unmarking them.

use super::handle::Engine;
use crate::error::Result;
use crate::folder::index::flagged_digests;
use crate::model::key::Digest;
use crate::model::{Marking, SEEN};

impl Engine {
    /// Returns which of the digests that changed, once that is durable.
    pub(super) fn mark(&self, marking: Marking, digests: &[Digest]) -> Result<Vec<bool>> {
        if marking == Marking::Forgotten {
            self.state.exact("forget")?;
        }
        let guard = self.writer()?.lock()?;
        let mut changes = guard.ask(digests, marking == Marking::Forgotten)?;
        if marking == Marking::SeenForGood && self.state.space.keys_expire() {
            changes.fill(true);
            guard.make_room(digests.len())?;
        }
        let changed = flagged_digests(digests, &changes);
        match marking {
            Marking::Seen => {
                guard.mark(self.state.stamp(), &changed)?;
                self.state.counters.add_duplicates(digests.len() - changed.len());
            }
            Marking::SeenForGood => guard.mark(SEEN, &changed)?,
            Marking::Forgotten => {
                let marks = self.state.exact("forget")?.with_index(|it| it.marks_of(changed))?;
                guard.frontier().map_or(Ok(()), |it| it.forget(&marks, digests))?
            }
        }
        match guard.finish(self.terms.durability).wait() {
            Err(error) if marking == Marking::Seen => Err(error.with_answers(changes)),
            synced => synced.map(|()| changes),
        }
    }
}
