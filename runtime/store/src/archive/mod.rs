//! Snapshots in S3, GCS, Azure Blob Storage, HDFS or a folder. An object is at `<url>/<shelf>/<name>`.

mod call;
mod cause;
mod connect;

use std::collections::HashSet;
use std::io::{Read, Write};
use std::time::Duration;
use std::{env, fs};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error, MultipartUpload, ObjectStoreExt};
use tokio::runtime::{self, Runtime};
use weir_state::{Archive, ArchiveError, Object, Shelf};

use self::call::Call;
use self::connect::{Connection, Variables};

/// What an upload holds in memory. S3 takes 10,000 parts, of at least 5 MiB.
const PART: usize = 8 << 20;
/// A download asks for this much at a time, twice over, so that a broken connection loses little.
const RANGE: u64 = 4 << 20;
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);
const PRUNE_TIMEOUT: Duration = Duration::from_mins(2);

/// Its methods block, so they must not be called from asynchronous code.
pub struct ObjectArchive {
    url: String,
    connection: Connection,
    variables: Variables,
    /// Empty only while the archive is dropped.
    runtime: Option<Runtime>,
}

impl ObjectArchive {
    /// Takes endpoints and credentials from the `AWS_*`, `GOOGLE_*` and `AZURE_*` environment variables.
    /// It fails only for a mistake in those or in the URL: the store is not asked anything yet.
    pub fn open(url: &str) -> Result<Self, String> {
        let text = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self::with_variables(url, text)
    }

    /// As [`open`](Self::open), with these in place of the process's variables. Of two with one name the last counts.
    pub fn with_variables(url: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, String> {
        let variables = variables.into_iter().filter(|(name, _)| connect::is_setting(name)).collect();
        // Callers drive their own requests. The worker only serves sockets and timers.
        let runtime = (runtime::Builder::new_multi_thread().worker_threads(1).thread_name("archive").enable_all())
            .build()
            .map_err(|error| format!("the snapshot store's thread did not start: {error}"))?;
        let connection = connect::connect(url, &variables, runtime.handle())?;
        Ok(Self { url: url.into(), connection, variables, runtime: Some(runtime) })
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is taken only by `drop`")
    }

    fn place(&self, shelf: &Shelf) -> Path {
        shelf.path.split('/').fold(self.connection.root.clone(), Path::join)
    }

    fn unavailable(&self, predicate: &str) -> ArchiveError {
        ArchiveError::Unavailable(format!("the snapshot store {} {predicate}", self.url))
    }

    fn failure(&self, error: &Error) -> ArchiveError {
        self.unavailable(&cause::of(error, &self.variables))
    }

    /// "Not found" is also the answer when the whole bucket or volume is not there, and that may yet be mended.
    fn read_failure(&self, call: &Call, error: &Error, shelf: &Shelf, object: &Object) -> ArchiveError {
        if !matches!(error, Error::NotFound { .. }) {
            return self.failure(error);
        }
        if self.connection.folder.as_ref().is_some_and(|folder| !folder.is_dir()) {
            return self.unavailable("does not exist");
        }
        call.run(call.probe()).err().unwrap_or_else(|| {
            ArchiveError::Lost(format!("{}/{}/{} is missing", self.url.trim_end_matches('/'), shelf.path, object.name))
        })
    }

    /// Frees the parts that the store holds. If that takes long, it goes on without the caller.
    fn abandon(&self, mut upload: Box<dyn MultipartUpload>) {
        let abort = self.runtime().spawn(async move { tokio::time::timeout(PRUNE_TIMEOUT, upload.abort()).await });
        // The failure that matters is the upload's own.
        let _ = Call::new(self, ABORT_TIMEOUT).wait(abort);
    }

    /// A killed upload to a folder leaves `<name>#<number>`, which the client neither lists nor deletes.
    async fn prune_staged(&self, shelf: &Shelf, doomed: impl Fn(&str) -> bool) {
        let Some(folder) = self.connection.folder.as_ref().map(|folder| folder.join(&shelf.path)) else { return };
        let list = move || fs::read_dir(folder).into_iter().flatten().flatten().collect::<Vec<_>>();
        for entry in tokio::task::spawn_blocking(list).await.unwrap_or_default() {
            if entry.file_name().to_string_lossy().split_once('#').is_some_and(|(name, _)| doomed(name)) {
                // One that stays is met again by the next pruning.
                let _ = tokio::task::spawn_blocking(move || fs::remove_file(entry.path())).await;
            }
        }
    }
}

impl Archive for ObjectArchive {
    fn is_incremental(&self) -> bool {
        true
    }

    fn put(&self, shelf: &Shelf, name: &str, content: &mut dyn Read, timeout: Duration) -> Result<i64, ArchiveError> {
        let (call, store, path) = (Call::new(self, timeout), &self.connection.store, self.place(shelf).join(name));
        let first = read_part(content)?;
        if first.len() < PART {
            return call.run(store.put(&path, first.into())).map(|_| 0);
        }
        let mut upload = call.run(store.put_multipart(&path))?;
        let sent = send_parts(&call, &mut upload, first, content);
        if sent.is_err() {
            self.abandon(upload);
        }
        sent.map(|()| 0)
    }

    fn get(&self, shelf: &Shelf, object: &Object, into: &mut dyn Write, timeout: Duration) -> Result<(), ArchiveError> {
        let (call, store) = (Call::new(self, timeout), &self.connection.store);
        let path = self.place(shelf).join(object.name.as_str());
        let failure = |error| self.read_failure(&call, &error, shelf, object);
        let size = call.wait(store.head(&path))?.map_err(failure)?.size;
        let ranges = (0..size).step_by(RANGE as usize).map(|start| start..size.min(start + RANGE));
        let mut pieces = stream::iter(ranges).map(|range| store.get_range(&path, range)).buffered(2);
        while let Some(piece) = call.wait(pieces.try_next())?.map_err(failure)? {
            into.write_all(&piece)?;
        }
        Ok(())
    }

    fn prune(&self, shelf: &Shelf, keep: &[Object], obsolete: &dyn Fn(&str) -> bool) -> Result<(), ArchiveError> {
        let (call, store) = (Call::new(self, PRUNE_TIMEOUT), &self.connection.store);
        let keep: HashSet<&str> = keep.iter().map(|object| object.name.as_str()).collect();
        let doomed = |name: &str| !keep.contains(name) && obsolete(name);
        let listed = call.run(store.list_with_delimiter(Some(&self.place(shelf))))?.objects;
        let paths: Vec<_> = (listed.into_iter().map(|object| object.location))
            .filter(|path| path.filename().is_some_and(|file| doomed(object_name(file))))
            .map(Ok)
            .collect();
        let mut deletions = store.delete_stream(stream::iter(paths).boxed());
        while let Some(deletion) = call.wait(deletions.next())? {
            match deletion {
                // A shard's former owner may be pruning too.
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(self.failure(&error)),
            }
        }
        call.wait(self.prune_staged(shelf, doomed))
    }
}

impl Drop for ObjectArchive {
    /// A plain drop would wait for a request that hangs in the file system or the resolver.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn read_part(content: &mut dyn Read) -> Result<Vec<u8>, ArchiveError> {
    let mut part = Vec::with_capacity(PART);
    content.take(PART as u64).read_to_end(&mut part)?;
    Ok(part)
}

fn send_parts(
    call: &Call,
    upload: &mut dyn MultipartUpload,
    mut part: Vec<u8>,
    content: &mut dyn Read,
) -> Result<(), ArchiveError> {
    while !part.is_empty() {
        // Inside the future, since a client may look for the runtime as soon as it is given the part.
        call.run(async { upload.put_part(part.into()).await })?;
        part = read_part(content)?;
    }
    call.run(upload.complete()).map(drop)
}

/// A killed upload to HDFS leaves `.<name>.tmp.<number>`, which goes when its object would.
fn object_name(file: &str) -> &str {
    file.strip_prefix('.').and_then(|staged| staged.rsplit_once(".tmp.")).map_or(file, |(name, _)| name)
}
