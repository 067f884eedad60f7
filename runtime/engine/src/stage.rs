//! The tasks that a worker holds of one stage, from their assignment to their release.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::clock::Awaited;
use crate::keyed::KeyedTask;
use crate::opening::{self, Start};
use crate::output::Output;
use crate::source::{Idleness, SourceTask, Survey};
use crate::{Clock, Job, Log, Progress, Records, Result, StageKind, Store, TaskId, TopicFacts};

/// How soon a partition that waits for its peers asks again.
const REOPEN_AFTER: Duration = Duration::from_millis(100);
/// How often an idle stage looks at its topic, to notice new partitions, a new topic or a lost broker.
const DESCRIBE_EVERY: Duration = Duration::from_secs(3);

/// What every stage of a worker works with.
#[derive(Clone)]
pub struct Context {
    pub job: Arc<Job>,
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
}

pub enum Work {
    Source(Box<SourceTask>),
    Keyed(KeyedTask),
}

pub struct Task {
    pub work: Work,
    /// As of the last commit, but for `offset`, which follows the records.
    pub progress: Progress,
    pub output: Output,
    /// Whether there is anything to commit.
    pub changed: bool,
    pub inbox: Inbox,
    pub unread: i64,
    pub last_record: Duration,
}

/// What one poll has brought for a task, in this order.
#[derive(Default)]
pub struct Inbox {
    pub records: Vec<Box<dyn Records>>,
    pub reached: i64,
    pub ended: bool,
}

impl Task {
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
                    let is_new = records.offset(index) >= *offset;
                    *offset = (records.offset(index) + 1).max(*offset);
                    shard.apply(job, record, is_new.then_some(&mut self.output))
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

    pub fn bytes(&self) -> usize {
        self.output.bytes + if let Work::Source(source) = &self.work { source.bytes() } else { 0 }
    }
}

type Opened = Result<(TopicFacts, Vec<Option<Start>>)>;

pub struct StageTasks {
    index: usize,
    pub tasks: BTreeMap<u32, Task>,
    /// Assigned, but not yet read.
    unopened: BTreeSet<u32>,
    opening: Option<Awaited<(Vec<u32>, Opened)>>,
    open_at: Duration,
    pub facts: Option<TopicFacts>,
    describing: Option<Awaited<Result<TopicFacts>>>,
    describe_at: Duration,
    idleness: Option<Idleness>,
    surveying: Option<Awaited<Result<Survey>>>,
    survey_at: Duration,
}

impl StageTasks {
    pub fn new(job: &Job, index: usize) -> Self {
        let timed =
            job.plan.windows.iter().find(|window| job.layout.stages[index].kind == StageKind::Source(window.source));
        Self {
            index,
            tasks: BTreeMap::new(),
            unopened: BTreeSet::new(),
            opening: None,
            open_at: Duration::ZERO,
            facts: None,
            describing: None,
            describe_at: Duration::ZERO,
            idleness: timed.map(|window| Idleness::new(&job.plan.sources[window.source].spec)),
            surveying: None,
            survey_at: Duration::ZERO,
        }
    }

    pub fn assign(&mut self, partition: u32) {
        self.unopened.insert(partition);
    }

    pub fn remove(&mut self, partitions: &[u32]) {
        // What is being loaded may be out of date by the time that its partition comes back.
        self.opening = None;
        for partition in partitions {
            self.unopened.remove(partition);
            self.tasks.remove(partition);
        }
    }

    pub fn is_opening(&self) -> bool {
        !self.unopened.is_empty()
    }

    /// Starts background work that is due, and takes in that which is done.
    pub fn tend(&mut self, context: &Context, log: &mut dyn Log) -> Result<()> {
        self.open(context, log)?;
        let (now, index) = (context.clock.now(), self.index);
        if self.describing.is_none() && now >= self.describe_at {
            let store = context.store.clone();
            self.describing = Some(Awaited::start(&*context.clock, move || store.describe(index)));
        }
        Awaited::take(&mut self.describing).map_or(Ok(()), |facts| self.learn(context, facts?))?;
        self.follow_peers(context)
    }

    fn open(&mut self, context: &Context, log: &mut dyn Log) -> Result<()> {
        let (now, stage) = (context.clock.now(), self.index);
        if self.opening.is_none() && !self.unopened.is_empty() && now >= self.open_at {
            let (own, partitions) = (context.clone(), Vec::from_iter(self.unopened.iter().copied()));
            self.opening = Some(Awaited::start(&*context.clock, move || {
                let opened = opening::starts(&own.job, &*own.store, stage, &partitions);
                (partitions, opened)
            }));
        }
        let Some((partitions, opened)) = Awaited::take(&mut self.opening) else { return Ok(()) };
        let (facts, starts) = opened?;
        for (partition, start) in partitions.into_iter().zip(starts) {
            let Some(Start { progress, first_time, from }) = start else {
                self.open_at = now + REOPEN_AFTER;
                continue;
            };
            let work = match context.job.layout.stages[stage].kind {
                StageKind::Source(source) => {
                    let task = SourceTask::new(&context.job, source, partition, &progress);
                    Work::Source(Box::new(if first_time { task.first_time() } else { task }))
                }
                StageKind::Keyed(window) => Work::Keyed(KeyedTask::new(window)),
            };
            // A source task commits at once: that pins where it began, and shows it to its peers.
            let changed = matches!(work, Work::Source(_));
            let task = Task {
                work,
                progress,
                output: Output::default(),
                changed,
                inbox: Inbox::default(),
                unread: 0,
                last_record: now,
            };
            self.unopened.remove(&partition);
            self.tasks.insert(partition, task);
            log.read(TaskId { stage, partition }, from)?;
        }
        self.learn(context, facts)
    }

    /// Checks that the topic is the one that the tasks have been reading, and tells them its size.
    pub fn learn(&mut self, context: &Context, mut facts: TopicFacts) -> Result<()> {
        self.describe_at = context.clock.now() + DESCRIBE_EVERY;
        // Answers can overtake each other, and a topic never shrinks.
        facts.partitions = facts.partitions.max(self.facts.as_ref().map_or(0, |known| known.partitions));
        for task in self.tasks.values_mut() {
            opening::check_identity(&context.job.layout.stages[self.index].topic, &task.progress.topic_id, &facts)?;
            if let Work::Source(source) = &mut task.work {
                task.changed |= source.count_partitions(facts.partitions);
            }
        }
        self.facts = Some(facts);
        Ok(())
    }

    fn follow_peers(&mut self, context: &Context) -> Result<()> {
        let (Some(idleness), Some(facts)) = (&mut self.idleness, &self.facts) else { return Ok(()) };
        let now = context.clock.now();
        let quiet = |task: &Task| task.last_record + idleness.period() <= now && task.unread == 0;
        if self.surveying.is_none() && now >= self.survey_at && self.tasks.values().any(quiet) {
            let (own, stage, partitions) = (context.clone(), self.index, facts.partitions);
            self.survey_at = now + idleness.period();
            self.surveying = Some(Awaited::start(&*context.clock, move || {
                Survey::take(&*own.store, &*own.clock, stage, partitions)
            }));
        }
        let Some(survey) = Awaited::take(&mut self.surveying) else { return Ok(()) };
        let (floor, silent) = idleness.add(survey?);
        for (partition, end) in silent {
            if let Some(Task { work: Work::Source(source), progress, changed, .. }) = self.tasks.get_mut(&partition) {
                *changed |= progress.offset == end && source.raise(floor);
            }
        }
        Ok(())
    }
}
