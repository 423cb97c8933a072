//! `seenlog verify`.

use crate::VerifyReport;
use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::units::{describe_contents, show_count_of, show_size};
use crate::cli::term::{Failure, Outcome, Output, Progress, message};
use crate::folder::tools::verify_with;

const AFTER_HELP: &str = "\
It works beside a live writer, and changes nothing. It names each damaged or missing file, and
then exits 4.

Examples:
  seenlog verify crawl.seen
  seenlog verify crawl.seen || seenlog repair crawl.seen --into saved.seen";

/// Read every byte of a store, and report any damage
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,
}

pub fn run(args: Args) -> Outcome {
    let location = &args.store.location;
    store_args::refuse_fleet(location, "verify")?;
    let progress = Progress::spinner("verifying");
    let report = verify_with(location, &args.store.options(Keys::Any).0)?;
    drop(progress);
    if report.is_sound() {
        return Output::print(&describe(&report));
    }
    report.damage.iter().for_each(|damage| message::say(format_args!("seenlog: {damage}")));
    Err(Failure::Damaged(format!(
        "{} has {}; `seenlog repair` saves what is sound into a new store",
        location.display(),
        show_count_of(report.damage.len() as u64, "damaged file", "damaged files"),
    )))
}

fn describe(report: &VerifyReport) -> String {
    let mut text = format!(
        "ok: {} in {} ({})",
        describe_contents(report.keys, report.pending, report.failed),
        show_count_of(report.files, "file", "files"),
        show_size(report.bytes),
    );
    if report.dropped_bytes > 0 {
        let size = show_size(report.dropped_bytes);
        text += &format!("\nthe next writer will drop {size} of a write that a crash cut short");
    }
    text
}
