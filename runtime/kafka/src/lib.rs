//! The engine's log and store on Kafka.
//!
//! Each stage is a consumer group (`member`), and one transactional producer commits for all of them (`commit`).
//! `native` holds the calls of librdkafka that the Rust client lacks, and all the unsafe code.

mod claim;
mod client;
mod commit;
mod log;
mod member;
#[allow(unsafe_code)]
mod native;
mod store;
mod topics;

use std::sync::Arc;

use weir_engine::{Job, Log, Result, Store};

/// Checks the job's topics, creates its own, claims them and joins its groups.
///
/// `worker` names the transactional producer. A worker that comes back under its old name ends its old
/// transaction at once, where otherwise readers would wait for that to time out. The log must be polled on the
/// calling thread.
pub fn connect(job: &Arc<Job>, worker: &str) -> Result<(Box<dyn Log>, Arc<dyn Store>)> {
    let store = store::KafkaStore::new(job.clone())?;
    claim::establish(job, &store)?;
    Ok((Box::new(log::KafkaLog::join(job.clone(), worker)?), Arc::new(store)))
}
