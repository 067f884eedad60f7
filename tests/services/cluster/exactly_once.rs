//! Two pods share a million events, and one of them fails while the events arrive.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_tests::cluster::{Pod, StreamJob, apply};
use weir_tests::events::Clicks;
use weir_tests::job::Job;
use weir_tests::wait::until;

const PARTITIONS: i32 = 12;
const ALL_TASKS: (u64, u64) = (PARTITIONS as u64, 24);
const QUARTER: usize = 250_000;

/// A run in four quarters. The first and the last are with two healthy pods, and the test has the two between.
struct Run {
    job: Job<Clicks>,
    applied: StreamJob,
    victim: Pod,
    survivor: Pod,
}

impl Run {
    fn begin(name: &str) -> Result<Self> {
        let mut job = Job::<Clicks>::new(name, PARTITIONS)?;
        job.spec()["replicas"] = json!(2);
        let applied = StreamJob::apply(&job.manifest)?;
        let mut pods = applied.await_running(2)?;
        let (survivor, victim) = (pods.remove(1), pods.remove(0));
        let mut run = Self { job, applied, victim, survivor };
        run.share_a_quarter()?;

        // The victim is a pod that writes results, so the state of open windows is lost with it.
        let written = |pod: &Pod| pod.endpoint()?.metric("weir_records_out_total");
        until(|| {
            if written(&run.victim)? < written(&run.survivor)? {
                std::mem::swap(&mut run.victim, &mut run.survivor);
            }
            ensure!(written(&run.victim)? > 0, "no pod has written a result");
            Ok(())
        })?;
        Ok(run)
    }

    /// Fails unless both pods hold partitions and shards, and both commit some of the quarter.
    fn share_a_quarter(&mut self) -> Result<()> {
        let (one, other) = (self.victim.endpoint()?, self.survivor.endpoint()?);
        until(|| {
            let (a, b) = (one.tasks()?, other.tasks()?);
            let shared = (a.0 + b.0, a.1 + b.1) == ALL_TASKS && ![a.0, a.1, b.0, b.1].contains(&0);
            ensure!(shared, "the pods hold {a:?} and {b:?} partitions and shards");
            Ok(())
        })?;
        let read = || anyhow::Ok((one.metric("weir_records_in_total")?, other.metric("weir_records_in_total")?));
        let before = read()?;
        self.job.send(QUARTER, 0..PARTITIONS)?;
        until(|| {
            let now = read()?;
            ensure!(now.0 > before.0 && now.1 > before.1, "the pods' records went from {before:?} to {now:?}");
            Ok(())
        })
    }

    /// Signals the victim while a quarter of the events arrives.
    fn signal_in_mid_run(&mut self, signal: &str) -> Result<()> {
        self.job.send_during(QUARTER, 0..PARTITIONS, || self.victim.signal(signal))
    }

    fn finish(mut self) -> Result<()> {
        self.share_a_quarter()?;
        assert_eq!(self.job.sent, 1_000_000);
        self.job.close_windows(0..PARTITIONS)?;
        self.job.expect_rows()?;
        self.survivor.expect_undisturbed()?;

        self.job.spec()["suspend"] = json!(true);
        apply(&self.job.manifest)?;
        self.applied.await_state("Suspended", "Suspended")?;
        ensure!(self.job.dead_letters()?.is_empty(), "good records became dead letters");
        self.job.expect_rows()
    }
}

#[test]
fn a_killed_pod_loses_and_repeats_nothing() -> Result<()> {
    let mut run = Run::begin("killed")?;
    run.signal_in_mid_run("SIGKILL")?;
    until(|| {
        let pod = run.victim.refreshed()?;
        let status = pod.container_status();
        let killed = status["restartCount"] == 1 && status["lastState"]["terminated"]["exitCode"] == 128 + 9;
        ensure!(killed, "the pod has not restarted after SIGKILL: {status}");
        Ok(())
    })?;
    // These arrive while the groups take the new process in.
    run.job.send_during(QUARTER, 0..PARTITIONS, || Ok(()))?;
    run.finish()
}

#[test]
fn a_pod_that_thaws_after_its_group_dropped_it_repeats_nothing() -> Result<()> {
    let mut run = Run::begin("frozen")?;
    run.signal_in_mid_run("SIGSTOP")?;
    // The survivor redoes all that the frozen pod had in hand, so whatever that one commits later is a repeat.
    until(|| {
        let tasks = run.survivor.endpoint()?.tasks()?;
        ensure!(tasks == ALL_TASKS, "the survivor holds only {tasks:?} partitions and shards");
        let committed = run.job.kafka.committed(&run.job.own("source.clicks"), &run.job.source)?;
        ensure!(committed == run.job.sent as i64, "{committed} of {} events are committed", run.job.sent);
        Ok(())
    })?;
    run.signal_in_mid_run("SIGCONT")?;
    run.victim.expect_undisturbed()?;
    run.finish()
}
