//! The engine's log and store in memory: the engine without Kafka.
//!
//! It keeps Kafka's rules and none stricter: groups have generations and rebalance cooperatively, a transaction
//! goes through the same steps, and it is fenced only by the offsets that it carries. `weir run --input` has one
//! member, whose commits happen at once. A test has several, and decides when each step happens.

mod broker;
mod clock;
mod group;
mod member;
mod partition;
mod store;
mod transaction;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use weir_engine::{Batch, Clock, DeadLetter, Error, Job, Log, Progress, TaskId, Transaction};
use weir_format::Values;

use crate::broker::Broker;
pub use crate::clock::ManualClock;
pub use crate::member::{Fetch, MemberId};
use crate::partition::Partition;
pub use crate::transaction::Step;

#[derive(Clone)]
pub struct Embedded {
    broker: Arc<Mutex<Broker>>,
    pub clock: Arc<ManualClock>,
}

/// What has been committed to sinks and as dead letters, in order.
#[derive(Default)]
pub struct Results {
    pub rows: Vec<(usize, Batch)>,
    pub dead_letters: Vec<DeadLetter>,
}

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// How long a silent member stays in its groups.
    pub session: Duration,
    /// How long a member that a group has dropped runs on before it notices.
    pub heartbeat: Duration,
    /// How long a transaction stays open.
    pub transaction: Duration,
}

impl Embedded {
    /// A log whose sources have no partitions yet. `files` are never silent and are read once, so no record is kept
    /// that has been read, and no second worker can follow the first.
    pub fn new(job: Arc<Job>, files: bool) -> Self {
        Self { broker: Arc::new(Mutex::new(Broker::new(job, files))), clock: Arc::default() }
    }

    /// Members are dropped while a failed test unwinds, so a poisoned lock must not panic again.
    fn lock(&self) -> MutexGuard<'_, Broker> {
        let mut broker = self.broker.lock().unwrap_or_else(PoisonError::into_inner);
        broker.now = self.clock.now();
        broker
    }

    /// Adds a partition to one of the plan's sources.
    pub fn add_partition(&self, source: usize) -> TaskId {
        let mut broker = self.lock();
        broker.topics[source].push(Partition::default());
        broker.groups[source].add_partition();
        TaskId { stage: source, partition: broker.topics[source].len() as u32 - 1 }
    }

    /// Adds records that were `written` at some milliseconds from 1970.
    pub fn append(&self, to: TaskId, values: Values, written: i64) {
        self.append_batch(to, Batch { keys: None, values }, written);
    }

    pub fn append_batch(&self, to: TaskId, batch: Batch, written: i64) {
        self.lock().partition(to).append(Arc::new(batch), Some(written), None);
    }

    pub fn end(&self, task: TaskId) {
        self.lock().partition(task).ended = true;
    }

    /// Whether the members have been handed all that there is. While any source goes on, a paused source partition
    /// counts as read, since it may be waiting for records that are yet to be appended.
    pub fn is_read(&self) -> bool {
        self.lock().is_read()
    }

    pub fn take_results(&self) -> Results {
        std::mem::take(&mut self.lock().results)
    }

    /// A member that is handed all records at once, and whose commits take no time.
    pub fn join(&self) -> Box<dyn Log> {
        member::join(self, None, None).1
    }

    /// A member whose commits move only by [`Self::step_commit`]. As with a transactional id, joining ends the
    /// transaction of any earlier member of this name, and refuses its later ones.
    pub fn join_stepwise(&self, name: &str, fetch: Fetch) -> (MemberId, Box<dyn Log>) {
        member::join(self, Some(name), Some(fetch))
    }

    /// Takes the next step of a member's commit, if it has one under way.
    pub fn step_commit(&self, member: MemberId) -> Option<Step> {
        self.lock().step(member)
    }

    /// Writes as a client outside the groups does, which nothing fences.
    pub fn write(&self, transaction: Transaction) {
        self.lock().write(transaction);
    }

    pub fn set_timeouts(&self, timeouts: Timeouts) {
        self.lock().timeouts = timeouts;
    }

    /// Stops a member's heartbeats, or starts them again. A silent member that is dropped tells nobody.
    pub fn silence(&self, member: MemberId, silent: bool) {
        let mut broker = self.lock();
        broker.expire();
        broker.session(member).silent_since = silent.then_some(broker.now);
    }

    /// One stage's group drops a member, as when that one connection is lost.
    pub fn expel(&self, member: MemberId, stage: usize) {
        self.lock().groups[stage].remove(member);
    }

    /// Whether any group has dropped the member.
    pub fn is_expelled(&self, member: MemberId) -> bool {
        self.lock().groups.iter().any(|group| !group.has(member))
    }

    /// The member's next poll fails. Its commit stays at the step that it has reached, with an unknown outcome.
    pub fn disconnect(&self, member: MemberId, error: Error) {
        self.lock().session(member).failure = Some(error);
    }

    /// Revokes a task from its holder, whom it may or may not come back to. Says whether it could.
    pub fn revoke(&self, task: TaskId) -> bool {
        self.lock().groups[task.stage].revoke(task.partition)
    }

    /// Drops the offsets of a stage's group, as Kafka does once it has long been empty. Says whether it is empty.
    pub fn expire_offsets(&self, stage: usize) -> bool {
        let mut broker = self.lock();
        broker.expire();
        let empty = broker.groups[stage].is_empty();
        if empty {
            broker.groups[stage].with_offset.clear();
        }
        empty
    }

    /// A task's progress as of the last transaction that has finished, whether or not its offset has expired.
    pub fn committed(&self, task: TaskId) -> Option<Progress> {
        self.lock().progress.get(&task).cloned()
    }

    /// The number of records that a partition keeps in memory.
    pub fn held(&self, task: TaskId) -> usize {
        self.lock().partition(task).held()
    }
}
