//! Finding the page that kills its worker, among the pages that were merely out beside it.

/// After this many crashes in a row with an entry out, it is a suspect. A worker has one suspect
/// out at a time.
pub const CRASHES_TO_SUSPECT: u32 = 3;
/// After this many, it is parked.
pub const CRASHES_TO_PARK: u32 = 5;

pub fn is_suspect(crashes: u32) -> bool {
    crashes >= CRASHES_TO_SUSPECT
}

pub fn is_poisonous(crashes: u32) -> bool {
    crashes >= CRASHES_TO_PARK
}

/// Whether one more crash would park an entry.
pub fn is_on_last_chance(crashes: u32) -> bool {
    crashes == CRASHES_TO_PARK - 1
}

/// Whether an entry would take no blame for a crash. A suspect that is out takes it all.
pub fn is_excused(crashes: u32, is_suspect_out: bool) -> bool {
    is_suspect_out && !is_suspect(crashes)
}
