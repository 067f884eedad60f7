//! Jobs and pods for the tables in the tests. Pods are made from the real pod template.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use weir_api::{Problem, Reason, Report};

use crate::build::build;
use crate::decide::{Plan, decide};
use crate::fetch::{Seen, Stored, Worker};

pub fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// Seconds after the moment at which [`seen`] looks.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_700_000_000 + seconds).unwrap()
}

pub fn seen(workers: Vec<Worker>) -> Seen {
    Seen { now: at(0), workers, ..Seen::default() }
}

/// A good job, with `fields` put into its spec.
pub fn job(fields: Value) -> Stored {
    let mut spec = json!({
        "kafka": {"bootstrapServers": "kafka:9092"},
        "sources": [{"name": "clicks", "kafka": {"topic": "clicks"}, "format": "json", "schema": "id BIGINT"}],
        "sql": "INSERT INTO out SELECT id FROM clicks",
        "sinks": [{"name": "out", "kafka": {"topic": "out"}, "format": "json"}],
    });
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    from(json!({"metadata": {"name": "counts", "namespace": "shop", "uid": "uid-1"}, "spec": spec}))
}

/// The first plan for [`job`], under the default image `weir:1`.
pub fn plan(fields: Value) -> Plan {
    decide(&job(fields), &seen(vec![]), "weir:1").unwrap()
}

fn template(plan: &Plan) -> Value {
    json!(build(plan).deployment.spec.unwrap().template)
}

pub fn replica_set(plan: &Plan, replicas: i32) -> ReplicaSet {
    from(json!({"spec": {"replicas": replicas, "selector": {}, "template": template(plan)}}))
}

pub fn refused_replica_set(plan: &Plan) -> ReplicaSet {
    let message = "pods \"counts-5d9-x7k2p\" is forbidden: exceeded quota: small";
    let failure = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message});
    ReplicaSet { status: Some(from(json!({"replicas": 0, "conditions": [failure]}))), ..replica_set(plan, 1) }
}

/// A pod that does not answer.
pub fn with_status(plan: &Plan, status: Value) -> Worker {
    let mut pod = template(plan);
    pod["status"] = status;
    Worker { pod: from(pod), report: Err("refused".into()) }
}

pub fn in_state(plan: &Plan, state: &Value, last_state: &Value) -> Worker {
    with_status(plan, json!({"containerStatuses": [{"name": "weir", "state": state, "lastState": last_state}]}))
}

pub fn starting(plan: &Plan) -> Worker {
    with_status(plan, json!({"conditions": [{"type": "Ready", "status": "False"}]}))
}

pub fn unpullable(plan: &Plan) -> Worker {
    in_state(plan, &json!({"waiting": {"reason": "ErrImagePull"}}), &Value::Null)
}

pub fn running(plan: &Plan) -> Worker {
    let report = Ok(Report { running: true, ..Report::default() });
    Worker { report, ..with_status(plan, json!({"conditions": [{"type": "Ready", "status": "True"}]})) }
}

pub fn stopping(plan: &Plan) -> Worker {
    let mut worker = running(plan);
    worker.pod.metadata.deletion_timestamp = Some(Time(at(20)));
    worker
}

pub fn troubled(plan: &Plan, reason: Reason, message: &str) -> Worker {
    let problem = Some(Problem { reason, message: message.into() });
    Worker { report: Ok(Report { problem, ..Report::default() }), ..starting(plan) }
}
