//! Measures seenlog against its targets and its peers. See the README beside Cargo.toml.

mod bench;
mod chart;
mod databases;
mod inputs;
mod measure;
mod report;
mod rows;
mod settings;
mod tools;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};

use crate::bench::Bench;
use crate::databases::Database;
use crate::rows::large::LargeStore;
use crate::rows::{billion, budgets, calls, frontier, history, speed};
use crate::settings::Settings;

/// Measures seenlog against its targets and its peers.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(disable_help_subcommand = true)]
struct Arguments {
    /// What to measure.
    #[arg(required = true, value_name = "ROW")]
    rows: Vec<Row>,
    #[command(flatten)]
    settings: Settings,
    #[command(subcommand)]
    child: Option<Child>,
}

/// In the order in which they run: `disk` compacts the store that the rows before it share.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    /// Every row below.
    All,
    /// Generated lines, half of them new, beside every peer.
    A,
    /// The links of the toolchain's HTML docs, beside every peer.
    B,
    /// B with --normalize and without.
    Normalize,
    /// Batch MD5 on B's keys, beside the md-5 crate.
    Md5,
    /// Single inserts, beside SQLite and fjall.
    Single,
    /// Digests that share half their bytes, beside uniform ones.
    Skew,
    /// Peak memory under budgets of 32, 64 and 128 MiB.
    Budgets,
    /// The cost a line of the large input, beside A's.
    Scale,
    /// Peak memory for the large input, and for 1,000 keys.
    Memory,
    /// Disk reads a key in the large store, with a cold page cache.
    Cold,
    /// The first answer of the large store after kill -9.
    Recovery,
    /// The longest wait of a batch in the large store, at 1M keys a second.
    Wait,
    /// Bytes written a key, and the large store's size after compacting.
    Disk,
    /// Push, lease and complete, with a history and without, beside SQLite.
    Queue,
    /// The disk that a done URL of B takes, beside SQLite.
    HistoryDisk,
    /// Opening, `list`, `export`, `import` and `status`, as a history grows.
    History,
    /// Memory and reopening with many entries pending.
    Pending,
    /// A billion URLs, with a kill on the way and a check of the answers.
    Billion,
}

/// The runner starts itself where a measurement needs a process of its own.
#[derive(Subcommand)]
enum Child {
    #[command(hide = true)]
    Database { database: Database, folder: PathBuf, input: PathBuf },
    #[command(hide = true)]
    FillQueue { store: PathBuf, entries: u64, hosts: u64, priorities: u64 },
    #[command(hide = true)]
    ReopenQueue { store: PathBuf, entries: u64 },
    #[command(hide = true)]
    AskHistory { store: PathBuf, urls: u64 },
}

fn main() -> Result<()> {
    let Arguments { rows, settings, child } = Arguments::parse();
    match child {
        Some(Child::Database { database, folder, input }) => database.dedup(&folder, &input),
        Some(Child::FillQueue { store, entries, hosts, priorities }) => {
            frontier::fill(&store, entries, hosts, priorities)
        }
        Some(Child::ReopenQueue { store, entries }) => frontier::reopen(&store, entries),
        Some(Child::AskHistory { store, urls }) => history::ask(&store, urls),
        None => run(&rows, &Bench::new(settings)?),
    }
}

fn run(rows: &[Row], bench: &Bench) -> Result<()> {
    let is_wanted = |row: &&Row| rows.contains(row) || rows.contains(&Row::All);
    let mut large = None;
    let mut panels = Vec::new();
    for &row in Row::value_variants().iter().filter(is_wanted) {
        let start = Instant::now();
        match row {
            Row::All => continue,
            Row::A => panels.push(speed::generated(bench)?),
            Row::B => panels.push(speed::docs_links(bench)?),
            Row::Normalize => speed::normalize(bench)?,
            Row::Md5 => calls::md5(bench)?,
            Row::Single => calls::single(bench)?,
            Row::Skew => calls::skew(bench)?,
            Row::Budgets => budgets::run(bench)?,
            Row::Scale => LargeStore::shared(&mut large, bench)?.scale()?,
            Row::Memory => LargeStore::shared(&mut large, bench)?.memory()?,
            Row::Cold => LargeStore::shared(&mut large, bench)?.cold()?,
            Row::Recovery => LargeStore::shared(&mut large, bench)?.recovery()?,
            Row::Wait => LargeStore::shared(&mut large, bench)?.wait()?,
            Row::Disk => LargeStore::shared(&mut large, bench)?.disk()?,
            Row::Queue => frontier::queue(bench)?,
            Row::HistoryDisk => history::disk(bench)?,
            Row::History => history::growing(bench)?,
            Row::Pending => frontier::pending(bench)?,
            Row::Billion => billion::run(bench)?,
        }
        if let (Row::A | Row::B, Some(path)) = (row, &bench.settings.chart) {
            std::fs::write(path, chart::svg(&panels)?)?;
        }
        eprintln!("(measured in {:.0} s)", start.elapsed().as_secs_f64());
    }
    Ok(())
}
