//! Snapshots in a topic of the job, for one that has no `state.url`.
//!
//! A shard uses its own partition. An object is a run of records with its name as their key, each a chunk of its
//! bytes, and then one with no value. A worker that has been dropped may write between them.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::{Message, Offset};
use weir_engine::{Error, Job};
use weir_state::{Archive, ArchiveError, Object, Shelf};

use crate::client::{self, Inspector, Isolation, OrFail, PATIENCE, Writer};
use crate::store::{KafkaStore, list};

/// Below a broker's default limit on a record.
const CHUNK_BYTES: u64 = 900_000;
/// How many chunks may be on their way.
const IN_FLIGHT: i32 = 4;

type Result<T> = std::result::Result<T, ArchiveError>;

pub struct KafkaArchive {
    job: Arc<Job>,
    store: Arc<KafkaStore>,
    /// Clients are made when first needed, and one that has failed is not used again.
    writers: Mutex<Vec<Writer>>,
    readers: Mutex<Vec<Inspector>>,
}

fn unavailable(error: Error) -> ArchiveError {
    ArchiveError::Unavailable(error.to_string())
}

/// Runs `work` with a client that nobody else is using.
fn with<C, T>(
    idle: &Mutex<Vec<C>>,
    create: impl FnOnce() -> Result<C>,
    work: impl FnOnce(&C) -> Result<T>,
) -> Result<T> {
    let found = idle.lock().expect("no holder of the lock panics").pop();
    let client = found.map_or_else(create, Ok)?;
    let result = work(&client)?;
    idle.lock().expect("no holder of the lock panics").push(client);
    Ok(result)
}

impl KafkaArchive {
    pub fn new(job: Arc<Job>, store: Arc<KafkaStore>) -> Self {
        Self { job, store, writers: Mutex::default(), readers: Mutex::default() }
    }

    fn topic(&self, shelf: &Shelf) -> &str {
        self.job.layout.stages[shelf.stage]
            .snapshot_topic
            .as_deref()
            .expect("a job without state.url has snapshot topics")
    }

    fn in_time(&self, deadline: Instant) -> Result<()> {
        if Instant::now() < deadline {
            return Ok(());
        }
        Err(ArchiveError::Unavailable("Kafka took longer than checkpoints.timeout".into()))
    }
}

impl Archive for KafkaArchive {
    fn is_incremental(&self) -> bool {
        false
    }

    fn put(&self, shelf: &Shelf, name: &str, content: &mut dyn Read, timeout: Duration) -> Result<i64> {
        let (topic, deadline) = (self.topic(shelf), Instant::now() + timeout);
        let position = self.store.offsets(topic, &[shelf.partition], Offset::End).map_err(unavailable)?[0];
        let failed = |error: KafkaError| {
            unavailable(client::failure(&self.job, format_args!("write to topic `{topic}`"), &error))
        };
        with(
            &self.writers,
            || client::writer(&self.job, None, client::BATCH_BYTES).map_err(unavailable),
            |writer| {
                let mut chunk = Vec::new();
                loop {
                    chunk.clear();
                    let is_last = (&mut *content).take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0;
                    let record = BaseRecord::to(topic).partition(shelf.partition as i32).key(name).payload(&chunk);
                    writer.send(record).map_err(|(error, _)| failed(error))?;
                    client::drain(writer, if is_last { 0 } else { IN_FLIGHT });
                    writer.context().take_undelivered().map_or(Ok(()), |(_, error)| Err(failed(error)))?;
                    if is_last {
                        return Ok(position);
                    }
                    self.in_time(deadline)?;
                }
            },
        )
    }

    fn get(&self, shelf: &Shelf, object: &Object, into: &mut dyn Write, timeout: Duration) -> Result<()> {
        let (topic, deadline, doing) =
            (self.topic(shelf), Instant::now() + timeout, format!("read topic `{}`", self.topic(shelf)));
        let group = &self.job.layout.stages[shelf.stage].group;
        with(
            &self.readers,
            || client::inspector(&self.job, group, Isolation::Uncommitted).map_err(unavailable),
            |reader| {
                reader
                    .assign(&list(topic, &[shelf.partition], Offset::Offset(object.position)))
                    .or_fail(&self.job, &doing)
                    .map_err(unavailable)?;
                loop {
                    match reader.poll(PATIENCE).unwrap_or(Err(KafkaError::MessageConsumption(Code::OperationTimedOut)))
                    {
                        Ok(record) if record.key() != Some(object.name.as_bytes()) => {}
                        Ok(record) => match record.payload().unwrap_or_default() {
                            [] => return reader.unassign().or_fail(&self.job, &doing).map_err(unavailable),
                            chunk => into.write_all(chunk)?,
                        },
                        Err(KafkaError::PartitionEOF(_) | KafkaError::MessageConsumption(Code::AutoOffsetReset)) => {
                            let (name, partition) = (&object.name, shelf.partition);
                            return Err(ArchiveError::Lost(format!(
                                "{name} is missing from partition {partition} of topic `{topic}`"
                            )));
                        }
                        Err(error) => return Err(unavailable(client::failure(&self.job, &doing, &error))),
                    }
                    self.in_time(deadline)?;
                }
            },
        )
    }

    fn prune(&self, shelf: &Shelf, keep: &[Object], _: &dyn Fn(&str) -> bool) -> Result<()> {
        let first = keep.iter().map(|object| object.position).min().unwrap_or(0);
        self.store.delete_before(self.topic(shelf), shelf.partition, first).map_err(unavailable)
    }
}
