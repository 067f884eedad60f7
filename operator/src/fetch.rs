//! Reads a job, and what exists of it in the cluster.

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::Value;
use weir_api::{Report, StreamJob, StreamJobSpec, StreamJobStatus};

use crate::build::UID_LABEL;
use crate::scrape::Scraper;

const CONCURRENT_SCRAPES: usize = 64;

/// A `StreamJob` as it is stored, which another release may have written. Any object deserialises as
/// this, so that one that does not fit the types fails alone, and can be told so in its status.
#[derive(Resource, Clone, Debug, Deserialize)]
#[resource(inherit = StreamJob)]
pub struct Stored {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: Value,
}

impl Stored {
    pub fn parse(&self) -> Result<StreamJob, String> {
        let spec = StreamJobSpec::deserialize(&self.spec)
            .map_err(|error| format!("spec: {error}; correct it, or upgrade the operator to the CRD's release"))?;
        let job = StreamJob { metadata: self.metadata.clone(), spec, status: None };
        job.validate()?;
        Ok(job)
    }

    /// A status that cannot be read is as good as none, since the next report replaces it.
    pub fn status(&self) -> StreamJobStatus {
        StreamJobStatus::deserialize(&self.status).unwrap_or_default()
    }
}

/// What exists of a job.
#[derive(Default)]
pub struct Seen {
    pub now: Timestamp,
    /// The Deployment that has the job's name, whoever owns it.
    pub deployment: Option<Deployment>,
    pub replica_sets: Vec<ReplicaSet>,
    /// The names of the job's ConfigMaps.
    pub manifests: Vec<String>,
    /// The pods whose process has not ended for good, by name.
    pub workers: Vec<Worker>,
}

pub struct Worker {
    pub pod: Pod,
    /// What the pod says of itself, or why that could not be read.
    pub report: Result<Report, String>,
}

impl Worker {
    pub fn is_stopping(&self) -> bool {
        self.pod.metadata.deletion_timestamp.is_some()
    }

    /// The kubelet's verdict lags the pod's own, but stands alone where the operator cannot reach the pod.
    pub fn runs(&self) -> bool {
        let mut conditions = self.pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        !self.is_stopping()
            && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
            && self.report.as_ref().map_or(true, |report| report.running)
    }
}

/// Reads from the API server and not from a cache, because a manifest is deleted on this evidence.
pub async fn fetch(client: &Client, scraper: &Scraper, job: &Stored) -> kube::Result<Seen> {
    let (name, namespace) = (job.name_any(), job.namespace().unwrap_or_default());
    // By uid, since the pods of a deleted job of the same name may still be stopping.
    let own = ListParams::default().labels(&format!("{UID_LABEL}={}", job.uid().unwrap_or_default()));
    let deployments = Api::<Deployment>::namespaced(client.clone(), &namespace);
    let replica_sets = Api::<ReplicaSet>::namespaced(client.clone(), &namespace);
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
    let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
    let (deployment, replica_sets, manifests, mut pods) = tokio::try_join!(
        deployments.get_opt(&name),
        replica_sets.list(&own),
        config_maps.list_metadata(&own),
        pods.list(&own),
    )?;

    let now = Timestamp::now();
    pods.items.retain(|pod| !has_ended(pod, now));
    pods.items.sort_by_key(Pod::name_any);
    let scrapes = stream::iter(pods).map(|pod| async { Worker { report: scraper.report_of(&pod).await, pod } });
    Ok(Seen {
        now,
        deployment,
        replica_sets: replica_sets.items,
        manifests: manifests.iter().map(ResourceExt::name_any).collect(),
        workers: scrapes.buffered(CONCURRENT_SCRAPES).collect().await,
    })
}

/// An evicted pod, or one on a lost node, stays listed. `deletionTimestamp` is the end of the grace period.
fn has_ended(pod: &Pod, now: Timestamp) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
        || pod.metadata.deletion_timestamp.as_ref().is_some_and(|deadline| deadline.0 < now)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{at, from};

    #[test]
    fn a_pod_has_ended_once_it_has_failed_or_outstayed_its_grace() {
        for (pod, ended) in [
            (json!({"status": {"phase": "Pending"}}), false),
            (json!({"status": {"phase": "Failed"}}), true),
            (json!({"metadata": {"deletionTimestamp": at(1)}, "status": {"phase": "Running"}}), false),
            (json!({"metadata": {"deletionTimestamp": at(-1)}, "status": {"phase": "Running"}}), true),
        ] {
            assert_eq!(has_ended(&from(pod.clone()), at(0)), ended, "{pod}");
        }
    }

    #[test]
    fn an_object_of_any_shape_is_read_and_then_refused() {
        let job: Stored = from(json!({"metadata": {"name": "a"}, "spec": {"sql": 7}, "status": {"state": "Novel"}}));
        assert!(job.parse().unwrap_err().starts_with("spec: invalid type: integer `7`"));
        assert_eq!(job.status(), StreamJobStatus::default());
    }
}
