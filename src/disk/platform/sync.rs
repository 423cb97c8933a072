//! Making files and folders durable, on file systems that offer only a part of the calls for it.

use std::fs::File;
use std::io;

/// Makes a file's contents and length durable.
pub fn sync_file(file: &File) -> io::Result<()> {
    // On macOS this is `F_FULLFSYNC`, which SMB and some other mounts refuse.
    let synced = file.sync_data();
    #[cfg(target_vendor = "apple")]
    let synced = if_refused(synced, || Ok(rustix::fs::fsync(file)?));
    synced
}

/// Makes a folder's entries durable. Where a folder cannot be synced at all, there is nothing more
/// to ask of the file system, and SQLite and PostgreSQL go on too.
pub fn sync_folder(folder: &File) -> io::Result<()> {
    let synced = folder.sync_all();
    #[cfg(target_vendor = "apple")]
    let synced = if_refused(synced, || Ok(rustix::fs::fsync(folder)?));
    if_refused(synced, || Ok(()))
}

/// Any other failure stands: a second sync could report success for data that the first one lost.
fn if_refused(outcome: io::Result<()>, next: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.raw_os_error().is_some_and(|code| REFUSALS.contains(&code)) => next(),
        outcome => outcome,
    }
}

/// The errors which say that a file system does not offer a call.
#[cfg(unix)]
const REFUSALS: &[i32] = {
    use rustix::io::Errno;
    &[
        Errno::INVAL.raw_os_error(),
        Errno::NOSYS.raw_os_error(),
        Errno::NOTSUP.raw_os_error(),
        Errno::NOTTY.raw_os_error(),
        Errno::OPNOTSUPP.raw_os_error(),
    ]
};
/// `ERROR_INVALID_FUNCTION`, `ERROR_NOT_SUPPORTED` and `ERROR_INVALID_PARAMETER`.
#[cfg(windows)]
const REFUSALS: &[i32] = &[1, 50, 87];

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn only_a_call_that_is_not_offered_falls_back() {
        let after = |errno: Errno| if_refused(Err(errno.into()), || Ok(()));
        assert!(after(Errno::NOTSUP).is_ok() && after(Errno::NOTTY).is_ok());
        assert!(after(Errno::IO).is_err() && after(Errno::NOSPC).is_err());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_file_system_with_no_sync_is_let_off_for_a_folder_and_not_for_a_file() {
        let folder = File::open("/proc").unwrap();
        assert!(folder.sync_all().is_err() && sync_folder(&folder).is_ok());
        assert!(sync_file(&File::open("/proc/version").unwrap()).is_err());
    }
}
