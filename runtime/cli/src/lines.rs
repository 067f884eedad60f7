//! A file as records, one a line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use weir_engine::{BATCH_RECORDS, MAX_RECORD_BYTES};
use weir_format::Values;

/// A batch ends here even if it has few records.
const BATCH_BYTES: usize = 4 << 20;

pub struct Lines {
    path: PathBuf,
    reader: BufReader<File>,
    number: u64,
    /// The bytes read so far, and in all. A pipe has no size.
    pub position: u64,
    pub size: u64,
}

impl Lines {
    pub fn open(path: &Path) -> std::io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        Ok(Self {
            path: path.to_owned(),
            reader: BufReader::with_capacity(1 << 18, file),
            number: 0,
            position: 0,
            size,
        })
    }

    /// The next lines, without their endings. None are left if it is empty.
    pub fn batch(&mut self) -> Result<Values> {
        let mut lines = Values::default();
        while lines.len() < BATCH_RECORDS && lines.size() < BATCH_BYTES {
            let context = || format!("cannot read {}", self.path.display());
            if self.reader.fill_buf().with_context(context)?.is_empty() {
                break;
            }
            let mut read = Ok(0);
            lines.push_with(|bytes| {
                let start = bytes.len();
                read = (&mut self.reader).take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', bytes);
                let line = &bytes[start..];
                bytes.truncate(
                    start
                        + line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line)).len(),
                );
            });
            let length = read.with_context(context)?;
            (self.number, self.position) = (self.number + 1, self.position + length as u64);
            ensure!(
                length <= MAX_RECORD_BYTES,
                "{}, line {}: a record has at most {} MiB; write one record a line",
                self.path.display(),
                self.number,
                MAX_RECORD_BYTES >> 20
            );
        }
        Ok(lines)
    }
}
