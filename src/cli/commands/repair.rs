//! `seenlog repair`.

use std::path::{Path, PathBuf};

use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::units::describe_contents;
use crate::cli::term::{Failure, Outcome, Output, Progress, message, worse};
use crate::folder::tools::{repair_strays_with, repair_with};
use crate::{RepairReport, Strays};

const AFTER_HELP: &str = "\
It prints what was lost, and leaves STORE as it was. Lost keys are new again, and so are the keys
of lost entries. Where it cannot tell which keys those are, or forgotten keys are seen again, it
still makes NEW, says so, and exits 4.

It also exits 4 if the folder holds sound files that the store's manifest does not name, as after a
backup was restored under a running writer. It lists them, with the --store-id that saves them.

Examples:
  seenlog repair crawl.seen --into saved.seen";

const UNTRACED: &str = "it cannot tell which keys the lost entries had, so some may be seen and \
                        yet never be fetched (`seenlog push --force` queues a page again)";
const REVIVED: &str = "it cannot tell which forgotten keys are seen again (forget them once more)";
const SETTINGS: &str = "settings of hosts, rules or values may be lost or out of date: look them over with `seenlog hosts`, `seenlog rules` and `seenlog value`";
const STRAYS: &str = "it left sound files behind (save them as shown above, and then `seenlog merge` \
                      the new stores if you want one)";

/// Save all that is sound of a damaged store into a new one
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// The new store: a folder that is absent or empty
    #[arg(long, value_name = "NEW", value_parser = store_args::location_parser())]
    into: PathBuf,

    /// Save the files of this store instead, whatever the manifest names
    #[arg(long, value_name = "ID", value_parser = parse_store_id)]
    store_id: Option<u128>,
}

fn parse_store_id(text: &str) -> Result<u128, &'static str> {
    u128::from_str_radix(text.trim(), 16).map_err(|_| "expected the hex digits that repair printed")
}

pub fn run(Args { store, into, store_id }: Args) -> Outcome {
    store_args::refuse_fleet(&store.location, "repair")?;
    store_args::refuse_fleet(&into, "repair")?;
    let progress = Progress::spinner("repairing");
    let (path, options) = (&store.location, store.options(Keys::Any));
    let report = match store_id {
        Some(store_id) => repair_strays_with(path, store_id, &into, &options.0)?,
        None => repair_with(path, &into, &options.0)?,
    };
    drop(progress);

    let doubts = [
        (report.has_untraced_entries, UNTRACED),
        (report.has_revived_keys, REVIVED),
        (report.has_lost_settings, SETTINGS),
        (!report.strays.is_empty(), STRAYS),
    ];
    let doubts: Vec<_> =
        doubts.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect();
    let verdict = match report.is_safe() {
        true => Ok(()),
        false => Err(Failure::Damaged(format!(
            "repair made {}, but {}",
            into.display(),
            doubts.join(", and ")
        ))),
    };
    worse(Output::print(&describe(&report, &into)), verdict)
}

fn describe(report: &RepairReport, into: &Path) -> String {
    let mut lines: Vec<_> = report.losses.iter().map(ToString::to_string).collect();
    for Strays { store_id, paths } in &report.strays {
        lines.extend(
            paths.iter().map(|path| format!("{} is sound, and was not saved", path.display())),
        );
        lines.push(format!(
            "to save those, run repair again with --store-id {store_id:032x} and another --into"
        ));
    }
    if lines.is_empty() {
        lines.push("found no damage: nothing was lost".to_owned());
    }
    let contents = describe_contents(report.keys, report.pending, report.failed);
    lines.push(format!("saved {contents} into {}", into.display()));
    lines.iter().map(|line| message::escape(line.as_bytes())).collect::<Vec<_>>().join("\n")
}
