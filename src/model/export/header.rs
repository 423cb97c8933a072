//! An export's first line: the settings of its store.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use super::declare_line;
use super::spelling::{Hex, Named};
use crate::error::{Error, Result};
use crate::model::key::Normalization;
use crate::model::{Config, FleetHash, GroupBy, Mode, Order, Settings, Sizing, VisitTag};

/// Raise it with any change that an earlier release could not read.
pub const VERSION: u32 = 1;

declare_line! {
    Header {
        version: u32, key_scheme: String, order: Named<Order>, group_by: Named<GroupBy>, history: bool;
        /// Whether the order goes before the yield of patterns.
        keeps_order: bool,
        normalize: Option<Box<Normalizing>>,
        expire_after_ms: Option<u64>,
        /// The tag of first visits since the last `forget`.
        visit_tag: Option<Hex<8>>,
        bitmap: Option<Bitmap>,
        fleet: Option<Fleet>,
    }
}

declare_line! {
    #[derive(PartialEq)]
    Normalizing {
        version: u32;
        sort_query: bool,
        keep_routes: bool,
        strip_sessions: bool,
        strip_tracking: bool,
        strip_params: Vec<String>,
    }
}

declare_line! {
    #[derive(PartialEq)]
    Bitmap { capacity: u64, error_rate: f64, lane_words: u64, keys: u64; }
}

declare_line! {
    #[derive(PartialEq)]
    Fleet { seed: Hex<8>, buckets: NonZeroU32, capacity: u64; }
}

impl Header {
    pub fn new(settings: &Settings, keys: u64, tag: VisitTag, fleet: Option<FleetHash>) -> Self {
        let normalizing = |rules: &Normalization| {
            let [sort_query, keep_routes, strip_sessions, strip_tracking] =
                [0, 1, 2, 3].map(|bit| rules.options() >> bit & 1 == 1);
            Box::new(Normalizing {
                version: Normalization::VERSION,
                sort_query,
                keep_routes,
                strip_sessions,
                strip_tracking,
                strip_params: rules.stripped_params().into(),
            })
        };
        let bitmap = |Sizing { capacity, error_rate, lane_words }| Bitmap {
            capacity,
            error_rate,
            lane_words,
            keys,
        };
        Self {
            version: VERSION,
            key_scheme: settings.key_scheme.clone(),
            order: Named(settings.order),
            group_by: Named(settings.group_by),
            history: !settings.is_without_history,
            keeps_order: settings.keeps_order(),
            normalize: settings.normalization.as_ref().map(normalizing),
            expire_after_ms: settings.expire_after_ms,
            visit_tag: (tag > 0).then(|| tag.into()),
            bitmap: settings.sizing.map(bitmap),
            fleet: fleet.map(|FleetHash { seed, buckets, capacity }| Fleet {
                seed: seed.into(),
                buckets,
                capacity,
            }),
        }
    }

    /// Refuses settings that no store can have. `source` names the export.
    pub fn settings(&self, source: &Path) -> Result<Settings> {
        let normalize = self.normalize.as_ref().map(|own| {
            Error::refuse_newer(source, "normalising rules", own.version, Normalization::VERSION)?;
            let rules = Normalization::new()
                .sort_query(own.sort_query)
                .keep_routes(own.keep_routes)
                .strip_sessions(own.strip_sessions)
                .strip_tracking(own.strip_tracking);
            Ok(own.strip_params.iter().fold(rules, Normalization::strip_param))
        });
        let bitmap = self.bitmap.as_ref();
        let config = Config {
            mode: bitmap.map(|_| Mode::Bitmap),
            capacity: bitmap.map(|bitmap| bitmap.capacity),
            error_rate: bitmap.map(|bitmap| bitmap.error_rate),
            normalize: normalize.transpose()?,
            key_scheme: Some(self.key_scheme.clone()),
            expire_after: self.expire_after_ms.map(Duration::from_millis),
            order: Some(self.order.0).filter(|&it| self.keeps_order || it != Order::default()),
            group_by: bitmap.is_none().then_some(self.group_by.0),
            history: Some(self.history),
            ..Config::default()
        };
        config.check(source)?;
        let settings = config.settings()?;
        if settings.sizing.map(|sizing| sizing.lane_words) != bitmap.map(|it| it.lane_words) {
            return Err(Error::invalid("lane_words", "it does not follow from the capacity"));
        }
        if self.fleet.is_some() && (bitmap.is_some() || self.expire_after_ms.is_some()) {
            return Err(Error::invalid("fleet", "it can have neither bitmaps nor expiry"));
        }
        Ok(settings)
    }

    pub fn fleet_hash(&self) -> Option<FleetHash> {
        let Fleet { seed, buckets, capacity } = *self.fleet.as_ref()?;
        Some(FleetHash { seed: seed.into(), buckets, capacity })
    }
}
