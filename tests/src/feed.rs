//! Writes records to chosen partitions of a topic.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};

use crate::events::Change;
use crate::kafka::Kafka;
use crate::wait::PATIENCE;

pub const TABLE_PARTITIONS: i32 = 2;

/// The topic of the table that goes with a topic of events.
pub fn table_of(topic: &str) -> String {
    format!("{topic}-table")
}

/// Keeps the first failed delivery, so that a record which the test lost is not blamed on Weir.
#[derive(Default)]
struct Deliveries(OnceLock<KafkaError>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}

pub struct Feed {
    topic: String,
    producer: BaseProducer<Deliveries>,
}

impl Feed {
    /// `settings` are librdkafka's. With a `transactional.id`, records go inside [`Feed::transaction`].
    pub fn new(kafka: &Kafka, topic: &str, settings: &[(&str, &str)]) -> Result<Self> {
        let mut config = kafka.client();
        config.set("enable.idempotence", "true").set("retry.backoff.ms", "10");
        config.extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
        let producer: BaseProducer<_> = config.create_with_context(Deliveries::default())?;
        if config.get("transactional.id").is_some() {
            producer.init_transactions(PATIENCE)?;
        }
        Ok(Self { topic: topic.into(), producer })
    }

    pub fn send(&self, partition: i32, key: Option<&[u8]>, value: &[u8]) -> Result<()> {
        self.produce(BaseRecord { key, ..BaseRecord::to(&self.topic).partition(partition).payload(value) })
    }

    /// Writes to the table that goes with the topic.
    pub fn change(&self, change: &Change) -> Result<()> {
        let (topic, partition) = (table_of(&self.topic), (change.id % TABLE_PARTITIONS as u64) as i32);
        let record = BaseRecord::to(&topic).partition(partition).key(change.key.as_bytes());
        self.produce(BaseRecord { payload: change.value.as_deref().map(str::as_bytes), ..record })
    }

    fn produce(&self, mut record: BaseRecord<[u8], [u8]>) -> Result<()> {
        loop {
            // The queue cannot stay full: a record leaves it at `message.timeout.ms` at the latest.
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), returned)) => record = returned,
                Err((error, _)) => bail!(error),
            }
            self.producer.poll(Duration::from_millis(2));
            self.check()?;
        }
    }

    /// Returns once the broker has every record. rdkafka's own flush takes 100 ms or more.
    pub fn flush(&self) -> Result<()> {
        let start = Instant::now();
        while self.producer.in_flight_count() > 0 {
            ensure!(start.elapsed() < PATIENCE, "the broker takes no records for {}", self.topic);
            self.producer.poll(Duration::from_millis(2));
        }
        self.check()
    }

    /// Takes in the deliveries so far, without waiting for the rest.
    pub fn poll(&self) -> Result<()> {
        self.producer.poll(Duration::ZERO);
        self.check()
    }

    fn check(&self) -> Result<()> {
        match self.producer.context().0.get() {
            Some(error) => bail!("a record for {} was not delivered: {error}", self.topic),
            None => Ok(()),
        }
    }

    /// Whether it is committed or aborted, what `write` sends is in the log.
    pub fn transaction(&self, commit: bool, write: impl FnOnce() -> Result<()>) -> Result<()> {
        self.producer.begin_transaction()?;
        write()?;
        self.flush()?;
        Ok(if commit { self.producer.commit_transaction(PATIENCE) } else { self.producer.abort_transaction(PATIENCE) }?)
    }
}
