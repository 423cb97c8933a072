//! Compactions: rewriting several snapshots, or several runs, as one. They change no answer, so
//! they need no write lock.

mod pick;
mod rewrite;
mod run;
pub mod tiers;

use super::exact::ExactState;
use super::workspace::Workspace;
use super::writer::Writer;

#[derive(Clone, Copy)]
pub struct Compactor<'a> {
    writer: &'a Writer,
    exact: &'a ExactState,
}

impl Writer {
    pub fn compactor(&self) -> Option<Compactor<'_>> {
        Some(Compactor { writer: self, exact: self.state.as_exact()? })
    }
}

impl Compactor<'_> {
    fn space(&self) -> &Workspace {
        &self.writer.state.space
    }
}
