//! Bounds the requests of one call, and tells a slow store from a dead one.

use std::time::{Duration, Instant};

use tokio::time;
use weir_state::ArchiveError;

use super::{ObjectArchive, cause};

/// How long a request may run before the store is asked for a sign of life, and how long it has to give one.
const SUSPICION: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Call<'a> {
    archive: &'a ObjectArchive,
    start: Instant,
    timeout: Duration,
}

impl<'a> Call<'a> {
    pub fn new(archive: &'a ObjectArchive, timeout: Duration) -> Self {
        Self { archive, start: Instant::now(), timeout }
    }

    /// Runs a request, any failure of which means that the store is unavailable.
    pub fn run<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T, ArchiveError> {
        self.wait(request)?.map_err(|error| self.archive.failure(&error))
    }

    /// Fails when the call's time is up, or the store has gone silent.
    pub fn wait<T>(&self, request: impl Future<Output = T>) -> Result<T, ArchiveError> {
        let late = || self.archive.unavailable(&format!("takes longer than {:?}", self.timeout));
        let left = self.timeout.checked_sub(self.start.elapsed()).ok_or_else(late)?;
        self.archive.runtime().block_on(async {
            tokio::select! {
                biased;
                answer = request => Ok(answer),
                () = self.silence() => Err(self.archive.unavailable(cause::SILENT)),
                () = time::sleep(left) => Err(late()),
            }
        })
    }

    async fn silence(&self) {
        loop {
            time::sleep(SUSPICION).await;
            // A refusal is a sign of life too, and the request itself will bring it.
            if time::timeout(PATIENCE, self.probe()).await.is_err() {
                return;
            }
        }
    }

    /// Lists a folder that holds nothing, which succeeds only if the bucket exists and may be read.
    pub async fn probe(&self) -> object_store::Result<()> {
        let connection = &self.archive.connection;
        connection.store.list_with_delimiter(Some(&connection.root.clone().join("+probe"))).await.map(drop)
    }
}
