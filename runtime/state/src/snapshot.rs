//! A shard's state at an offset of its log, as objects in an archive. This is a stored format.
//!
//! A snapshot is a JSON manifest and the files that it lists: those of the disk's checkpoint or, for small state,
//! one file of entries. The manifest holds each file's checksum, and the reference holds the manifest's.
//!
//! An object is named by its snapshot's sequence number and a random id, since a worker that has been dropped and
//! its successor make different files under one name. A snapshot reuses files only of the recorded one that its
//! state came from.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{Archive, ArchiveError, Checkpoint, CheckpointFile, Disks, Object, Shelf, State, Table, Time};

const VERSION: u32 = 1;
/// The file of small state: each stored key and value after its length, as four bytes little-endian.
const ENTRIES: &str = "entries";

type Result<T> = std::result::Result<T, ArchiveError>;

/// What a commit records of a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotRef {
    /// Higher than that of every snapshot that the shard recorded before.
    pub sequence: u64,
    /// The first record of the log that it does not hold.
    pub offset: i64,
    manifest: Stored,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stored {
    object: Object,
    size: u64,
    xxh3: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    version: u32,
    time: Time,
    files: Vec<(String, Stored)>,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub reference: SnapshotRef,
    manifest: Manifest,
}

impl Snapshot {
    pub fn size(&self) -> u64 {
        self.stored().map(|stored| stored.size).sum()
    }

    fn stored(&self) -> impl Iterator<Item = &Stored> {
        self.manifest.files.iter().map(|(_, stored)| stored).chain([&self.reference.manifest])
    }
}

/// State as it was at one moment, which can be uploaded while the shard goes on.
pub struct Capture {
    time: Time,
    files: Box<dyn Checkpoint>,
}

struct Entries(Vec<u8>);

impl Checkpoint for Entries {
    fn files(&self) -> Vec<CheckpointFile> {
        vec![CheckpointFile { name: ENTRIES.into(), immutable: false }]
    }

    fn read(&self, _: &str) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(&self.0[..]))
    }
}

impl State {
    /// State of at most `small` bytes that has never needed the disk does not get one for this.
    pub fn capture(&mut self, small: usize) -> io::Result<Capture> {
        self.sweep();
        if self.has_disk() || self.bytes() > small {
            return Ok(Capture { time: self.time(), files: self.flush()?.checkpoint()? });
        }
        let mut entries = Vec::new();
        for part in self.changes().into_iter().flat_map(|(key, stored)| [key, stored.unwrap_or_default()]) {
            entries.extend((part.len() as u32).to_le_bytes());
            entries.extend_from_slice(part);
        }
        Ok(Capture { time: self.time(), files: Box::new(Entries(entries)) })
    }

    fn load(&mut self, mut entries: &[u8]) {
        let mut next = || {
            let (length, rest) = entries.split_first_chunk()?;
            let (part, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            entries = rest;
            Some(part)
        };
        while let (Some([table, key @ ..]), Some(stored)) = (next(), next()) {
            self.store(Table(*table), key, &[stored, &[]]);
        }
    }
}

/// One shard's place in an archive.
#[derive(Clone)]
pub struct Vault {
    pub archive: Arc<dyn Archive>,
    pub shelf: Shelf,
}

impl Vault {
    /// `base` is the recorded snapshot that the state came from. `time_left` is asked before each object.
    pub fn upload(
        &self,
        capture: &Capture,
        (sequence, offset): (u64, i64),
        random: u64,
        base: Option<&Snapshot>,
        time_left: &dyn Fn() -> Duration,
    ) -> Result<Snapshot> {
        let put = |name: &str, content: &mut dyn Read| -> Result<Stored> {
            let (name, mut content) = (format!("{sequence:010}-{random:016x}-{name}"), Summed::new(content));
            let timeout = Some(time_left()).filter(|left| !left.is_zero());
            let timeout =
                timeout.ok_or_else(|| ArchiveError::Unavailable("it took longer than checkpoints.timeout".into()))?;
            let position = self.archive.put(&self.shelf, &name, &mut content, timeout)?;
            Ok(Stored { object: Object { name, position }, size: content.size, xxh3: content.hasher.digest() })
        };
        let reusable = base.filter(|_| self.archive.is_incremental()).map_or(&[][..], |base| &base.manifest.files);
        let mut manifest = Manifest { version: VERSION, time: capture.time, files: Vec::new() };
        for CheckpointFile { name, immutable } in capture.files.files() {
            let stored = match reusable.iter().find(|(known, _)| immutable && *known == name) {
                Some((_, stored)) => stored.clone(),
                None => put(&name, &mut capture.files.read(&name)?)?,
            };
            manifest.files.push((name, stored));
        }
        let stored = put("manifest.json", &mut &serde_json::to_vec(&manifest).map_err(io::Error::from)?[..])?;
        Ok(Snapshot { reference: SnapshotRef { sequence, offset, manifest: stored }, manifest })
    }

    pub fn restore(
        &self,
        reference: &SnapshotRef,
        disks: Arc<dyn Disks>,
        timeout: Duration,
    ) -> Result<(State, Snapshot)> {
        let fetch = |stored: &Stored, into: &mut dyn Write| -> Result<()> {
            let mut into = Summed::new(into);
            self.archive.get(&self.shelf, &stored.object, &mut into, timeout)?;
            if (into.size, into.hasher.digest()) != (stored.size, stored.xxh3) {
                return Err(ArchiveError::Lost(format!(
                    "{}/{} is corrupt: its checksum differs",
                    self.shelf.path, stored.object.name
                )));
            }
            Ok(into.flush()?)
        };
        let fetch_whole = |stored| {
            let mut bytes = Vec::new();
            fetch(stored, &mut bytes).map(|()| bytes)
        };
        let manifest = serde_json::from_slice(&fetch_whole(&reference.manifest)?)
            .ok()
            .filter(|manifest: &Manifest| manifest.version == VERSION);
        let manifest = manifest.ok_or_else(|| ArchiveError::Lost("a newer release wrote it; use that image".into()))?;
        let mut state = State::new(disks.clone());
        state.advance(manifest.time);
        match &manifest.files[..] {
            [(name, stored)] if name == ENTRIES => state.load(&fetch_whole(stored)?),
            files => {
                let mut folder = disks.folder()?;
                files.iter().try_for_each(|(name, stored)| fetch(stored, &mut folder.create(name)?))?;
                state.adopt(folder)?;
            }
        }
        Ok((state, Snapshot { reference: reference.clone(), manifest }))
    }

    /// Deletes all that the snapshots in `kept` do not need, once a commit is known to have recorded them.
    ///
    /// Objects of a higher sequence number stay. So a worker that has been dropped, and gets to this late, deletes
    /// nothing that its successors have written or reuse.
    pub fn prune(&self, kept: &[Snapshot]) -> Result<()> {
        let newest = kept.iter().map(|snapshot| snapshot.reference.sequence).max();
        let keep: Vec<_> = kept.iter().flat_map(Snapshot::stored).map(|stored| stored.object.clone()).collect();
        self.archive.prune(&self.shelf, &keep, &|name| {
            let sequence = name.split_once('-').and_then(|(sequence, _)| sequence.parse().ok());
            sequence.is_some() && sequence <= newest && keep.iter().all(|object| object.name != name)
        })
    }
}

/// Counts and hashes the bytes that pass.
struct Summed<T> {
    inner: T,
    size: u64,
    hasher: Xxh3,
}

impl<T> Summed<T> {
    fn new(inner: T) -> Self {
        Self { inner, size: 0, hasher: Xxh3::new() }
    }

    fn pass(&mut self, bytes: &[u8]) -> usize {
        self.size += bytes.len() as u64;
        self.hasher.update(bytes);
        bytes.len()
    }
}

impl<T: Read> Read for Summed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map(|count| self.pass(&buffer[..count]))
    }
}

impl<T: Write> Write for Summed<T> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.inner.write(buffer).map(|count| self.pass(&buffer[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
