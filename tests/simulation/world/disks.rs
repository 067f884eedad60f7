//! Disks in memory. As in RocksDB, a database is immutable numbered files and a manifest that changes, and two
//! that were opened from one checkpoint write different files under the same numbers.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Result, Write};
use std::ops::Bound;
use std::sync::Arc;

use weir_state::{Checkpoint, CheckpointFile, Disk, Disks, Expired, Folder};

use super::{Dice, Fault};

const MANIFEST: &str = "MANIFEST";
const DELETED: u32 = u32::MAX;

pub struct MemoryDisks(pub Dice);

fn find_room(dice: &Dice) -> Result<()> {
    if dice.strikes(Fault::DiskFull) { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
}

impl Disks for MemoryDisks {
    fn folder(&self) -> Result<Box<dyn Folder>> {
        find_room(&self.0)?;
        Ok(Box::new(MemoryFolder { dice: self.0.clone(), files: BTreeMap::new() }))
    }
}

struct MemoryFolder {
    dice: Dice,
    files: BTreeMap<String, Vec<u8>>,
}

impl Folder for MemoryFolder {
    fn create(&mut self, name: &str) -> Result<Box<dyn Write + '_>> {
        find_room(&self.dice)?;
        Ok(Box::new(self.files.entry(name.into()).insert_entry(Vec::new()).into_mut()))
    }

    fn open(mut self: Box<Self>, expired: Expired) -> Result<Box<dyn Disk>> {
        let mut disk = MemoryDisk { dice: self.dice, expired, files: Vec::new(), written: 0, entries: BTreeMap::new() };
        if !self.files.is_empty() {
            disk.dice.count(Fault::DiskRestored);
            let manifest = self.files.remove(MANIFEST).expect("a checkpoint is restored whole");
            for name in str::from_utf8(&manifest).expect("no damaged file is opened").lines() {
                let content = self.files.remove(name).expect("a checkpoint is restored whole");
                disk.written = name.trim_end_matches(".sst").parse().expect("no damaged file is opened");
                disk.add(name.into(), content);
            }
        }
        Ok(Box::new(disk))
    }
}

struct MemoryDisk {
    dice: Dice,
    expired: Expired,
    /// Oldest first.
    files: Vec<(String, Arc<[u8]>)>,
    written: u32,
    /// What the files add up to.
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
}

fn encode<'a>(changes: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> Vec<u8> {
    let mut file = Vec::new();
    for field in changes.flat_map(|(key, value)| [Some(key), value]) {
        file.extend(field.map_or(DELETED, |bytes| bytes.len() as u32).to_le_bytes());
        file.extend(field.unwrap_or_default());
    }
    file
}

fn next_field<'a>(file: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(*file.split_off(..4)?.first_chunk()?);
    (length != DELETED).then(|| file.split_off(..length as usize).expect("no damaged file is opened"))
}

impl MemoryDisk {
    fn add(&mut self, name: String, content: Vec<u8>) {
        let mut rest = &content[..];
        while let Some(key) = next_field(&mut rest) {
            match next_field(&mut rest) {
                Some(value) => self.entries.insert(key.into(), value.into()),
                None => self.entries.remove(key),
            };
        }
        self.files.push((name, content.into()));
    }

    fn add_next(&mut self, content: Vec<u8>) {
        self.written += 1;
        self.add(format!("{:06}.sst", self.written), content);
    }

    fn compact(&mut self) {
        let entries = std::mem::take(&mut self.entries);
        let live = entries.iter().filter(|(key, value)| !(self.expired)(key, value));
        let content = encode(live.map(|(key, value)| (&key[..], Some(&value[..]))));
        self.files.clear();
        self.add_next(content);
    }
}

impl Disk for MemoryDisk {
    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let hits = keys.iter().enumerate().filter_map(|(index, key)| Some((index, self.entries.get(*key)?)));
        hits.for_each(|(index, value)| found(index, value));
        Ok(())
    }

    fn scan(&self, from: &[u8], to: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        for (key, value) in self.entries.range::<[u8], _>((Bound::Included(from), Bound::Unbounded)) {
            if &key[..] >= to || !visit(key, value) {
                break;
            }
        }
        Ok(())
    }

    fn write(&mut self, changes: &[(&[u8], Option<&[u8]>)]) -> Result<()> {
        assert!(!changes.is_empty() && changes.is_sorted_by(|a, b| a.0 < b.0), "changes are sorted, and never none");
        find_room(&self.dice)?;
        self.dice.count(Fault::DiskWritten);
        self.add_next(encode(changes.iter().copied()));
        if self.files.len() > self.dice.within(1..8) {
            self.compact();
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<Box<dyn Checkpoint>> {
        find_room(&self.dice)?;
        let manifest: String = self.files.iter().flat_map(|(name, _)| [name, "\n"]).collect();
        let manifest = (MANIFEST.to_owned(), manifest.as_bytes().into());
        Ok(Box::new(Files(self.files.iter().cloned().chain([manifest]).collect())))
    }
}

struct Files(BTreeMap<String, Arc<[u8]>>);

impl Checkpoint for Files {
    fn files(&self) -> Vec<CheckpointFile> {
        self.0.keys().map(|name| CheckpointFile { name: name.clone(), immutable: name != MANIFEST }).collect()
    }

    fn read(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(&self.0[name][..]))
    }
}
