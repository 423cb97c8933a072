//! The `seenlog` command. Outside the compatibility promise.
//!
//! The `commands` stand on `term`, on the readers of `lists`, on the `jobs` of `work`, and on
//! the arguments that several of them share.

mod commands;
#[cfg(feature = "crawl")]
mod crawl_memory;
#[cfg(feature = "crawl")]
mod crawl_summary;
mod dashboard;
mod delivery;
mod export_file;
mod host_view;
mod input_args;
mod jobs;
mod listing;
pub(crate) mod lists;
mod metrics;
mod records;
mod running;
mod status;
mod store_args;
mod term;
mod waiting;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use crate::disk::platform::termination::{before_termination, is_terminating};
pub use crate::share::interrupt_stalls_when;
use commands::*;
pub use export_file::{export_to, import_from};
use term::failure::{WHEN_FULL, WHEN_FULL_DESPITE_RESERVE};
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

/// Each command: its arguments, what runs it, and what to do if it finds the disk of STORE full.
macro_rules! commands {
    ($($(#[$only:meta])* $name:ident($args:ty) => $run:expr, $when_full:expr;)*) => {
        #[derive(Subcommand)]
        enum Command {
            $($(#[$only])* $name($args),)*
        }

        impl Command {
            fn next_step_when_full(&self) -> Option<&'static str> {
                match self { $($(#[$only])* Self::$name(_) => $when_full,)* }
            }

            fn run(self) -> Outcome {
                match self { $($(#[$only])* Self::$name(args) => $run(args),)* }
            }
        }
    };
}

commands! {
    Dedup(dedup::Args) => dedup::run, Some(WHEN_FULL);
    Check(check::Args) => check::run, None;
    Forget(forget::Args) => forget::run, Some(WHEN_FULL);
    Explain(explain::Args) => explain::run, None;
    Push(push::Args) => push::run, Some(WHEN_FULL);
    Work(work::Args) => work::run, Some(WHEN_FULL);
    #[cfg(feature = "crawl")]
    Crawl(Box<crawl::Args>) => |args: Box<_>| crawl::run(*args), Some(WHEN_FULL);
    #[cfg(feature = "crawl")]
    Get(get::Args) => get::run, None;
    #[cfg(feature = "crawl")]
    Broken(broken::Args) => broken::run, None;
    List(list::Args) => list::run, None;
    Pending(pending::Args) => pending::run, None;
    Failed(failed::Args) => failed::run, None;
    Retry(retry::Args) => retry::run, Some(WHEN_FULL);
    Priority(priority::Args) => priority::run, Some(WHEN_FULL);
    Drop(drop::Args) => drop::run, Some(WHEN_FULL_DESPITE_RESERVE);
    Host(host::Args) => host::run, Some(WHEN_FULL);
    Hosts(hosts::Args) => hosts::run, None;
    Patterns(patterns::Args) => patterns::run, Some(WHEN_FULL);
    Rules(rules::Args) => rules::run, Some(WHEN_FULL);
    Value(value::Args) => value::run, Some(WHEN_FULL);
    Stats(stats::Args) => stats::run, None;
    Top(top::Args) => top::run, None;
    Compact(compact::Args) => compact::run, Some(WHEN_FULL_DESPITE_RESERVE);
    Verify(verify::Args) => verify::run, None;
    Backup(backup::Args) => backup::run, None;
    Repair(repair::Args) => repair::run, None;
    Merge(merge::Args) => merge::run, Some(WHEN_FULL);
    Export(export::Args) => export::run, None;
    Import(import::Args) => import::run, Some(WHEN_FULL);
    Completions(completions::Args) => |args| completions::run(args, Cli::command()), None;
    Man(man::Args) => |args| man::run(args, Cli::command()), None;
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
