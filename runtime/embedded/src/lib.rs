//! A log and a store in memory, for one worker at a time: the engine without Kafka.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use weir_format::Values;

use crate::{
    Clock, DeadLetter, Destination, Event, Job, Log, Metrics, Progress, Records, Result, StageKind, Store, TaskId,
    TopicFacts, Transaction, Worker,
};

#[derive(Clone)]
pub struct Embedded {
    job: Arc<Job>,
    shared: Arc<Mutex<Shared>>,
    pub clock: Arc<ManualClock>,
}

#[derive(Default)]
struct Shared {
    /// The partitions of each stage.
    topics: Vec<Vec<Partition>>,
    progress: BTreeMap<TaskId, Progress>,
    results: Results,
    /// Whether the sources are files: never silent, and read once, so that no record need be kept.
    files: bool,
}

/// What has been committed to sinks and as dead letters.
#[derive(Default)]
pub struct Results {
    pub rows: Vec<(usize, Values)>,
    pub dead_letters: Vec<DeadLetter>,
}

#[derive(Default)]
struct Partition {
    chunks: VecDeque<Chunk>,
    end: i64,
    ended: bool,
    /// The present worker's place: whether it has been told of the partition, and its next offset.
    assigned: bool,
    position: Option<i64>,
}

#[derive(Clone)]
struct Chunk {
    values: Arc<Values>,
    /// The offset of the first value, and how many of them to leave out.
    base: i64,
    skip: usize,
    written: Option<i64>,
}

impl Records for Chunk {
    fn values(&self) -> Vec<&[u8]> {
        self.values.iter().skip(self.skip).collect()
    }

    fn key(&self, _: usize) -> Option<&[u8]> {
        None
    }

    fn offset(&self, index: usize) -> i64 {
        self.base + (self.skip + index) as i64
    }

    fn timestamp(&self, _: usize) -> Option<i64> {
        self.written
    }
}

impl Partition {
    fn append(&mut self, values: Values, written: Option<i64>) {
        if !values.is_empty() {
            let base = self.end;
            self.end += values.len() as i64;
            self.chunks.push_back(Chunk { values: Arc::new(values), base, skip: 0, written });
        }
    }
}

impl Embedded {
    /// A log whose sources have no partitions yet. With `files`, no second worker can follow the first.
    pub fn new(job: Arc<Job>, files: bool) -> Self {
        let partitions = |kind| if matches!(kind, StageKind::Keyed(_)) { job.plan.spec.max_parallelism } else { 0 };
        let topics =
            job.layout.stages.iter().map(|stage| (0..partitions(stage.kind)).map(|_| Partition::default()).collect());
        let shared = Shared { topics: topics.collect(), files, ..Shared::default() };
        Self { job, shared: Arc::new(Mutex::new(shared)), clock: Arc::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().expect("no holder of the lock panics")
    }

    /// A worker that takes all tasks. The one before it must not be used again.
    pub fn worker(&self) -> Worker {
        self.lock()
            .topics
            .iter_mut()
            .flatten()
            .for_each(|partition| (partition.assigned, partition.position) = (false, None));
        let log = Member { log: self.clone(), committed: false };
        Worker::new(self.job.clone(), Box::new(log), Arc::new(self.clone()), self.clock.clone(), Metrics::default())
    }

    /// Adds a partition to one of the plan's sources.
    pub fn add_partition(&self, source: usize) -> TaskId {
        let topic = &mut self.lock().topics[source];
        topic.push(Partition::default());
        TaskId { stage: source, partition: topic.len() as u32 - 1 }
    }

    /// Adds records that were `written` at some milliseconds from 1970.
    pub fn append(&self, to: TaskId, values: Values, written: i64) {
        self.lock().topics[to.stage][to.partition as usize].append(values, Some(written));
    }

    pub fn end(&self, task: TaskId) {
        self.lock().topics[task.stage][task.partition as usize].ended = true;
    }

    /// Whether the worker has been handed all that there is.
    pub fn is_read(&self) -> bool {
        self.lock()
            .topics
            .iter()
            .flatten()
            .all(|partition| partition.position == Some(partition.end) && !partition.ended)
    }

    pub fn take_results(&self) -> Results {
        std::mem::take(&mut self.lock().results)
    }
}

impl Store for Embedded {
    fn describe(&self, stage: usize) -> Result<TopicFacts> {
        Ok(TopicFacts { id: stage.to_string(), partitions: self.lock().topics[stage].len() as u32 })
    }

    fn bounds(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Range<i64>>> {
        let shared = self.lock();
        // The rest of a file is unread, however slowly it arrives.
        let end = |partition: u32| if shared.files { i64::MAX } else { shared.topics[stage][partition as usize].end };
        Ok(partitions.iter().map(|&partition| 0..end(partition)).collect())
    }

    fn load(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        let progress = &self.lock().progress;
        Ok(partitions.iter().map(|&partition| progress.get(&TaskId { stage, partition }).cloned()).collect())
    }

    fn peek(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        self.load(stage, partitions)
    }
}

struct Member {
    log: Embedded,
    committed: bool,
}

impl Log for Member {
    fn poll(&mut self, _: Duration, records: bool) -> Result<Vec<Event>> {
        let mut events = Vec::from_iter(std::mem::take(&mut self.committed).then_some(Event::Committed));
        let Shared { topics, files, .. } = &mut *self.log.lock();
        for (stage, topic) in topics.iter_mut().enumerate() {
            for (number, partition) in (0..).zip(topic) {
                let task = TaskId { stage, partition: number };
                if !std::mem::replace(&mut partition.assigned, true) {
                    events.push(Event::Assigned(task));
                }
                let Some(position) = partition.position.as_mut().filter(|_| records) else { continue };
                let first =
                    partition.chunks.partition_point(|chunk| chunk.base + chunk.values.len() as i64 <= *position);
                for chunk in partition.chunks.range(first..) {
                    let skip = (*position - chunk.base).max(0) as usize;
                    events.push(Event::Records { task, records: Box::new(Chunk { skip, ..chunk.clone() }), unread: 0 });
                }
                *position = partition.end;
                if *files {
                    partition.chunks.clear();
                }
                if std::mem::take(&mut partition.ended) {
                    events.push(Event::Ended(task));
                }
            }
        }
        Ok(events)
    }

    fn read(&mut self, task: TaskId, offset: i64) -> Result<()> {
        self.log.lock().topics[task.stage][task.partition as usize].position = Some(offset);
        Ok(())
    }

    fn release(&mut self, _: usize, _: &[u32]) -> Result<()> {
        unreachable!("the only member keeps its tasks")
    }

    fn commit(&mut self, transaction: Transaction) {
        let mut shared = self.log.lock();
        for (destination, values) in transaction.records {
            match destination {
                Destination::Sink(sink) => shared.results.rows.push((sink, values)),
                Destination::Shard(to) => shared.topics[to.stage][to.partition as usize].append(values, None),
            }
        }
        shared.results.dead_letters.extend(transaction.dead_letters);
        shared.progress.extend(transaction.progress);
        self.committed = true;
    }
}

/// A clock that moves only when told to, and on which background work takes no time.
#[derive(Default)]
pub struct ManualClock(AtomicU64);

impl ManualClock {
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(by.as_micros() as u64, Ordering::Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        Duration::from_micros(self.0.load(Ordering::Relaxed))
    }

    fn later(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }
}
