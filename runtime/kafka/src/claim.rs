//! Keeps two jobs, or two shapes of one job, from sharing the topics and groups under a prefix.

use std::collections::BTreeMap;

use rdkafka::Offset;
use rdkafka::producer::{BaseRecord, Producer};
use weir_engine::{Claim, Error, Job, Result};

use crate::client::{self, OrFail, PATIENCE};
use crate::store::KafkaStore;
use crate::topics::Topics;

/// Returns once the job's topics are in order and the claim on them is its own.
pub fn establish(job: &Job, store: &KafkaStore) -> Result<()> {
    let (layout, topics) = (&job.layout, Topics::new(job, store));
    topics.check_named()?;
    loop {
        // In this order, since a job commits only after it has claimed.
        let has_commits = store.topic(&layout.commits_topic)?.is_some()
            && store.offsets(&layout.commits_topic, &[0], Offset::End)?[0] > 0;
        let held = current(job, store)?;
        match &held {
            Some(held) => admit(job, store, held)?,
            None if has_commits => return Err(Error::recreated(&layout.control_topic)),
            None => {}
        }
        let mut ids = BTreeMap::new();
        for topic in &layout.own_topics {
            let facts = topics.provide(topic)?;
            ids.extend(topic.holds_state.then(|| (topic.name.clone(), facts.id)));
        }
        let epoch = match held {
            Some(held) if held.owner == job.owner => return Ok(()),
            Some(held) => check_vacant(job, store).map(|()| held.epoch + 1)?,
            None => 0,
        };
        // Others may be writing theirs. The next round shows whose came first.
        write(job, &Claim { epoch, ..Claim::new(job, ids) })?;
    }
}

fn current(job: &Job, store: &KafkaStore) -> Result<Option<Claim>> {
    let mut records = Vec::new();
    if store.topic(&job.layout.control_topic)?.is_some() {
        store.scan(&job.layout.control_topic, |_, value| records.push(value.to_vec()))?;
    }
    Claim::current(records.iter().map(Vec::as_slice))
}

fn admit(job: &Job, store: &KafkaStore, held: &Claim) -> Result<()> {
    if held.owner.job != job.owner.job {
        let (prefix, other) = (&job.layout.prefix, &held.owner.job);
        return Err(Error::PrefixInUse(format!(
            "the topics under `{prefix}` belong to job {other}; set another kafka.prefix"
        )));
    }
    held.admit(job)?;
    for (topic, id) in &held.topic_ids {
        if store.topic(topic)?.is_none_or(|facts| facts.id != *id) {
            return Err(Error::recreated(topic));
        }
    }
    Ok(())
}

/// A job that was applied again takes over once its old pods are gone. One of the same name elsewhere does not.
fn check_vacant(job: &Job, store: &KafkaStore) -> Result<()> {
    for group in job.layout.stages.iter().map(|stage| &stage.group) {
        if !store.members(group)?.is_empty() {
            return Err(Error::PrefixInUse(format!(
                "another job of this name is running under `{}`; wait for it to end, or set another kafka.prefix",
                job.layout.prefix
            )));
        }
    }
    Ok(())
}

fn write(job: &Job, claim: &Claim) -> Result<()> {
    let (writer, topic, encoded) =
        (client::writer(job, None, client::BATCH_BYTES)?, &job.layout.control_topic, claim.encode());
    let sent =
        writer.send(BaseRecord::to(topic).partition(0).key("claim").payload(&encoded)).map_err(|(error, _)| error);
    let delivered = sent.and_then(|()| writer.flush(2 * PATIENCE));
    writer
        .context()
        .take_undelivered()
        .map_or(delivered, |(_, error)| Err(error))
        .or_fail(job, format_args!("write to topic `{topic}`"))
}
