//! Chooses what a job's pods should run, and what is no longer needed. Pure.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use weir_api::StreamJob;

use crate::build::{IMAGE_ANNOTATION, MANIFEST_ANNOTATION, Manifest};
use crate::diagnose::{self, Trouble};
use crate::fetch::{Seen, Stored};

#[derive(Debug)]
pub struct Plan {
    pub job: StreamJob,
    pub manifest: Manifest,
    pub image: String,
    /// Whether the manifest's ConfigMap exists. It is immutable, so it is written once.
    pub manifest_exists: bool,
    /// The ConfigMaps that no pod reads, or will.
    pub superseded: Vec<String>,
    /// Whether the Deployment must stay as it is for a few more seconds.
    pub postponed: bool,
}

impl Plan {
    pub fn revision(&self) -> Revision<'_> {
        Revision { manifest: &self.manifest.name, image: &self.image }
    }

    pub fn replicas(&self) -> usize {
        if self.job.spec.suspend { 0 } else { self.job.spec.replicas as usize }
    }
}

/// What a pod runs. It is read from annotations, because an admission webhook may rewrite a pod's image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Revision<'a> {
    pub manifest: &'a str,
    pub image: &'a str,
}

impl<'a> Revision<'a> {
    fn of(pod: &'a ObjectMeta) -> Option<Self> {
        let annotations = pod.annotations.as_ref()?;
        Some(Self { manifest: annotations.get(MANIFEST_ANNOTATION)?, image: annotations.get(IMAGE_ANNOTATION)? })
    }

    pub fn of_pod(pod: &'a Pod) -> Option<Self> {
        Self::of(&pod.metadata)
    }

    pub fn of_replica_set(set: &'a ReplicaSet) -> Option<Self> {
        Self::of(set.spec.as_ref()?.template.as_ref()?.metadata.as_ref()?)
    }

    fn of_deployment(deployment: &'a Deployment) -> Option<Self> {
        Self::of(deployment.spec.as_ref()?.template.metadata.as_ref()?)
    }
}

/// An error leaves whatever runs as it is.
pub fn decide(stored: &Stored, seen: &Seen, default_image: &str) -> Result<Plan, Trouble> {
    let job = stored.parse().map_err(|message| Trouble::new("InvalidSpec", message))?;
    check_store(&job)?;
    if let Some(deployment) = &seen.deployment {
        check_owner(&job, deployment)?;
    }
    let manifest = Manifest::of(&job);
    let image = job.spec.image.as_deref().or_else(|| kept_image(&manifest, seen)).unwrap_or(default_image).to_owned();
    let manifest_exists = seen.manifests.contains(&manifest.name);
    let superseded = superseded(&manifest, seen);
    let postponed = would_stop_a_good_pod(Revision { manifest: &manifest.name, image: &image }, seen);
    Ok(Plan { job, manifest, image, manifest_exists, superseded, postponed })
}

/// When one rollout follows an unfinished one, Kubernetes makes room by removing unavailable pods, those of the
/// oldest spec first. A good pod counts as unavailable until it has been ready for `minReadySeconds`.
fn would_stop_a_good_pod(wanted: Revision, seen: &Seen) -> bool {
    let deployed = seen.deployment.as_ref().and_then(Revision::of_deployment);
    let earlier = seen.replica_sets.iter().filter(|set| Revision::of_replica_set(set) != deployed);
    let mut statuses = earlier.filter_map(|set| set.status.as_ref());
    deployed != Some(wanted)
        && statuses.any(|status| status.ready_replicas.unwrap_or(0) > status.available_replicas.unwrap_or(0))
}

fn check_store(job: &StreamJob) -> Result<(), Trouble> {
    if !job.spec.state.url.as_ref().is_some_and(|url| url.starts_with("file:")) {
        return Ok(());
    }
    let message = "spec.state.url: pods share no folder, so a file:// snapshot would go with its pod; \
        use s3://, gs://, az:// or hdfs://, or leave it out to keep snapshots in Kafka";
    Err(Trouble::new("InvalidSpec", message))
}

/// A forced apply would take over any Deployment of the job's name.
fn check_owner(job: &StreamJob, deployment: &Deployment) -> Result<(), Trouble> {
    let name = job.name_any();
    let message = match deployment.owner_references().iter().find(|owner| owner.controller == Some(true)) {
        Some(owner) if Some(&owner.uid) == job.metadata.uid.as_ref() => return Ok(()),
        Some(owner) if owner.kind == StreamJob::kind(&()) => {
            format!("The Deployment of an earlier job named {name} has yet to be deleted.")
        }
        _ => format!("A Deployment named {name} exists and is not this job's; delete it, or rename the job."),
    };
    Err(Trouble::new("NameInUse", message))
}

/// A new default image waits for a change that replaces the pods anyway, so that upgrading the chart restarts
/// no job. An image that cannot be pulled is not worth keeping: correcting the chart must reach its jobs.
fn kept_image<'a>(manifest: &Manifest, seen: &'a Seen) -> Option<&'a str> {
    let deployed = Revision::of_deployment(seen.deployment.as_ref()?)?;
    let workers = || seen.workers.iter().filter(|worker| Revision::of_pod(&worker.pod) == Some(deployed));
    let unusable =
        workers().any(|worker| diagnose::pull_failure(&worker.pod).is_some()) && !workers().any(|worker| worker.runs());
    (deployed.manifest == manifest.name && !unusable).then_some(deployed.image)
}

fn superseded(manifest: &Manifest, seen: &Seen) -> Vec<String> {
    // A ReplicaSet that wants pods needs its manifest even at a moment when it has none.
    let wanting = seen.replica_sets.iter().filter(|set| set.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0)));
    let needed: Vec<&str> = (seen.deployment.iter().filter_map(Revision::of_deployment))
        .chain(wanting.filter_map(Revision::of_replica_set))
        .chain(seen.workers.iter().filter_map(|worker| Revision::of_pod(&worker.pod)))
        .map(|revision| revision.manifest)
        .chain([manifest.name.as_str()])
        .collect();
    seen.manifests.iter().filter(|name| !needed.contains(&name.as_str())).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::build::build;
    use crate::fixtures::{from, job, plan, replica_set, running, seen, stopping, unpullable};

    #[test]
    fn a_new_default_image_reaches_only_pods_that_are_replaced_anyway() {
        let (unnamed, named) = (plan(json!({})), plan(json!({"image": "own:1"})));
        for (deployed, workers, spec, image) in [
            (None, vec![], json!({}), "weir:2"),
            (Some(&unnamed), vec![running(&unnamed)], json!({}), "weir:1"),
            (Some(&unnamed), vec![running(&unnamed)], json!({"replicas": 3}), "weir:1"),
            (Some(&unnamed), vec![], json!({"suspend": true}), "weir:1"),
            (Some(&unnamed), vec![running(&unnamed)], json!({"sql": "other"}), "weir:2"),
            (Some(&unnamed), vec![running(&unnamed)], json!({"image": "own:1"}), "own:1"),
            (Some(&named), vec![running(&named)], json!({}), "weir:2"),
            (Some(&named), vec![unpullable(&named)], json!({"image": "own:1"}), "own:1"),
            (Some(&unnamed), vec![unpullable(&unnamed)], json!({}), "weir:2"),
            (Some(&unnamed), vec![unpullable(&unnamed), running(&unnamed)], json!({}), "weir:1"),
        ] {
            let seen = Seen { deployment: deployed.map(|plan| build(plan).deployment), ..seen(workers) };
            assert_eq!(decide(&job(spec.clone()), &seen, "weir:2").unwrap().image, image, "{spec}");
        }
    }

    #[test]
    fn a_manifest_goes_once_no_pod_can_need_it() {
        let plans = ["wanted", "deployed", "podless", "stopping", "unused"].map(|sql| plan(json!({"sql": sql})));
        let [_, deployed, podless, ending, unused] = &plans;
        let seen = Seen {
            deployment: Some(build(deployed).deployment),
            replica_sets: vec![replica_set(podless, 1), replica_set(ending, 0), replica_set(unused, 0)],
            manifests: plans.iter().map(|plan| plan.manifest.name.clone()).collect(),
            ..seen(vec![stopping(ending)])
        };
        let decided = decide(&job(json!({"sql": "wanted"})), &seen, "weir:1").unwrap();
        assert_eq!(decided.superseded, [unused.manifest.name.as_str()]);
        assert!(decided.manifest_exists);
        assert!(!decide(&job(json!({"sql": "new"})), &seen, "weir:1").unwrap().manifest_exists);
    }

    #[test]
    fn a_second_change_waits_until_the_good_pods_count_as_available() {
        for (deployed, wanted, available, postponed) in
            [("bad", "worse", 1, true), ("bad", "worse", 2, false), ("bad", "bad", 1, false), ("good", "bad", 1, false)]
        {
            let status = Some(from(json!({"replicas": 2, "readyReplicas": 2, "availableReplicas": available})));
            let seen = Seen {
                deployment: Some(build(&plan(json!({"sql": deployed}))).deployment),
                replica_sets: vec![ReplicaSet { status, ..replica_set(&plan(json!({"sql": "good"})), 2) }],
                ..seen(vec![])
            };
            let decided = decide(&job(json!({"sql": wanted})), &seen, "weir:1").unwrap();
            assert_eq!(decided.postponed, postponed, "{deployed} to {wanted} with {available}");
        }
    }

    #[test]
    fn another_s_deployment_is_left_alone() {
        let owner =
            |kind| json!([{"apiVersion": "v1", "kind": kind, "name": "counts", "uid": "x", "controller": true}]);
        for (owners, words) in
            [(json!([]), "not this job's"), (owner("Other"), "not this job's"), (owner("StreamJob"), "an earlier job")]
        {
            let seen =
                Seen { deployment: Some(from(json!({"metadata": {"ownerReferences": owners}}))), ..seen(vec![]) };
            let trouble = decide(&job(json!({})), &seen, "weir:1").unwrap_err();
            assert!(trouble.reason == "NameInUse" && trouble.message.contains(words), "{trouble:?}");
        }
    }

    #[test]
    fn snapshots_in_a_pod_s_own_files_are_refused() {
        let trouble = decide(&job(json!({"state": {"url": "file:///state"}})), &seen(vec![]), "weir:1").unwrap_err();
        assert!(trouble.reason == "InvalidSpec" && trouble.message.starts_with("spec.state.url: "), "{trouble:?}");
    }

    #[test]
    fn a_spec_stored_under_looser_rules_is_refused() {
        let trouble = decide(&job(json!({"replicas": 4_000_000_000_u32})), &seen(vec![]), "weir:1").unwrap_err();
        assert!(trouble.reason == "InvalidSpec" && trouble.message.starts_with("spec.replicas: "), "{trouble:?}");
    }
}
