//! `FILE...` and its flags.

use std::path::{Path, PathBuf};

use super::term::{Failure, Outcome};
use crate::cli::lists::{Field, Input, Reading};
use crate::{Error, location};

#[derive(clap::Args)]
pub struct InputArgs {
    /// Lists of one key a line: plain, UTF-16, gzip or zstd. None, or -, is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    #[command(flatten)]
    pub shape: ShapeArgs,

    /// Split on LF and do nothing else: no trimming, no decoding, and an empty line is a key
    #[arg(long)]
    pub raw: bool,

    /// Report and count a line that is over 4 MiB, holds a NUL byte, lacks the field or is no URL,
    /// and go on
    #[arg(long)]
    pub skip_invalid: bool,
}

/// What a list holds, where a line is not a whole key.
#[derive(Clone, clap::Args)]
pub struct ShapeArgs {
    /// Take one column of a table, by its name or its number from 1, or one field of JSON, such as
    /// page.url
    #[arg(long, value_name = "NAME")]
    pub field: Option<Field>,

    /// The list holds web addresses: leave out comments, put https:// before a bare host, read a
    /// sitemap, and refuse anything else
    #[arg(long)]
    pub urls: bool,

    /// These lines are the keys, even if they look like a table, JSON, a sitemap or comments
    #[arg(long, conflicts_with = "field")]
    pub lines: bool,
}

impl InputArgs {
    /// Refuses a missing, binary or unsuitable input, and a file in the place of the store.
    pub fn check(&self, store: &Path) -> Outcome<Input> {
        self.check_as(store, self.shape.urls)
    }

    /// The same for lines that are to be queued. With no flag, a list is read as what it shows
    /// itself to be.
    pub fn check_seeds(&self, store: &Path) -> Outcome<Input> {
        self.check_as(store, true)
    }

    fn check_as(&self, store: &Path, may_guess: bool) -> Outcome<Input> {
        let Self { raw, skip_invalid, .. } = *self;
        let ShapeArgs { field, urls, lines } = self.shape.clone();
        if raw && (urls || field.is_some()) {
            let text = "--raw takes each line as it is, so it cannot go with --field or --urls";
            return Err(Failure::Usage(text.into()));
        }
        if !location::is_fleet(store) && store.is_file() {
            let cause = "it is a file, and a store is a folder (STORE comes before FILE)".into();
            return Err(Error::NotAStore { path: store.into(), cause }.into());
        }
        let guesses = may_guess && !(raw || lines || field.is_some());
        let reading = Reading { raw, skip_invalid, field, urls, guesses, keeps_records: false };
        Ok(Input::check(&self.files, reading)?)
    }
}
