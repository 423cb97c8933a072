//! `seenlog backup`.

use std::path::PathBuf;

use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::{Outcome, Progress};
use crate::folder::tools::backup_with;

const AFTER_HELP: &str = "\
It works beside a live writer, and checks every byte that it copies. The copy is itself a store:
to restore it, use it. A copy that was interrupted is refused as damaged; remove it.

Examples:
  seenlog backup crawl.seen /mnt/backups/crawl-monday.seen";

/// Make a consistent copy of a store, live or not
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// The copy: a folder that is absent or empty
    #[arg(value_parser = store_args::location_parser())]
    dest: PathBuf,
}

pub fn run(Args { store, dest }: Args) -> Outcome {
    store_args::refuse_fleet(&store.location, "backup")?;
    store_args::refuse_fleet(&dest, "backup")?;
    let progress = Progress::spinner("copying");
    backup_with(&store.location, &dest, &store.options(Keys::Any).0)?;
    progress.finish(format_args!("copied {} to {}", store.location.display(), dest.display()));
    Ok(())
}
