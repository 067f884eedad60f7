//! A database at one moment, as hard links in a folder of their own.

use std::fs::{self, File};
use std::io::{Read, Result};
use std::path::PathBuf;

use rocksdb::DB;
use weir_state::{Checkpoint, CheckpointFile};

use super::scratch::Scratch;
use super::{file_in, io_error};

pub struct Links {
    folder: PathBuf,
    files: Vec<CheckpointFile>,
    _scratch: Scratch,
}

impl Links {
    pub fn of(db: &DB, scratch: Scratch) -> Result<Self> {
        // RocksDB wants to create the folder itself.
        let folder = scratch.path().join("checkpoint");
        rocksdb::checkpoint::Checkpoint::new(db).and_then(|it| it.create_checkpoint(&folder)).map_err(io_error)?;
        let mut files = Vec::new();
        for entry in fs::read_dir(&folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let immutable = name.ends_with(".sst");
            // The rest is an empty WAL and a record of the options. Opening needs neither.
            if immutable || name == "CURRENT" || name.starts_with("MANIFEST-") {
                files.push(CheckpointFile { name, immutable });
            }
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { folder, files, _scratch: scratch })
    }
}

impl Checkpoint for Links {
    fn files(&self) -> Vec<CheckpointFile> {
        self.files.clone()
    }

    fn read(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(File::open(file_in(&self.folder, name)?)?))
    }
}
