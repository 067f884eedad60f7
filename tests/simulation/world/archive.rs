//! An archive in memory: an object store if it is incremental, and otherwise a topic.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use weir_embedded::Embedded;
use weir_engine::{Clock, TaskId};
use weir_state::{Archive, ArchiveError, Object, Shelf};

use super::Fault;
use super::process::Process;

pub struct Shelves {
    pub(super) log: Embedded,
    pub(super) incremental: bool,
    contents: Mutex<Contents>,
}

#[derive(Default)]
pub struct Contents {
    /// While it is set, no call succeeds.
    pub down: bool,
    pub refused_puts: usize,
    pub shelves: BTreeMap<TaskId, Shelved>,
    /// When each snapshot's last object was put.
    pub uploads: Vec<(Duration, TaskId)>,
}

#[derive(Default)]
pub struct Shelved {
    /// The position and the content of each.
    pub objects: BTreeMap<String, (i64, Vec<u8>)>,
    /// The position of every object that was ever put.
    pub(super) positions: BTreeMap<String, i64>,
    /// For each manifest that was ever put, the objects of its snapshot.
    pub(super) needs: BTreeMap<String, Vec<String>>,
    /// The objects that a fault has lost or changed.
    pub(super) damaged: BTreeSet<String>,
}

impl Shelved {
    pub fn lose_all(&mut self) {
        self.damaged.extend(std::mem::take(&mut self.objects).into_keys());
    }
}

impl Shelves {
    pub fn new(log: Embedded, incremental: bool) -> Self {
        Self { log, incremental, contents: Mutex::default() }
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One process's way to the archive.
pub struct Access {
    pub shelves: Arc<Shelves>,
    pub process: Arc<Process>,
}

fn task(shelf: &Shelf) -> TaskId {
    TaskId { stage: shelf.stage, partition: shelf.partition }
}

fn unavailable() -> ArchiveError {
    ArchiveError::Unavailable("the simulated archive does not answer".into())
}

impl Access {
    fn reach(&self) -> Result<MutexGuard<'_, Contents>, ArchiveError> {
        let contents = self.shelves.contents();
        let fails = contents.down || self.process.is_dead() || self.process.dice.strikes(Fault::ArchiveError);
        if fails { Err(unavailable()) } else { Ok(contents) }
    }

    /// Only what the job promises to get over is damaged: the latest snapshot, while there is a way without it.
    fn damage(&self, task: TaskId, shelved: &mut Shelved, name: &str) {
        let dice = &self.process.dice;
        let Some(fault) = [Fault::SnapshotLost, Fault::SnapshotCorrupt].into_iter().find(|&fault| dice.draws(fault))
        else {
            return;
        };
        if self.shelves.can_spare(task, shelved, name) && shelved.damaged.insert(name.into()) {
            dice.count(fault);
            match shelved.objects.get_mut(name) {
                Some((_, content)) if fault == Fault::SnapshotCorrupt && !content.is_empty() => {
                    let place = dice.within(0..content.len());
                    if dice.one_in(3) { content.truncate(place) } else { content[place] ^= 1 }
                }
                _ => drop(shelved.objects.remove(name)),
            }
        }
    }
}

impl Archive for Access {
    fn is_incremental(&self) -> bool {
        self.shelves.incremental
    }

    fn put(&self, shelf: &Shelf, name: &str, content: &mut dyn Read, _: Duration) -> Result<i64, ArchiveError> {
        self.process.survives(Fault::CrashBeforePut);
        let refuse = |_: &ArchiveError| self.shelves.contents().refused_puts += 1;
        let (mut contents, mut bytes) = (self.reach().inspect_err(refuse)?, Vec::new());
        content.read_to_end(&mut bytes)?;
        self.process.dice.trace(format_args!("  put {:?} {name}", task(shelf)));
        self.process.count_if_outdated(Fault::ZombiePut);
        let Contents { shelves, uploads, .. } = &mut *contents;
        let shelved = shelves.entry(task(shelf)).or_default();
        if name.ends_with("manifest.json") {
            let manifest: Value = serde_json::from_slice(&bytes).unwrap();
            let files =
                manifest["files"].as_array().unwrap().iter().map(|file| file[1]["object"]["name"].as_str().unwrap());
            shelved.needs.insert(name.into(), files.chain([name]).map(String::from).collect());
            uploads.push((self.process.now(), task(shelf)));
        }
        let position = if self.shelves.incremental { 0 } else { shelved.positions.len() as i64 };
        assert!(shelved.positions.insert(name.into(), position).is_none(), "{name} is put twice");
        shelved.objects.insert(name.into(), (position, bytes));
        let answered = self.process.survives(Fault::CrashAfterPut) && !self.process.dice.strikes(Fault::PutUnanswered);
        if answered { Ok(position) } else { Err(unavailable()) }
    }

    fn get(&self, shelf: &Shelf, object: &Object, into: &mut dyn Write, _: Duration) -> Result<(), ArchiveError> {
        let mut contents = self.reach()?;
        let shelved = contents.shelves.entry(task(shelf)).or_default();
        self.process.dice.trace(format_args!("  get {:?} {}", task(shelf), object.name));
        self.damage(task(shelf), shelved, &object.name);
        let found = shelved.objects.get(&object.name).filter(|(position, _)| *position == object.position);
        let (_, content) = found.ok_or_else(|| ArchiveError::Lost(format!("{} is missing", object.name)))?;
        into.write_all(content)?;
        if self.shelves.is_fallback(task(shelf), shelved, &object.name) {
            self.process.dice.count(Fault::FellBack);
        }
        Ok(())
    }

    fn prune(&self, shelf: &Shelf, keep: &[Object], obsolete: &dyn Fn(&str) -> bool) -> Result<(), ArchiveError> {
        let mut contents = self.reach()?;
        self.process.count_if_outdated(Fault::ZombiePrune);
        let first = keep.iter().map(|object| object.position).min();
        contents.shelves.entry(task(shelf)).or_default().objects.retain(|name, (position, _)| {
            let goes = if self.shelves.incremental { obsolete(name) } else { Some(*position) < first };
            let goes = goes && self.process.survives(Fault::CrashInPrune);
            if goes {
                self.process.dice.trace(format_args!("  delete {:?} {name}", task(shelf)));
            }
            !goes
        });
        if self.process.is_dead() { Err(unavailable()) } else { Ok(()) }
    }
}
