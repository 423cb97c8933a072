//! Uniting stores, in a folder or in a fleet.

use std::path::Path;

use super::handle::{Location, Store};
use crate::error::{Error, Result};
use crate::folder::tools::{self, MergeReport};
use crate::location::{display, is_fleet};

/// # Merging stores
impl Store {
    /// Adds the keys of other stores, and their pending and failed entries, in one atomic step.
    ///
    /// An entry is left out only if this store already holds one for its key, so merging twice
    /// adds nothing. Where keys expire, each keeps the later of its times. The others may have
    /// live writers, and are not changed. Changes to this store wait meanwhile.
    ///
    /// Their rules, values and settings of hosts are added where this store has none of its own. A
    /// host's count of pages done becomes the greatest of them.
    ///
    /// The others must be folders. A merge into a fleet is not atomic, and can be run again.
    ///
    /// ```
    /// use seenlog::Store;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let (east, west) = (folder.path().join("east.seen"), folder.path().join("west.seen"));
    /// Store::open(&west)?.push("https://example.com/")?;
    /// let store = Store::open(&east)?;
    /// assert_eq!(store.merge_from(&[&west])?.pending, 1);
    /// assert!(store.contains("https://example.com/")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Mismatch`] if another's mode, bitmap size, key scheme, normalising rules, grouping
    /// or expiry differ.
    pub fn merge_from<P: AsRef<Path>>(&self, others: &[P]) -> Result<MergeReport> {
        refuse_fleets(others)?;
        let report = match self.location() {
            Location::Folder(served) => tools::import(served, others),
            Location::Client(_) => Err(Error::Unsupported {
                path: self.path().into(),
                operation: "a merge",
                cause: "another process is its writer; merge once that has ended",
            }),
            #[cfg(feature = "fleet")]
            Location::Fleet(fleet) => self.merge_into(fleet, others, None),
        }?;
        // The merged rules may let in what one store's had refused.
        match self.take_up() {
            // An error would say that a folder has gained nothing.
            Err(error) if self.folder().is_some() => {
                log::warn!("the merge is whole, but merge again to take refused links up: {error}");
                Ok(report)
            }
            taken_up => taken_up.map(|()| report),
        }
    }

    /// See [`Fleet::import`](crate::fleet::Fleet::import) for `id`.
    #[cfg(feature = "fleet")]
    pub(super) fn merge_into<P: AsRef<Path>>(
        &self,
        fleet: &crate::fleet::Fleet,
        others: &[P],
        id: Option<u128>,
    ) -> Result<MergeReport> {
        let before = self.stats()?;
        fleet.import(&sources::open(others)?, id)?;
        let after = self.stats()?;
        Ok(MergeReport {
            keys: after.keys.saturating_sub(before.keys),
            pending: after.pending.saturating_sub(before.pending),
            failed: after.failed.saturating_sub(before.failed),
        })
    }
}

/// Opens the store to merge `others` into. If there is none, it is created with the settings of the
/// first. A refusal comes before anything is created or changed.
#[cfg(any(feature = "export", feature = "internals"))]
pub fn open_to_merge<P: AsRef<Path>>(
    location: &Path,
    others: &[P],
    options: &super::Options,
) -> Result<Store> {
    refuse_fleets(others)?;
    let mut options = options.clone().create(true);
    options.0.config = match is_fleet(location) {
        #[cfg(feature = "fleet")]
        true => crate::fleet::config_to_import(&sources::open(others)?, &options.0.config)?,
        _ => tools::config_to_import(location, others, &options.0)?,
    };
    options.open(location)
}

fn refuse_fleets<P: AsRef<Path>>(others: &[P]) -> Result<()> {
    let Some(fleet) = others.iter().map(P::as_ref).find(|other| is_fleet(other)) else {
        return Ok(());
    };
    Err(Error::Unsupported {
        path: display(fleet).into(),
        operation: "its keys for a merge",
        cause: "only a folder can be a source; pipe `seenlog export` of a fleet into `seenlog import`",
    })
}

#[cfg(feature = "fleet")]
mod sources {
    use super::*;
    use crate::fleet::{ImportSource, ImportedHost, Steering};
    use crate::folder::engine::{Engine, Setup};
    use crate::model::key::Digest;

    pub fn open<P: AsRef<Path>>(paths: &[P]) -> Result<Vec<Engine>> {
        let mut setup = Setup::default();
        setup.config.read_only = true;
        paths.iter().map(|path| Engine::open(path.as_ref(), &setup, |_| false)).collect()
    }

    impl ImportSource for Engine {
        fn path(&self) -> &Path {
            self.state.space.path()
        }

        fn id(&self) -> u128 {
            self.state.space.files.store_id
        }

        fn steering(&self) -> Result<Steering> {
            self.read()?.exact("a frontier")?.with_catalog(|catalog| {
                let mut hosts = Vec::new();
                catalog.for_each_host(|host| {
                    hosts.push(ImportedHost {
                        name: host.name.to_vec(),
                        profile: host.profile.into(),
                        done: host.done,
                        asked_ms: host.asked_ms,
                        last_error: host.last_error.to_owned(),
                    });
                    Ok(())
                })?;
                Ok(Steering {
                    defaults: *catalog.hosts.defaults(),
                    hosts,
                    rules: catalog.rules.clone(),
                    has_forgotten: catalog.values.last_forget > 0,
                })
            })
        }

        fn for_each_seen(&self, take: impl FnMut(&[Digest]) -> Result<()>) -> Result<()> {
            let state = &self.state;
            state.exact("a list of its keys")?.for_each_seen(&state.space, take)
        }
    }
}
