//! Telling a forked child from its parent.
#![allow(unsafe_code)]

#[cfg(not(unix))]
pub use std::process::id as process_id;

/// The id of this process. Asking the system each time would take an eighth of a single insert.
#[cfg(unix)]
pub fn process_id() -> u32 {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::{Acquire, Release};

    const UNKNOWN: u32 = 0;
    // Kept without a lock, which a forked child might find taken.
    static ID: AtomicU32 = AtomicU32::new(UNKNOWN);
    extern "C" fn forget() {
        ID.store(UNKNOWN, Release);
    }

    match ID.load(Acquire) {
        UNKNOWN => {
            let id = std::process::id();
            // SAFETY: `forget` only stores to an atomic, which a child may do just after a fork.
            if unsafe { libc::pthread_atfork(None, None, Some(forget)) } == 0 {
                ID.store(id, Release);
            }
            id
        }
        id => id,
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::{self, Command};

    use super::*;

    #[test]
    fn a_forked_child_does_not_take_the_id_that_its_parent_remembers() {
        assert_eq!(process_id(), process::id());
        let mut child = Command::new("true");
        let check = || match process_id() == process::id() {
            true => Ok(()),
            false => Err(io::ErrorKind::Other.into()),
        };
        // SAFETY: the C library leaves its list of fork handlers unlocked in the child.
        unsafe { child.pre_exec(check) };
        assert!(child.status().unwrap().success());
    }
}
