//! The engine's store: a task's progress is the metadata of its group's offset.
//!
//! Kafka drops the offsets of a group that has been empty for a week, and a tool can delete or move them. So every
//! commit also writes the progress to a compacted topic, which is read when an offset has none.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use weir_engine::{Error, Job, Progress, Result, Stage, Store, TopicFacts};

use crate::client::{self, Inspector, Isolation, OrFail, PATIENCE};
use crate::native;

/// How long a dead worker's transaction can stay open: its timeout, the broker's 10 s between looks, and a margin.
const OPEN_TRANSACTION: Duration = Duration::from_secs(40);

pub struct KafkaStore {
    job: Arc<Job>,
    /// One for the group of each source. Any of them can answer for a topic.
    inspectors: Vec<Inspector>,
}

pub fn progress_key(stage: &Stage, partition: u32) -> String {
    format!("{}/{partition}", stage.name)
}

fn list(topic: &str, partitions: &[u32], offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    for &partition in partitions {
        list.add_partition_offset(topic, partition as i32, offset).expect("the offset is a valid one");
    }
    list
}

impl KafkaStore {
    pub fn new(job: Arc<Job>) -> Result<Self> {
        let sources = &job.layout.stages[..job.plan.sources.len()];
        let inspectors = sources.iter().map(|stage| client::inspector(&job, &stage.group, Isolation::Uncommitted));
        Ok(Self { inspectors: inspectors.collect::<Result<_>>()?, job })
    }

    pub fn inspector(&self) -> &Inspector {
        &self.inspectors[0]
    }

    pub fn topic(&self, topic: &str) -> Result<Option<TopicFacts>> {
        // Their logs and errors pile up unless they are polled.
        self.inspectors.iter().for_each(|inspector| drop(inspector.poll(Duration::ZERO)));
        self.persist(PATIENCE, format_args!("describe topic `{topic}`"), || {
            native::describe(self.inspector().client(), topic, PATIENCE)
        })
    }

    /// Asks again while leaders or coordinators move, or a transaction is open.
    fn persist<T>(
        &self,
        patience: Duration,
        doing: impl std::fmt::Display,
        ask: impl Fn() -> Result<T, KafkaError>,
    ) -> Result<T> {
        let deadline = Instant::now() + patience;
        loop {
            match ask() {
                Err(error) if Instant::now() < deadline && !is_refusal(&error) => {
                    std::thread::sleep(Duration::from_millis(100))
                }
                answer => return answer.or_fail(&self.job, doing),
            }
        }
    }

    pub fn offsets(&self, topic: &str, partitions: &[u32], which: Offset) -> Result<Vec<i64>> {
        self.persist(PATIENCE, format_args!("list the offsets of topic `{topic}`"), || {
            let found = self.inspector().offsets_for_times(list(topic, partitions, which), PATIENCE)?;
            let offsets = found.elements().into_iter().map(|element| match (element.error(), element.offset()) {
                (Ok(()), Offset::Offset(offset)) => Ok(offset),
                (error, _) => Err(error.err().unwrap_or(KafkaError::OffsetFetch(Code::OffsetNotAvailable))),
            });
            offsets.collect()
        })
    }

    fn in_group(
        &self,
        inspector: &Inspector,
        stage: &Stage,
        partitions: &[u32],
        patience: Duration,
    ) -> Result<Vec<Option<Progress>>> {
        let found = self.persist(patience, format_args!("read the offsets of group `{}`", stage.group), || {
            let found = inspector.committed_offsets(list(&stage.topic, partitions, Offset::Invalid), PATIENCE)?;
            found.elements().iter().try_for_each(|element| element.error())?;
            Ok(found)
        })?;
        let progress = found.elements().into_iter().map(|element| {
            let progress = Progress::decode(element.metadata().as_bytes()).ok();
            progress.filter(|progress| element.offset() == Offset::Offset(progress.offset))
        });
        Ok(progress.collect())
    }

    /// Visits the key and value of each committed record that a topic of one partition holds now.
    pub fn scan(&self, topic: &str, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let (end, doing) = (self.offsets(topic, &[0], Offset::End)?[0], format!("read topic `{topic}`"));
        if end == 0 {
            return Ok(());
        }
        let reader = client::inspector(&self.job, &self.job.layout.stages[0].group, Isolation::Committed)?;
        reader.assign(&list(topic, &[0], Offset::Beginning)).or_fail(&self.job, &doing)?;
        let (mut deadline, mut caught_up) = (Instant::now() + OPEN_TRANSACTION, false);
        while Instant::now() < deadline {
            match reader.poll(Duration::from_millis(20)) {
                Some(Ok(record)) if record.offset() >= end => return Ok(()),
                Some(Ok(record)) => {
                    visit(record.key().unwrap_or_default(), record.payload().unwrap_or_default());
                    (deadline, caught_up) = (Instant::now() + OPEN_TRANSACTION, record.offset() + 1 == end);
                }
                // The last offsets may be markers. They count as read once the reader is at the end of the committed records.
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    let position = reader.position().or_fail(&self.job, &doing)?;
                    caught_up = position.elements().iter().any(|element| element.offset().to_raw() >= Some(end));
                }
                Some(Err(error)) if is_refusal(&error) => return Err(client::failure(&self.job, doing, &error)),
                _ => {}
            }
            if caught_up {
                return Ok(());
            }
        }
        Err(Error::Unavailable(format!("could not {doing} to its end; a transaction on it may be hanging")))
    }
}

fn is_refusal(error: &KafkaError) -> bool {
    matches!(
        client::code(error),
        Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed | Code::InvalidTopic)
    )
}

impl Store for KafkaStore {
    fn describe(&self, stage: usize) -> Result<TopicFacts> {
        let topic = &self.job.layout.stages[stage].topic;
        self.topic(topic)?.ok_or_else(|| Error::TopicMissing(format!("topic `{topic}` no longer exists")))
    }

    fn bounds(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Range<i64>>> {
        let topic = &self.job.layout.stages[stage].topic;
        let (starts, ends) =
            (self.offsets(topic, partitions, Offset::Beginning)?, self.offsets(topic, partitions, Offset::End)?);
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end).collect())
    }

    fn load(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        let stage = &self.job.layout.stages[stage];
        let inspector = client::inspector(&self.job, &stage.group, Isolation::Committed)?;
        let mut progress = self.in_group(&inspector, stage, partitions, OPEN_TRANSACTION)?;
        let missing = partitions.iter().enumerate().filter(|&(index, _)| progress[index].is_none());
        let mut missing: HashMap<_, _> =
            missing.map(|(index, &partition)| (progress_key(stage, partition).into_bytes(), (index, None))).collect();
        if !missing.is_empty() {
            self.scan(&self.job.layout.commits_topic, |key, value| {
                if let Some((_, latest)) = missing.get_mut(key) {
                    *latest = Some(value.to_vec());
                }
            })?;
        }
        for (index, latest) in missing.into_values() {
            progress[index] = latest.as_deref().map(Progress::decode).transpose()?;
        }
        Ok(progress)
    }

    fn peek(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        self.in_group(&self.inspectors[stage], &self.job.layout.stages[stage], partitions, PATIENCE)
    }
}
