//! A worker's membership of one stage's group.
//!
//! The group decides who holds a partition; the engine decides when and from where it is read. So an assignment
//! is acknowledged at once with nothing to fetch, and a revocation is acknowledged only once the engine has
//! committed. Until then the group gives those partitions to nobody.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use weir_engine::{BATCH_RECORDS, Error, Event, Job, Result, Stage, TaskId};

use crate::client::{self, Isolation, OrFail, Quiet};
use crate::native::{Fetched, RecordQueue};

/// The most records of one poll: enough for several cores, and few enough for their caches.
const POLL_RECORDS: usize = 8 * BATCH_RECORDS;

pub type GroupConsumer = BaseConsumer<Rebalances>;

enum Change {
    Assigned(Vec<u32>),
    Revoked(Vec<u32>),
    Lost,
}

#[derive(Default)]
pub struct Rebalances {
    quiet: Quiet,
    changes: Mutex<Vec<Change>>,
    /// The consumer is closing, and nobody else will acknowledge a revocation.
    leaving: AtomicBool,
}

impl ClientContext for Rebalances {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.quiet.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.quiet.error(error, reason);
    }
}

impl ConsumerContext for Rebalances {
    fn rebalance(&self, consumer: &GroupConsumer, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = list.elements().iter().map(|element| element.partition() as u32).collect();
        let change = if kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            consumer
                .incremental_assign(&TopicPartitionList::new())
                .map_or(Change::Lost, |()| Change::Assigned(partitions))
        } else if self.leaving.load(Ordering::Relaxed) {
            return give_up_all(consumer);
        } else if consumer.assignment_lost() {
            Change::Lost
        } else {
            Change::Revoked(partitions)
        };
        self.changes.lock().expect("no holder of the lock panics").push(change);
    }
}

fn give_up_all(consumer: &GroupConsumer) {
    if let Err(error) = consumer.assignment().and_then(|all| consumer.incremental_unassign(&all)) {
        tracing::debug!(%error, "could not give up partitions while leaving");
    }
}

pub struct Member {
    job: Arc<Job>,
    stage: usize,
    queue: RecordQueue<Rebalances>,
    pub consumer: Arc<GroupConsumer>,
    reading: BTreeSet<u32>,
    /// The group waits for this member to give partitions up.
    owes_release: bool,
}

impl Member {
    pub fn join(job: Arc<Job>, stage: usize) -> Result<Self> {
        let Stage { topic, group, .. } = &job.layout.stages[stage];
        let config = client::consumer_config(&job, group, Isolation::Committed);
        let mut consumer: GroupConsumer =
            config.create_with_context(Rebalances::default()).or_fail(&job, "create a client")?;
        let poller = std::thread::current();
        consumer.set_nonempty_callback(move || poller.unpark());
        consumer.subscribe(&[topic]).or_fail(&job, format_args!("join group `{group}`"))?;
        let consumer = Arc::new(consumer);
        Ok(Self {
            job,
            stage,
            queue: RecordQueue::new(consumer.clone()),
            consumer,
            reading: BTreeSet::new(),
            owes_release: false,
        })
    }

    fn about(&self) -> &Stage {
        &self.job.layout.stages[self.stage]
    }

    fn task(&self, partition: u32) -> TaskId {
        TaskId { stage: self.stage, partition }
    }

    fn reading_fails(&self, error: &KafkaError) -> Error {
        client::failure(
            &self.job,
            format_args!("read topic `{}` in group `{}`", self.about().topic, self.about().group),
            error,
        )
    }

    pub fn poll_group(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let outcome = self.consumer.poll(Duration::ZERO).map(|polled| polled.map(drop));
        let changes =
            std::mem::take(&mut *self.consumer.context().changes.lock().expect("no holder of the lock panics"));
        for change in changes {
            match change {
                Change::Assigned(partitions) => {
                    tracing::info!(stage = self.about().name, ?partitions, "assigned");
                    events.extend(partitions.into_iter().map(|partition| Event::Assigned(self.task(partition))));
                }
                Change::Revoked(partitions) => {
                    tracing::info!(stage = self.about().name, ?partitions, "revoked");
                    self.owes_release = true;
                    events.push(Event::Revoked { stage: self.stage, partitions });
                }
                Change::Lost => {
                    self.owes_release = true;
                    return Err(Error::Evicted(format!("group `{}` dropped this worker", self.about().group)));
                }
            }
        }
        match outcome {
            Some(Ok(())) => Err(Error::Evicted("a record arrived outside its partition's queue".into())),
            Some(Err(error)) if !is_passing(&error) => Err(self.reading_fails(&error)),
            _ => Ok(()),
        }
    }

    pub fn poll_records(&mut self, events: &mut Vec<Event>) -> Result<()> {
        for (partition, fetched) in self.queue.take(POLL_RECORDS) {
            let Some(&partition) = u32::try_from(partition).ok().and_then(|partition| self.reading.get(&partition))
            else {
                continue;
            };
            let (task, topic) = (self.task(partition), &self.about().topic);
            match fetched {
                Fetched::Records(batch) => {
                    let unread = (self.queue.last_known_end(topic, partition) - batch.next_offset()).max(0);
                    events.push(Event::Records { task, records: Box::new(batch), unread });
                }
                Fetched::End(offset) => events.push(Event::Reached { task, offset }),
                // A new worker looks at the topic and its offsets, and says exactly what is lost.
                Fetched::Failed {
                    code: Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation,
                    message,
                    ..
                } => {
                    return Err(Error::Evicted(format!("partition {partition} of topic `{topic}`: {message}")));
                }
                // The client would skip such records.
                Fetched::Failed {
                    code: Code::BadCompression | Code::BadMessage | Code::NotImplemented,
                    offset,
                    message,
                } => {
                    return Err(Error::Stopped(format!(
                        "the records near offset {offset} in partition {partition} of topic `{topic}` cannot be read: {message}"
                    )));
                }
                Fetched::Failed { code, .. } => {
                    let error = KafkaError::MessageConsumption(code);
                    if !is_passing(&error) {
                        return Err(self.reading_fails(&error));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn read(&mut self, partition: u32, offset: i64) -> Result<()> {
        let (mut list, topic) = (TopicPartitionList::new(), &self.about().topic);
        self.queue.attach(topic, partition);
        let assigned = list.add_partition_offset(topic, partition as i32, Offset::Offset(offset));
        self.or_evicted(assigned.and_then(|()| self.consumer.incremental_assign(&list)))?;
        self.reading.insert(partition);
        Ok(())
    }

    pub fn release(&mut self, partitions: &[u32]) -> Result<()> {
        let mut list = TopicPartitionList::new();
        for partition in partitions {
            if self.reading.remove(partition) {
                list.add_partition(&self.about().topic, *partition as i32);
            }
        }
        self.or_evicted(self.consumer.incremental_unassign(&list))?;
        self.owes_release = false;
        Ok(())
    }

    fn or_evicted(&self, result: KafkaResult<()>) -> Result<()> {
        result.map_err(|error| Error::Evicted(format!("group `{}`: {error}", self.about().group)))
    }
}

/// Errors that the client gets over by itself. If they last, the group's session ends.
fn is_passing(error: &KafkaError) -> bool {
    let passing = [
        Code::BrokerTransportFailure,
        Code::AllBrokersDown,
        Code::Resolve,
        Code::OperationTimedOut,
        Code::PollExceeded,
    ];
    matches!(error, KafkaError::MessageConsumption(code) if passing.contains(code))
}

impl Drop for Member {
    /// The consumer leaves its group when it is dropped, which it cannot while a revocation is open.
    fn drop(&mut self) {
        self.consumer.context().leaving.store(true, Ordering::Relaxed);
        if self.owes_release {
            give_up_all(&self.consumer);
        }
    }
}
