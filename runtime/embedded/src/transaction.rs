//! A transaction, in Kafka's steps.
//!
//! Its records are appended, where they hold back readers. Each stage's group accepts its offsets, if they come
//! from a member and under the present generation. The commit is decided. Markers then show the records, partition
//! by partition, and last the offsets. Nothing asks the groups again after they have accepted.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use weir_engine::{Batch, Destination, Error, Progress, TaskId, Transaction};

use crate::broker::Broker;
use crate::{MemberId, Results};

/// What one step of a commit did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Appended,
    /// A group has accepted its offsets, which are now pending.
    Offered,
    /// A rebalance has ended the generation. The transaction is aborted, and is sent again.
    Retried,
    /// A group has dropped the member. The transaction is aborted for good.
    Refused,
    /// The transaction will happen, whatever becomes of the member.
    Decided,
    Marked,
    /// All of it can be read, and the member's next poll says so.
    Finished,
}

#[derive(Clone, Copy)]
enum Action {
    Append(usize),
    Offer(usize),
    Decide,
    Mark(usize),
    Finish,
}

pub struct Commit {
    pub began: Duration,
    shuffled: Vec<(TaskId, Arc<Batch>)>,
    results: Results,
    progress: Vec<(TaskId, Progress)>,
    /// The generation of each group when this attempt began.
    generations: Vec<u64>,
    actions: VecDeque<Action>,
    offered: Vec<usize>,
    decided: bool,
}

impl Commit {
    fn new(transaction: Transaction) -> Self {
        let (mut shuffled, mut rows) = (Vec::new(), Vec::new());
        for (destination, batch) in transaction.records {
            match destination {
                Destination::Sink(sink) => rows.push((sink, batch)),
                Destination::Shard(task) => shuffled.push((task, Arc::new(batch))),
            }
        }
        Self {
            began: Duration::ZERO,
            shuffled,
            results: Results { rows, dead_letters: transaction.dead_letters },
            progress: transaction.progress,
            generations: Vec::new(),
            actions: VecDeque::new(),
            offered: Vec::new(),
            decided: false,
        }
    }

    fn partitions(&self, stage: usize) -> impl Iterator<Item = u32> {
        self.progress.iter().filter(move |(task, _)| task.stage == stage).map(|(task, _)| task.partition)
    }

    /// Whether an offset of one of the partitions is pending.
    pub fn holds_up(&self, stage: usize, partitions: &[u32]) -> bool {
        self.offered.contains(&stage) && self.partitions(stage).any(|partition| partitions.contains(&partition))
    }
}

impl Broker {
    pub fn begin(&mut self, member: MemberId, transaction: Transaction) {
        assert!(!self.commits.contains_key(&member), "one commit runs at a time");
        if self.session(member).failure.is_none() {
            self.attempt(member, Commit::new(transaction));
        }
    }

    fn attempt(&mut self, member: MemberId, mut commit: Commit) {
        let batches = 0..commit.shuffled.len();
        let stages = (0..self.groups.len()).filter(|&stage| commit.partitions(stage).next().is_some());
        let before = batches.clone().map(Action::Append).chain(stages.map(Action::Offer));
        commit.actions = before.chain([Action::Decide]).chain(batches.map(Action::Mark)).collect();
        commit.generations = self.groups.iter().map(|group| group.generation).collect();
        commit.began = self.now;
        commit.offered.clear();
        self.commits.insert(member, commit);
    }

    pub fn step(&mut self, member: MemberId) -> Option<Step> {
        let commit = self.commits.get_mut(&member)?;
        Some(match commit.actions.pop_front().unwrap_or(Action::Finish) {
            Action::Append(index) => {
                let (task, batch) = commit.shuffled[index].clone();
                self.partition(task).append(batch, None, Some(member));
                Step::Appended
            }
            Action::Offer(stage) => self.offer(member, stage),
            Action::Decide => {
                commit.decided = true;
                Step::Decided
            }
            Action::Mark(index) => {
                let task = commit.shuffled[index].0;
                self.partition(task).mark(member, true);
                Step::Marked
            }
            Action::Finish => {
                let commit = self.commits.remove(&member)?;
                self.publish(commit);
                self.session(member).committed = true;
                Step::Finished
            }
        })
    }

    fn offer(&mut self, member: MemberId, stage: usize) -> Step {
        let (group, commit) = (&self.groups[stage], self.commits.get_mut(&member).expect("a commit is under way"));
        if !group.has(member) {
            self.cut_short(member, "a group has dropped this worker");
            return Step::Refused;
        }
        // Kafka would accept such offsets, and two workers would write the task's results.
        let held = commit.partitions(stage).all(|partition| group.holder(partition) == Some(member));
        assert!(held, "a worker commits for a task that it has released");
        if group.generation == commit.generations[stage] {
            commit.offered.push(stage);
            return Step::Offered;
        }
        let commit = self.abort(member);
        self.attempt(member, commit);
        Step::Retried
    }

    fn abort(&mut self, member: MemberId) -> Commit {
        let commit = self.commits.remove(&member).expect("a commit is under way");
        commit.shuffled.iter().for_each(|(task, _)| self.partition(*task).mark(member, false));
        commit
    }

    fn publish(&mut self, commit: Commit) {
        self.results.rows.extend(commit.results.rows);
        self.results.dead_letters.extend(commit.results.dead_letters);
        for (task, progress) in commit.progress {
            self.groups[task.stage].with_offset.insert(task.partition);
            self.progress.insert(task, progress);
        }
    }

    pub fn finish(&mut self, member: MemberId) {
        while self.step(member).is_some() {}
    }

    /// Ends a transaction without its member: it happens if it has been decided.
    pub fn cut_short(&mut self, member: MemberId, why: &str) {
        match self.commits.get(&member) {
            Some(commit) if commit.decided => self.finish(member),
            Some(_) => {
                self.abort(member);
                self.session(member).failure.get_or_insert(Error::Evicted(format!("a commit was refused: {why}")));
            }
            None => {}
        }
    }

    /// Ends a transaction as waiting for it would.
    pub fn await_end(&mut self, member: MemberId) {
        if self.session(member).is_connected() { self.finish(member) } else { self.cut_short(member, "it timed out") }
    }

    pub fn write(&mut self, transaction: Transaction) {
        let commit = Commit::new(transaction);
        commit.shuffled.iter().for_each(|(task, batch)| self.partition(*task).append(batch.clone(), None, None));
        self.publish(commit);
    }
}
