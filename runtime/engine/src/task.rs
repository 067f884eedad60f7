//! One partition of one stage, while a worker holds it.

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

/// What one poll has brought for a task, in this order.
#[derive(Default)]
pub struct Inbox {
    pub records: Vec<Box<dyn Records>>,
    pub reached: i64,
    pub ended: bool,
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

    /// On an error, a source task can still commit what came before it, and a keyed task cannot.
    pub fn run(&mut self, job: &Job) -> Result<()> {
        let (inbox, before) = (std::mem::take(&mut self.inbox), self.progress.offset);
        let offset = &mut self.progress.offset;
        let outcome = match &mut self.work {
            Work::Source(source) => source
                .read(job, inbox.records, offset, &mut self.output)
                .and_then(|()| if inbox.ended { source.end(job) } else { Ok(()) }),
            Work::Keyed(shard) => inbox.records.iter().try_for_each(|records| {
                records.values().into_iter().enumerate().try_for_each(|(index, record)| {
                    let (own, is_new) = (records.offset(index), records.offset(index) >= *offset);
                    *offset = (own + 1).max(*offset);
                    shard.apply(job, own, record, is_new.then_some(&mut self.output))
                })
            }),
        };
        if outcome.is_ok() {
            *offset = inbox.reached.max(*offset);
        }
        self.changed |= *offset > before || inbox.ended;
        self.changed &= outcome.is_ok() || matches!(self.work, Work::Source(_));
        outcome
    }
}
