//! Administers and reads a broker, as any application would.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication, TopicResult,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::wait::{PATIENCE, until};

#[derive(Clone)]
pub struct Kafka {
    pub address: String,
}

#[derive(Debug)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: BTreeMap<String, String>,
}

impl Record {
    fn of(message: &BorrowedMessage) -> Self {
        let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            key: message.key().map(Vec::from),
            value: message.payload().unwrap_or_default().into(),
            headers: headers.map(|header| (header.key.into(), text(header.value))).collect(),
        }
    }
}

fn all_done(results: Vec<TopicResult>) -> Result<()> {
    results.into_iter().try_for_each(|result| result.map(drop).map_err(|(name, code)| anyhow!("{name}: {code}")))
}

impl Kafka {
    /// The broker that `tests/stack/with.sh` started.
    pub fn shared() -> Result<Self> {
        Ok(Self { address: crate::from_stack("WEIR_TEST_KAFKA")? })
    }

    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("reconnect.backoff.max.ms", "500");
        config
    }

    fn admin(&self) -> Result<AdminClient<DefaultClientContext>> {
        Ok(self.client().create()?)
    }

    /// Every topic, with its number of partitions.
    pub fn topics(&self) -> Result<BTreeMap<String, i32>> {
        let metadata = self.admin()?.inner().fetch_metadata(None, PATIENCE)?;
        Ok(metadata.topics().iter().map(|topic| (topic.name().into(), topic.partitions().len() as i32)).collect())
    }

    pub fn partitions(&self, topic: &str) -> Result<i32> {
        self.topics()?.remove(topic).with_context(|| format!("there is no topic {topic}"))
    }

    /// The controller answers before the broker has heard of a change.
    fn await_partitions(&self, topic: &str, count: Option<i32>) -> Result<()> {
        until(|| {
            ensure!(self.topics()?.remove(topic) == count, "the broker has not heard of the change to {topic}");
            Ok(())
        })
    }

    pub fn create_topic(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) -> Result<()> {
        let new = NewTopic { config: settings.into(), ..NewTopic::new(topic, partitions, TopicReplication::Fixed(1)) };
        all_done(block_on(self.admin()?.create_topics([&new], &AdminOptions::new()))?)?;
        self.await_partitions(topic, Some(partitions))
    }

    pub fn grow_topic(&self, topic: &str, partitions: i32) -> Result<()> {
        let new = NewPartitions::new(topic, partitions.try_into()?);
        all_done(block_on(self.admin()?.create_partitions([&new], &AdminOptions::new()))?)?;
        self.await_partitions(topic, Some(partitions))
    }

    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        all_done(block_on(self.admin()?.delete_topics(&[topic], &AdminOptions::new()))?)?;
        self.await_partitions(topic, None)
    }

    pub fn topic_setting(&self, topic: &str, name: &str) -> Result<String> {
        let resource = ResourceSpecifier::Topic(topic);
        let described = block_on(self.admin()?.describe_configs([&resource], &AdminOptions::new()))?.remove(0)?;
        described.get(name).and_then(|entry| entry.value.clone()).with_context(|| format!("{topic} has no {name}"))
    }

    /// Fails unless the group exists. Kafka refuses until its last member has left.
    pub fn delete_group(&self, group: &str) -> Result<()> {
        until(|| all_done(block_on(self.admin()?.delete_groups(&[group], &AdminOptions::new()))?))
    }

    /// The sum of a group's committed offsets in a topic.
    pub fn committed(&self, group: &str, topic: &str) -> Result<i64> {
        let consumer: BaseConsumer = self.client().set("group.id", group).create()?;
        let offsets = consumer.committed_offsets(self.beginning(topic)?, PATIENCE)?;
        Ok(offsets.elements().iter().filter_map(|entry| entry.offset().to_raw()).filter(|offset| *offset >= 0).sum())
    }

    /// The offset that a partition's next record gets.
    pub fn end(&self, topic: &str, partition: i32) -> Result<i64> {
        Ok(self.admin()?.inner().fetch_watermarks(topic, partition, PATIENCE)?.1)
    }

    fn beginning(&self, topic: &str) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for partition in 0..self.partitions(topic)? {
            list.add_partition_offset(topic, partition, Offset::Beginning)?;
        }
        Ok(list)
    }

    /// All that a `read_committed` reader sees in a topic now.
    pub fn read(&self, topic: &str) -> Result<Vec<Record>> {
        self.read_at_least(topic, 0, PATIENCE)
    }

    /// The same, once it is `count` records or more. After `patience` it may be fewer.
    pub fn read_at_least(&self, topic: &str, count: usize, patience: Duration) -> Result<Vec<Record>> {
        let consumer: BaseConsumer = (self.client())
            .set("group.id", "reader")
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .set("enable.partition.eof", "true")
            .set("fetch.queue.backoff.ms", "10")
            .create()?;
        let partitions = self.beginning(topic)?;
        consumer.assign(&partitions)?;
        let (mut records, mut ended, start) = (Vec::new(), BTreeSet::new(), Instant::now());
        while (records.len() < count || ended.len() < partitions.count()) && start.elapsed() < patience {
            match consumer.poll(Duration::from_millis(200)) {
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = ended.insert(partition),
                Some(message) => records.push(Record::of(&message?)),
                None => {}
            }
        }
        ensure!(ended.len() == partitions.count(), "the end of {topic} was not reached in {patience:?}");
        Ok(records)
    }
}
