//! Clocks, and what Linux tells of a process in /proc.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::Advice;

pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The median of each contender. They take turns, so that a slow minute is slow for all.
pub fn medians<const N: usize>(
    rounds: u64,
    contenders: [&dyn Fn() -> Result<f64>; N],
) -> Result<[f64; N]> {
    let mut results = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contender, results) in contenders.iter().zip(&mut results) {
            results.push(contender()?);
        }
    }
    Ok(results.map(median))
}

/// Runs a command that must succeed, and returns its standard error.
pub fn finish(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{command:?} ended with {}: {errors}", output.status);
    Ok(errors)
}

/// A child that is killed, with SIGKILL, when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn().with_context(|| format!("cannot start {command:?}"))?))
    }

    /// A line of /proc/PID/status, such as `VmHWM`.
    pub fn memory_bytes(&self, name: &str) -> Result<u64> {
        Ok(proc_field(&format!("/proc/{}/status", self.0.id()), name)? * 1024)
    }

    /// Waits for the child to succeed, and returns the most anonymous memory that it was seen to
    /// hold. Linux keeps a high-water mark only of all resident pages, mapped files included.
    pub fn peak_anonymous_bytes(mut self) -> Result<u64> {
        let mut peak = 0;
        loop {
            if let Some(status) = self.0.try_wait()? {
                ensure!(status.success(), "a child ended with {status}");
                ensure!(peak > 0, "a child ended before its memory could be read");
                return Ok(peak);
            }
            // The line is gone once the child has begun to exit.
            peak = peak.max(self.memory_bytes("RssAnon").unwrap_or(0));
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Bytes that `work` fetched from the disk.
pub fn bytes_read(work: impl FnOnce() -> Result<()>) -> Result<u64> {
    io_counter_change("read_bytes", work)
}

/// Bytes that `work`, and the children that it waited for, sent towards the disk.
pub fn bytes_written(work: impl FnOnce() -> Result<()>) -> Result<u64> {
    io_counter_change("write_bytes", work)
}

/// How often `work` asked the system for a part of a file, or touched one that was not in memory.
pub fn reads(work: impl FnOnce() -> Result<()>) -> Result<u64> {
    let major_faults = || -> Result<u64> {
        let text = fs::read_to_string("/proc/self/stat")?;
        let field = text.rsplit(") ").next().and_then(|rest| rest.split(' ').nth(9));
        Ok(field.context("no count of faults in /proc/self/stat")?.parse()?)
    };
    let (before, own_calls) = (major_faults()?, io_counter_change("syscr", || Ok(()))?);
    Ok(io_counter_change("syscr", work)?.saturating_sub(own_calls) + major_faults()? - before)
}

/// What this process has resident: of its own, and of the mapped files with this ending.
pub fn resident_bytes(ending: &str) -> Result<u64> {
    let (maps, mut is_counted, mut kib) = (fs::read_to_string("/proc/self/smaps")?, false, 0);
    for line in maps.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Rss:", size, _] if is_counted => kib += size.parse::<u64>()?,
            [first, .., last] if !first.ends_with(':') => is_counted = last.ends_with(ending),
            _ => {}
        }
    }
    Ok((kib + proc_field("/proc/self/status", "RssAnon")?) * 1024)
}

/// Drops the files of a closed store from the page cache.
pub fn evict(store: &Path) -> Result<()> {
    for entry in fs::read_dir(store)? {
        let file = File::open(entry?.path())?;
        file.sync_all()?;
        rustix::fs::fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

/// The sizes of a store's files, added up.
pub fn folder_bytes(store: &Path) -> Result<u64> {
    fs::read_dir(store)?.map(|entry| Ok(entry?.metadata()?.len())).sum()
}

fn io_counter_change(name: &str, work: impl FnOnce() -> Result<()>) -> Result<u64> {
    let before = proc_field("/proc/self/io", name)?;
    work()?;
    Ok(proc_field("/proc/self/io", name)? - before)
}

fn proc_field(path: &str, name: &str) -> Result<u64> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let number = value.and_then(|value| value.split_whitespace().next());
    Ok(number.with_context(|| format!("no {name} in {path}"))?.parse()?)
}
