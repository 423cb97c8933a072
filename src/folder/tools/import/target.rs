use std::path::Path;

use super::Others;
use crate::error::{Error, Result};
use crate::folder::engine::{Setup, find_manifest, require_manifest};
use crate::model::Config;

/// The settings of the store at `path`, or else of the first of `others`, if they all agree.
pub fn config_to_import<P: AsRef<Path>>(
    path: &Path,
    others: &[P],
    setup: &Setup,
) -> Result<Config> {
    let folder = setup.folder(path)?;
    let (model, settings) = match (find_manifest(&folder)?, others.first()) {
        (Some(manifest), _) => (folder, manifest.settings),
        (None, Some(first)) => {
            let first = setup.folder(first.as_ref())?;
            let settings = require_manifest(&first)?.settings;
            (first, settings)
        }
        (None, None) => return Err(Error::NotFound { path: folder.path().to_owned() }),
    };
    Others::find(&model, &settings, others)?;
    Ok(Config {
        mode: Some(settings.mode()),
        capacity: settings.sizing.map(|sizing| sizing.capacity),
        error_rate: settings.sizing.map(|sizing| sizing.error_rate),
        expire_after: settings.expire_after(),
        group_by: settings.sizing.is_none().then_some(settings.group_by),
        order: settings.keeps_order().then_some(settings.order),
        history: settings.is_without_history.then_some(false),
        normalize: settings.normalization,
        key_scheme: Some(settings.key_scheme),
        ..setup.config.clone()
    })
}
