//! The threads that serve every connection. They parse no page, and call no store.

use std::panic;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use super::answer::PageError;
use super::http::{Client, FetchError};
use crate::worker::WorkError;

/// The others have the pages to read, which is more work.
const CORES_PER_THREAD: usize = 3;
/// For the bodies that go to the disk.
const WRITING_THREADS: usize = 4;
/// No request begins while so many tasks wait for those threads.
const MOST_QUEUED: usize = 64;
const REST_AFTER_OVERLOAD: Duration = Duration::from_secs(1);

pub struct Network {
    pub client: Arc<Client>,
    handle: Handle,
    /// `None` once it is interrupted.
    runtime: Mutex<Option<Runtime>>,
}

impl Network {
    pub fn start(client: Client) -> Result<Self, WorkError> {
        let threads = available_parallelism().map_or(1, |it| it.get().div_ceil(CORES_PER_THREAD));
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).max_blocking_threads(WRITING_THREADS);
        let runtime =
            builder.thread_name("seenlog-network").enable_all().build().map_err(|error| {
                WorkError::System(format!("cannot watch connections: {error}: raise `ulimit -n`"))
            })?;
        let (client, handle) = (Arc::new(client), runtime.handle().clone());
        let watched = client.clone();
        handle.spawn(async move { watched.load.watch().await });
        Ok(Self { client, handle, runtime: Mutex::new(Some(runtime)) })
    }

    /// How many more requests may begin.
    pub fn room(&self, running: u32) -> u32 {
        let queued = self.handle.metrics().global_queue_depth();
        self.client.load.room(running).min(MOST_QUEUED.saturating_sub(queued) as u32)
    }

    pub async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T, PageError>> + Send + 'static,
    ) -> Result<T, PageError> {
        match self.handle.spawn(task).await.map_err(|stopped| stopped.try_into_panic()) {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => panic::resume_unwind(panic),
            Err(Err(_)) => Err(PageError::broken_off()),
        }
    }

    /// Breaks off every request, and refuses new ones.
    pub fn interrupt(&self) {
        self.runtime.lock().take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Drop for Network {
    /// A plain drop would panic within a caller's own runtime.
    fn drop(&mut self) {
        self.interrupt();
    }
}

pub fn blame(error: FetchError) -> PageError {
    let text = error.to_string();
    match error {
        FetchError::Spool(error) => error.into(),
        FetchError::Overload => PageError::Later(REST_AFTER_OVERLOAD),
        FetchError::Private { .. } => PageError::Lasting(text),
        FetchError::Timeout(_) | FetchError::BadResponse(_) => PageError::Passing(text),
        _ => PageError::Unreachable(text),
    }
}
