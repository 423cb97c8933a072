//! The writer's lock: the system's lock on a file that holds the writer's process id.
//!
//! The system drops the lock with its process, so a dead holder leaves nothing to clean up.
//! The file is never removed: two processes could then lock two files of one name.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::path::Path;
use std::process;

use super::{Lock, rights};
use crate::disk::platform::file as platform;

const PID_BYTES: usize = 11;

pub struct FileLock {
    file: platform::LockedFile,
    pid: u32,
}

impl FileLock {
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        rights::create_if_absent(path)?;
        let mut options = OpenOptions::new();
        options.write(true);
        let Some(file) = platform::open_locked(&mut options, path)? else { return Ok(None) };
        let lock = Self { file, pid: process::id() };
        lock.sign(&lock.pid.to_string());
        Ok(Some(lock))
    }

    /// The signature is for messages and `stats`: the lock holds without it.
    fn sign(&self, text: &str) {
        let line = format!("{text:width$}\n", width = PID_BYTES - 1);
        let _ = platform::write_at(&self.file, line.as_bytes(), 0);
    }
}

impl Lock for FileLock {}

impl Drop for FileLock {
    fn drop(&mut self) {
        // In a forked child, the lock is the parent's.
        if self.pid == process::id() {
            self.sign("");
            platform::unlock(&self.file);
        }
    }
}

pub fn holder(path: &Path) -> Option<u32> {
    let mut line = String::new();
    File::open(path).ok()?.take(PID_BYTES as u64).read_to_string(&mut line).ok()?;
    line.trim().parse().ok().filter(|&pid| platform::holder_is_alive(path, pid))
}
