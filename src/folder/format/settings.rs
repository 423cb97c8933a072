//! Settings to and from their stored form.

use std::path::Path;

use super::{v1, v2, v3};
use crate::error::{Error, Result};
use crate::model::key::Normalization;
use crate::model::{GroupBy, Order, Settings, Sizing};

/// The most 32-bit words in a lane: one bit for each of its values.
const LANE_LIMIT_WORDS: u64 = 1 << 27;

impl From<&Settings> for v1::Settings {
    fn from(settings: &Settings) -> Self {
        Self {
            sizing: settings.sizing.map(|size| (size.capacity, size.error_rate, size.lane_words)),
            key_scheme: settings.key_scheme.clone().into(),
            normalization: settings.normalization.as_ref().map(|rules| v1::Normalization {
                version: Normalization::VERSION,
                sort_query: rules.options() & 1 == 1,
                strip_params: rules.stripped_params().iter().cloned().map(Into::into).collect(),
            }),
            expire_after_ms: settings.expire_after_ms,
            is_lifo: settings.order == Order::Lifo,
        }
    }
}

impl From<&Settings> for v2::Settings {
    fn from(settings: &Settings) -> Self {
        let rules = settings.normalization.as_ref();
        Self {
            normalization_options: rules.map_or(0, Normalization::options),
            groups_by_domain: settings.group_by == GroupBy::Domain,
        }
    }
}

impl From<&Settings> for v3::Settings {
    fn from(settings: &Settings) -> Self {
        let history = u8::from(settings.is_without_history) * v3::IS_WITHOUT_HISTORY;
        Self { flags: history | (u8::from(settings.has_chosen_order) * v3::HAS_CHOSEN_ORDER) }
    }
}

impl v1::Settings {
    /// Refuses settings, read from `path`, that this build cannot follow.
    pub fn accept(
        self,
        (more, latest): (v2::Settings, v3::Settings),
        path: &Path,
    ) -> Result<Settings> {
        let Self { sizing, key_scheme, normalization, expire_after_ms, is_lifo } = self;
        let impossible = || Error::damaged(path, 0, "the settings are impossible");
        let text = |bytes| String::from_utf8(bytes).map_err(|_| impossible());
        let normalization = normalization.map(|stored| {
            Error::refuse_newer(path, "normalising rules", stored.version, Normalization::VERSION)?;
            let plain = Normalization::with_options(
                more.normalization_options | u32::from(stored.sort_query),
            );
            let plain = plain.ok_or_else(|| Error::NewerFormat {
                path: path.to_owned(),
                what: "normalising rules",
                found: Normalization::VERSION + 1,
                supported: Normalization::VERSION,
            })?;
            let mut globs = stored.strip_params.into_iter();
            globs.try_fold(plain, |rules, glob| Ok(rules.strip_param(text(glob)?)))
        });
        let sizing = sizing.map(|(capacity, error_rate, lane_words)| {
            let is_possible =
                (1..=LANE_LIMIT_WORDS).contains(&lane_words) && expire_after_ms.is_none();
            is_possible
                .then_some(Sizing { capacity, error_rate, lane_words })
                .ok_or_else(impossible)
        });
        Ok(Settings {
            normalization: normalization.transpose()?,
            sizing: sizing.transpose()?,
            key_scheme: text(key_scheme)?,
            expire_after_ms,
            order: if is_lifo { Order::Lifo } else { Order::Fifo },
            group_by: if more.groups_by_domain { GroupBy::Domain } else { GroupBy::Host },
            is_without_history: latest.flags & v3::IS_WITHOUT_HISTORY != 0,
            has_chosen_order: latest.flags & v3::HAS_CHOSEN_ORDER != 0,
        })
    }
}
