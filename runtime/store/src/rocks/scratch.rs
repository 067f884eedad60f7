//! Folders that go when they are dropped, or after the process that held them was killed.

use std::fs::{self, File};
use std::io::Result;
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

const PREFIX: &str = "weir-rocksdb-";

/// The folder that holds all others. It is locked, and the kernel unlocks it however the process ends.
pub struct Root {
    folder: TempDir,
    _lock: File,
}

impl Root {
    /// Also removes every root in `parent` that nobody holds.
    pub fn create(parent: &Path) -> Result<Arc<Self>> {
        fs::create_dir_all(parent)?;
        // Between its creation and its lock a root looks abandoned, so processes take turns.
        let turn = File::open(parent)?;
        turn.lock()?;
        for entry in fs::read_dir(parent)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(PREFIX) && entry.file_type().is_ok_and(|t| t.is_dir()) {
                remove_if_abandoned(&entry.path());
            }
        }
        let folder = TempDir::with_prefix_in(PREFIX, parent)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Arc::new(Self { folder, _lock: lock }))
    }

    pub fn scratch(self: &Arc<Self>) -> Result<Scratch> {
        Ok(Scratch { folder: TempDir::new_in(self.folder.path())?, root: self.clone() })
    }
}

/// In a shared parent a root may be another user's, so a failure here stops nothing.
fn remove_if_abandoned(root: &Path) {
    if File::open(root).is_ok_and(|lock| lock.try_lock().is_ok())
        && let Err(error) = fs::remove_dir_all(root)
    {
        tracing::warn!(folder = %root.display(), %error, "the state that an earlier process left was not removed");
    }
}

pub struct Scratch {
    folder: TempDir,
    root: Arc<Root>,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn sibling(&self) -> Result<Self> {
        self.root.scratch()
    }
}
