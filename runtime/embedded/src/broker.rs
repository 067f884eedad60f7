//! All that the members share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_engine::{Job, Progress, TaskId};

use crate::group::Group;
use crate::member::Session;
use crate::partition::Partition;
use crate::transaction::Commit;
use crate::{MemberId, Results, Timeouts};

pub struct Broker {
    pub job: Arc<Job>,
    pub files: bool,
    pub now: Duration,
    pub timeouts: Timeouts,
    /// The partitions and the group of each stage.
    pub topics: Vec<Vec<Partition>>,
    pub groups: Vec<Group>,
    pub sessions: Vec<Session>,
    pub commits: BTreeMap<MemberId, Commit>,
    /// Outlives the groups' offsets, as the job's compacted topic does.
    pub progress: BTreeMap<TaskId, Progress>,
    pub results: Results,
}

impl Broker {
    pub fn new(job: Arc<Job>, files: bool) -> Self {
        let (mut topics, mut groups) = (Vec::new(), Vec::new());
        for stage in 0..job.layout.stages.len() {
            let shards = if stage < job.plan.sources.len() { 0 } else { job.plan.spec.max_parallelism };
            let mut group = Group::default();
            (0..shards).for_each(|_| group.add_partition());
            groups.push(group);
            topics.push((0..shards).map(|_| Partition::default()).collect());
        }
        Self {
            job,
            files,
            now: Duration::ZERO,
            timeouts: Timeouts {
                session: Duration::from_secs(10),
                heartbeat: Duration::from_secs(1),
                transaction: Duration::from_secs(10),
            },
            topics,
            groups,
            sessions: Vec::new(),
            commits: BTreeMap::new(),
            progress: BTreeMap::new(),
            results: Results::default(),
        }
    }

    pub fn partition(&mut self, task: TaskId) -> &mut Partition {
        &mut self.topics[task.stage][task.partition as usize]
    }

    pub fn session(&mut self, member: MemberId) -> &mut Session {
        &mut self.sessions[member.0]
    }

    /// Drops the members and ends the transactions whose time is up.
    pub fn expire(&mut self) {
        for (index, session) in self.sessions.iter().enumerate() {
            if session.silent_since.is_some_and(|since| since + self.timeouts.session <= self.now) {
                self.groups.iter_mut().for_each(|group| group.remove(MemberId(index)));
            }
        }
        let overdue = self.commits.iter().filter(|(_, commit)| commit.began + self.timeouts.transaction <= self.now);
        for member in overdue.map(|(&member, _)| member).collect::<Vec<_>>() {
            self.cut_short(member, "it timed out");
        }
    }

    pub fn is_read(&self) -> bool {
        let sources = self.job.plan.sources.len();
        let goes_on = self.topics[..sources].iter().flatten().any(|partition| !partition.ended);
        self.topics.iter().enumerate().all(|(stage, topic)| {
            (0..).zip(topic).all(|(number, partition)| {
                let holder = self.groups[stage].holder(number).map(|holder| &self.sessions[holder.0]);
                let reader = holder.and_then(|holder| holder.readers.get(&TaskId { stage, partition: number }));
                reader.is_some_and(|reader| reader.has_all(partition) || (reader.paused && stage < sources && goes_on))
            })
        })
    }
}
