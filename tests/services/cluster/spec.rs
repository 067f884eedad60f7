//! What the fields of a `StreamJob` do to its pods, and what the API server refuses.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weir_tests::cluster::{self, StreamJob, apply, ctr};
use weir_tests::events::Clicks;
use weir_tests::job::Job;
use weir_tests::kafka::Kafka;
use weir_tests::process::output;
use weir_tests::repository;
use weir_tests::wait::until;

/// Too few events to fill a window, so the final rows show that its state survived every step of a test.
const SOME: usize = 500;

#[test]
fn the_demo_gives_the_example_s_results() -> Result<()> {
    output(&mut cluster::command(repository("examples/behaviour-counts/run.sh"))?)?;
    cluster::kubectl(&["delete", "streamjob", "behaviour-counts"]).map(drop)
}

#[test]
fn replicas_and_suspend_add_and_remove_pods() -> Result<()> {
    let mut job = Job::<Clicks>::new("replicas", 6)?;
    let applied = StreamJob::apply(&job.manifest)?;
    let first = applied.await_running(1)?.remove(0);
    job.send(SOME, 0..6)?;

    job.spec()["replicas"] = json!(3);
    apply(&job.manifest)?;
    for pod in applied.await_running(3)? {
        pod.endpoint()?.await_metric("weir_tasks{stage=\"source.", 2)?;
    }
    first.expect_undisturbed()?;
    job.send(SOME, 0..6)?;

    job.spec()["replicas"] = json!(2);
    apply(&job.manifest)?;
    applied.await_running(2)?;
    job.send(SOME, 0..6)?;

    job.spec()["suspend"] = json!(true);
    apply(&job.manifest)?;
    applied.await_state("Suspended", "Suspended")?;
    // A pod that has exited stays listed until the kubelet has cleaned up after it.
    for pod in applied.pods()? {
        assert_eq!(pod.0["status"]["phase"], "Succeeded", "{} of a suspended job", pod.name());
    }
    until(|| {
        ensure!(applied.pods()?.is_empty(), "a suspended job has pods");
        Ok(())
    })?;
    job.send(SOME, 0..6)?;

    job.spec()["suspend"] = json!(false);
    apply(&job.manifest)?;
    applied.await_running(2)?;
    job.round_trip(SOME, 0..6)
}

#[test]
fn a_new_image_and_resources_roll_out() -> Result<()> {
    let mut job = Job::<Clicks>::new("rollout", 2)?;
    let applied = StreamJob::apply(&job.manifest)?;
    let old = applied.await_running(1)?.remove(0);
    job.send(SOME, 0..2)?;

    let image = format!("localhost/{}:1", job.name);
    ctr(&["images", "tag", old.container()["image"].as_str().context("the pod has no image")?, &image])?;
    let resources = json!({"requests": {"cpu": "50m", "memory": "96Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}});
    job.spec()["image"] = json!(image);
    job.spec()["resources"] = resources.clone();
    apply(&job.manifest)?;
    let new = applied.await_running(1)?.remove(0);
    assert_eq!((&new.container()["image"], &new.container()["resources"]), (&json!(image), &resources));
    job.round_trip(SOME, 0..2)?;
    new.expect_undisturbed()
}

#[test]
fn a_deleted_job_takes_its_objects_along_and_carries_on_when_applied_again() -> Result<()> {
    let mut job = Job::<Clicks>::new("owner", 2)?;
    let applied = StreamJob::apply(&job.manifest)?;
    let pod = applied.await_running(1)?.remove(0);
    job.round_trip(5_000, 0..2)?;
    job.send(SOME, 0..2)?;
    pod.endpoint()?.await_records_in(job.sent)?;

    let uid = applied.object()?["metadata"]["uid"].take();
    let parts = applied.parts("deployments,configmaps")?;
    assert_eq!(parts.len(), 2);
    for part in parts {
        let owner = &part["metadata"]["ownerReferences"][0];
        ensure!(owner["uid"] == uid && owner["controller"] == true, "the {} is owned by {owner}", part["kind"]);
    }
    applied.delete()?;
    until(|| {
        let left = applied.parts("deployments,configmaps,replicasets,pods")?;
        ensure!(left.is_empty(), "{} objects are left", left.len());
        Ok(())
    })?;

    apply(&job.manifest)?;
    job.round_trip(SOME, 0..2)
}

#[test]
fn the_api_server_refuses_a_wrong_spec_and_says_what_to_write() -> Result<()> {
    let mut job = Job::<Clicks>::without_topics(Kafka::shared()?, "refused")?;
    job.spec()["suspend"] = json!(true);
    let stray_skip = json!({"skip": [{"source": "other", "partition": 0, "offset": 0}]});
    for (parent, field, value, words) in [
        ("/spec", "sql", json!(" "), "INSERT INTO"),
        ("/spec", "maxParallelism", json!(0), "spec.maxParallelism"),
        ("/spec", "replica", json!(2), "unknown field"),
        ("/spec", "deadLetters", json!({"topic": job.source}), "a topic that the job does not read"),
        ("/spec", "deadLetters", stray_skip, "one of spec.sources"),
        ("/spec/sinks/0", "name", json!("clicks"), "a name of its own"),
        ("/spec/sources/0", "idleTimeout", json!("10ms"), "at least 1s"),
        ("/spec/sources/0/kafka", "topic", json!("a,b"), "one Kafka topic"),
        ("/metadata", "name", json!("a.b"), "lower-case letters"),
    ] {
        let mut manifest = job.manifest.clone();
        manifest.pointer_mut(parent).context(parent)?[field] = value;
        let refusal = apply(&manifest).err().with_context(|| format!("a wrong {parent}/{field} was accepted"))?;
        ensure!(refusal.to_string().contains(words), "the refusal lacks {words:?}: {refusal}");
    }
    // Each refusal was for its one change.
    StreamJob::apply(&job.manifest).map(drop)
}
