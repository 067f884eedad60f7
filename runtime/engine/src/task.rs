//! One partition of one stage, while a worker holds it.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

use crate::keyed::{KeyedTask, Saving};
use crate::output::Output;
use crate::source::SourceTask;
use crate::{Job, Progress, Records, Result};

pub enum Work {
    Source(Box<SourceTask>),
    Keyed(Box<KeyedTask>),
}

pub struct Task {
    pub work: Work,
    /// What the next commit records, once the source task has added its part.
    pub progress: Progress,
    pub output: Output,
    /// Whether there is anything to commit.
    pub changed: bool,
    pub inbox: Inbox,
    pub unread: i64,
    pub last_record: Duration,
    pub paused: bool,
}

/// What polls have brought for a task and it has not yet worked on, in this order.
#[derive(Default)]
pub struct Inbox {
    pub records: Vec<Box<dyn Records>>,
    pub reached: i64,
    pub ended: bool,
}

/// How many more bytes a worker's tasks may take in one round.
pub struct Room {
    pub output: AtomicIsize,
    pub state: AtomicIsize,
}

impl Task {
    pub fn new(work: Work, progress: Progress, now: Duration) -> Self {
        // A source task commits at once: that pins where it began, and shows it to its peers.
        let changed = matches!(work, Work::Source(_));
        Self {
            work,
            progress,
            output: Output::default(),
            changed,
            inbox: Inbox::default(),
            unread: 0,
            last_record: now,
            paused: false,
        }
    }

    pub fn shard(&self) -> Option<&KeyedTask> {
        if let Work::Keyed(shard) = &self.work { Some(shard) } else { None }
    }

    pub fn saving(&self) -> Option<&Saving> {
        self.shard()?.saving.as_ref()
    }

    pub fn saving_mut(&mut self) -> Option<&mut Saving> {
        if let Work::Keyed(shard) = &mut self.work { shard.saving.as_mut() } else { None }
    }

    /// Works on the inbox.
    ///
    /// On an error, a source task can still commit what came before it, and a keyed task cannot.
    pub fn run(&mut self, job: &Job, room: &Room) -> Result<()> {
        let (before, offset, inbox, output) =
            (self.progress.offset, &mut self.progress.offset, &mut self.inbox, &mut self.output);
        let mut outcome = match &mut self.work {
            Work::Source(source) => source.read(job, &mut inbox.records, offset, output, &room.output),
            Work::Keyed(shard) => apply_while_room(job, shard, &mut inbox.records, offset, output, room),
        };
        if outcome.is_err() {
            *inbox = Inbox::default();
        } else if inbox.records.is_empty() {
            *offset = inbox.reached.max(*offset);
            if let (true, Work::Source(source)) = (std::mem::take(&mut inbox.ended), &mut self.work) {
                (outcome, self.changed) = (source.end(job), true);
            }
        }
        self.changed |= *offset > before;
        self.changed &= outcome.is_ok() || matches!(self.work, Work::Source(_));
        outcome
    }
}

/// One small record can close a large window or match many rows, and every shard may get such a record at once. So
/// a shard leaves its records for later when the next transaction or the memory for state is full.
fn apply_while_room(
    job: &Job,
    shard: &mut KeyedTask,
    inbox: &mut Vec<Box<dyn Records>>,
    committed: &mut i64,
    output: &mut Output,
    room: &Room,
) -> Result<()> {
    while let Some(records) = inbox.first() {
        for (index, record) in records.values().into_iter().enumerate() {
            let (offset, output_bytes, state_bytes) = (records.offset(index), output.bytes(), shard.state.bytes());
            if offset < shard.position {
                continue;
            }
            if room.output.load(Relaxed) <= 0 || room.state.load(Relaxed) < 0 {
                return Ok(());
            }
            shard.apply(job, offset, record, (offset >= *committed).then_some(output))?;
            *committed = (offset + 1).max(*committed);
            room.output.fetch_sub(output.bytes() as isize - output_bytes as isize, Relaxed);
            room.state.fetch_sub(shard.state.bytes() as isize - state_bytes as isize, Relaxed);
        }
        inbox.remove(0);
    }
    Ok(())
}
