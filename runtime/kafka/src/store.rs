//! The engine's store: a task's progress is the metadata of its group's offset.
//!
//! Kafka drops the offsets of a group that has been empty for a week, and a tool can delete or move them. So every
//! commit also writes the progress to a compacted topic, which is read when an offset has none.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use weir_engine::{Error, Job, Progress, Result, Stage, Store, TaskId, TopicFacts};

use crate::client::{self, Inspector, Isolation, OrFail, PATIENCE, Quiet};
use crate::{commit, native};

/// How long a dead worker's transaction can stay open: its timeout, the broker's 10 s between looks, and a margin.
const OPEN_TRANSACTION: Duration = Duration::from_secs(40);

pub struct KafkaStore {
    job: Arc<Job>,
    worker: String,
    pub admin: AdminClient<Quiet>,
    /// One for the group of each stage, made when first needed. Any of them can answer for a topic.
    inspectors: Vec<OnceLock<Inspector>>,
}

pub fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(2 * PATIENCE)).operation_timeout(Some(PATIENCE))
}

pub fn progress_key(stage: &Stage, partition: u32) -> String {
    format!("{}/{partition}", stage.name)
}

pub fn list(topic: &str, partitions: &[u32], offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    for &partition in partitions {
        list.add_partition_offset(topic, partition as i32, offset).expect("the offset is a valid one");
    }
    list
}

impl KafkaStore {
    pub fn new(job: Arc<Job>, worker: &str) -> Result<Self> {
        let admin = client::config(&job).create_with_context(Quiet::default()).or_fail(&job, "create a client")?;
        Ok(Self {
            inspectors: job.layout.stages.iter().map(|_| OnceLock::new()).collect(),
            worker: worker.into(),
            admin,
            job,
        })
    }

    fn inspector(&self, stage: usize) -> Result<&Inspector> {
        if let Some(inspector) = self.inspectors[stage].get() {
            // Its logs and errors pile up unless it is polled.
            drop(inspector.poll(Duration::ZERO));
            return Ok(inspector);
        }
        let new = client::inspector(&self.job, &self.job.layout.stages[stage].group, Isolation::Uncommitted)?;
        Ok(self.inspectors[stage].get_or_init(|| new))
    }

    /// The names of the workers in a group.
    pub fn members(&self, group: &str) -> Result<Vec<String>> {
        let found = self
            .admin
            .inner()
            .fetch_group_list(Some(group), PATIENCE)
            .or_fail(&self.job, format_args!("describe group `{group}`"))?;
        Ok(found
            .groups()
            .iter()
            .flat_map(|group| group.members())
            .map(|member| member.client_id().to_owned())
            .collect())
    }

    /// Ends the open transactions of those former holders that have left the group. Otherwise every reader, and the
    /// tasks' new holder, would wait up to 20 s for the broker to.
    fn fence_former_holders(&self, stage: usize, partitions: &[u32]) -> Result<()> {
        let mut holders: BTreeSet<_> =
            self.peek(stage, partitions)?.into_iter().flatten().map(|progress| progress.holder).collect();
        holders.remove(&self.worker);
        if !holders.is_empty() {
            let members = self.members(&self.job.layout.stages[stage].group)?;
            holders.retain(|holder| !members.contains(holder));
        }
        holders.iter().try_for_each(|holder| commit::start_writer(&self.job, holder, client::BATCH_BYTES).map(drop))
    }

    pub fn delete_before(&self, topic: &str, partition: u32, offset: i64) -> Result<()> {
        let deleted =
            block_on(self.admin.delete_records(&list(topic, &[partition], Offset::Offset(offset)), &admin_options()));
        let deleted =
            deleted.and_then(|partitions| partitions.elements().iter().try_for_each(|element| element.error()));
        deleted.or_fail(&self.job, format_args!("delete old records of topic `{topic}`"))
    }

    pub fn topic(&self, topic: &str) -> Result<Option<TopicFacts>> {
        self.persist(PATIENCE, format_args!("describe topic `{topic}`"), || {
            native::describe(self.admin.inner(), topic, PATIENCE)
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
        let inspector = self.inspector(0)?;
        self.persist(PATIENCE, format_args!("list the offsets of topic `{topic}`"), || {
            let found = inspector.offsets_for_times(list(topic, partitions, which), PATIENCE)?;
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
        if let Err(error) = self.fence_former_holders(stage, partitions) {
            tracing::warn!("a former worker's transaction is left to time out: {error}");
        }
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

    fn trim(&self, task: TaskId, before: i64) -> Result<()> {
        self.delete_before(&self.job.layout.stages[task.stage].topic, task.partition, before)
    }

    fn peek(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        self.in_group(self.inspector(stage)?, &self.job.layout.stages[stage], partitions, PATIENCE)
    }
}
