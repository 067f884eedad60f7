//! Brings newly assigned tasks to where they left off, in the background. That is never silently the wrong place.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::clock::Awaited;
use crate::keyed::{self, KeyedTask, Restored};
use crate::progress::TimeProgress;
use crate::source::SourceTask;
use crate::task::{Task, Work};
use crate::{Error, Host, Progress, Result, StageKind, TaskId, TopicFacts};

/// How soon a partition that waits for its peers asks again, and a shard whose archive is down.
const RELOAD_AFTER: Duration = Duration::from_millis(100);
const RESTORE_AFTER: Duration = Duration::from_secs(2);
/// How many shards of a stage fetch their snapshots at once.
const RESTORES: usize = 4;

struct Start {
    progress: Progress,
    /// Whether the task has never committed.
    first_time: bool,
    log_start: i64,
}

type Loaded = Result<(TopicFacts, Vec<(u32, Start)>)>;

/// The tasks of a stage that are assigned and not yet read.
pub struct Opening {
    stage: usize,
    waiting: BTreeMap<u32, Waiting>,
    loading: Option<Awaited<Loaded>>,
    load_at: Duration,
    /// What the last load said of the topic.
    pub facts: Option<TopicFacts>,
}

#[derive(Default)]
struct Waiting {
    start: Option<Start>,
    restoring: Option<Awaited<Result<Restored>>>,
    /// When to try the archive again, and why it failed.
    setback: Option<(Duration, String)>,
}

impl Opening {
    pub fn new(stage: usize) -> Self {
        Self { stage, waiting: BTreeMap::new(), loading: None, load_at: Duration::ZERO, facts: None }
    }

    pub fn add(&mut self, partition: u32) {
        self.waiting.insert(partition, Waiting::default());
    }

    pub fn remove(&mut self, partition: u32) {
        // What is being loaded may be out of date by the time that its partition comes back.
        if self.waiting.remove(&partition).is_some() {
            self.loading = None;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn problem(&self) -> Option<&str> {
        self.waiting.values().find_map(|waiting| Some(waiting.setback.as_ref()?.1.as_str()))
    }

    /// Returns the tasks that are ready, each with its partition and the offset to read from.
    pub fn advance(&mut self, host: &Host) -> Result<Vec<(u32, Task, i64)>> {
        let (now, stage, mut ready) = (host.clock.now(), self.stage, Vec::new());
        let unloaded: Vec<_> = self
            .waiting
            .iter()
            .filter(|(_, waiting)| waiting.start.is_none())
            .map(|(partition, _)| *partition)
            .collect();
        if self.loading.is_none() && !unloaded.is_empty() && now >= self.load_at {
            let own = host.clone();
            self.loading = Some(Awaited::start(&*host.clock, move || load(&own, stage, &unloaded)));
        }
        if let Some((facts, starts)) = Awaited::take(&mut self.loading).transpose()? {
            (self.facts, self.load_at) = (Some(facts), now + RELOAD_AFTER);
            starts
                .into_iter()
                .for_each(|(partition, start)| self.waiting.entry(partition).or_default().start = Some(start));
        }
        let mut restores = self.waiting.values().filter(|waiting| waiting.restoring.is_some()).count();
        for (&partition, Waiting { start, restoring, setback }) in &mut self.waiting {
            let Some(Start { progress, first_time, log_start }) = start else { continue };
            let (work, from) = match host.job.layout.stages[stage].kind {
                StageKind::Source(source) => {
                    (Work::Source(SourceTask::new(source, partition, progress, *first_time).into()), progress.offset)
                }
                StageKind::Keyed(index) => {
                    if restoring.is_none()
                        && restores < RESTORES
                        && setback.as_ref().is_none_or(|(retry_at, _)| now >= *retry_at)
                    {
                        let (own, progress, log_start) = (host.clone(), progress.clone(), *log_start);
                        let task = TaskId { stage, partition };
                        let restore = move || {
                            keyed::restore(&own, task, &progress, log_start)
                                .map_err(|error| unless_overtaken(&own, task, &progress, error))
                        };
                        (*restoring, restores) = (Some(Awaited::start(&*host.clock, restore)), restores + 1);
                    }
                    let Some(restored) = Awaited::take(restoring) else { continue };
                    restores -= 1;
                    if let Err(Error::Unavailable(why)) = restored {
                        *setback = Some((now + RESTORE_AFTER, why));
                        continue;
                    }
                    let Restored { state, position, saving } = restored?;
                    (Work::Keyed(KeyedTask::new(index, state, position, saving).into()), position)
                }
            };
            ready.push((
                partition,
                Task::new(work, Progress { holder: host.name.clone(), ..progress.clone() }, now),
                from,
            ));
        }
        ready.iter().for_each(|(partition, ..)| drop(self.waiting.remove(partition)));
        Ok(ready)
    }
}

/// The start of each partition but those that have to wait for their peers.
fn load(host: &Host, stage: usize, partitions: &[u32]) -> Loaded {
    let (about, store) = (&host.job.layout.stages[stage], &host.store);
    let stored = store.load(stage, partitions)?;
    let (facts, bounds) = (store.describe(stage)?, store.bounds(stage, partitions)?);
    let (is_source, timed) =
        (matches!(about.kind, StageKind::Source(_)), host.job.plan.windows_on(stage).next().is_some());
    let mut peers = Vec::new();
    if timed && stored.iter().any(Option::is_none) {
        peers = store.peek(stage, &Vec::from_iter(0..facts.partitions))?;
    }
    let mut starts = Vec::new();
    for ((&partition, stored), bounds) in partitions.iter().zip(stored).zip(bounds) {
        let (first_time, offset) = (stored.is_none(), if is_source { bounds.start } else { 0 });
        let mut progress =
            stored.unwrap_or_else(|| Progress { offset, topic_id: facts.id.clone(), ..Progress::default() });
        if progress.topic_id != facts.id {
            return Err(Error::recreated(&about.topic));
        }
        if progress.offset < bounds.start || progress.offset > bounds.end {
            let error = Error::out_of_range(&about.topic, partition, progress.offset, bounds);
            return Err(unless_overtaken(host, TaskId { stage, partition }, &progress, error));
        }
        if timed && first_time {
            progress.time = floor(partition, &peers).map(|floor| TimeProgress::new(floor, facts.partitions));
        }
        if !timed || progress.time.is_some() {
            starts.push((partition, Start { progress, first_time, log_start: bounds.start }));
        }
    }
    Ok((facts, starts))
}

/// A worker that has been dropped, and does not know it yet, finds that its successor has deleted what `loaded`
/// needs. That is no reason to stop.
fn unless_overtaken(host: &Host, task: TaskId, loaded: &Progress, error: Error) -> Error {
    if !matches!(error, Error::Stopped(_)) {
        return error;
    }
    let latest = |progress: &Progress| progress.snapshots.first().map(|snapshot| snapshot.sequence);
    match host.store.peek(task.stage, &[task.partition]) {
        Ok(stored) if stored.iter().flatten().any(|stored| latest(stored) > latest(loaded)) => {
            Error::Evicted("another worker has taken over a shard while this one was opening it".into())
        }
        Ok(_) => error,
        Err(unanswered) => unanswered,
    }
}

/// The watermark that a partition starts with when it is first read.
///
/// Shards may have closed windows before they heard of the partition. But a shard hears of it from every
/// peer that knows, before that peer's later watermarks, so it closed no more than any such peer had when it
/// learned. Partition 0 needs no peer, since every shard waits for it from the start.
fn floor(partition: u32, peers: &[Option<Progress>]) -> Option<i64> {
    if partition == 0 {
        return Some(i64::MIN);
    }
    let peers = peers.iter().flatten().filter_map(|peer| peer.time.as_ref());
    peers.map(|peer| peer.before(partition)).min()?
}
