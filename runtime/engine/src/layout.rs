//! The names of a job's stages, topics and groups.

use std::fmt;

use weir_api::StreamJob;
use weir_sql::{Plan, Refusal};

use crate::MAX_RECORD_BYTES;
use crate::claim::Owner;

/// A checked manifest: its plan, and where that runs.
pub struct Job {
    pub owner: Owner,
    pub plan: Plan,
    pub layout: Layout,
}

/// One partition of a stage's topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub stage: usize,
    pub partition: u32,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub prefix: String,
    /// The plan's sources, and then its keyed stages.
    pub stages: Vec<Stage>,
    pub sink_topics: Vec<String>,
    pub dead_letter_topic: String,
    /// Holds the job's claim.
    pub control_topic: String,
    /// Holds each task's progress for good, where a group's offsets expire.
    pub commits_topic: String,
    pub own_topics: Vec<OwnTopic>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub topic: String,
    pub group: String,
    pub kind: StageKind,
    /// The topic of a keyed stage's snapshots, if the job has no `state.url`.
    pub snapshot_topic: Option<String>,
}

/// An index into the plan's sources or keyed stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageKind {
    Source(usize),
    Keyed(usize),
}

/// A topic that the job creates, or that is created for it.
#[derive(Clone, Debug)]
pub struct OwnTopic {
    pub name: String,
    pub partitions: u32,
    pub settings: Vec<(&'static str, String)>,
    /// Whether results depend on its partitions, its settings and all of its records.
    pub holds_state: bool,
}

impl Job {
    pub fn new(manifest: &StreamJob) -> Result<Self, Refusal> {
        manifest.validate().map_err(Refusal)?;
        let (plan, about) = (weir_sql::plan(&manifest.spec)?, &manifest.metadata);
        let (namespace, name) =
            (about.namespace.as_deref().unwrap_or("default"), about.name.as_deref().unwrap_or_default());
        let prefix = plan.spec.kafka.prefix.clone().unwrap_or_else(|| format!("weir.{namespace}.{name}"));
        let owner = Owner { job: format!("{namespace}/{name}"), uid: about.uid.clone() };
        Ok(Self { owner, layout: Layout::new(&plan, prefix)?, plan })
    }

    /// Where one of the plan's keyed stages is among all stages.
    pub(crate) fn keyed_stage(&self, keyed: usize) -> usize {
        self.plan.sources.len() + keyed
    }
}

impl Layout {
    fn new(plan: &Plan, prefix: String) -> Result<Self, Refusal> {
        let own = |name: &str| format!("{prefix}.{name}");
        let sources = plan.sources.iter().enumerate().map(|(index, source)| {
            let name = format!("source.{}", source.spec.name);
            Stage {
                topic: source.spec.kafka.topic.clone(),
                group: own(&name),
                name,
                kind: StageKind::Source(index),
                snapshot_topic: None,
            }
        });
        let keyed = plan.keyed.iter().enumerate().map(|(index, keyed)| {
            let snapshot_topic = plan.spec.state.url.is_none().then(|| own(&format!("snapshots.{}", keyed.name)));
            let name = format!("shuffle.{}", keyed.name);
            Stage { topic: own(&name), group: own(&name), name, kind: StageKind::Keyed(index), snapshot_topic }
        });
        let stages: Vec<_> = sources.chain(keyed).collect();

        let roomy = ("max.message.bytes", MAX_RECORD_BYTES.to_string());
        let for_ever = [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
        let for_ever = for_ever.map(|(setting, value)| (setting, value.to_owned()));
        let topic = |name, partitions, settings| OwnTopic { name, partitions, settings, holds_state: true };
        // Only a closed segment is compacted, so small ones keep the topic small.
        let compacted = vec![("cleanup.policy", "compact".into()), ("segment.bytes", (16 << 20).to_string())];
        let mut own_topics = vec![topic(own("control"), 1, for_ever.to_vec()), topic(own("commits"), 1, compacted)];
        let logs = stages[plan.sources.len()..]
            .iter()
            .flat_map(|stage| [&stage.topic].into_iter().chain(&stage.snapshot_topic));
        // Only a whole segment is freed when the job trims a log.
        let settings = [&for_ever[..], &[roomy.clone(), ("segment.bytes", (64 << 20).to_string())]].concat();
        own_topics.extend(logs.map(|name| topic(name.clone(), plan.spec.max_parallelism, settings.clone())));
        let dead_letter_topic = plan.spec.dead_letters.topic.clone().unwrap_or_else(|| {
            own_topics.push(OwnTopic { holds_state: false, ..topic(own("dead-letters"), 1, vec![roomy]) });
            own("dead-letters")
        });

        let sink_topics: Vec<_> = plan.spec.sinks.iter().map(|sink| sink.kafka.topic.clone()).collect();
        let mut named = (plan.spec.sources.iter().map(|source| &source.kafka.topic))
            .chain(&sink_topics)
            .chain(&plan.spec.dead_letters.topic);
        if let Some(taken) = named.find(|topic| own_topics.iter().any(|own| own.name == **topic)) {
            return Err(Refusal(format!(
                "spec: topic `{taken}` is one of the job's own; use another, or set kafka.prefix"
            )));
        }
        let (control_topic, commits_topic) = (own("control"), own("commits"));
        Ok(Self { stages, sink_topics, dead_letter_topic, control_topic, commits_topic, own_topics, prefix })
    }
}

impl fmt::Display for OwnTopic {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (partitions={}", self.name, self.partitions)?;
        self.settings.iter().try_for_each(|(setting, value)| write!(out, ", {setting}={value}"))?;
        write!(out, ")")
    }
}
