//! Rules and host profiles to and from their stored form, and changes in and out of frames.

use super::envelope::{decode_value, encode_value};
use super::journal::{Frame, Record};
use super::v2;
use crate::model::{HostProfile, Rule};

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
        !matches!(self, Self::Health { .. } | Self::Refusals(..) | Self::Alias { .. })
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

impl<'a> v2::Rule<'a> {
    pub fn of(rule: &'a Rule) -> Self {
        match *rule {
            Rule::Block(ref glob) => Self::Block(glob),
            Rule::Allow(ref glob) => Self::Allow(glob),
            Rule::MaxDepth(most) => Self::MaxDepth(most),
            Rule::MaxLength(most) => Self::MaxLength(most),
            Rule::MaxSegments(most) => Self::MaxSegments(most),
            Rule::MaxRepeats(most) => Self::MaxRepeats(most),
        }
    }

    pub fn accept(self) -> Rule {
        match self {
            Self::Block(glob) => Rule::Block(glob.to_owned()),
            Self::Allow(glob) => Rule::Allow(glob.to_owned()),
            Self::MaxDepth(most) => Rule::MaxDepth(most),
            Self::MaxLength(most) => Rule::MaxLength(most),
            Self::MaxSegments(most) => Rule::MaxSegments(most),
            Self::MaxRepeats(most) => Rule::MaxRepeats(most),
        }
    }
}
