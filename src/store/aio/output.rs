use std::path::Path;
use std::sync::Arc;

use super::store::Store;
use crate::model::WriteBatch;
use crate::{Completion, Lease, Result};

/// A [`seenlog::OutputFile`](crate::OutputFile) whose calls are awaited. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct OutputFile(Arc<crate::OutputFile>);

impl OutputFile {
    /// Opens or creates the file. Every later call must be given the same store.
    pub async fn open(store: &Store, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        Ok(Self(Arc::new(store.call(|store| crate::OutputFile::open(store, path)).await?)))
    }

    /// Appends `lines` and completes the page: both happen, or neither. False if the lease had
    /// timed out.
    pub async fn complete(
        &self,
        store: &Store,
        lease: Lease,
        completion: Completion<'_>,
        lines: &[u8],
    ) -> Result<bool> {
        let (file, lines, mut batch) = (self.0.clone(), lines.to_vec(), WriteBatch::default());
        batch.add_page(&lease, completion);
        let save = move |store: &crate::Store| {
            file.save(store, vec![(lease, batch, &lines)], |empty, _, batch| *empty = batch)
        };
        Ok(store.call(save).await?[0])
    }

    /// Tells the store that the file is whole. Its clones save nothing after this.
    pub async fn close(self, store: &Store) -> Result<()> {
        store.call(move |store| self.0.finish(store)).await
    }
}
