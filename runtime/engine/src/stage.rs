//! The tasks that a worker holds of one stage, and what it watches of the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::clock::Awaited;
use crate::idleness::Idleness;
use crate::opening::Opening;
use crate::survey::Survey;
use crate::task::{Task, Work};
use crate::{Error, Host, Job, Log, Result, StageKind, TaskId, TopicFacts};

/// How often an idle stage looks at its topic, to notice new partitions, a new topic or a lost broker.
const DESCRIBE_EVERY: Duration = Duration::from_secs(3);
const SURVEY_SHARDS_EVERY: Duration = Duration::from_secs(2);
/// A shard is behind with this many offsets unread: if it is this worker's, and if it is anyone's.
const OWN_LAG: i64 = 16;
const ANY_LAG: i64 = 2000;
/// While memory is short, a partition may be this far ahead of the others, or two windows if that is more.
const DRIFT: i64 = 60_000;

/// How the worker as a whole is doing.
#[derive(Clone, Copy)]
pub struct Load {
    pub has_backlog: bool,
    pub short_of_memory: bool,
}

pub struct StageTasks {
    index: usize,
    pub tasks: BTreeMap<u32, Task>,
    pub opening: Opening,
    pub facts: Option<TopicFacts>,
    describing: Option<Awaited<Result<TopicFacts>>>,
    describe_at: Duration,
    /// For a source with windows.
    idleness: Option<Idleness>,
    surveying: Option<Awaited<Result<Survey>>>,
    survey_at: Duration,
    /// For a keyed stage, whether the last survey found a shard far behind.
    lagging: bool,
}

impl StageTasks {
    pub fn new(job: &Job, index: usize) -> Self {
        Self {
            index,
            tasks: BTreeMap::new(),
            opening: Opening::new(index),
            facts: None,
            describing: None,
            describe_at: Duration::ZERO,
            idleness: job.plan.windows_on(index).next().map(|_| Idleness::new(&job.plan.sources[index].spec)),
            surveying: None,
            survey_at: Duration::ZERO,
            lagging: false,
        }
    }

    pub fn remove(&mut self, partitions: &[u32]) {
        for &partition in partitions {
            self.opening.remove(partition);
            self.tasks.remove(&partition);
        }
    }

    /// Whether the stages before it should wait. A shard that is replaying holds nobody back.
    pub fn is_behind(&self) -> bool {
        let behind = |task: &Task| {
            task.unread > OWN_LAG && task.shard().is_some_and(|shard| shard.position >= task.progress.offset)
        };
        self.lagging || self.tasks.values().any(behind)
    }

    /// Starts background work that is due, and takes in that which is done.
    pub fn tend(&mut self, host: &Host, log: &mut dyn Log, load: Load) -> Result<()> {
        let (now, stage) = (host.clock.now(), self.index);
        let opened = if self.opening.is_empty() { Vec::new() } else { self.opening.advance(host)? };
        if let Some(facts) = self.opening.facts.clone().filter(|_| !opened.is_empty()) {
            for (partition, task, from) in opened {
                self.tasks.insert(partition, task);
                log.read(TaskId { stage, partition }, from)?;
            }
            self.learn(host, facts)?;
        }
        if self.describing.is_none() && now >= self.describe_at {
            let store = host.store.clone();
            self.describing = Some(Awaited::start(&*host.clock, move || store.describe(stage)));
        }
        Awaited::take(&mut self.describing).map_or(Ok(()), |facts| self.learn(host, facts?))?;
        self.start_survey(host, load);
        Awaited::take(&mut self.surveying).map_or(Ok(()), |survey| self.heed(host, log, load, survey?))
    }

    /// Checks that the topic is the one that the tasks have been reading, and tells them its size.
    pub fn learn(&mut self, host: &Host, mut facts: TopicFacts) -> Result<()> {
        self.describe_at = host.clock.now() + DESCRIBE_EVERY;
        // Answers can overtake each other, and a topic never shrinks.
        facts.partitions = facts.partitions.max(self.facts.as_ref().map_or(0, |known| known.partitions));
        for task in self.tasks.values_mut() {
            if task.progress.topic_id != facts.id {
                return Err(Error::recreated(&host.job.layout.stages[self.index].topic));
            }
            if let Work::Source(source) = &mut task.work {
                task.changed |= source.count_partitions(facts.partitions);
            }
        }
        self.facts = Some(facts);
        Ok(())
    }

    fn start_survey(&mut self, host: &Host, load: Load) {
        let (now, stage) = (host.clock.now(), self.index);
        let Some(partitions) = self
            .facts
            .as_ref()
            .map(|facts| facts.partitions)
            .filter(|_| self.surveying.is_none() && now >= self.survey_at)
        else {
            return;
        };
        let period = match (&self.idleness, host.job.layout.stages[stage].kind) {
            (Some(idleness), _) => {
                let quiet = |task: &Task| task.last_record + idleness.period() <= now && task.unread == 0;
                let needed = self.tasks.values().any(|task| quiet(task) || task.paused || load.short_of_memory);
                needed.then(|| idleness.period())
            }
            (None, StageKind::Keyed(_)) => (load.has_backlog || self.lagging).then_some(SURVEY_SHARDS_EVERY),
            (None, StageKind::Source(_)) => None,
        };
        if let Some(period) = period {
            let own = host.clone();
            self.survey_at = now + period;
            self.surveying = Some(Awaited::start(&*host.clock, move || Survey::take(&own, stage, partitions)));
        }
    }

    fn heed(&mut self, host: &Host, log: &mut dyn Log, load: Load, survey: Survey) -> Result<()> {
        let Some(idleness) = &mut self.idleness else {
            self.lagging = survey.worst_lag() > ANY_LAG;
            return Ok(());
        };
        // A partition far ahead opens windows that cannot close. A pause costs a fetch, so it is for when that matters.
        let drift = host.job.plan.windows_on(self.index).map(|(_, window)| 2 * window.size).fold(DRIFT, i64::max);
        for (&partition, task) in &mut self.tasks {
            let paused = load.short_of_memory && survey.runs_ahead(partition, drift);
            if std::mem::replace(&mut task.paused, paused) != paused {
                tracing::debug!(partition, paused, "a partition that runs ahead waits while memory is short");
                log.pause(TaskId { stage: self.index, partition }, paused)?;
            }
        }
        let (floor, silent) = idleness.add(survey);
        for (partition, end) in silent {
            if let Some(Task { work: Work::Source(source), progress, changed, .. }) = self.tasks.get_mut(&partition) {
                *changed |= progress.offset == end && source.raise(floor);
            }
        }
        Ok(())
    }
}
