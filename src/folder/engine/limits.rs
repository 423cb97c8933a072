//! How the memory budget is shared out, and when a checkpoint is due.

use super::environment::Setup;
use crate::folder::frontier::HOST_MEMORY_BYTES;
use crate::folder::index::{BitmapIndex, Table};
use crate::model::Settings;

/// Bitmaps larger than this are checkpointed sooner, to bound the time that opening takes.
const LONGEST_JOURNAL_BYTES: u64 = 1 << 30;
/// The size of a huge page. Writes this large let the page cache map files with them.
const LARGEST_BUFFER_BYTES: usize = 2 << 20;

/// What is set aside for all but recent changes: the buffers of compactions, and the program itself.
const WORKING_BYTES: usize = 4 << 20;
/// A frontier needs more, since its runs, its history and its hosts are compacted too.
const FRONTIER_WORKING_BYTES: usize = 12 << 20;
/// How many inputs of a compaction that leaves room for.
const NARROW_COMPACTION_WIDTH: usize = 6;
/// A wider compaction needs this much of the budget for each input.
const BUDGET_BYTES_AN_INPUT: usize = 8 << 20;
/// Each section has a place in memory, so smaller ones would save none.
const LEAST_SECTION_MARKS: usize = 1024;
/// A few times as many as are brought in together.
const LEAST_SAVED_HOSTS: usize = 1024;
/// A host that is not in memory is looked for in each dictionary, so they are compacted soon.
const MOST_DICTIONARIES_AT_ONCE: usize = 4;

/// The most that may gather between two checkpoints. Two such sets of changes are in memory at once:
/// the frozen state that is being written out, and the recent changes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub journal_bytes: u64,
    pub table_keys: usize,
    /// For the table, the frontier's rows, and the hosts and values that have changed, together.
    pub memory_bytes: usize,
    /// For those without the table. The rest is for batches on their way in, and for saved hosts.
    pub frontier_bytes: usize,
    /// How many other hosts may stay in memory before any has to leave.
    pub saved_hosts: usize,
    /// For writing each new file.
    pub buffer_bytes: usize,
    /// A checkpoint and a compaction each hold a few sections.
    pub section_marks: usize,
    /// The wider a compaction, the less often a row is rewritten.
    pub compaction_width: usize,
}

impl Limits {
    pub fn new(setup: &Setup, settings: &Settings) -> Self {
        let tuning = setup.environment.tuning;
        let budget = usize::try_from(setup.config.memory_bytes()).unwrap_or(usize::MAX);
        let for_changes = budget - (budget / 2).min(WORKING_BYTES);
        let journal_bytes = match settings.sizing {
            // A checkpoint writes the bitmaps whole, so it waits until the journal costs as much.
            Some(sizing) => BitmapIndex::bytes(sizing)
                .min(LONGEST_JOURNAL_BYTES)
                .max(tuning.journal_limit_bytes / 64),
            None => tuning.journal_limit_bytes,
        };
        let affordable =
            Table::capacity_within(for_changes / 8 * 3, settings.expire_after_ms.is_some());
        // A table with room for much more than a journal's digests would only be slower.
        let useful = (journal_bytes / 16 + journal_bytes / 128) as usize;
        let affordable_width = (budget / BUDGET_BYTES_AN_INPUT).max(NARROW_COMPACTION_WIDTH);
        let affordable_hosts = for_changes / 16 / HOST_MEMORY_BYTES;
        Self {
            journal_bytes,
            table_keys: tuning.table_keys.unwrap_or(affordable.min(useful)),
            memory_bytes: for_changes / 16 * 7,
            frontier_bytes: (budget - (budget / 2).min(FRONTIER_WORKING_BYTES)) / 3,
            saved_hosts: tuning.saved_hosts.unwrap_or(LEAST_SAVED_HOSTS.max(affordable_hosts)),
            buffer_bytes: (budget / 64).min(LARGEST_BUFFER_BYTES),
            section_marks: tuning.section_marks.min(LEAST_SECTION_MARKS.max(budget / 4096)),
            compaction_width: tuning.compaction_width.min(affordable_width),
        }
    }

    pub fn dictionary_width(&self) -> usize {
        self.compaction_width.min(MOST_DICTIONARIES_AT_ONCE)
    }
}
