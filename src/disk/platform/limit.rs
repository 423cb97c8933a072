//! The limit on a process's open files.

/// Raises the soft limit on open files until `wanted` more can be opened, or as far as the hard
/// limit allows. Returns how many can be.
#[cfg(unix)]
pub fn make_room_for_files(wanted: u64) -> u64 {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let open = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count) as u64;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(u64::MAX);
    let mut raised = (open + wanted).min(maximum.unwrap_or(u64::MAX));
    // macOS refuses some limits that are below its hard one.
    while raised > current
        && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_err()
    {
        raised /= 2;
    }
    raised.max(current).saturating_sub(open)
}

/// Windows has no limit on handles that a run could reach.
#[cfg(windows)]
pub fn make_room_for_files(wanted: u64) -> u64 {
    wanted
}
