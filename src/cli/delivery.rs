//! Marks the lines that `dedup` prints, each once it has been delivered.
//!
//! A line that still lies in a pipe is not delivered, since its reader may end without it. Waiting
//! for the pipe to empty after each batch would hold both programs up. So such lines are carried
//! over instead: they go first in the next batch, where they also make their repeats known as such.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::records::{self, Printer};
use super::term::{Failure, Outcome, Output, Tally, signals, worse};
use crate::cli::lists::{Batch, MAX_BATCH_LINES};
use crate::disk::platform::process::POLL_INTERVAL;
use crate::{Digest, Receipt, Store};

/// How many batches may wait for their sync while the next one is printed.
const MAX_RECEIPTS: usize = 2;
/// The most lines that a crash may repeat.
const MAX_REPEATED_LINES: usize = 100_000;
/// A pipe tells nobody that it was read from, so it is asked again and again, ever more slowly.
const FIRST_WAIT: Duration = Duration::from_micros(50);
/// After a signal, how long a reader has to take what is in its pipe.
const GRACE: Duration = Duration::from_millis(250);

pub struct Delivery<'s> {
    store: &'s Store,
    /// `None` if lines are only marked.
    printer: Option<Printer>,
    /// The lines that were in the pipe at the last look, each with the place where it ends in
    /// the output.
    unread: Vec<(Digest, u64)>,
    /// Each with the number of new lines that it is for.
    receipts: VecDeque<(Receipt, usize)>,
}

impl<'s> Delivery<'s> {
    pub fn new(store: &'s Store, output: Option<Output>) -> Self {
        let printer = output.map(Printer::new);
        Self { store, printer, unread: Vec::new(), receipts: VecDeque::new() }
    }

    pub fn has_unread_lines(&self) -> bool {
        !self.unread.is_empty()
    }

    /// Prints the new lines of a batch, and marks all that have been delivered.
    pub fn deliver(&mut self, batch: &Batch, tally: &mut Tally) -> Outcome {
        let carried = self.unread.len();
        let digests: Cow<[Digest]> = match carried {
            0 => batch.digests().into(),
            _ => [&self.unread_digests(carried), batch.digests()].concat().into(),
        };
        let open = self.store.batch_digests(&digests)?;
        let is_new = &open.is_new()[carried..];
        let Some(printer) = &mut self.printer else {
            tally.add(batch, is_new);
            return self.submit(open, digests.len(), 0);
        };
        let (written, end, printed) = print(batch, is_new, printer);
        let (is_new, read) = (&is_new[..written], printer.output.read_bytes());
        let new_lines = tally.add(batch, is_new);

        let first_unread = self.carry_over(batch, is_new, end, read);
        let gone = self.unread[..carried].partition_point(|&(_, end)| end <= read);
        self.unread.drain(..gone);
        let delivered = if gone < carried { gone } else { carried + first_unread };
        let marked_lines = carried + new_lines - self.unread.len();
        worse(printed, self.submit(open, delivered, marked_lines))?;
        // Only a pipe that was made larger holds so many.
        self.wait_for_reader(MAX_BATCH_LINES)
    }

    /// Marks the lines that have left the pipe since the last look.
    pub fn mark_what_was_read(&mut self) -> Outcome {
        let read = self.printer.as_ref().map_or(0, |printer| printer.output.read_bytes());
        let gone = self.unread.partition_point(|&(_, end)| end <= read);
        if gone == 0 {
            return Ok(());
        }
        let open = self.store.batch_digests(&self.unread_digests(gone))?;
        self.unread.drain(..gone);
        self.submit(open, gone, gone)
    }

    /// Waits until the reader has taken the last lines or has gone, and until the marks are durable.
    pub fn finish(mut self) -> Outcome {
        let waited = self.wait_for_reader(0);
        let synced = self.receipts.into_iter().try_for_each(|(receipt, _)| receipt.wait());
        worse(waited, synced.map_err(Into::into))
    }

    /// Adds the last new lines of a batch to the unread ones, as far as they end after `read`. The
    /// very last ends at `end`. Returns how many lines of the batch come before them.
    fn carry_over(&mut self, batch: &Batch, is_new: &[bool], mut end: u64, read: u64) -> usize {
        let (carried, mut first) = (self.unread.len(), is_new.len());
        for index in (0..is_new.len()).rev().filter(|&index| is_new[index]) {
            if end <= read {
                break;
            }
            self.unread.push((batch.digests()[index], end));
            end -= batch.record(index).len() as u64 + 1;
            first = index;
        }
        self.unread[carried..].reverse();
        first
    }

    fn unread_digests(&self, lines: usize) -> Vec<Digest> {
        self.unread[..lines].iter().map(|&(digest, _)| digest).collect()
    }

    /// Marks the first `count` lines. `new_lines` of them were printed.
    fn submit(&mut self, open: crate::Batch, count: usize, new_lines: usize) -> Outcome {
        // After a failure nothing more is marked, so the next run goes on from one place.
        let receipt = open.submit(count).inspect_err(|_| self.unread.clear())?;
        self.receipts.push_back((receipt, new_lines));
        let room = (MAX_REPEATED_LINES - MAX_BATCH_LINES).saturating_sub(self.unread.len());
        while (self.receipts.len() > MAX_RECEIPTS
            || self.receipts.iter().map(|(_, lines)| lines).sum::<usize>() > room)
            && let Some((oldest, _)) = self.receipts.pop_front()
        {
            oldest.wait()?;
        }
        Ok(())
    }

    /// Marks lines as they are read, until at most `most` are left in the pipe.
    fn wait_for_reader(&mut self, most: usize) -> Outcome {
        let (mut wait, mut signalled) = (FIRST_WAIT, None);
        while self.unread.len() > most {
            let is_closed = self.printer.as_ref().is_none_or(|it| it.output.is_closed_within(wait));
            self.mark_what_was_read()?;
            if is_closed && self.unread.len() > most {
                return signals::check().and(Err(Failure::OutputClosed));
            } else if signals::count() > 0
                && signalled.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                return signals::check();
            }
            wait = (wait * 2).min(POLL_INTERVAL);
        }
        Ok(())
    }
}

/// Prints the new lines of a batch. Returns how many lines of the batch are dealt with, which is
/// all of them unless the outcome says why not, and where the last of those ends in the output.
fn print(batch: &Batch, is_new: &[bool], printer: &mut Printer) -> (usize, u64, Outcome) {
    let new_records = || batch.flagged_records(is_new);
    if let Err(failure) = printer.begin(batch, new_records().next()) {
        return (0, 0, Err(failure));
    }
    let output = &mut printer.output;
    let (lines_before, start) = (output.whole_lines, output.written_bytes);
    let printed = records::print(batch, new_records(), output).and_then(|()| output.flush());
    if let Err(failure) = output.sync() {
        return (0, 0, worse(printed, Err(failure)));
    }
    if printed.is_ok() {
        return (is_new.len(), output.written_bytes, printed);
    }
    let whole = records::count_whole(new_records(), output.whole_lines - lines_before);
    let bytes: usize = new_records().take(whole).map(|record| record.len() + 1).sum();
    let first_unwritten = (0..is_new.len()).filter(|&index| is_new[index]).nth(whole);
    (first_unwritten.unwrap_or(is_new.len()), start + bytes as u64, printed)
}
