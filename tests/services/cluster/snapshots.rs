//! A pod with more state than its memory's budget, and an S3 server that it reaches through a Secret.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_tests::cluster::{NODE, StreamJob, apply};
use weir_tests::orders::{Shop, Totals};
use weir_tests::s3::S3;

use crate::stateful::{PARTITIONS, Stateful};

#[test]
fn a_killed_pod_comes_back_from_s3_and_an_outage_shows() -> Result<()> {
    let s3 = S3::on(NODE)?;
    let mut run = Stateful::<Totals>::new("s3", Shop::large(), Some(&s3))?;
    let name = json!({"name": run.job.name});
    apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": name, "stringData": s3.variables}))?;
    run.job.spec()["state"]["secretRef"] = name;
    run.job.spec()["resources"] = json!({"limits": {"memory": "256Mi"}});
    let applied = StreamJob::apply(&run.job.manifest)?;
    let pod = applied.await_running(1)?.remove(0);
    run.round_trip(20_000)?;
    run.send_until_trimmed()?;
    applied.await_condition("SnapshotsHealthy", "True")?;
    run.job.send_during(2_000, PARTITIONS, || pod.signal("SIGKILL"))?;
    run.round_trip(2_000)?;

    s3.stop()?;
    run.round_trip(2_000)?;
    let message = applied.await_condition("SnapshotsHealthy", "False")?;
    ensure!(message.contains("does not answer"), "the condition says: {message}");
    applied.await_state("Running", "Running")?;
    s3.restart()?;
    applied.await_condition("SnapshotsHealthy", "True")?;

    // Only the signal has ended it, and never its limit.
    let status = pod.refreshed()?.container_status().clone();
    ensure!(status["restartCount"] == 1 && status["lastState"]["terminated"]["reason"] == "Error", "{status}");
    run.round_trip(2_000)?;
    run.expect_no_repeats()
}
