//! What the writer of a pipe can learn about its reader. Only Linux tells.

pub use system::*;

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::time::Duration;

    use rustix::event::PollFlags;

    use crate::disk::platform::process::wait_until;

    /// How many bytes lie in a pipe. They are still counted once its reader has gone.
    pub fn unread_bytes(pipe: &File) -> u64 {
        rustix::io::ioctl_fionread(pipe).unwrap_or(0)
    }

    /// Waits for the last reader to close the pipe, and tells whether it did in time.
    pub fn is_closed_within(pipe: &File, timeout: Duration) -> bool {
        // That shows as an error, which is reported whatever is asked for.
        wait_until(pipe, PollFlags::empty(), timeout).unwrap_or(true)
    }

    /// A socket is no such pipe: its count is of the bytes that go the other way.
    pub fn tells_what_is_unread(file: &File) -> bool {
        use std::os::unix::fs::FileTypeExt;
        file.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::time::Duration;

    pub fn unread_bytes(_: &File) -> u64 {
        0
    }

    pub fn is_closed_within(_: &File, _: Duration) -> bool {
        true
    }

    pub fn tells_what_is_unread(_: &File) -> bool {
        false
    }
}
