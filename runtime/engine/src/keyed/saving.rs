//! When a shard takes a snapshot, when that counts, and how a shard comes back from one.
//!
//! **The rule.** A snapshot counts once a transaction that names it in the shard's progress has committed. That
//! transaction also holds all output up to the snapshot's offset. Only when the commit is known to have happened is
//! anything deleted, and then only what the two latest snapshots do not need: the log before the older one, and
//! files that neither lists. So a lost or corrupt snapshot still leaves the older one and the log after it.
//!
//! **Caveat.** An upload runs in the background and no commit waits for it. While uploads fail, the log grows.

use std::time::Duration;

use weir_state::{ArchiveError, Shelf, Snapshot, State, Vault};

use crate::clock::Awaited;
use crate::{Error, Host, Progress, Result, TaskId};

/// With this much log after its last snapshot a shard takes the next early, so that a replay stays short.
const EARLY_BYTES: usize = 32 << 20;
const EARLY_ROWS: usize = 100_000;

pub struct Saving {
    task: TaskId,
    vault: Vault,
    /// The recorded snapshot that the state came from.
    base: Option<Snapshot>,
    uploading: Option<Awaited<Result<Snapshot, ArchiveError>>>,
    /// Named in the progress, and whether a transaction has taken that yet.
    recording: Option<(Snapshot, bool)>,
    /// The bytes and rows of the log after the base, and of those how many the snapshot under way holds.
    unsaved: (usize, usize),
    captured: (usize, usize),
    pub started: Duration,
    ended: Duration,
    /// How many in a row have failed, and why the last did.
    pub failures: Option<(u32, String)>,
}

fn vault(host: &Host, task: TaskId, progress: &Progress) -> Option<Vault> {
    // The topic's id keeps a job that starts afresh apart from what an earlier one of its name has left.
    let id: String = progress.topic_id.bytes().map(|byte| format!("{byte:02x}")).collect();
    let path = format!("{}/{id}/{}", host.job.layout.stages[task.stage].topic, task.partition);
    Some(Vault { archive: host.archive.clone()?, shelf: Shelf { stage: task.stage, partition: task.partition, path } })
}

pub struct Restored {
    pub state: State,
    /// The offset to replay the log from.
    pub position: i64,
    pub saving: Option<Saving>,
}

/// The state of the newest snapshot that is whole, or none if the log is. [`Error::Unavailable`] is the archive's.
pub fn restore(host: &Host, task: TaskId, progress: &Progress, log_start: i64) -> Result<Restored> {
    let (vault, topic) = (vault(host, task, progress), &host.job.layout.stages[task.stage].topic);
    let (mut lost, mut found) = (Vec::new(), None);
    for (reference, vault) in
        progress.snapshots.iter().filter(|reference| reference.offset >= log_start).zip(vault.iter().cycle())
    {
        match vault.restore(reference, host.disks.clone(), host.job.plan.spec.checkpoints.timeout.0) {
            Ok(restored) => {
                found = Some(restored);
                break;
            }
            Err(ArchiveError::Lost(why)) => {
                tracing::warn!(
                    topic,
                    shard = task.partition,
                    "snapshot {} is lost, so more of the log is replayed: {why}",
                    reference.sequence
                );
                lost.push(why);
            }
            Err(ArchiveError::Unavailable(why)) => return Err(Error::Unavailable(why)),
            Err(ArchiveError::Local(error)) => return Err(error.into()),
        }
    }
    if found.is_none() && log_start > 0 {
        let cause = lost.first().map_or("no snapshot covers the records that were deleted".into(), |why| {
            format!("its snapshots are lost ({why})")
        });
        return Err(Error::Stopped(format!(
            "the state of shard {} of topic `{topic}` cannot be rebuilt: the log starts at offset {log_start}, and {cause}; \
             put back what was lost, or set a new kafka.prefix to start again from the earliest records",
            task.partition
        )));
    }
    let (state, base) =
        found.map_or_else(|| (State::new(host.disks.clone()), None), |(state, base)| (state, Some(base)));
    let position = base.as_ref().map_or(0, |base| base.reference.offset);
    // Shards keep no common schedule, so their uploads spread out.
    let (now, interval) = (host.clock.now(), host.job.plan.spec.checkpoints.interval.0);
    let started = now.saturating_sub(interval.mul_f64((host.clock.random() % 1000) as f64 / 2000.0));
    let saving = vault.map(|vault| Saving {
        task,
        vault,
        base,
        uploading: None,
        recording: None,
        unsaved: (0, 0),
        captured: (0, 0),
        started,
        ended: now,
        failures: None,
    });
    Ok(Restored { state, position, saving })
}

impl Saving {
    pub fn count(&mut self, bytes: usize, rows: usize) {
        self.unsaved = (self.unsaved.0 + bytes, self.unsaved.1 + rows);
    }

    pub fn is_uploading(&self) -> bool {
        self.uploading.is_some()
    }

    pub fn is_due(&self, host: &Host, now: Duration) -> bool {
        let (wishes, (bytes, rows)) = (&host.job.plan.spec.checkpoints, self.unsaved);
        let early = self.failures.is_none() && (bytes >= EARLY_BYTES || rows >= EARLY_ROWS);
        // A whole snapshot is worth its writing only once the log has outgrown the last.
        let least = self.base.as_ref().filter(|_| !self.vault.archive.is_incremental()).map_or(0, Snapshot::size);
        (self.uploading.is_none() && self.recording.is_none() && bytes as u64 > least)
            && now >= self.ended + wishes.min_pause.0
            && (early || now >= self.started + wishes.interval.0)
    }

    pub fn start(&mut self, host: &Host, state: &mut State, position: i64, progress: &Progress) -> Result<()> {
        let capture = state.capture(host.small_state)?;
        (self.captured, self.started) = (self.unsaved, host.clock.now());
        let sequence = progress.snapshots.first().map_or(0, |latest| latest.sequence + 1);
        let (vault, base, clock, random) =
            (self.vault.clone(), self.base.clone(), host.clock.clone(), host.clock.random());
        let deadline = self.started + host.job.plan.spec.checkpoints.timeout.0;
        self.uploading = Some(Awaited::start(&*host.clock, move || {
            vault
                .upload(&capture, (sequence, position), random, base.as_ref(), &|| deadline.saturating_sub(clock.now()))
        }));
        Ok(())
    }

    /// Names a finished upload in the progress, and says whether there was one.
    pub fn collect(&mut self, host: &Host, progress: &mut Progress) -> Result<bool> {
        let Some(uploaded) = Awaited::take(&mut self.uploading) else { return Ok(false) };
        self.ended = host.clock.now();
        match uploaded {
            Ok(snapshot) => {
                progress.snapshots =
                    [&snapshot].into_iter().chain(&self.base).map(|kept| kept.reference.clone()).collect();
                self.unsaved = (self.unsaved.0 - self.captured.0, self.unsaved.1 - self.captured.1);
                (self.recording, self.failures) = (Some((snapshot, false)), None);
                Ok(true)
            }
            Err(ArchiveError::Local(error)) => Err(error.into()),
            Err(error) => {
                tracing::warn!(path = self.vault.shelf.path, "a snapshot failed: {error}");
                let count = self.failures.take().map_or(1, |(count, _)| count + 1);
                if host.job.plan.spec.checkpoints.tolerable_failures.is_some_and(|tolerated| count > tolerated) {
                    return Err(Error::Failed(format!(
                        "more snapshots failed in a row than checkpoints.tolerableFailures allows: {error}"
                    )));
                }
                self.failures = Some((count, error.to_string()));
                Ok(false)
            }
        }
    }

    /// The shard's progress has gone into a transaction.
    pub fn sealed(&mut self) {
        self.recording.iter_mut().for_each(|(_, sealed)| *sealed = true);
    }

    /// The last transaction has committed.
    pub fn committed(&mut self, host: &Host) {
        let Some((snapshot, _)) = self.recording.take_if(|(_, sealed)| *sealed) else { return };
        let older = self.base.replace(snapshot.clone());
        let (vault, store, task) = (self.vault.clone(), host.store.clone(), self.task);
        // What fails here is deleted with the next snapshot.
        host.clock.later(Box::new(move || {
            if let Some(Err(error)) = older.as_ref().map(|older| store.trim(task, older.reference.offset)) {
                tracing::warn!(path = vault.shelf.path, "the log was not trimmed: {error}");
            }
            if let Err(error) = vault.prune(&Vec::from_iter([snapshot].into_iter().chain(older))) {
                tracing::warn!(path = vault.shelf.path, "old snapshots were not deleted: {error}");
            }
        }));
    }
}
