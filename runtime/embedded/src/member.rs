//! One worker's connection.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_engine::{BATCH_RECORDS, Error, Event, Log, Result, TaskId, Transaction};

use crate::Embedded;
use crate::broker::Broker;
use crate::group::Change;
use crate::partition::Partition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberId(pub(crate) usize);

/// Says how many of a task's records one poll may hand over.
pub type Fetch = Box<dyn FnMut(TaskId) -> usize + Send>;

/// What the broker knows of a member.
#[derive(Default)]
pub struct Session {
    name: Option<String>,
    pub silent_since: Option<Duration>,
    pub readers: BTreeMap<TaskId, Reader>,
    /// News for the next poll.
    pub committed: bool,
    pub failure: Option<Error>,
}

impl Session {
    pub fn is_connected(&self) -> bool {
        self.silent_since.is_none() && self.failure.is_none()
    }
}

#[derive(Default)]
pub struct Reader {
    position: i64,
    pub paused: bool,
    /// The last [`Event::Reached`], and whether there has been an [`Event::Ended`].
    reached: Option<i64>,
    ended: bool,
}

impl Reader {
    pub fn has_all(&self, partition: &Partition) -> bool {
        self.position == partition.end && self.ended == partition.ended
    }

    fn hand_over(&mut self, task: TaskId, partition: &Partition, mut limit: usize, events: &mut Vec<Event>) {
        while limit > 0 {
            let Some(chunk) = partition.fetch(self.position, limit.min(BATCH_RECORDS)) else {
                self.position = self.position.max(partition.stable());
                if self.reached.replace(self.position) != Some(self.position) {
                    events.push(Event::Reached { task, offset: self.position });
                }
                if partition.ended && !std::mem::replace(&mut self.ended, true) {
                    events.push(Event::Ended(task));
                }
                return;
            };
            (self.position, limit) = (chunk.offsets.end, limit - chunk.len());
            events.push(Event::Records { task, records: Box::new(chunk), unread: partition.end - self.position });
        }
    }
}

struct Member {
    log: Embedded,
    id: MemberId,
    /// Present if the caller sets the pace, of commits too.
    fetch: Option<Fetch>,
    /// Its first poll after a group dropped it.
    unaware_since: Option<Duration>,
}

pub fn join(log: &Embedded, name: Option<&str>, fetch: Option<Fetch>) -> (MemberId, Box<dyn Log>) {
    let mut broker = log.lock();
    let id = MemberId(broker.sessions.len());
    let namesake = broker.sessions.iter().rposition(|session| name.is_some() && session.name.as_deref() == name);
    if let Some(earlier) = namesake.map(MemberId) {
        broker.cut_short(earlier, "another worker has this one's name");
        broker.session(earlier).failure.get_or_insert(Error::Evicted("another worker has this one's name".into()));
    }
    broker.sessions.push(Session { name: name.map(str::to_owned), ..Session::default() });
    broker.groups.iter_mut().for_each(|group| group.add(id));
    (id, Box::new(Member { log: log.clone(), id, fetch, unaware_since: None }))
}

/// The next worker looks at the topic and its offsets, and says exactly what is lost.
fn check_range(task: TaskId, partition: &Partition, offset: i64) -> Result<()> {
    if (partition.start..=partition.end).contains(&offset) {
        return Ok(());
    }
    Err(Error::Evicted(format!("offset {offset} is out of range in {task:?}")))
}

impl Log for Member {
    fn poll(&mut self, _: Duration, wanted: &[bool]) -> Result<Vec<Event>> {
        let mut broker = self.log.lock();
        broker.expire();
        let Broker { job, files, now, timeouts, topics, groups, sessions, .. } = &mut *broker;
        let session = &mut sessions[self.id.0];
        session.failure.clone().map_or(Ok(()), Err)?;
        let mut events = Vec::from_iter(std::mem::take(&mut session.committed).then_some(Event::Committed));
        for (stage, group) in groups.iter_mut().enumerate() {
            if !group.has(self.id) && *self.unaware_since.get_or_insert(*now) + timeouts.heartbeat <= *now {
                return Err(Error::Evicted(format!("group `{}` dropped this worker", job.layout.stages[stage].group)));
            }
            match group.next_change(self.id) {
                Some(Change::Assigned(partitions)) => {
                    events.extend(partitions.into_iter().map(|partition| Event::Assigned(TaskId { stage, partition })));
                }
                Some(Change::Revoked(partitions)) => events.push(Event::Revoked { stage, partitions }),
                None => {}
            }
        }
        for (&task, reader) in session.readers.iter_mut().filter(|(task, reader)| wanted[task.stage] && !reader.paused)
        {
            let partition = &mut topics[task.stage][task.partition as usize];
            check_range(task, partition, reader.position)?;
            reader.hand_over(task, partition, self.fetch.as_mut().map_or(usize::MAX, |fetch| fetch(task)), &mut events);
            if *files {
                partition.forget(reader.position);
            }
        }
        Ok(events)
    }

    fn pause(&mut self, task: TaskId, paused: bool) -> Result<()> {
        self.log.lock().session(self.id).readers.get_mut(&task).expect("the task is being read").paused = paused;
        Ok(())
    }

    fn read(&mut self, task: TaskId, offset: i64) -> Result<()> {
        let mut broker = self.log.lock();
        check_range(task, broker.partition(task), offset)?;
        broker.session(self.id).readers.insert(task, Reader { position: offset, ..Reader::default() });
        Ok(())
    }

    fn release(&mut self, stage: usize, partitions: &[u32]) -> Result<()> {
        let mut broker = self.log.lock();
        broker.session(self.id).readers.retain(|task, _| task.stage != stage || !partitions.contains(&task.partition));
        broker.groups[stage].release(self.id, partitions);
        Ok(())
    }

    fn commit(&mut self, transaction: Transaction) {
        let mut broker = self.log.lock();
        broker.begin(self.id, transaction);
        if self.fetch.is_none() {
            broker.finish(self.id);
        }
    }
}

impl Drop for Member {
    /// A commit that is under way ends before any partition is given up.
    fn drop(&mut self) {
        let mut broker = self.log.lock();
        if broker.session(self.id).is_connected() && !std::thread::panicking() {
            broker.finish(self.id);
        }
        if broker.session(self.id).silent_since.is_none() {
            broker.groups.iter_mut().for_each(|group| group.remove(self.id));
        }
    }
}
