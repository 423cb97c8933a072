//! The command's standard streams and signals, where the systems differ.

pub use system::*;

#[cfg(unix)]
mod system {
    use std::fs::{File, Metadata};
    use std::io::{self, Seek};
    use std::os::fd::AsFd;
    use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
    use std::path::PathBuf;
    use std::sync::Arc;
    use std::sync::atomic::AtomicBool;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{OFlags, fcntl_getfl};
    use rustix::io::Errno;

    /// `PIPE_BUF`: a pipe that has room takes this much whole, without waiting.
    pub const ATOMIC_WRITE_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

    /// Standard input, as a file.
    pub fn stdin() -> io::Result<File> {
        Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    /// Standard output, as a file with no buffer.
    pub fn stdout() -> io::Result<File> {
        Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
    }

    pub fn is_device(metadata: &Metadata) -> bool {
        metadata.file_type().is_char_device()
    }

    pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
        (one.dev(), one.ino()) == (other.dev(), other.ino())
    }

    /// Whether the next write to a regular file goes behind what it holds.
    pub fn writes_at_end(mut file: &File) -> io::Result<bool> {
        Ok(fcntl_getfl(file)?.contains(OFlags::APPEND)
            || file.stream_position()? == file.metadata()?.len())
    }

    /// Reads one byte of a file that is open for writing only.
    pub fn read_back(file: &File, offset: u64) -> io::Result<u8> {
        let mut byte = [0];
        File::open(path_of(file)?)?.read_exact_at(&mut byte, offset)?;
        Ok(byte[0])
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
        let timeout = Timespec::try_from(timeout).ok();
        let ready = poll(&mut [PollFd::new(file, PollFlags::OUT)], timeout.as_ref());
        !matches!(ready, Ok(0) | Err(Errno::INTR))
    }

    /// Makes a write past the file-size limit fail, where it would end the process. Unlike an
    /// ignored signal, a handled one is not passed on to child processes.
    pub fn survive_file_size_limit() -> io::Result<()> {
        let unread = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, unread).map(drop)
    }
}

#[cfg(windows)]
mod system {
    use std::fs::{File, Metadata};
    use std::io::{self, Seek};
    use std::os::windows::fs::FileExt;
    use std::os::windows::io::AsHandle;
    use std::time::Duration;

    /// The default buffer of a pipe. Windows does not promise to write it whole.
    pub const ATOMIC_WRITE_BYTES: usize = 4096;

    /// Standard input, as a file.
    pub fn stdin() -> io::Result<File> {
        Ok(io::stdin().as_handle().try_clone_to_owned()?.into())
    }

    /// Standard output, as a file with no buffer.
    pub fn stdout() -> io::Result<File> {
        Ok(io::stdout().as_handle().try_clone_to_owned()?.into())
    }

    /// `NUL` has no metadata, so nothing that has is a device.
    pub fn is_device(_: &Metadata) -> bool {
        false
    }

    /// The standard library has no stable way to tell.
    pub fn is_same_file(_: &Metadata, _: &Metadata) -> bool {
        false
    }

    /// Whether the next write to a regular file goes behind what it holds.
    pub fn writes_at_end(mut file: &File) -> io::Result<bool> {
        Ok(file.stream_position()? == file.metadata()?.len())
    }

    /// Reads the last byte of a file, if its handle allows. The position ends up behind it.
    pub fn read_back(file: &File, offset: u64) -> io::Result<u8> {
        let mut byte = [0];
        file.seek_read(&mut byte, offset)?;
        Ok(byte[0])
    }

    /// An anonymous pipe cannot be polled, so the write itself waits.
    pub fn wait_writable(_: &File, _: Duration) -> bool {
        true
    }

    /// Windows has no such limit.
    pub fn survive_file_size_limit() -> io::Result<()> {
        Ok(())
    }
}
