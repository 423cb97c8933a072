//! The command's standard streams and signals, where the systems differ.

use std::time::Duration;

pub use system::*;

/// The longest that any wait goes on without a look at the signals.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[cfg(unix)]
mod system {
    use std::ffi::c_int;
    use std::fs::{self, File, Metadata};
    use std::io::{self, Seek};
    use std::os::fd::AsFd;
    use std::os::unix::fs::{FileExt, FileTypeExt};
    use std::path::{Path, PathBuf};
    use std::sync::Arc;
    use std::sync::atomic::AtomicBool;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{Mode, OFlags, fcntl_getfl, fcntl_setfl};
    use rustix::io::retry_on_intr;
    use signal_hook::consts::{SIGHUP, SIGXFSZ};

    /// `PIPE_BUF`: a pipe that has room takes this much whole, without waiting.
    pub const ATOMIC_WRITE_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

    pub fn is_device(metadata: &Metadata) -> bool {
        metadata.file_type().is_char_device()
    }

    /// Whether the next write to a regular file goes behind what it holds.
    pub fn writes_at_end(mut file: &File) -> io::Result<bool> {
        Ok(fcntl_getfl(file)?.contains(OFlags::APPEND)
            || file.stream_position()? == file.metadata()?.len())
    }

    /// Reads a part of a file that is open for writing only.
    pub fn read_back(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        File::open(path_of(file)?)?.read_exact_at(buffer, offset)
    }

    #[cfg(target_vendor = "apple")]
    fn path_of(file: &File) -> io::Result<PathBuf> {
        use std::os::unix::ffi::OsStringExt;
        Ok(std::ffi::OsString::from_vec(rustix::fs::getpath(file)?.into_bytes()).into())
    }

    #[cfg(not(target_vendor = "apple"))]
    fn path_of(file: &File) -> io::Result<PathBuf> {
        use std::os::fd::AsRawFd;
        Ok(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
    }

    /// Waits until a write would not block, which includes one that would fail.
    pub fn wait_writable(file: &File, timeout: Duration) -> bool {
        wait_until(file, PollFlags::OUT, timeout).unwrap_or(true)
    }

    /// Waits until a stream is ready, and tells whether it became so in time.
    pub fn wait_until(stream: impl AsFd, ready: PollFlags, timeout: Duration) -> io::Result<bool> {
        let timeout = Timespec::try_from(timeout).ok();
        Ok(retry_on_intr(|| poll(&mut [PollFd::new(&stream, ready)], timeout.as_ref()))? > 0)
    }

    /// Makes a write past the file-size limit fail, where it would end the process. Unlike an
    /// ignored signal, a handled one is not passed on to child processes.
    pub fn survive_file_size_limit() -> io::Result<()> {
        let unread = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGXFSZ, unread).map(drop)
    }

    /// The signal of a closed terminal, unless it is ignored, as under `nohup`, or may be: only
    /// Linux tells without `unsafe`.
    pub fn hangup_signal() -> Option<c_int> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
        let ignored = u128::from_str_radix(ignored.trim(), 16).ok()?;
        (ignored & (1 << (SIGHUP - 1)) == 0).then_some(SIGHUP)
    }

    pub fn is_pipe(path: &Path) -> bool {
        path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
    }

    /// Opens a named pipe, and waits for something to read. A plain `open` would wait for a
    /// writer, and overlook what one left in the pipe a moment before.
    pub fn open_pipe(path: &Path) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pipe = rustix::fs::open(path, flags, Mode::empty())?;
        wait_until(&pipe, PollFlags::IN, Duration::MAX)?;
        fcntl_setfl(&pipe, OFlags::empty())?;
        Ok(pipe.into())
    }
}

#[cfg(windows)]
mod system {
    use std::ffi::c_int;
    use std::fs::{File, Metadata};
    use std::io::{self, Seek};
    use std::os::windows::fs::FileExt;
    use std::path::Path;
    use std::time::Duration;

    /// The default buffer of a pipe. Windows does not promise to write it whole.
    pub const ATOMIC_WRITE_BYTES: usize = 4096;

    /// `NUL` has no metadata, so nothing that has is a device.
    pub fn is_device(_: &Metadata) -> bool {
        false
    }

    /// Whether the next write to a regular file goes behind what it holds.
    pub fn writes_at_end(mut file: &File) -> io::Result<bool> {
        Ok(file.stream_position()? == file.metadata()?.len())
    }

    /// Reads the end of a file, if its handle allows. The position ends up behind it.
    pub fn read_back(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let is_whole = file.seek_read(buffer, offset)? == buffer.len();
        is_whole.then_some(()).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// An anonymous pipe cannot be polled, so the write itself waits.
    pub fn wait_writable(_: &File, _: Duration) -> bool {
        true
    }

    /// Windows has no such limit.
    pub fn survive_file_size_limit() -> io::Result<()> {
        Ok(())
    }

    /// Windows has no such signal.
    pub fn hangup_signal() -> Option<c_int> {
        None
    }

    /// A named pipe there belongs to its server, and writers cannot take turns on it.
    pub fn is_pipe(_: &Path) -> bool {
        false
    }

    pub fn open_pipe(path: &Path) -> io::Result<File> {
        File::open(path)
    }
}
