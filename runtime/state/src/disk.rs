//! Where state goes that memory does not hold. It is scratch space: nothing on it need survive a crash.

use std::io::{Read, Result, Write};
use std::sync::Arc;

/// Says of a key and its stored value whether nobody will read it again. Once true, it stays true.
pub type Expired = Arc<dyn Fn(&[u8], &[u8]) -> bool + Send + Sync>;

pub trait Disks: Send + Sync {
    /// A new, empty folder. It is removed when it, or the database opened in it, is dropped.
    fn folder(&self) -> Result<Box<dyn Folder>>;
}

pub trait Folder: Send {
    /// Creates one of the files of a [`Checkpoint`].
    fn create(&mut self, name: &str) -> Result<Box<dyn Write + '_>>;

    /// Opens the database of the files here, or a new one if there are none. It may drop expired entries at any time.
    fn open(self: Box<Self>, expired: Expired) -> Result<Box<dyn Disk>>;
}

/// An ordered map of bytes to bytes.
pub trait Disk: Send {
    /// Calls `found` with the index and the value of each of the keys that exists, in any order.
    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, &[u8])) -> Result<()>;

    /// Visits the entries in `from..to` in order, while `visit` returns true.
    fn scan(&self, from: &[u8], to: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()>;

    /// Applies changes that are sorted by key, with no key twice and never none. No value means a deletion.
    fn write(&mut self, changes: &[(&[u8], Option<&[u8]>)]) -> Result<()>;

    /// The database as it is now. The checkpoint stays whole while the database changes or is dropped.
    fn checkpoint(&mut self) -> Result<Box<dyn Checkpoint>>;
}

pub trait Checkpoint: Send {
    fn files(&self) -> Vec<CheckpointFile>;
    fn read(&self, name: &str) -> Result<Box<dyn Read + '_>>;
}

#[derive(Clone, Debug)]
pub struct CheckpointFile {
    /// Letters, digits, `.` and `-`.
    pub name: String,
    /// Whether a file of this name is the same in every checkpoint of this open database, and the same as the one
    /// that the database was opened from.
    pub immutable: bool,
}
