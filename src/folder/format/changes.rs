//! Host profiles to and from their stored form, and changes in and out of frames.

use super::envelope::{decode_value, encode_value};
use super::journal::{Frame, Record};
use super::{v2, v3};
use crate::model::HostProfile;

impl<'a> v2::Change<'a> {
    pub fn add_to(&self, frame: &mut Frame) {
        let mut bytes = Vec::new();
        encode_value(self, &mut bytes);
        frame.push(Record::Change(&bytes));
    }

    /// `None` unless the bytes are one change.
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        decode_value(&mut bytes).filter(|_| bytes.is_empty())
    }

    /// Whether a person, or a crawler's own code, asked for it.
    pub fn is_steering(&self) -> bool {
        match self {
            Self::Patterns(it) => {
                matches!(it, v3::Learning::Steer { .. } | v3::Learning::ReleaseAll(_))
            }
            _ => !matches!(self, Self::Health { .. } | Self::Refusals(..) | Self::Alias { .. }),
        }
    }
}

impl v3::Learning<'_> {
    pub fn add_to(self, frame: &mut Frame) {
        v2::Change::Patterns(self).add_to(frame);
    }
}

impl From<HostProfile> for v2::Profile {
    fn from(own: HostProfile) -> Self {
        let HostProfile { delay_ms, per_host, quota, paused_until_ms, rest_until_ms, health } = own;
        (delay_ms, per_host, quota, paused_until_ms, rest_until_ms, health.into())
    }
}

impl From<v2::Profile> for HostProfile {
    fn from(
        (delay_ms, per_host, quota, paused_until_ms, rest_until_ms, failures): v2::Profile,
    ) -> Self {
        Self { delay_ms, per_host, quota, paused_until_ms, rest_until_ms, health: failures.into() }
    }
}
