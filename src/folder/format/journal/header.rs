use std::path::Path;

use crate::disk::Kind;
use crate::error::Result;
use crate::folder::format::envelope::{Envelope, Version, seal};
use crate::folder::format::{v1, v2, v3};
use crate::model::Settings;

/// What a journal starts with.
#[derive(Clone, Debug)]
pub struct JournalHeader {
    /// The format that it is written in.
    pub version: Version,
    /// The store that it belongs to.
    pub store_id: u128,
    /// The number in its name.
    pub number: u64,
    /// A copy of the manifest's, so that a repair can do without the manifest.
    pub settings: Settings,
}

impl JournalHeader {
    pub fn encode(&self) -> Vec<u8> {
        let Self { version, store_id, number, ref settings } = *self;
        let magic = Kind::Journal.magic();
        let base = v1::JournalHeader { store_id, number, settings: settings.into() };
        let base = v2::JournalHeader { base, settings: settings.into() };
        match version {
            Version::V1 => seal(magic, version, &base.base),
            Version::V2 => seal(magic, version, &base),
            Version::V3 => {
                seal(magic, version, &v3::JournalHeader { base, settings: settings.into() })
            }
        }
    }

    pub fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let envelope = Envelope::open(Kind::Journal.magic(), bytes, path, 0)?;
        let from_v2 = |base| v3::JournalHeader { base, settings: Default::default() };
        let v3::JournalHeader { base, settings: latest } = match envelope.version {
            Version::V1 => from_v2(v2::JournalHeader {
                base: envelope.decode()?,
                settings: Default::default(),
            }),
            Version::V2 => from_v2(envelope.decode()?),
            Version::V3 => envelope.decode()?,
        };
        let v1::JournalHeader { store_id, number, settings } = base.base;
        let settings = settings.accept((base.settings, latest), path)?;
        Ok(Self { version: envelope.version, store_id, number, settings })
    }
}
