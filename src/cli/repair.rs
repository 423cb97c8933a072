//! `seenlog repair`.

use std::path::{Path, PathBuf};

use super::failure::{Failure, Outcome, worse};
use super::message;
use super::output::Output;
use super::progress::Progress;
use super::store_args::{self, Keys, ReadArgs};
use super::verify::describe_contents;
use crate::RepairReport;
use crate::store::repair_with;

const AFTER_HELP: &str = "\
It prints what was lost, and leaves STORE as it was. Lost keys are new again, and so are the keys
of lost entries. Where it cannot tell which keys those are, or forgotten keys are seen again, it
still makes NEW, says so, and exits 4.

Examples:
  seenlog repair crawl.seen --into saved.seen";

const UNTRACED: &str = "it cannot tell which keys the lost entries had, so some may be seen and \
                        yet never be fetched (`seenlog push --force` queues a page again)";
const REVIVED: &str = "it cannot tell which forgotten keys are seen again (forget them once more)";

/// Save all that is sound of a damaged store into a new one
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// The new store: a folder that is absent or empty
    #[arg(long, value_name = "NEW", value_parser = store_args::location_parser())]
    into: PathBuf,
}

pub fn run(Args { store, into }: Args) -> Outcome {
    store_args::refuse_fleet(&store.location, "repair")?;
    store_args::refuse_fleet(&into, "repair")?;
    let progress = Progress::spinner("repairing");
    let report = repair_with(&store.location, &into, &store.options(Keys::Any))?;
    drop(progress);

    let doubts = [(report.has_untraced_entries, UNTRACED), (report.has_revived_keys, REVIVED)];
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
    if lines.is_empty() {
        lines.push("found no damage: nothing was lost".to_owned());
    }
    let contents = describe_contents(report.keys, report.pending, report.failed);
    lines.push(format!("saved {contents} into {}", into.display()));
    Vec::from_iter(lines.iter().map(|line| message::escape(line.as_bytes()))).join("\n")
}
