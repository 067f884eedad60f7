//! The faults of processes and of groups. Those of stores and disks are with them.

use std::time::Duration;

use weir_embedded::Step;
use weir_engine::{Error, Store, TaskId};

use super::cluster::Node;
use super::{Cluster, Fault, TICK};

const MAX_WORKERS: usize = 4;

impl Cluster {
    pub(super) fn trouble_cluster(&mut self) {
        let (dice, stages) = (self.dice.clone(), self.job.layout.stages.len());
        if self.nodes.is_empty() {
            // Offsets expire only in a group that is empty, so nobody starts until the dead have left.
            if (0..stages).all(|stage| self.log.expire_offsets(stage)) {
                dice.count(Fault::OffsetsExpired);
                (0..dice.within(1..3)).for_each(|_| self.add_worker());
            }
            return;
        }
        if dice.draws(Fault::OffsetsExpired) {
            return self.crash_all();
        }
        let running = self.nodes.iter().filter(|node| node.frozen_until.is_none() && !node.stopping).count();
        if self.nodes.len() < MAX_WORKERS && (running == 0 || dice.strikes(Fault::WorkerAdded)) {
            self.add_worker();
        }
        if dice.draws(Fault::Revocation) {
            let stage = dice.within(0..stages);
            let partitions = self.log.describe(stage).expect("the log itself answers").partitions;
            if self.log.revoke(TaskId { stage, partition: dice.within(0..partitions as usize) as u32 }) {
                dice.count(Fault::Revocation);
            }
        }
    }

    pub(super) fn trouble_node(&self, node: &mut Node) {
        if node.frozen_until.take_if(|until| *until <= self.now()).is_some() {
            self.log.silence(node.member, false);
            if self.log.is_expelled(node.member) {
                self.dice.count(Fault::ZombieThawed);
                node.process.outdate_work();
            }
        }
        if node.frozen_until.is_some() || !node.process.survives(Fault::Crash) {
            return;
        }
        if self.dice.strikes(Fault::Freeze) {
            self.freeze(node);
        } else if self.dice.strikes(Fault::Expulsion) {
            self.log.expel(node.member, self.dice.within(0..self.job.layout.stages.len()));
        } else if !node.stopping && self.dice.strikes(Fault::WorkerStopped) {
            node.stopping = true;
            node.worker.stop();
        }
    }

    /// Whether the commit goes no further for now.
    pub(super) fn trouble_commit(&self, node: &mut Node, step: Step) -> bool {
        if self.dice.strikes(Fault::FreezeAfter(step)) {
            self.freeze(node);
        } else if self.dice.strikes(Fault::UnknownOutcomeAfter(step)) {
            self.log.disconnect(node.member, Error::Evicted("a commit's outcome is unknown".into()));
        } else {
            return !node.process.survives(Fault::CrashAfter(step));
        }
        true
    }

    pub fn freeze_all(&mut self, time: Duration) {
        let mut nodes = std::mem::take(&mut self.nodes);
        nodes.iter_mut().for_each(|node| self.freeze_for(node, time));
        self.nodes = nodes;
    }

    fn freeze(&self, node: &mut Node) {
        self.freeze_for(node, TICK * self.dice.within(1..30) as u32);
    }

    fn freeze_for(&self, node: &mut Node, time: Duration) {
        self.dice.trace(format_args!("{} freezes", node.name));
        node.frozen_until = Some(self.now() + time);
        self.log.silence(node.member, true);
    }
}
