//! The processes of one job, and the order in which they get to run.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use weir_api::Report;
use weir_embedded::{Embedded, MemberId, Step, Timeouts};
use weir_engine::{Batch, Clock, Error, Host, Job, Metrics, TaskId, Worker};
use weir_format::Values;

use super::archive::{Access, Shelves};
use super::disks::MemoryDisks;
use super::flaw::{FlawedLog, Tap};
use super::process::Process;
use super::{Dice, Fault, Flaw, Output};

pub const TICK: Duration = Duration::from_millis(100);
const SESSION: Duration = Duration::from_millis(400);
/// How long a job gets to finish its work once nothing goes wrong any more.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub snapshots: bool,
    pub incremental: bool,
    pub state_budget: usize,
    pub small_state: usize,
    pub output_budget: usize,
    pub transaction_timeout: Duration,
    /// The least time that work in the background takes.
    pub latency: Duration,
    pub flaw: Option<Flaw>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            snapshots: true,
            incremental: true,
            state_budget: 1 << 30,
            small_state: 1 << 20,
            output_budget: 1 << 20,
            transaction_timeout: Duration::from_secs(10),
            latency: Duration::ZERO,
            flaw: None,
        }
    }
}

impl Setup {
    pub fn draw(dice: &Dice) -> Self {
        Self {
            incremental: !dice.one_in(3),
            state_budget: dice.pick(&[0, 600, 4000, 1 << 30]),
            small_state: dice.pick(&[0, 150, 1 << 20]),
            output_budget: dice.pick(&[400, 4000, 1 << 20]),
            transaction_timeout: TICK * dice.pick(&[6, 15, 100]),
            ..Self::default()
        }
    }
}

/// A pod: a process, and the worker that it runs at present.
pub(super) struct Node {
    pub name: String,
    pub process: Arc<Process>,
    pub member: MemberId,
    pub worker: Worker,
    pub frozen_until: Option<Duration>,
    pub stopping: bool,
    tap: Tap,
}

pub struct Cluster {
    pub job: Arc<Job>,
    pub log: Embedded,
    pub dice: Dice,
    pub shelves: Arc<Shelves>,
    pub output: Output,
    /// The errors that workers have ended with, but for evictions.
    pub errors: Vec<Error>,
    setup: Setup,
    pub(super) nodes: Vec<Node>,
    named: usize,
    stalled: Arc<Mutex<Option<TaskId>>>,
    metrics: Metrics,
    /// When the last member that died has left its groups.
    haunted_until: Duration,
    /// Whether a commit moved in the last tick.
    busy: bool,
}

impl Cluster {
    pub fn new(job: Arc<Job>, dice: Dice, setup: Setup) -> Self {
        dice.trace(format_args!("{setup:?}"));
        let log = Embedded::new(job.clone(), false);
        log.set_timeouts(Timeouts { session: SESSION, heartbeat: 2 * TICK, transaction: setup.transaction_timeout });
        let shelves = Arc::new(Shelves::new(log.clone(), setup.incremental));
        let (output, errors, nodes, named, stalled, metrics, haunted_until, busy) = Default::default();
        Self { job, log, dice, shelves, output, errors, setup, nodes, named, stalled, metrics, haunted_until, busy }
    }

    pub fn now(&self) -> Duration {
        self.log.clock.now()
    }

    pub fn source(&self, name: &str) -> Option<usize> {
        self.job.plan.sources.iter().position(|source| source.spec.name == name)
    }

    pub fn shards(&self) -> impl Iterator<Item = TaskId> + use<> {
        let (stages, shards) =
            (self.job.plan.sources.len()..self.job.layout.stages.len(), self.job.plan.spec.max_parallelism);
        stages.flat_map(move |stage| (0..shards).map(move |partition| TaskId { stage, partition }))
    }

    pub fn produce(&self, task: TaskId, key: Option<&[u8]>, value: &[u8], written: i64) {
        let one = |bytes| {
            let mut values = Values::default();
            values.push(bytes);
            values
        };
        self.dice.trace(format_args!("produce {task:?} {}", String::from_utf8_lossy(value)));
        self.log.append_batch(task, Batch { keys: key.map(one), values: one(value) }, written);
    }

    /// No worker is handed this partition's records, as when its leader is slow.
    pub fn stall(&self, task: Option<TaskId>) {
        *self.stalled.lock().unwrap() = task;
    }

    pub fn reports(&self) -> impl Iterator<Item = Report> {
        self.nodes.iter().map(|node| node.worker.report())
    }

    pub fn add_worker(&mut self) {
        self.named += 1;
        self.launch(format!("worker-{}", self.named));
    }

    pub(super) fn launch(&mut self, name: String) {
        let process = Process::new(self.log.clone(), self.dice.clone(), self.setup.latency);
        self.nodes.push(self.join(name, Arc::new(process)));
    }

    fn join(&self, name: String, process: Arc<Process>) -> Node {
        let (dice, stalled, tap) = (self.dice.clone(), self.stalled.clone(), Tap::default());
        let fetch = move |task| match *stalled.lock().unwrap() {
            Some(stalled) if stalled == task => 0,
            _ if dice.is_calm() => usize::MAX,
            _ => dice.pick(&[0, 1, 3, usize::MAX, usize::MAX]),
        };
        let (member, mut log) = self.log.join_stepwise(&name, Box::new(fetch));
        if let Some(flaw) = self.setup.flaw {
            log = Box::new(FlawedLog::new(log, flaw, tap.clone()));
        }
        let archive = Access { shelves: self.shelves.clone(), process: process.clone() };
        let host = Host {
            job: self.job.clone(),
            name: name.clone(),
            store: process.clone(),
            archive: self.setup.snapshots.then(|| Arc::new(archive) as _),
            disks: Arc::new(MemoryDisks(self.dice.clone())),
            clock: process.clone(),
            metrics: self.metrics.clone(),
            state_budget: self.setup.state_budget,
            small_state: self.setup.small_state,
            output_budget: self.setup.output_budget,
        };
        Node { name, process, member, worker: Worker::new(host, log), frozen_until: None, stopping: false, tap }
    }

    /// Ends a process that tells nobody.
    pub(super) fn bury(&mut self, node: Node) {
        self.dice.trace(format_args!("{} dies", node.name));
        node.process.kill();
        self.log.silence(node.member, true);
        self.haunted_until = self.now() + SESSION;
    }

    pub fn crash_all(&mut self) {
        std::mem::take(&mut self.nodes).into_iter().for_each(|node| self.bury(node));
    }

    /// Lets each process run once. It fails if the job stops for good.
    pub fn tick(&mut self) -> Result<(), Error> {
        self.log.clock.advance(TICK);
        self.dice.trace(format_args!("-- {:?}", self.now()));
        self.busy = false;
        if !self.dice.is_calm() {
            self.trouble_cluster();
        }
        let mut waiting = std::mem::take(&mut self.nodes);
        let mut outcome = Ok(());
        while !waiting.is_empty() {
            let node = waiting.swap_remove(self.dice.within(0..waiting.len()));
            outcome = outcome.and(self.run(node));
        }
        self.output.add(&self.job, self.log.take_results());
        self.shards().for_each(|shard| self.shelves.assert_whole(shard));
        outcome
    }

    fn run(&mut self, mut node: Node) -> Result<(), Error> {
        self.trouble_node(&mut node);
        let mut outcome = Ok(true);
        // Its three kinds of thread take turns in any order.
        let first = self.dice.within(0..3);
        for turn in first..first + 3 {
            match turn % 3 {
                _ if node.frozen_until.is_some() || node.process.is_dead() => {}
                0 => outcome = node.worker.step(Duration::ZERO),
                1 => node.process.run_due_work(),
                _ => self.move_commit(&mut node),
            }
        }
        match outcome {
            _ if node.process.is_dead() => {
                let name = node.name.clone();
                self.bury(node);
                // A container starts again under its name. A pod that is replaced leaves its transaction open.
                if self.dice.one_in(2) { self.launch(name) } else { self.add_worker() }
            }
            Ok(true) => self.nodes.push(node),
            Ok(false) => node.process.kill(),
            Err(error) => {
                self.dice.trace(format_args!("{} fails: {error:?}", node.name));
                let Node { name, process, worker, member, stopping, .. } = node;
                self.log.silence(member, false);
                drop(worker);
                process.outdate_work();
                self.nodes.push(self.join(name, process));
                if stopping {
                    self.nodes.pop().inspect(|node| node.process.kill());
                }
                match error {
                    Error::Evicted(_) => {}
                    Error::Unavailable(_) | Error::Failed(_) => self.errors.push(error),
                    _ => return Err(error),
                }
            }
        }
        Ok(())
    }

    fn move_commit(&mut self, node: &mut Node) {
        let steps = if self.dice.is_calm() { usize::MAX } else { self.dice.pick(&[1, 4, usize::MAX, usize::MAX]) };
        for _ in 0..steps {
            let Some(step) = self.log.step_commit(node.member) else { return };
            self.dice.trace(format_args!("{} {step:?}", node.name));
            self.busy = true;
            match step {
                Step::Retried => self.dice.count(Fault::CommitRetried),
                Step::Refused => {
                    self.dice.count(Fault::CommitFenced);
                    node.tap.lock().unwrap().take().into_iter().for_each(|unfenced| self.log.write(unfenced));
                }
                _ if self.trouble_commit(node, step) => return,
                _ => {}
            }
        }
    }

    pub fn run_for(&mut self, time: Duration) -> Result<(), Error> {
        (0..time.as_millis() / TICK.as_millis()).try_for_each(|_| self.tick())
    }

    /// Ends the faults, and runs until no dead or frozen process can still do anything.
    pub fn recover(&mut self) -> Result<(), Error> {
        self.dice.calm();
        if self.nodes.iter().all(|node| node.stopping) {
            self.add_worker();
        }
        let unwell = |node: &Node| node.frozen_until.is_some() || node.stopping || node.process.has_outdated_work();
        self.run_until("recover", |cluster| cluster.now() > cluster.haunted_until && !cluster.nodes.iter().any(unwell))
    }

    /// Runs until all input has had its effect.
    pub fn settle(&mut self) -> Result<(), Error> {
        self.recover()?;
        let mut quiet = 0;
        self.run_until("settle", |cluster| {
            let settled = cluster.nodes.iter().all(|node| node.worker.is_settled());
            quiet = if settled && !cluster.busy && cluster.log.is_read() { quiet + 1 } else { 0 };
            quiet > 3 && cluster.nodes.iter().all(|node| node.process.is_idle())
        })
    }

    pub fn run_until(&mut self, goal: &str, mut done: impl FnMut(&Self) -> bool) -> Result<(), Error> {
        let deadline = self.now() + PATIENCE;
        while !done(self) {
            assert!(self.now() < deadline, "the job does not {goal}; its last error is {:?}", self.errors.last());
            self.tick()?;
        }
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash_all();
    }
}
