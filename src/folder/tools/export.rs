//! A folder's contents, as the lines of an export.

use super::import::entries::source_lane;
use crate::error::Result;
use crate::folder::engine::{Contents, Engine, ExactState};
use crate::folder::frontier::Catalog;
use crate::folder::index::BitmapIndex;
use crate::model::export::{
    EntryLine, Header, Hex, HistoryLine, HostLine, Line, RuleLine, Sink, ValueLine,
};
use crate::model::{Driver, HostProfile, List, SEEN};

const WORDS_A_LINE: usize = 3 << 10;

/// The engine must be read-only, so that all its parts are of one moment.
pub fn export(engine: &Engine, take: Sink) -> Result<()> {
    let settings = &engine.state.space.settings;
    match &engine.state.contents {
        Contents::Bitmap(bitmaps) => bitmaps.with_index(|index| {
            take(Line::Seenlog(Header::new(settings, index.keys(), 0, None)))?;
            export_bits(index, take)
        }),
        Contents::Exact(exact) => {
            exact.with_catalog(|catalog| {
                take(Line::Seenlog(Header::new(settings, 0, catalog.values.last_forget, None)))?;
                export_catalog(catalog, take)
            })?;
            engine
                .learned()?
                .iter()
                .try_for_each(|piece| take(Line::Patterns(piece[..].into())))?;
            export_keys(engine, exact, take)?;
            export_pages(engine, take)
        }
    }
}

fn export_bits(index: &BitmapIndex, take: Sink) -> Result<()> {
    for lane in 0..BitmapIndex::LANES {
        let stretches = index.bitmap.lane_words(lane).chunks(WORDS_A_LINE).enumerate();
        for (number, words) in stretches.filter(|(_, words)| words.iter().any(|&word| word != 0)) {
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            take(Line::Bits { lane, first_word: number * WORDS_A_LINE, words: bytes[..].into() })?;
        }
    }
    Ok(())
}

fn export_catalog(catalog @ Catalog { hosts, rules, .. }: &Catalog, take: Sink) -> Result<()> {
    if *hosts.defaults() != HostProfile::default() {
        take(Line::Defaults(HostLine::of(*hosts.defaults())))?;
    }
    rules.iter().try_for_each(|(rule, refused)| take(Line::Rule(RuleLine::of(rule, refused))))?;
    for value in catalog.values_with("") {
        let (name, bytes) = value?;
        take(Line::Value(ValueLine::of(&name, &bytes)))?;
    }
    catalog.for_each_host(|host| {
        take(Line::Host(HostLine {
            name: host.name.into(),
            done: host.done,
            asked_ms: host.asked_ms,
            last_error: host.last_error.into(),
            ..HostLine::of(host.profile.into())
        }))
    })
}

fn export_keys(engine: &Engine, exact: &ExactState, take: Sink) -> Result<()> {
    let space = &engine.state.space;
    exact.with_index(|index| {
        let mut seen = index.seen(space.limits.section_marks, space.expiry().horizon);
        while let Some(marks) = seen.next_section()? {
            for mark in marks {
                let digest = Hex(index.scrambler.unscramble(mark.key));
                take(Line::Key { digest, seen_ms: Some(mark.stamp).filter(|&it| it != SEEN) })?;
            }
        }
        Ok(())
    })
}

fn export_pages(engine: &Engine, take: Sink) -> Result<()> {
    for list in [List::Pending, List::Failed, List::Revisits] {
        for entry in engine.list(Some(list))? {
            let entry = entry?;
            let line = EntryLine::of(entry.fields(), list, entry.row().header.serial);
            let source_lane = source_lane(&entry.fields(), engine.state.space.files.store_id);
            take(Line::Entry(EntryLine { source_lane, ..line }))?;
        }
    }
    if !engine.keeps_history() {
        return Ok(());
    }
    engine.history(None)?.lend_each(|status| take(Line::History(HistoryLine::of(status))))
}
