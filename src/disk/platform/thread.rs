//! The priority of a thread.

/// Lets the process's other threads go first when the cores are all busy. Only Linux has a priority
/// for each thread that needs no privilege; elsewhere this does nothing.
pub fn lower_priority() {
    // About a tenth of an ordinary thread's share, so that it is never starved.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}
