//! What a worker is given besides its log.

use std::sync::Arc;

use weir_state::{Archive, Disks};

use crate::{Clock, Job, Metrics, Store};

#[derive(Clone)]
pub struct Host {
    pub job: Arc<Job>,
    /// No other running worker of the job has this name.
    pub name: String,
    pub store: Arc<dyn Store>,
    /// Without one no snapshot is taken, and no log is trimmed.
    pub archive: Option<Arc<dyn Archive>>,
    pub disks: Arc<dyn Disks>,
    pub clock: Arc<dyn Clock>,
    pub metrics: Metrics,
    /// The bytes that all shards together keep in memory.
    pub state_budget: usize,
    /// With this many bytes of uncommitted output the worker commits at once, and makes no more until it can.
    pub output_budget: usize,
    /// A shard that has no disk yet, and no more bytes than this, is snapshotted straight from memory.
    pub small_state: usize,
}
