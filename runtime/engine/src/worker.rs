//! The commit loop.
//!
//! **Guarantee.** Output is committed in one transaction with the progress of every task that had a part in it,
//! and the log refuses that transaction unless the tasks are still this worker's. So each result appears once.
//!
//! **Assumptions.** One transaction runs at a time while the next fills. A revoked task is released only when
//! all its work is committed, so its successor repeats nothing. On any error the whole worker is dropped, with all
//! that it had not committed, and a new one starts from the store: no state is ever rolled back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::compute::concat_batches;
use rayon::prelude::*;
use weir_api::Report;
use weir_format::Values;

use crate::metrics::Tally;
use crate::shuffle::{self, Header};
use crate::source::Share;
use crate::stage::{Context, StageTasks, Task, Work};
use crate::{Clock, Destination, Event, Job, Log, Metrics, Result, StageKind, Store, TaskId, Transaction};

const COMMIT_EVERY: Duration = Duration::from_millis(100);
/// Behind a backlog nobody waits for the next commit, and fewer of them cost the broker less.
const COMMIT_EVERY_BEHIND: Duration = Duration::from_secs(1);
const BACKLOG_RECORDS: i64 = 100_000;
/// With this much uncommitted output the worker commits at once, and reads no more until it can.
const MAX_PENDING_BYTES: usize = 24 << 20;
/// A shard says what it waits for once it has had no record for this long.
const QUIET: Duration = Duration::from_secs(3);

pub struct Worker {
    context: Context,
    log: Box<dyn Log>,
    metrics: Metrics,
    stages: Vec<StageTasks>,
    committing: Option<Tally>,
    sealed_at: Duration,
    revoked: Vec<(usize, Vec<u32>)>,
    /// Set when no more is read: what to return once the rest is committed.
    stopping: Option<Result<()>>,
    dead_letters: u64,
}

impl Worker {
    pub fn new(
        job: Arc<Job>,
        log: Box<dyn Log>,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        metrics: Metrics,
    ) -> Self {
        metrics.add(&job, &Tally::default());
        let stages = (0..job.layout.stages.len()).map(|index| StageTasks::new(&job, index)).collect();
        let (context, sealed_at) = (Context { job, store, clock }, Duration::ZERO);
        Self {
            context,
            log,
            metrics,
            stages,
            committing: None,
            sealed_at,
            revoked: Vec::new(),
            stopping: None,
            dead_letters: 0,
        }
    }

    /// Does one round of work, waiting up to `patience` for some. Returns false once a [`Self::stop`] is complete.
    pub fn step(&mut self, patience: Duration) -> Result<bool> {
        let reading = self.stopping.is_none() && self.revoked.is_empty() && !self.is_full();
        let wait = self.until_commit().map_or(patience, |due| due.min(patience));
        for event in self.log.poll(wait, reading)? {
            self.receive(event);
        }
        self.run_tasks();
        if self.stopping.is_none() {
            self.stages.iter_mut().try_for_each(|stage| stage.tend(&self.context, &mut *self.log))?;
        }
        if self.committing.is_none() && !self.has_changes() {
            for (stage, partitions) in self.revoked.drain(..) {
                self.stages[stage].remove(&partitions);
                self.log.release(stage, &partitions)?;
            }
            self.dead_letters = self.tasks().map(|task| task.progress.dead_letters).sum();
            if let Some(outcome) = self.stopping.clone() {
                return outcome.map(|()| false);
            }
        }
        if self.until_commit() == Some(Duration::ZERO) {
            self.commit()?;
        }
        for (stage, held) in self.context.job.layout.stages.iter().zip(&self.stages) {
            self.metrics.hold(&stage.name, held.tasks.len());
        }
        Ok(true)
    }

    /// Reads no more, and commits what has been read.
    pub fn stop(&mut self) {
        self.stopping.get_or_insert(Ok(()));
    }

    /// Whether every task is open and all that it has read is committed.
    pub fn is_settled(&self) -> bool {
        self.committing.is_none() && !self.has_changes() && !self.stages.iter().any(StageTasks::is_opening)
    }

    pub fn report(&self) -> Report {
        let now = self.context.clock.now();
        let waiting = self.tasks().filter(|task| task.last_record + QUIET <= now).filter_map(|task| match &task.work {
            Work::Keyed(shard) => shard.waiting(&self.context.job),
            Work::Source(_) => None,
        });
        Report {
            running: true,
            problem: None,
            dead_letters: self.dead_letters,
            waiting: waiting.min().map(|(_, sentence)| sentence),
        }
    }

    fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.stages.iter().flat_map(|stage| stage.tasks.values())
    }

    fn has_changes(&self) -> bool {
        self.tasks().any(|task| task.changed)
    }

    fn is_full(&self) -> bool {
        self.tasks().map(Task::bytes).sum::<usize>() >= MAX_PENDING_BYTES
    }

    /// How long until the next commit, if there is something to commit and nothing in its way.
    fn until_commit(&self) -> Option<Duration> {
        if self.committing.is_some() || !self.has_changes() {
            return None;
        }
        if self.stopping.is_some() || !self.revoked.is_empty() || self.is_full() {
            return Some(Duration::ZERO);
        }
        // A partition that waits to be opened needs a peer's commit.
        let behind = self.tasks().map(|task| task.unread).sum::<i64>() > BACKLOG_RECORDS
            && !self.stages.iter().any(StageTasks::is_opening);
        Some(
            (self.sealed_at + if behind { COMMIT_EVERY_BEHIND } else { COMMIT_EVERY })
                .saturating_sub(self.context.clock.now()),
        )
    }

    fn task(&mut self, id: TaskId) -> &mut Task {
        self.stages[id.stage].tasks.get_mut(&id.partition).expect("a log hands over only what is being read")
    }

    fn receive(&mut self, event: Event) {
        match event {
            Event::Assigned(task) => self.stages[task.stage].assign(task.partition),
            Event::Revoked { stage, partitions } => self.revoked.push((stage, partitions)),
            Event::Records { task, records, unread } => {
                let (now, task) = (self.context.clock.now(), self.task(task));
                (task.unread, task.last_record) = (unread, now);
                task.inbox.records.push(records);
            }
            Event::Reached { task, offset } => {
                let task = self.task(task);
                (task.inbox.reached, task.unread) = (offset, 0);
            }
            Event::Ended(task) => self.task(task).inbox.ended = true,
            Event::Committed => {
                self.metrics.add(&self.context.job, &self.committing.take().expect("a commit was running"));
                self.metrics.count_commit();
                self.dead_letters = self.tasks().map(|task| task.progress.dead_letters).sum();
            }
        }
    }

    fn run_tasks(&mut self) {
        let (job, tasks) = (&*self.context.job, self.stages.iter_mut().flat_map(|stage| stage.tasks.values_mut()));
        let (busy, rest): (Vec<_>, Vec<_>) = tasks.partition(|task| !task.inbox.records.is_empty());
        let mut outcomes: Vec<_> = busy.into_par_iter().map(|task| task.run(job)).collect();
        outcomes.extend(rest.into_iter().map(|task| task.run(job)));
        if let Some(error) = outcomes.into_iter().find_map(Result::err) {
            // All that came before the fault is committed first.
            self.stopping = Some(Err(error));
        }
    }

    fn commit(&mut self) -> Result<()> {
        let (job, mut transaction, mut tally) = (self.context.job.clone(), Transaction::default(), Tally::default());
        let mut shares: BTreeMap<usize, Vec<(u32, Share)>> = BTreeMap::new();
        for (index, stage) in self.stages.iter_mut().enumerate() {
            let kind = job.layout.stages[index].kind;
            if matches!(kind, StageKind::Source(_)) && stage.tasks.values().any(|task| task.changed) {
                // A partition that existed before these records were read must hold back the windows that they close.
                stage.learn(&self.context, self.context.store.describe(index)?)?;
            }
            for (&partition, task) in stage.tasks.iter_mut().filter(|(_, task)| task.changed) {
                let output = std::mem::take(&mut task.output);
                if let (Work::Source(work), StageKind::Source(source)) = (&mut task.work, kind) {
                    let (own, records) = work.seal(&job, &mut task.progress);
                    own.into_iter().for_each(|share| shares.entry(share.window).or_default().push((partition, share)));
                    *tally.records_in.entry(source).or_default() += records;
                }
                task.changed = false;
                task.progress.dead_letters += output.dead_letters.len() as u64;
                transaction.records.extend(output.records);
                transaction.dead_letters.extend(output.dead_letters);
                transaction.progress.push((TaskId { stage: index, partition }, task.progress.clone()));
            }
        }
        for (window, shares) in shares {
            let facts = self.stages[job.plan.windows[window].source].facts.as_ref();
            deal(&job, window, facts.expect("the topic was just described").partitions, &shares, &mut transaction);
        }
        tally.add_output(&transaction);
        (self.committing, self.sealed_at) = (Some(tally), self.context.clock.now());
        self.log.commit(transaction);
        Ok(())
    }
}

/// Deals the source tasks' groups out to a window's shards: one record a shard, however many tasks there are.
fn deal(job: &Job, window: usize, partitions: u32, shares: &[(u32, Share)], transaction: &mut Transaction) {
    let plan = &job.plan.windows[window];
    let closed = shares.iter().filter_map(|(partition, share)| Some((*partition, share.closed?)));
    let header = Header { partitions, closed: closed.collect() };
    let groups = concat_batches(&plan.groups, shares.iter().filter_map(|(_, share)| share.groups.as_ref()));
    let groups = groups.expect("all groups have the window's schema");
    let shards = shuffle::split(&groups, &groups.columns()[1..=plan.keys.len()], job.plan.spec.max_parallelism);
    for (partition, rows) in (0..).zip(shards).filter(|(_, rows)| rows.is_some() || !header.closed.is_empty()) {
        let mut records = Values::default();
        shuffle::encode(&header, rows.as_ref(), &mut records);
        transaction.records.push((Destination::Shard(TaskId { stage: job.window_stage(window), partition }), records));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.context.job.layout.stages.iter().for_each(|stage| self.metrics.hold(&stage.name, 0));
    }
}
