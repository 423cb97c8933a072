//! The entries and the history of an export.

use roaring::RoaringTreemap;

use super::keys::KeyLoader;
use crate::disk::{Draft, drafted};
use crate::error::{Error, Result};
use crate::folder::engine::{Edit, Workspace};
use crate::folder::frontier::Ledger;
use crate::folder::history::{Event, History, HistoryFile, Recent};
use crate::folder::index::{Mark, Scrambler, Snapshot};
use crate::folder::tools::import::entries::source_queue;
use crate::folder::tools::sorter::{MarkSorter, RowSorter};
use crate::model::export::{EntryLine, HistoryLine};
use crate::model::{
    FAILED, FIRST_HOST, Fields, List, Queue, REVISITS, Row, SEEN, Stamp, UrlState, WAITING,
};

/// Each file of the history is held open, so a small budget must not make them many.
const LEAST_HISTORY_BYTES: usize = 16 << 20;
/// The stamp that stands for turn 0.
const FIRST_STAMP: Stamp = SEEN + 1;

pub struct PageLoader<'a> {
    space: &'a Workspace,
    scrambler: Scrambler,
    rows: RowSorter<'a>,
    row: Vec<u8>,
    ids: RoaringTreemap,
    next_turn: u64,
    /// The turn of each key's entry, as its stamp. It is sorted once the history begins.
    unsorted_turns: Option<MarkSorter<'a>>,
    turns: Option<(Snapshot, Draft)>,
    events: Recent,
    histories: Vec<(HistoryFile, Draft)>,
}

impl<'a> PageLoader<'a> {
    pub fn new(space: &'a Workspace) -> Result<Self> {
        Ok(Self {
            space,
            scrambler: Scrambler::new(space.files.store_id),
            rows: RowSorter::new(space),
            row: Vec::new(),
            ids: RoaringTreemap::new(),
            next_turn: 0,
            unsorted_turns: Some(MarkSorter::with_stamps(space, u64::MAX, true)?),
            turns: None,
            events: Recent::default(),
            histories: Vec::new(),
        })
    }

    pub fn add_entry(&mut self, entry: &EntryLine) -> Result<()> {
        let mut fields = entry.fields()?;
        fields.source = source_queue(&fields, entry.source_lane, self.space.files.store_id);
        // The merge finds each entry's host.
        let queue = match (entry.list, fields.not_before_ms) {
            (List::Failed, _) => FAILED,
            (List::Revisits, _) => REVISITS,
            (List::Pending, 0) => FIRST_HOST,
            (List::Pending, _) => WAITING,
        };
        self.add_row(fields, entry.turn, queue)?;
        let key = self.scrambler.scramble(fields.digest.to_bytes());
        match &mut self.unsorted_turns {
            None => Err(Error::invalid("entry", "it comes after a line of the history")),
            Some(_) if !self.space.settings.keeps_history() => Ok(()),
            Some(turns) => turns.add(&[Mark { key, stamp: FIRST_STAMP + entry.turn }]),
        }
    }

    fn add_row(&mut self, fields: Fields, turn: u64, queue: Queue) -> Result<()> {
        self.row.clear();
        fields.encode(turn, queue, &mut self.row);
        let row = Row::parse(&self.row).expect("a row was just encoded");
        if !(self.ids.insert(fields.id) && self.rows.add(row)?) {
            return Err(Error::invalid("entry", "its turn or its id is another's, or too great"));
        }
        self.next_turn = self.next_turn.max(turn + 1);
        Ok(())
    }

    pub fn add_history(&mut self, line: &HistoryLine, keys: &mut KeyLoader) -> Result<()> {
        if !self.space.settings.keeps_history() {
            return Err(Error::invalid("history", "the first line says that the store keeps none"));
        }
        if let Some(turns) = self.unsorted_turns.take() {
            self.turns = turns.finish()?;
        }
        let (fields, links) = (line.fields(self.space.keying())?, line.kept_links());
        let state = if line.unsettled { UrlState::Pending } else { line.state.0 };
        let is_queued = matches!(state, UrlState::Pending | UrlState::Failed);
        let has_row = is_queued || fields.not_before_ms > 0;
        let serial = match has_row.then(|| self.turn_of(fields)).transpose()?.flatten() {
            Some(turn) => turn,
            None if line.unsettled => {
                // The time of a page that is done is that of its next visit.
                let waits = line.state.0 == UrlState::Pending && fields.not_before_ms > 0;
                let (not_before_ms, queue) =
                    if waits { (fields.not_before_ms, WAITING) } else { (0, FIRST_HOST) };
                let turn = self.next_turn;
                self.add_row(Fields { id: turn, not_before_ms, ..fields }, turn, queue)?;
                turn
            }
            // Its entry was left out, so it must be new, to be found again.
            None if is_queued => return keys.drop_fingerprint_of(fields.digest),
            None => 0,
        };
        let event = Event { serial, ..Event::of(fields, state, line.time_ms) };
        self.events.add(&match line.unsettled {
            true => event,
            false => Event {
                is_payload_lost: event.is_payload_lost || line.payload_lost,
                result: &line.result,
                links: &links,
                ..event
            },
        });
        let limit_bytes = self.space.limits.memory_bytes.max(LEAST_HISTORY_BYTES);
        let is_full = self.events.memory_bytes() >= limit_bytes && self.events.is_between_blocks();
        if is_full { self.write_events() } else { Ok(()) }
    }

    fn turn_of(&self, entry: Fields) -> Result<Option<u64>> {
        let (key, mut stamp) = (self.scrambler.scramble(entry.digest.to_bytes()), [None]);
        self.turns.iter().try_for_each(|(turns, _)| turns.look_up(&[key], &[0], &mut stamp))?;
        Ok(stamp[0].map(|stamp| stamp - FIRST_STAMP))
    }

    fn write_events(&mut self) -> Result<()> {
        let events = History::default().with(std::mem::take(&mut self.events));
        events.write(&self.space.files).map(|file| self.histories.extend(file))
    }

    pub fn finish(mut self, edit: &mut Edit) -> Result<()> {
        self.write_events()?;
        self.histories.into_iter().for_each(|file| edit.add_history(Some(file)));
        let mut ledger = Ledger::default();
        edit.add_run(self.rows.finish(&mut ledger)?);
        edit.ledger = drafted(ledger.write(&self.space.files)?, &mut edit.drafts);
        Ok(())
    }
}
