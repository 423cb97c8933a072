//! One host in memory. There may be very many, so what most of them lack is kept apart.

use smallvec::SmallVec;

use crate::folder::format::v2;
use crate::model::{HostProfile, Queue};

pub const NO_DELAY: u32 = u32::MAX;

pub type HostName = SmallVec<[u8; 31]>;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct HostRecord {
    pub id: Queue,
    /// Those that are leased or blocked too.
    pub pending: u64,
    pub done: u64,
    /// When its last lease under a delay began.
    pub asked_ms: u64,
    pub(super) rest_until_ms: u64,
    pub failed: u32,
    /// The epoch of its last change.
    pub(super) changed_in: u32,
    pub(super) delay_ms: u32,
    pub(super) is_occupied: bool,
    pub(super) has_name: bool,
    pub(super) has_rare_fields: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct RareFields {
    /// But for the delay and the rest.
    pub profile: HostProfile,
    pub last_error: String,
    pub blocked: u64,
    pub aliases: Vec<Queue>,
}

impl HostRecord {
    #[inline(always)]
    pub(super) fn profile(&self, rare: Option<&RareFields>) -> HostProfile {
        let Self { delay_ms, rest_until_ms, .. } = *self;
        let rare = rare.map_or_else(HostProfile::default, |rare| rare.profile);
        HostProfile { delay_ms: Some(delay_ms).filter(|&ms| ms != NO_DELAY), rest_until_ms, ..rare }
    }

    pub(super) fn to_stored<'a>(
        self,
        name: &'a [u8],
        rare: Option<&'a RareFields>,
    ) -> v2::Host<'a> {
        let Self { id, pending, done, asked_ms, failed, .. } = self;
        let (blocked, last_error) = rare.map_or((0, ""), |rare| (rare.blocked, &rare.last_error));
        let (failed, profile) = (failed.into(), self.profile(rare).into());
        v2::Host { id, name, pending, blocked, failed, done, asked_ms, profile, last_error }
    }
}
