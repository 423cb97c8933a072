//! Which files to compact. Nothing here does I/O.

use std::ops::Range;

/// How many times its width a list of files may grow to before writers wait for compactions.
const OVERDUE_WIDTHS: usize = 4;

/// The files that are due to be compacted, given the sizes of all, oldest first.
///
/// A file is rewritten only once about `width - 1` times its size has gathered after it. So each
/// key is rewritten once for each `width`-fold growth of the store, and a lookup meets fewer than
/// `width` files of each size.
pub fn due(sizes: &[u64], width: usize) -> Option<Range<usize>> {
    let last_start = sizes.len().checked_sub(width)?;
    let is_outgrown = |&start: &usize| {
        let newer: u64 = sizes[start + 1..].iter().sum();
        sizes[start].saturating_mul(width as u64 - 1) <= newer + newer / 4
    };
    // Sizes that shrink steadily are never outgrown, and must not pile up either.
    let start = (0..=last_start).find(is_outgrown);
    let start = start.or(is_overdue(sizes.len(), width).then_some(last_start))?;
    Some(start..sizes.len())
}

/// The compaction that is due among the files from `first` on, and then the one that would be if its
/// oldest file had to stay, and so on.
pub fn all_due(sizes: &[u64], first: usize, width: usize) -> impl Iterator<Item = Range<usize>> {
    let due_from = move |skipped: usize| {
        due(&sizes[skipped..], width).map(|newer| skipped + newer.start..sizes.len())
    };
    std::iter::successors(due_from(first), move |last| due_from(last.start + 1))
}

/// Whether compactions have fallen so far behind that lookups suffer.
pub fn is_overdue(files: usize, width: usize) -> bool {
    files > OVERDUE_WIDTHS * width
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most files at any time, and the bytes written for each byte added.
    fn simulate(sizes: impl Iterator<Item = u64>) -> (usize, f64) {
        let (mut files, mut most, mut written) = (Vec::new(), 0, 0);
        for size in sizes {
            files.push(size);
            written += size;
            while let Some(inputs) = due(&files, 6) {
                let merged = files.drain(inputs).sum();
                files.push(merged);
                written += merged;
            }
            most = most.max(files.len());
        }
        (most, written as f64 / files.iter().sum::<u64>() as f64)
    }

    #[test]
    fn equal_checkpoints_leave_few_files_and_are_rewritten_few_times() {
        let (most_files, writes) = simulate((0..1000).map(|_| 1000));
        assert!(most_files <= 18, "{most_files}");
        assert!(writes < 5.0, "{writes}");
    }

    #[test]
    fn shrinking_checkpoints_do_not_pile_up() {
        assert!(simulate((0..60).rev().map(|power| 1 << power)).0 <= 24);
    }
}
