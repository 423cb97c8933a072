//! How many jobs the limit on open files has room for.

use crate::disk::platform::limit::make_room_for_files;

/// What a store may open as it grows and compacts, beyond the files that it has open now.
const FILES_FOR_STORE: u64 = 256;

/// At most so many jobs, with descriptors left for the store. A number that the user chose comes with
/// what one job and several are called, for a warning if it cannot be had.
pub fn fit_to_file_limit(jobs: u32, files_per_job: u64, chosen: Option<[&str; 2]>) -> u32 {
    let room = make_room_for_files(FILES_FOR_STORE + files_per_job * u64::from(jobs));
    let possible = (room - FILES_FOR_STORE.min(room / 2)) / files_per_job;
    let possible = possible.clamp(1, jobs.into()) as u32;
    if let Some([one, many]) = chosen.filter(|_| possible < jobs) {
        let name = if possible == 1 { one } else { many };
        log::warn!(
            "the limit on open files allows {possible} {name} at once, not {jobs}: raise `ulimit -n` for more"
        );
    }
    possible
}
