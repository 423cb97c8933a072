//! `seenlog work`: any program as a crash-safe crawler.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;

use crate::cli::input_args::{InputArgs, ShapeArgs};
use crate::cli::jobs::{self, Pool, Program, Statuses};
use crate::cli::lists::Input;
use crate::cli::running::{self, JobName, OutageArgs, SharingArgs, Terminal};
use crate::cli::store_args::{CreateArgs, set};
use crate::cli::term::{Failure, Outcome, signals, units};
use crate::worker::{Job, Worker, fit_to_file_limit};
use crate::{Options, Store};

/// A command's pipes, its long output, and what starting it or a fleet's connections take.
const FILES_PER_JOB: u64 = 4;
const JOB_NAME: JobName = ["command", "commands"];

const AFTER_HELP: &str = "\
COMMAND runs once for each entry, with the URL as its last argument and no shell between. If it
exits 0, the lines that it printed are pushed; if not, the entry is retried, and in the end parked
as failed. After a crash, run the same line again: only the commands that were running are repeated.
SEENLOG_DEPTH and SEENLOG_ATTEMPT, which counts from 1, are in its environment.

With --json, up to -j copies of COMMAND stay. Each reads a line such as
  {\"url\": \"https://example.com/\", \"depth\": 0, \"attempts\": 0, \"payload\": null}
and answers with one, and flushes. {} means done. It may hold `links`, `base`, `output`, `result`,
`refused`, `text`, `revisit` and `payload`, or one of `error`, `unreachable`, `park` and
`retry_after`.

Output over 1 GiB, or more than TMPDIR and `ulimit -f` have room for, fails that entry alone.

Without --follow, it ends when nothing is left: with exit 0, or 1 if entries are parked as failed.
Entries under a pause, a quota or a rule, or due for a later visit, do not keep it running.
Ctrl-C, SIGTERM or SIGHUP lets the running commands finish, and a further Ctrl-C stops them.

Examples:
  seenlog work crawl.seen --seeds seeds.txt -j 8 --per-host 2 --delay 1s -- ./fetch
  tail -f new-urls.txt | seenlog work crawl.seen --seeds - --timeout 2m -- python3 fetch.py
  seenlog work crawl.seen --json -j 8 --output items.jsonl -- python3 worker.py
  mkfifo inbox && seenlog work crawl.seen --follow --seeds inbox -- ./fetch";

/// Run a command for each pending URL, and push the links that it prints
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: CreateArgs,

    #[command(flatten)]
    sharing: SharingArgs,

    /// How many commands run at once. The limit on open files is raised to suit; if it cannot be,
    /// fewer run
    #[arg(long, short, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    jobs: u32,

    /// The most commands that run at once for one host [default: the store's, or no limit]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    per_host: Option<u32>,

    /// The least time between the starts of two commands for one host, such as 500ms
    /// [default: the store's, or none]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    delay: Option<Duration>,

    #[command(flatten)]
    outage: OutageArgs,

    /// How often an entry is tried before it is parked as failed
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    attempts: u32,

    /// The wait before the first retry. It doubles with each one
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = units::parse_duration)]
    backoff: Duration,

    /// Stop a command after this long, and count a failed attempt [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = running::parse_timeout)]
    timeout: Option<Duration>,

    /// Push these lines as they arrive (- is standard input), and create the store if need be.
    /// Repeatable
    #[arg(long, value_name = "FILE")]
    seeds: Vec<PathBuf>,

    #[command(flatten)]
    shape: ShapeArgs,

    /// Go on waiting when nothing is left. A named pipe in --seeds then takes one writer after
    /// another
    #[arg(long)]
    follow: bool,

    /// Split seeds and output on LF and do nothing else: no trimming, no decoding
    #[arg(long)]
    raw: bool,

    /// Report a line of seeds or output that is over 4 MiB or holds a NUL byte, or a seed that
    /// --field or --urls refuses, and go on
    #[arg(long)]
    skip_invalid: bool,

    /// Keep COMMAND running, and talk to it in a line of JSON each way for each entry
    #[arg(long)]
    json: bool,

    /// With --json, append each answer's `output` to this file exactly once [default: print it]
    #[arg(long, value_name = "FILE", requires = "json")]
    output: Option<PathBuf>,

    /// The exit status by which COMMAND asks to rest the whole host. It costs no attempt
    #[arg(long, value_name = "N", conflicts_with = "json", value_parser = value_parser!(u8).range(1..))]
    rest_status: Option<u8>,

    /// How long a host rests after --rest-status
    #[arg(long, value_name = "TIME", default_value = "1m", requires = "rest_status")]
    #[arg(value_parser = units::parse_duration)]
    rest_for: Duration,

    /// The exit status by which COMMAND parks its entry as failed at once
    #[arg(long, value_name = "N", conflicts_with = "json", value_parser = value_parser!(u8).range(1..))]
    park_status: Option<u8>,

    /// The program and its first arguments
    #[arg(value_name = "COMMAND", last = true, required = true)]
    command: Vec<OsString>,
}

impl Args {
    fn check_seeds(&self) -> Outcome<Vec<Input>> {
        let Self { raw, skip_invalid, .. } = *self;
        let input =
            InputArgs { files: self.seeds.clone(), shape: self.shape.clone(), raw, skip_invalid };
        if self.seeds.is_empty() {
            if self.shape.urls || self.shape.lines || self.shape.field.is_some() {
                let text =
                    "--field, --urls and --lines say how to read --seeds, and there are none";
                return Err(Failure::Usage(text.into()));
            }
            return Ok(Vec::new());
        }
        let input = input.check_seeds(self.store.location())?;
        Ok(if self.follow { input.follow_pipes() } else { vec![input] })
    }

    fn options(&self) -> Options {
        let options = set(self.store.options(), Options::per_host, self.per_host);
        let options = set(options, Options::host_delay, self.delay);
        self.outage
            .apply(options)
            // A mistyped path must not pass for a finished crawl.
            .create(!self.seeds.is_empty())
            .shared(self.sharing.shared)
            .max_attempts(self.attempts)
            .backoff(self.backoff)
            // The job keeps the time, so that a command is gone before its entry is leased again.
            .lease_timeout(Duration::MAX)
    }
}

pub fn run(args: Args) -> Outcome {
    if args.rest_status.is_some() && args.rest_status == args.park_status {
        return Err(Failure::Usage("--rest-status and --park-status must differ".into()));
    }
    let seeds = args.check_seeds()?;
    args.sharing
        .run(|| args.store.open_frontier(args.options()), |store| crawl(store, &args, seeds))
}

fn crawl(store: &Store, args: &Args, seeds: Vec<Input>) -> Outcome {
    let Args { follow, raw, skip_invalid, timeout, ref command, .. } = *args;
    let jobs = fit_to_file_limit(args.jobs, FILES_PER_JOB, Some(JOB_NAME));
    let seeds = running::read_seeds(seeds, args.store.memory())?;
    let terminal = Terminal::new(args.attempts, JOB_NAME);
    let run = |job: &dyn Job, sinks| {
        let (supervisor, threads) = (&terminal, jobs);
        Worker { store, job, supervisor, jobs, threads, follow, limit: None }.run(seeds, sinks)
    };
    let counts = if args.json {
        let pool = Pool::new(command, timeout);
        let counts = run(&pool, vec![running::open_lines(store, args.output.as_deref())?]);
        pool.close(&terminal);
        counts
    } else {
        jobs::check_temporary_folder();
        let statuses =
            Statuses { rest: args.rest_status, rest_for: args.rest_for, park: args.park_status };
        run(&Program { store, command, timeout, raw, skip_invalid, statuses }, Vec::new())
    };
    let counts = running::outcome_of(counts)?;
    terminal.progress.conclude(signals::check(), running::describe(counts))?;
    running::check_leftovers(store, args.store.location(), false)
}
