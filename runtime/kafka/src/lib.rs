//! The engine's log and store on Kafka.
//!
//! Each stage is a consumer group (`member`), and one transactional producer commits for all of them (`commit`).
//! `native` holds the calls of librdkafka that the Rust client lacks, and all the unsafe code.

mod archive;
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
use weir_state::Archive;

pub struct Connection {
    pub log: Box<dyn Log>,
    pub store: Arc<dyn Store>,
    /// For a job without a `state.url`.
    pub archive: Arc<dyn Archive>,
}

/// Checks the job's topics, creates its own, claims them and joins its groups.
///
/// `worker` names the transactional producer, and the worker among the members of a group. The log must be polled
/// on the calling thread.
pub fn connect(job: &Arc<Job>, worker: &str) -> Result<Connection> {
    let store = Arc::new(store::KafkaStore::new(job.clone(), worker)?);
    claim::establish(job, &store)?;
    let archive = Arc::new(archive::KafkaArchive::new(job.clone(), store.clone()));
    Ok(Connection {
        log: Box::new(log::KafkaLog::join(job.clone(), worker, &topics::Topics::new(job, &store))?),
        store,
        archive,
    })
}
