//! One process's view of the world: its clock, its threads in the background and its way to the store.
//!
//! Work in the background runs to its end in one call. So a crash in the middle of it is a flag, after which
//! nothing that the process asks for has any effect.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use weir_embedded::Embedded;
use weir_engine::{Clock, Error, Progress, Result, Store, TaskId, TopicFacts};

use super::{Dice, Fault, TICK};

type Work = (Duration, Box<dyn FnOnce() + Send>);

pub struct Process {
    log: Embedded,
    pub dice: Dice,
    /// How many milliseconds its date is off.
    skew: i64,
    /// The least time that work in the background takes.
    latency: Duration,
    background: Mutex<Vec<Work>>,
    dead: AtomicBool,
    /// Set while it runs work that it began before the groups dropped it.
    outdated: AtomicBool,
    dropped_work: Mutex<Vec<Work>>,
}

fn queue(work: &Mutex<Vec<Work>>) -> MutexGuard<'_, Vec<Work>> {
    work.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Process {
    pub fn new(log: Embedded, dice: Dice, latency: Duration) -> Self {
        let skew = if dice.is_calm() { 0 } else { dice.within(0..4000) as i64 - 2000 };
        let (background, dropped_work, dead, outdated) = Default::default();
        Self { log, dice, skew, latency, background, dropped_work, dead, outdated }
    }

    pub fn is_dead(&self) -> bool {
        self.dead.load(Ordering::Relaxed)
    }

    /// The work holds the process, so it has to go for either to be freed.
    pub fn kill(&self) {
        self.dead.store(true, Ordering::Relaxed);
        queue(&self.background).clear();
        queue(&self.dropped_work).clear();
    }

    /// Whether the process is still alive after its chance to crash here.
    pub fn survives(&self, crash: Fault) -> bool {
        if !self.is_dead() && self.dice.strikes(crash) {
            self.kill();
        }
        !self.is_dead()
    }

    /// The worker has lost its tasks, and its threads run on.
    pub fn outdate_work(&self) {
        queue(&self.dropped_work).append(&mut queue(&self.background));
    }

    pub fn count_if_outdated(&self, fault: Fault) {
        if self.outdated.load(Ordering::Relaxed) {
            self.dice.count(fault);
        }
    }

    pub fn is_idle(&self) -> bool {
        queue(&self.background).is_empty() && !self.has_outdated_work()
    }

    pub fn has_outdated_work(&self) -> bool {
        !queue(&self.dropped_work).is_empty()
    }

    pub fn run_due_work(&self) {
        let now = self.now();
        for (outdated, work) in [(false, &self.background), (true, &self.dropped_work)] {
            self.outdated.store(outdated, Ordering::Relaxed);
            let mut due: Vec<_> = queue(work).extract_if(.., |(due, _)| *due <= now).collect();
            while !due.is_empty() && !self.is_dead() {
                due.swap_remove(self.dice.within(0..due.len())).1();
            }
        }
        self.outdated.store(false, Ordering::Relaxed);
    }

    fn reach(&self) -> Result<&Embedded> {
        if self.is_dead() || self.dice.strikes(Fault::StoreError) {
            return Err(Error::Unavailable("the store does not answer".into()));
        }
        Ok(&self.log)
    }
}

impl Clock for Process {
    fn now(&self) -> Duration {
        self.log.clock.now()
    }

    fn date(&self) -> i64 {
        self.log.clock.date() + self.skew
    }

    fn random(&self) -> u64 {
        self.dice.bits()
    }

    fn later(&self, work: Box<dyn FnOnce() + Send>) {
        let ticks = match () {
            () if self.dice.is_calm() => 0,
            () if self.dice.strikes(Fault::SlowWork) => self.dice.within(2..25),
            () => self.dice.pick(&[0, 0, 0, 1]),
        };
        if !self.is_dead() {
            queue(&self.background).push((self.now() + self.latency + TICK * ticks as u32, work));
        }
    }
}

impl Store for Process {
    fn describe(&self, stage: usize) -> Result<TopicFacts> {
        self.reach()?.describe(stage)
    }

    fn bounds(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Range<i64>>> {
        self.reach()?.bounds(stage, partitions)
    }

    fn load(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        self.reach()?.load(stage, partitions)
    }

    fn trim(&self, task: TaskId, before: i64) -> Result<()> {
        self.survives(Fault::CrashBeforeTrim);
        self.reach()?.trim(task, before)?;
        self.dice.trace(format_args!("  trim {task:?} before {before}"));
        self.count_if_outdated(Fault::ZombieTrim);
        self.survives(Fault::CrashAfterTrim);
        Ok(())
    }

    fn peek(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        self.reach()?.peek(stage, partitions)
    }
}
