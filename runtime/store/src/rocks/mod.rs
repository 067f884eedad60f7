//! One RocksDB for each folder, all under one budget of memory.

mod checkpoint;
mod database;
mod scratch;
mod tuning;

use std::fs::File;
use std::io::{Error, ErrorKind, Result, Write};
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use weir_state::{Disk, Disks, Expired, Folder};

use self::database::Database;
use self::scratch::{Root, Scratch};
use self::tuning::Tuning;

pub struct RocksDisks {
    parent: PathBuf,
    memory: usize,
    started: Mutex<Option<(Arc<Root>, Arc<Tuning>)>>,
}

impl RocksDisks {
    /// The databases live under `parent`, which other processes may share, and keep `memory` bytes of blocks,
    /// indexes and filters between them. Nothing is touched until the first folder is asked for.
    pub fn new(parent: &Path, memory: usize) -> Result<Self> {
        Ok(Self { parent: path::absolute(parent)?, memory, started: Mutex::default() })
    }

    fn start(&self) -> Result<(Arc<Root>, Arc<Tuning>)> {
        let mut started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(started) = &*started {
            return Ok(started.clone());
        }
        let root = Root::create(&self.parent).map_err(|error| {
            Error::new(error.kind(), format!("state cannot be kept in {}: {error}", self.parent.display()))
        })?;
        Ok(started.insert((root, Arc::new(Tuning::new(self.memory).map_err(io_error)?))).clone())
    }
}

impl Disks for RocksDisks {
    fn folder(&self) -> Result<Box<dyn Folder>> {
        let (root, tuning) = self.start()?;
        Ok(Box::new(RocksFolder { scratch: root.scratch()?, tuning }))
    }
}

struct RocksFolder {
    scratch: Scratch,
    tuning: Arc<Tuning>,
}

impl Folder for RocksFolder {
    fn create(&mut self, name: &str) -> Result<Box<dyn Write + '_>> {
        Ok(Box::new(File::create(file_in(self.scratch.path(), name)?)?))
    }

    fn open(self: Box<Self>, expired: Expired) -> Result<Box<dyn Disk>> {
        Ok(Box::new(Database::open(self.scratch, self.tuning, expired)?))
    }
}

/// A name comes from a snapshot, so it must not lead out of the folder.
fn file_in(folder: &Path, name: &str) -> Result<PathBuf> {
    let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-');
    if plain {
        return Ok(folder.join(name));
    }
    Err(Error::new(ErrorKind::InvalidData, format!("{name:?} is not the name of a checkpoint's file")))
}

/// RocksDB's C interface gives an error as text alone.
fn io_error(error: impl AsRef<str>) -> Error {
    let message = error.as_ref();
    if ["No space left on device", "Disk quota exceeded"].iter().any(|words| message.contains(words)) {
        return Error::new(ErrorKind::StorageFull, format!("the disk for state is full ({message})"));
    }
    let kind = if message.contains("Corruption:") { ErrorKind::InvalidData } else { ErrorKind::Other };
    Error::new(kind, format!("RocksDB: {message}"))
}
