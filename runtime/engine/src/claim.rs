//! Whose state a prefix holds, and of what shape. This is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Job, Result, progress};

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// `namespace/name`.
    pub job: String,
    /// New each time the job is created in Kubernetes, and absent outside it.
    pub uid: Option<String>,
}

/// A record of the control topic. Of those with the highest epoch, the first holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub epoch: u64,
    pub owner: Owner,
    /// What gives the stored offsets and shuffle records their meaning, as pairs of a subject and its value.
    pub shape: BTreeMap<String, String>,
    /// The id of each of the job's own topics that holds state.
    pub topic_ids: BTreeMap<String, String>,
}

impl Claim {
    pub fn new(job: &Job, topic_ids: BTreeMap<String, String>) -> Self {
        let plan = &job.plan;
        let mut shape = BTreeMap::new();
        for (index, source) in plan.sources.iter().enumerate() {
            shape.insert(format!("the topic of source {}", source.spec.name), source.spec.kafka.topic.clone());
            if let Some(time) = source.event_time.as_ref().filter(|_| plan.windows_on(index).next().is_some()) {
                shape.insert(format!("the event time of source {}", source.spec.name), time.column.clone());
            }
        }
        for keyed in &plan.keyed {
            shape.extend(
                keyed.shape.iter().map(|(part, value)| (format!("the {part} of {}", keyed.name), value.clone())),
            );
            // A retraction is computed again, and must come to the same values as its row did.
            shape.insert("timeZone".into(), plan.spec.time_zone.clone());
            shape.insert("state.url".into(), plan.spec.state.url.clone().unwrap_or_default());
        }
        Self { epoch: 0, owner: job.owner.clone(), shape, topic_ids }
    }

    pub fn encode(&self) -> String {
        progress::encode(VERSION, self)
    }

    /// The claim that holds, given the control topic's records.
    pub fn current<'a>(records: impl IntoIterator<Item = &'a [u8]>) -> Result<Option<Self>> {
        let claims = records.into_iter().map(|bytes| progress::decode(VERSION, "the job's claim", bytes));
        Ok(claims.collect::<Result<Vec<Self>>>()?.into_iter().rev().max_by_key(|claim| claim.epoch))
    }

    /// Refuses a job that cannot carry on from the state under this claim.
    pub fn admit(&self, job: &Job) -> Result<()> {
        let (prefix, wanted) = (&job.layout.prefix, Self::new(job, BTreeMap::new()).shape);
        let Some(subject) = self.shape.keys().chain(wanted.keys()).find(|key| self.shape.get(*key) != wanted.get(*key))
        else {
            return Ok(());
        };
        let show = |value: Option<&String>| match value {
            Some(value) if !value.is_empty() => format!("`{}`", weir_format::excerpt(value)),
            _ => "nothing".to_owned(),
        };
        let (old, new) = (show(self.shape.get(subject)), show(wanted.get(subject)));
        Err(Error::Misfit(format!(
            "the state that {} stored under `{prefix}` does not fit this spec: {subject} would change from {old} to \
             {new}; undo that, or set a new kafka.prefix to start from the earliest records and write all results again",
            self.owner.job
        )))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// As a release stored it. Every later one must admit the same job under it.
    const STORED: &str = r#"{"version":1,"epoch":0,"owner":{"job":"default/a","uid":null},"topicIds":{},"shape":{
        "state.url":"","timeZone":"UTC","the topic of source t":"in","the event time of source t":"ts",
        "the operator of o":"TUMBLE 5m","the input of o":"source t","the keys of o":"UPPER(k) STRING",
        "the aggregates of o":"SUM((n + 1) * 2) INT","the unused parts of o":"","the maxParallelism of o":"24"}}"#;

    fn admit(filter: &str, key: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO o SELECT SUM((n + 1) * 2) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '5' MINUTE)) \
             WHERE {filter} GROUP BY window_start, window_end, {key}"
        );
        let schema = "k STRING, n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts";
        let spec = json!({
            "kafka": {"bootstrapServers": "kafka:9092"},
            "sources": [{"name": "t", "kafka": {"topic": "in"}, "format": "json", "schema": schema}],
            "sinks": [{"name": "o", "kafka": {"topic": "out"}, "format": "json"}],
            "sql": sql,
        });
        let job = Job::new(&weir_api::StreamJob::new("a", serde_json::from_value(spec).unwrap())).unwrap();
        Claim::current([STORED.as_bytes()])?.unwrap().admit(&job)
    }

    #[test]
    fn a_stored_claim_admits_another_filter_and_no_other_key() {
        assert_eq!(admit("n > 0", "UPPER(k)"), Ok(()));
        assert_eq!(admit("n > 1", "upper(k)"), Ok(()));
        assert!(matches!(admit("n > 0", "LOWER(k)"), Err(Error::Misfit(why)) if why.contains("the keys of o")));
    }
}
