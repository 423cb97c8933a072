//! Saving the history.

use std::sync::Arc;

use super::Repair;
use crate::damage::Damage;
use crate::disk::Kind;
use crate::error::Result;
use crate::folder::history::{History, HistoryFile, Recent};

impl Repair<'_> {
    /// Writes the sound files and the events of the journals as one file.
    pub(super) fn save_history(&mut self, recent: Recent) -> Result<()> {
        let mut sound = Vec::new();
        for part in self.old.parts(Kind::History) {
            let checked = HistoryFile::open(part).and_then(|file| file.check().map(|()| file));
            match Damage::catch(checked)? {
                Ok(file) => sound.push(Arc::new(file)),
                Err(damage) => self.report.note(
                    damage,
                    "lost a part of the history: its URLs are only seen, or show an earlier state",
                ),
            }
        }
        sound.sort_by_key(|file| file.footer.age);
        self.edit.add_history(History::of_files(sound).with(recent).write(&self.space.files)?);
        Ok(())
    }
}
