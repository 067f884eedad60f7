//! Where snapshots are kept. Calls may block, and come from several threads.

use std::io::{Read, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The place of one shard's objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf {
    pub stage: usize,
    pub partition: u32,
    /// Segments of letters, digits, `.`, `_` and `-`, joined by `/`. No other shard of any job has it.
    pub path: String,
}

/// An object that has been put. Each name is put once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    /// Letters, digits, `.` and `-`.
    pub name: String,
    /// What [`Archive::put`] returned.
    pub position: i64,
}

/// No message holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    /// The archive answers, and the object is not there or not as it was written.
    #[error("{0}")]
    Lost(String),
    /// The archive does not answer in time, or refuses. The sentence names it, and stays the same while the cause does.
    #[error("{0}")]
    Unavailable(String),
    /// The caller's reader or writer failed.
    #[error("{0}")]
    Local(#[from] std::io::Error),
}

pub trait Archive: Send + Sync {
    /// Whether an object can be kept while later ones are deleted. If not, every snapshot is put whole.
    fn is_incremental(&self) -> bool;

    /// Stores an object durably, in bounded memory. Returns its position, if the archive needs one to find it, or 0.
    fn put(&self, shelf: &Shelf, name: &str, content: &mut dyn Read, timeout: Duration) -> Result<i64, ArchiveError>;

    fn get(&self, shelf: &Shelf, object: &Object, into: &mut dyn Write, timeout: Duration) -> Result<(), ArchiveError>;

    /// Deletes objects that are not to be kept: those whose name is `obsolete`, or if the archive is not
    /// incremental, all that were put before the first of `keep`.
    fn prune(&self, shelf: &Shelf, keep: &[Object], obsolete: &dyn Fn(&str) -> bool) -> Result<(), ArchiveError>;
}
