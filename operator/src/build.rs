//! Turns a plan into a ConfigMap and a Deployment. Pure.
//!
//! Whatever changes the pod template replaces every job's pods, at the operator's next upgrade.

use std::sync::LazyLock;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{CustomResourceExt, Resource, ResourceExt};
use serde_json::{Value, from_value, json};
use weir_api::{PORT, StreamJob};
use xxhash_rust::xxh3::xxh3_64;

use crate::decide::Plan;

/// The operator's name as a field manager, as the source of Events and in labels.
pub const OPERATOR: &str = "weir-operator";
pub const CONTAINER: &str = "weir";
pub const JOB_LABEL: &str = "weir.dev/job";
pub const UID_LABEL: &str = "weir.dev/job-uid";
pub const MANIFEST_ANNOTATION: &str = "weir.dev/manifest";
pub const IMAGE_ANNOTATION: &str = "weir.dev/image";

const FOLDER: &str = "/etc/weir";
const FILE: &str = "job.yaml";
const STATE_FOLDER: &str = "/var/lib/weir";
const USER: u32 = 65532;

/// The file that a pod reads. It is named after its content and never changes, so a pod that restarts in
/// mid-rollout reads what it read before.
#[derive(Debug)]
pub struct Manifest {
    pub name: String,
    text: String,
}

impl Manifest {
    /// Leaves out `replicas` and `suspend`, which must restart no pod, and every field that has its default.
    /// A field that a later CRD adds then changes no existing manifest, and reaches no image that predates it.
    pub fn of(job: &StreamJob) -> Self {
        static SCHEMA: LazyLock<Value> = LazyLock::new(|| json!(StreamJob::crd().spec.versions[0].schema));
        let mut spec = json!(job.spec);
        drop_defaults(&mut spec, &SCHEMA["openAPIV3Schema"]["properties"]["spec"]);
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|name, _| name != "replicas" && name != "suspend");
        }
        let mut manifest = json!({
            "apiVersion": StreamJob::api_version(&()),
            "kind": StreamJob::kind(&()),
            "metadata": {"name": job.metadata.name, "namespace": job.metadata.namespace, "uid": job.metadata.uid},
            "spec": spec,
        });
        // Any crate in the build can switch on serde_json's `preserve_order`, and the name must not depend on that.
        manifest.sort_all_objects();
        let text = escape_for_yaml(&format!("{manifest:#}\n"));
        Self { name: format!("{}-{:016x}", job.name_any(), xxh3_64(text.as_bytes())), text }
    }
}

/// JSON has one spelling from release to release, and is YAML but for a few characters that YAML wants escaped.
fn escape_for_yaml(json: &str) -> String {
    let mut yaml = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                yaml += &format!("\\u{:04x}", u32::from(c));
            }
            _ => yaml.push(c),
        }
    }
    yaml
}

fn drop_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let schema = &schema["properties"][name];
            let is_default = *field == schema["default"];
            drop_defaults(field, schema);
            !is_default
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| drop_defaults(item, &schema["items"])),
        _ => {}
    }
}

pub struct Objects {
    pub manifest: ConfigMap,
    pub deployment: Deployment,
}

pub fn build(plan: &Plan) -> Objects {
    let job = &plan.job;
    let labels = json!({
        JOB_LABEL: job.metadata.name,
        UID_LABEL: job.metadata.uid,
        "app.kubernetes.io/name": "weir",
        "app.kubernetes.io/instance": job.metadata.name,
        "app.kubernetes.io/component": "job",
        "app.kubernetes.io/managed-by": OPERATOR,
    });
    // Blocking makes a foreground deletion of the job wait for its pods.
    let owner = job.controller_owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: Some(true), ..owner });
    let owners = owner.as_slice();
    let namespace = job.namespace();
    let metadata =
        |name: &str| json!({"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owners});
    let manifest =
        json!({"metadata": metadata(&plan.manifest.name), "immutable": true, "data": {FILE: plan.manifest.text}});
    let annotations = json!({
        MANIFEST_ANNOTATION: plan.manifest.name,
        IMAGE_ANNOTATION: plan.image,
        "prometheus.io/scrape": "true",
        "prometheus.io/port": PORT.to_string(),
        "prometheus.io/path": "/metrics",
    });
    let deployment = json!({
        "metadata": metadata(&job.name_any()),
        "spec": {
            "replicas": plan.replicas(),
            "selector": {"matchLabels": {JOB_LABEL: job.metadata.name, UID_LABEL: job.metadata.uid}},
            // An old pod stops only for a new one that has run for a while, long enough to have met real records.
            // Kubernetes scales a stuck rollout in proportion, so only a full surge keeps the old pods at `replicas`.
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "100%"}},
            "minReadySeconds": 10,
            // An emptied ReplicaSet's manifest is deleted, so there is nothing to roll back to.
            "revisionHistoryLimit": 0,
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod(plan)},
        },
    });
    Objects {
        manifest: from_value(manifest).expect("the literal is a ConfigMap"),
        deployment: from_value(deployment).expect("the literal is a Deployment"),
    }
}

/// No text of the job's is in `args` or `env`, where the kubelet would expand `$(NAME)`.
fn pod(plan: &Plan) -> Value {
    let resources = match &plan.job.spec.resources {
        Some(resources) => json!(resources),
        None => json!({"requests": {"cpu": "100m", "memory": "128Mi"}}),
    };
    let probe = |path: &str, period: u32, failures: u32| {
        let request = json!({"path": path, "port": "http"});
        json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures})
    };
    let secrets = plan.job.spec.state.secret_ref.as_ref().map(|secret| json!([{"secretRef": {"name": secret.name}}]));
    let container = json!({
        "name": CONTAINER,
        "image": plan.image,
        "imagePullPolicy": "IfNotPresent",
        "args": ["run", format!("{FOLDER}/{FILE}"), "--listen", format!("0.0.0.0:{PORT}"), "--stay-up"],
        "env": environment(&resources),
        "envFrom": secrets,
        "ports": [{"name": "http", "containerPort": PORT, "protocol": "TCP"}],
        "readinessProbe": probe("/readyz", 2, 3),
        // Kafka gives a hung pod's work to the others, so a restart is not urgent, and a needless one costs a replay.
        "livenessProbe": probe("/healthz", 10, 9),
        "resources": resources,
        "volumeMounts": [
            {"name": "manifest", "mountPath": FOLDER, "readOnly": true},
            {"name": "state", "mountPath": STATE_FOLDER},
        ],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    json!({
        "containers": [container],
        "volumes": [{"name": "manifest", "configMap": {"name": plan.manifest.name}}, {"name": "state", "emptyDir": {}}],
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        // A worker stops within 25 seconds.
        "terminationGracePeriodSeconds": 30,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    })
}

fn environment(resources: &Value) -> Vec<Value> {
    let mut variables = vec![
        json!({"name": "WEIR_WORKER_ID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        json!({"name": "WEIR_STATE_DIR", "value": STATE_FOLDER}),
    ];
    // With no limit, the downward API would give the memory of the whole node.
    if !resources["limits"]["memory"].is_null() {
        let limit = json!({"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}});
        variables.push(json!({"name": "WEIR_MEMORY", "valueFrom": limit}));
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{job, plan};

    fn deployment(spec: &Value) -> Value {
        json!(build(&plan(spec.clone())).deployment)
    }

    #[test]
    fn only_a_change_to_what_a_pod_runs_replaces_it() {
        let template = deployment(&json!({}))["spec"]["template"].take();
        for (spec, replicas, replaced) in [
            (json!({"replicas": 3}), 3, false),
            (json!({"replicas": 3, "suspend": true}), 0, false),
            (json!({"timeZone": "UTC", "deadLetters": {"onError": "route"}}), 1, false),
            (json!({"timeZone": "Asia/Tokyo"}), 1, true),
            (json!({"sql": "other"}), 1, true),
            (json!({"image": "own:1"}), 1, true),
            (json!({"resources": {"limits": {"cpu": 2}}}), 1, true),
        ] {
            let built = &deployment(&spec)["spec"];
            assert_eq!((&built["replicas"], built["template"] != template), (&json!(replicas), replaced), "{spec}");
        }
    }

    #[test]
    fn the_pod_reads_the_job_as_it_was_written() {
        let spec = json!({
            "sql": "SELECT '$(HOME) {{x}} \\ \" é 😀 \0\u{7f}\u{85}\u{2028} \u{feff}\u{ffff}'\n\t-- end\n",
            "kafka": {"bootstrapServers": "kafka:9092", "internalTopics": {"create": false}},
            "deadLetters": {"skip": [{"source": "clicks", "partition": 0, "offset": i64::MAX}]},
            "maxParallelism": 1,
        });
        let objects = build(&plan(spec.clone()));
        let read: StreamJob = serde_saphyr::from_str(&objects.manifest.data.as_ref().unwrap()[FILE]).unwrap();
        let written = job(spec).parse().unwrap();
        assert_eq!(read.spec, written.spec);
        assert_eq!(
            (read.name_any(), read.namespace(), read.uid()),
            ("counts".into(), written.namespace(), written.uid())
        );
        let volume = &json!(objects.deployment)["spec"]["template"]["spec"]["volumes"][0];
        assert_eq!(volume["configMap"]["name"], objects.manifest.name_any());
    }

    /// A release that fails this would restart every job in the cluster.
    #[test]
    fn a_manifest_s_name_is_the_same_in_every_release() {
        assert_eq!(plan(json!({})).manifest.name, "counts-1c229f621b4eb208");
    }

    #[test]
    fn given_resources_replace_the_defaults() {
        // Were they merged, a limit below the default request would make the pod invalid.
        let resources = json!({"limits": {"memory": "64Mi"}});
        let built = deployment(&json!({"resources": resources}));
        assert_eq!(built["spec"]["template"]["spec"]["containers"][0]["resources"], resources);
    }

    fn container(spec: Value) -> Value {
        deployment(&spec)["spec"]["template"]["spec"]["containers"][0].take()
    }

    fn variable(container: &Value, name: &str) -> Option<Value> {
        container["env"].as_array().unwrap().iter().find(|variable| variable["name"] == name).cloned()
    }

    #[test]
    fn a_worker_hears_of_its_memory_only_when_it_has_a_limit() {
        let memory = |resources| variable(&container(json!({"resources": resources})), "WEIR_MEMORY");
        assert_eq!(memory(json!({"requests": {"memory": "1Gi"}, "limits": {"cpu": 1}})), None);
        let limited = memory(json!({"limits": {"memory": "512Mi"}})).unwrap();
        assert_eq!(limited["valueFrom"]["resourceFieldRef"], json!({"resource": "limits.memory", "divisor": "1"}));
    }

    #[test]
    fn state_has_a_writable_folder_and_its_store_s_secret() {
        let plain = container(json!({}));
        let folder = variable(&plain, "WEIR_STATE_DIR").unwrap()["value"].take();
        assert_eq!(plain["volumeMounts"][1], json!({"name": "state", "mountPath": folder}));
        assert_eq!(plain["envFrom"], Value::Null);
        let stored = container(json!({"state": {"url": "s3://bucket", "secretRef": {"name": "keys"}}}));
        assert_eq!(stored["envFrom"], json!([{"secretRef": {"name": "keys"}}]));
    }

    #[test]
    fn both_objects_go_with_the_job() {
        let Objects { manifest, deployment } = build(&plan(json!({})));
        let owner = json!([{
            "apiVersion": "weir.dev/v1alpha1", "kind": "StreamJob", "name": "counts", "uid": "uid-1",
            "controller": true, "blockOwnerDeletion": true,
        }]);
        assert_eq!(json!(manifest.owner_references()), owner);
        assert_eq!(json!(deployment.owner_references()), owner);
    }
}
