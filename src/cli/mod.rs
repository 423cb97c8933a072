//! The `seenlog` command. Outside the compatibility promise.
//!
//! The `commands` stand on `term`, on the readers of `lists`, on the `jobs` of `work`, and on
//! the arguments that several of them share.

mod commands;
#[cfg(feature = "crawl")]
mod crawl_memory;
mod dashboard;
mod delivery;
mod host_view;
mod input_args;
mod jobs;
mod listing;
pub(crate) mod lists;
mod metrics;
mod records;
mod running;
mod store_args;
mod term;
mod waiting;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use crate::disk::platform::termination::{before_termination, is_terminating};
pub use crate::share::interrupt_stalls_when;
use commands::*;
pub use term::message::Warnings;
use term::{Failure, Outcome, failure, message, signals};

const AFTER_HELP: &str = "\
Examples:
  seenlog dedup crawl.seen urls.txt     Print each URL never seen before
  seenlog stats crawl.seen              See what the store holds
  seenlog dedup --help                  Options and examples of one command

Exit codes: 0 done, 1 failed, 2 usage, 3 locked, 4 damaged, 129, 130 or 143 stopped by a signal.";

/// A crash-safe seen-set and frontier for long-running crawlers
#[derive(Parser)]
#[command(name = "seenlog", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Dedup(dedup::Args),
    Check(check::Args),
    Forget(forget::Args),
    Explain(explain::Args),
    Push(push::Args),
    Work(work::Args),
    #[cfg(feature = "crawl")]
    Crawl(Box<crawl::Args>),
    Pending(pending::Args),
    Failed(failed::Args),
    Retry(retry::Args),
    Drop(drop::Args),
    Host(host::Args),
    Hosts(hosts::Args),
    Rules(rules::Args),
    Value(value::Args),
    Stats(stats::Args),
    Top(top::Args),
    Compact(compact::Args),
    Verify(verify::Args),
    Backup(backup::Args),
    Repair(repair::Args),
    Merge(merge::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    /// What to do about a full disk, for the commands that write to STORE.
    fn next_step_when_full(&self) -> Option<&'static str> {
        match self {
            Self::Drop(_) | Self::Compact(_) => Some(failure::WHEN_FULL_DESPITE_RESERVE),
            Self::Dedup(_)
            | Self::Forget(_)
            | Self::Push(_)
            | Self::Work(_)
            | Self::Retry(_)
            | Self::Host(_)
            | Self::Rules(_)
            | Self::Value(_)
            | Self::Merge(_) => Some(failure::WHEN_FULL),
            #[cfg(feature = "crawl")]
            Self::Crawl(_) => Some(failure::WHEN_FULL),
            _ => None,
        }
    }

    fn run(self) -> Outcome {
        match self {
            Self::Dedup(args) => dedup::run(args),
            Self::Check(args) => check::run(args),
            Self::Forget(args) => forget::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Push(args) => push::run(args),
            Self::Work(args) => work::run(args),
            #[cfg(feature = "crawl")]
            Self::Crawl(args) => crawl::run(*args),
            Self::Pending(args) => pending::run(args),
            Self::Failed(args) => failed::run(args),
            Self::Retry(args) => retry::run(args),
            Self::Drop(args) => drop::run(args),
            Self::Host(args) => host::run(args),
            Self::Hosts(args) => hosts::run(args),
            Self::Rules(args) => rules::run(args),
            Self::Value(args) => value::run(args),
            Self::Stats(args) => stats::run(args),
            Self::Top(args) => top::run(args),
            Self::Compact(args) => compact::run(args),
            Self::Verify(args) => verify::run(args),
            Self::Backup(args) => backup::run(args),
            Self::Repair(args) => repair::run(args),
            Self::Merge(args) => merge::run(args),
            Self::Completions(args) => completions::run(args, Cli::command()),
            Self::Man(args) => man::run(args, Cli::command()),
        }
    }
}

/// Runs the command named by the process's arguments.
pub fn main() -> ExitCode {
    message::print_warnings();
    run(std::env::args_os()).into()
}

/// Runs a command line, whose first word is the program's name, and returns the exit code. The
/// caller sends what is logged to [`Warnings`].
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Cli::try_parse_from(args) {
        Ok(Cli { command }) => {
            let next_step = command.next_step_when_full();
            let outcome = signals::survive_file_size_limit().and_then(|()| command.run());
            outcome.map_err(|failure| failure.advise_when_full(next_step))
        }
        Err(error) => {
            message::print_usage(&error);
            return if error.use_stderr() { failure::USAGE } else { 0 };
        }
    };
    outcome.map_or_else(Failure::report, |()| 0)
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{self, PermissionDenied, QuotaExceeded, StorageFull};

    use super::*;

    fn advice(args: &str, kind: ErrorKind) -> String {
        let command = Cli::parse_from(format!("seenlog {args}").split(' ')).command;
        let failure = Failure::from(crate::Error::io("write", "s", kind.into()));
        match failure.advise_when_full(command.next_step_when_full()) {
            Failure::Failed(text) => text,
            _ => String::new(),
        }
    }

    #[test]
    fn only_a_writer_whose_store_is_full_is_told_of_the_reserve() {
        for kind in [StorageFull, QuotaExceeded] {
            for args in ["dedup s", "forget s", "push s", "work s -- true", "retry s", "merge s t"]
            {
                assert!(advice(args, kind).contains("run `seenlog drop` and `seenlog compact`"));
            }
            for args in ["drop s *", "compact s"] {
                assert!(advice(args, kind).contains("RESERVE file was not enough"));
            }
            for args in ["backup s t", "repair s --into t"] {
                assert_eq!(advice(args, kind), "");
            }
        }
        assert_eq!(advice("dedup s", PermissionDenied), "");
    }
}
