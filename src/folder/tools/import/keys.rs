//! Carrying the keys of other exact stores over.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::disk::Draft;
use crate::error::Result;
use crate::folder::engine::{ExactState, State, Workspace};
use crate::folder::format::PAGE_BYTES;
use crate::folder::index::{ExactIndex, Key, Mark, Snapshot, Union};
use crate::folder::tools::sorter::{MarkSorter, SCRATCH};
use crate::model::key::Digest;
use crate::model::{FORGOTTEN, SEEN, Stamp, is_seen};

const KEYS_PER_PAGE: u64 = (PAGE_BYTES / size_of::<Key>()) as u64;

/// Takes in the marks that the store lacks, or has with an older stamp.
pub struct KeyIntake<'a> {
    space: &'a Workspace,
    /// The store's snapshots, and those staged so far.
    known: ExactIndex,
    horizon: Stamp,
    /// Places the new snapshots after all others, and before the journals.
    last_journal: u64,
    pub new_keys: u64,
}

impl<'a> KeyIntake<'a> {
    pub fn new(state: &'a State, own: &ExactState) -> Result<Self> {
        let (space, horizon) = (&state.space, state.space.expiry().horizon);
        let known = space.exact_index(own.snapshots(), 0)?;
        let last_journal = (state.manifest().journals[0].number - 1).max(SCRATCH + 1);
        Ok(Self { space, known, horizon, last_journal, new_keys: 0 })
    }

    pub fn take_in(
        &mut self,
        theirs: &ExactIndex,
        their_id: u128,
    ) -> Result<Option<(Arc<Snapshot>, Draft)>> {
        let Workspace { files, limits, .. } = self.space;
        let sorter;
        // A backup or a repair keeps its store's id, and with it the order of the keys.
        let sources = if their_id == files.store_id {
            theirs.sources()
        } else {
            sorter = self.rescramble(theirs)?;
            sorter.sources()
        };
        let seen = Union::new(sources, limits.section_marks, self.horizon, false);
        let mut known = Known::new(&self.known, theirs.keys(), limits.section_marks);
        let written = seen.write(files, self.last_journal, |marks| {
            let stamps = known.stamps(marks)?;
            self.new_keys +=
                stamps.iter().filter(|&&stamp| !is_seen(stamp, self.horizon)).count() as u64;
            let mut stamps = stamps.into_iter();
            let lasting = |stamp| if stamp == SEEN { Stamp::MAX } else { stamp };
            marks.retain(|mark| stamps.next().map(lasting) < Some(lasting(mark.stamp)));
            Ok(())
        })?;
        drop(known);
        let written = written.map(|(snapshot, draft)| (Arc::new(snapshot), draft));
        let end = self.known.snapshots().len();
        self.known.replace(end..end, written.iter().map(|(file, _)| file.clone()).collect());
        Ok(written)
    }

    /// Sorts another store's seen keys as this one scrambles them.
    fn rescramble(&self, theirs: &ExactIndex) -> Result<MarkSorter<'a>> {
        let (from, to) = (theirs.scrambler, self.known.scrambler);
        let mut sorter = MarkSorter::new(self.space, theirs.keys())?;
        let section_marks = self.space.limits.section_marks;
        let mut seen = theirs.seen(section_marks, self.horizon);
        while let Some(marks) = seen.next_section()? {
            let rekey = |mark: &Mark| Mark { key: to.scramble(from.unscramble(mark.key)), ..*mark };
            sorter.add(&marks.iter().map(rekey).collect::<Vec<_>>())?;
        }
        Ok(sorter)
    }
}

/// Tells the store's stamps for keys that are asked about in order.
enum Known<'a> {
    Probed(&'a ExactIndex),
    Scanned { sections: Union<'a>, ahead: VecDeque<Mark> },
}

impl<'a> Known<'a> {
    /// A few keys are looked up. For many, that would fault the whole store in, page by page.
    fn new(index: &'a ExactIndex, questions: u64, section_marks: usize) -> Self {
        let marks: u64 = index.snapshots().iter().map(|snapshot| snapshot.marks).sum();
        if questions < marks / KEYS_PER_PAGE {
            return Self::Probed(index);
        }
        let sections = index.seen(section_marks, FORGOTTEN);
        Self::Scanned { sections, ahead: VecDeque::new() }
    }

    fn stamps(&mut self, marks: &[Mark]) -> Result<Vec<Stamp>> {
        match self {
            Self::Probed(index) => {
                let digest = |mark: &Mark| Digest::from_bytes(index.scrambler.unscramble(mark.key));
                index.stamps(&marks.iter().map(digest).collect::<Vec<_>>(), |stamp| stamp)
            }
            Self::Scanned { sections, ahead } => {
                let mut stamps = Vec::with_capacity(marks.len());
                for &Mark { key, .. } in marks {
                    while ahead.back().is_none_or(|last| key > { last.key })
                        && let Some(section) = sections.next_section()?
                    {
                        ahead.clear();
                        ahead.extend(section);
                    }
                    while ahead.front().is_some_and(|first| key > { first.key }) {
                        ahead.pop_front();
                    }
                    let found = ahead.front().filter(|first| key == { first.key });
                    stamps.push(found.map_or(FORGOTTEN, |mark| mark.stamp));
                }
                Ok(stamps)
            }
        }
    }
}
