//! What every row needs: the programs to measure, and room on the disk.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Result, ensure};
use seenlog::Store;
use tempfile::TempDir;

use crate::measure::finish;
use crate::settings::Settings;

/// seenlog's default `--memory`.
pub const BUDGET_BYTES: u64 = 256 << 20;
/// What the record of a host may take, beside the budget.
pub const BYTES_A_HOST: u64 = 32;

pub struct Bench {
    pub settings: Settings,
    pub data: PathBuf,
    seenlog: PathBuf,
    sets: PathBuf,
}

impl Bench {
    pub fn new(settings: Settings) -> Result<Self> {
        ensure!(!cfg!(debug_assertions), "build the runner with --release");
        let here = Path::new(env!("CARGO_MANIFEST_DIR"));
        let data = settings.data.clone().unwrap_or_else(|| here.join("target/data"));
        fs::create_dir_all(&data)?;
        let seenlog = match &settings.seenlog {
            Some(path) => path.clone(),
            None => build(&here.join("../.."), "seenlog")?,
        };
        Ok(Self { settings, data, seenlog, sets: build(here, "sets")? })
    }

    /// An empty folder, removed when dropped.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("scratch-", &self.data)?)
    }

    pub fn require_free_disk(&self, bytes: u64) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.data)?;
        let [needed, free] = [bytes, disk.f_bavail * disk.f_frsize].map(|bytes| bytes as f64 / 1e9);
        ensure!(needed <= free, "{} has {free:.1} GB free, not {needed:.1}", self.data.display());
        Ok(())
    }

    /// `seenlog dedup STORE`, with the default settings, printing to /dev/null.
    pub fn dedup(&self, store: &Path) -> Command {
        self.seenlog("dedup", store)
    }

    pub fn seenlog(&self, subcommand: &str, store: &Path) -> Command {
        let mut command = Command::new(&self.seenlog);
        command.arg(subcommand).arg(store).stdout(Stdio::null());
        command
    }

    pub fn sets(&self) -> Command {
        Command::new(&self.sets)
    }
}

/// The runner itself, as one of its hidden subcommands.
pub fn child(subcommand: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(subcommand);
    Ok(command)
}

pub fn stored_keys(store: &Path) -> Result<u64> {
    Ok(Store::open_read_only(store)?.stats()?.keys)
}

/// Builds a program of the crate at `root`, so that a stale one is never measured.
fn build(root: &Path, name: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root).args(["build", "--quiet", "--release", "--target-dir=target"]);
    finish(cargo.args(["--bin", name]))?;
    Ok(root.join("target/release").join(name))
}
