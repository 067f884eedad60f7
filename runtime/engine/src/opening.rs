//! Where a newly assigned task starts. It is never silently the wrong place.

use crate::progress::TimeProgress;
use crate::{Error, Job, Progress, Result, StageKind, Store, TopicFacts};

pub struct Start {
    pub progress: Progress,
    /// Whether the task has never committed.
    pub first_time: bool,
    /// The offset to read from. A shard replays its log from before its progress.
    pub from: i64,
}

/// The start of each partition, or `None` for one that has to wait for its peers.
pub fn starts(
    job: &Job,
    store: &dyn Store,
    stage: usize,
    partitions: &[u32],
) -> Result<(TopicFacts, Vec<Option<Start>>)> {
    let (about, stored) = (&job.layout.stages[stage], store.load(stage, partitions)?);
    let (facts, bounds) = (store.describe(stage)?, store.bounds(stage, partitions)?);
    let timed = job.plan.windows.iter().any(|window| about.kind == StageKind::Source(window.source));
    let mut peers = Vec::new();
    if timed && stored.iter().any(Option::is_none) {
        peers = store.peek(stage, &Vec::from_iter(0..facts.partitions))?;
    }
    let mut starts = Vec::new();
    for ((&partition, stored), bounds) in partitions.iter().zip(stored).zip(bounds) {
        let first_time = stored.is_none();
        let offset = if matches!(about.kind, StageKind::Keyed(_)) { 0 } else { bounds.start };
        let mut progress =
            stored.unwrap_or_else(|| Progress { offset, topic_id: facts.id.clone(), ..Progress::default() });
        check_identity(&about.topic, &progress.topic_id, &facts)?;
        let from = if matches!(about.kind, StageKind::Keyed(_)) { 0 } else { progress.offset };
        if from < bounds.start || progress.offset > bounds.end {
            return Err(Error::out_of_range(
                &about.topic,
                partition,
                if from < bounds.start { from } else { progress.offset },
                bounds,
            ));
        }
        if timed && first_time {
            progress.time = floor(partition, &peers).map(|floor| TimeProgress::new(floor, facts.partitions));
        }
        starts.push((!timed || progress.time.is_some()).then_some(Start { progress, first_time, from }));
    }
    Ok((facts, starts))
}

pub fn check_identity(topic: &str, known_id: &str, facts: &TopicFacts) -> Result<()> {
    if known_id == facts.id {
        return Ok(());
    }
    Err(Error::recreated(topic))
}

/// The watermark that a partition starts with when it is first read.
///
/// Shards may have closed windows before they heard of the partition. But a shard hears of it from every
/// peer that knows, before that peer's later watermarks, so it closed no more than any such peer had when it
/// learned. Partition 0 needs no peer, since every shard waits for it from the start.
fn floor(partition: u32, peers: &[Option<Progress>]) -> Option<i64> {
    if partition == 0 {
        return Some(i64::MIN);
    }
    let peers = peers.iter().flatten().filter_map(|peer| peer.time.as_ref());
    peers.map(|peer| (peer.partitions > partition).then_some(peer.before_growth)).min()?
}
