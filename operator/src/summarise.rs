//! Sums up a job's pods as one state and one sentence. Pure.

use weir_api::JobState;

use crate::decide::{Plan, Revision};
use crate::diagnose::{self, Trouble};
use crate::fetch::{Seen, Worker};

#[derive(Clone, Debug)]
pub struct Summary {
    pub state: JobState,
    /// That of the trouble, if there is any.
    pub reason: Option<&'static str>,
    pub message: String,
    pub pods: usize,
    pub running: usize,
    /// The sum over the pods that answered, and whether all did.
    pub dead_letters: u64,
    pub all_answered: bool,
    pub waiting: Option<String>,
    pub snapshots: Snapshots,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Snapshots {
    /// No pod that runs the job has answered.
    Unknown,
    Healthy,
    Failing(String),
}

/// `applied` is the plan that the cluster now has, or why it has not.
pub fn summarise(applied: Result<&Plan, &Trouble>, seen: &Seen) -> Summary {
    let staying: Vec<&Worker> = seen.workers.iter().filter(|worker| !worker.is_stopping()).collect();
    let running = staying.iter().filter(|worker| worker.runs()).count();
    let (state, reason, message) = match applied {
        Ok(plan) => progress(plan, seen, running),
        Err(trouble) => hindered(trouble, 0, running),
    };
    // A pod that has stopped may still count partitions that a running one has taken over.
    let reports = || {
        staying.iter().filter_map(|worker| worker.report.as_ref().ok()).filter(|report| report.running || running == 0)
    };
    let snapshots = match reports().filter_map(|report| report.snapshot_problem.as_deref()).min() {
        Some(problem) => Snapshots::Failing(format!("Snapshots fail: {}.", problem.trim().trim_end_matches('.'))),
        None if reports().any(|report| report.running) => Snapshots::Healthy,
        None => Snapshots::Unknown,
    };
    Summary {
        state,
        reason,
        message,
        pods: staying.len(),
        running,
        dead_letters: reports().map(|report| report.dead_letters).fold(0, u64::saturating_add),
        all_answered: staying.iter().all(|worker| worker.report.is_ok()),
        waiting: reports().filter_map(|report| report.waiting.clone()).min(),
        snapshots,
    }
}

type Verdict = (JobState, Option<&'static str>, String);

fn progress(plan: &Plan, seen: &Seen, running: usize) -> Verdict {
    if plan.job.spec.suspend {
        return match seen.workers.len() {
            0 => (JobState::Suspended, None, "The job is suspended; set spec.suspend to false to carry on.".into()),
            left => (
                JobState::Suspending,
                None,
                format!("The job is suspended once {} stopped.", pods(left, "has", "have")),
            ),
        };
    }
    let (wanted, revision) = (plan.replicas(), Some(plan.revision()));
    // A pod of an earlier spec may commit until it has ended, so it counts even while it stops.
    let (mut latest, earlier): (Vec<_>, Vec<_>) =
        seen.workers.iter().partition(|worker| Revision::of_pod(&worker.pod) == revision);
    latest.retain(|worker| !worker.is_stopping());
    let ready = latest.iter().filter(|worker| worker.runs()).count();

    if ready < wanted {
        let sets = seen.replica_sets.iter().filter(|set| Revision::of_replica_set(set) == revision);
        let mut troubles = (latest.iter().filter_map(|worker| diagnose::worker(worker, seen.now)))
            .chain(sets.filter_map(diagnose::replica_set));
        if let Some(trouble) = troubles.next() {
            return hindered(&trouble, ready, running - ready);
        }
    }
    let (state, message) = if !earlier.is_empty() {
        let left = pods(earlier.len(), "has", "have");
        (
            JobState::Updating,
            format!("The latest spec runs on {ready} of {wanted} replicas, and {left} an earlier one."),
        )
    } else if ready < wanted {
        (JobState::Starting, format!("The job runs on {ready} of {wanted} replicas so far."))
    } else if latest.len() > wanted {
        (JobState::Updating, format!("The job is going from {} replicas to {wanted}.", latest.len()))
    } else {
        (JobState::Running, format!("{} the job.", pods(ready, "runs", "run")))
    };
    (state, None, message)
}

/// `latest` and `earlier` count the pods that run the job despite the trouble.
fn hindered(trouble: &Trouble, latest: usize, earlier: usize) -> Verdict {
    let (state, lead) = match (latest, earlier) {
        (0, 0) => (JobState::Failing, String::new()),
        (_, 0) => (JobState::Degraded, format!("Only {} the job. ", pods(latest, "runs", "run"))),
        _ => {
            let extent = if latest == 0 { "does not run" } else { "runs only in part" };
            let going_on = pods(earlier, "goes", "go");
            (JobState::Degraded, format!("The latest spec {extent}, and {going_on} on with an earlier one. "))
        }
    };
    (state, Some(trouble.reason), lead + &trouble.message)
}

fn pods(count: usize, singular: &str, plural: &str) -> String {
    if count == 1 { format!("1 pod {singular}") } else { format!("{count} pods {plural}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use weir_api::JobState::*;
    use weir_api::{Reason, Report};

    use super::*;
    use crate::fixtures::{plan, refused_replica_set, running, seen, starting, stopping, troubled};

    #[test]
    fn the_pods_decide_the_state_and_the_sentence() {
        let (new, old) = (&plan(json!({"replicas": 2})), &plan(json!({"sql": "earlier"})));
        let wrong = |plan| troubled(plan, Reason::InvalidSpec, "No column x.");
        let unreachable = || Worker { report: Err("refused".into()), ..running(new) };
        let still_ready = || Worker { report: wrong(new).report, ..running(new) };
        for (workers, state, message) in [
            (vec![], Starting, "The job runs on 0 of 2 replicas so far."),
            (vec![running(new), starting(new)], Starting, "The job runs on 1 of 2 replicas so far."),
            (vec![running(new), stopping(new)], Starting, "The job runs on 1 of 2 replicas so far."),
            (vec![running(new), running(new)], Running, "2 pods run the job."),
            (vec![running(new), unreachable()], Running, "2 pods run the job."),
            (vec![running(new), running(new), stopping(new)], Running, "2 pods run the job."),
            (vec![running(new), running(new), wrong(new)], Updating, "The job is going from 3 replicas to 2."),
            (
                vec![running(old), running(old)],
                Updating,
                "The latest spec runs on 0 of 2 replicas, and 2 pods have an earlier one.",
            ),
            (
                vec![running(new), running(new), stopping(old)],
                Updating,
                "The latest spec runs on 2 of 2 replicas, and 1 pod has an earlier one.",
            ),
            (
                vec![wrong(old), starting(new)],
                Updating,
                "The latest spec runs on 0 of 2 replicas, and 1 pod has an earlier one.",
            ),
            (vec![starting(new), wrong(new)], Failing, "No column x."),
            (vec![still_ready(), still_ready()], Failing, "No column x."),
            (vec![running(new), wrong(new)], Degraded, "Only 1 pod runs the job. No column x."),
            (
                vec![running(old), running(old), wrong(new)],
                Degraded,
                "The latest spec does not run, and 2 pods go on with an earlier one. No column x.",
            ),
            (
                vec![running(old), running(new), wrong(new)],
                Degraded,
                "The latest spec runs only in part, and 1 pod goes on with an earlier one. No column x.",
            ),
        ] {
            let summary = summarise(Ok(new), &seen(workers));
            assert_eq!((summary.state, summary.message.as_str()), (state, message));
            assert_eq!(summary.reason, matches!(state, Degraded | Failing).then_some("InvalidSpec"));
        }
    }

    #[test]
    fn a_job_is_suspended_only_when_its_pods_have_ended() {
        let plan = plan(json!({"suspend": true}));
        assert_eq!(summarise(Ok(&plan), &seen(vec![stopping(&plan)])).state, Suspending);
        assert_eq!(summarise(Ok(&plan), &seen(vec![])).state, Suspended);
    }

    #[test]
    fn a_spec_that_was_not_applied_is_never_running() {
        let (plan, refusal) = (plan(json!({})), Trouble::new("ApplyRefused", "No."));
        let summary = summarise(Err(&refusal), &seen(vec![running(&plan)]));
        assert_eq!((summary.state, summary.reason, summary.running), (Degraded, Some("ApplyRefused"), 1));
        assert_eq!(summarise(Err(&refusal), &seen(vec![])).state, Failing);
    }

    #[test]
    fn only_the_latest_spec_s_refused_pods_are_trouble() {
        let (new, old) = (plan(json!({})), plan(json!({"sql": "earlier"})));
        for (refused, reason) in [(&new, Some("PodRefused")), (&old, None)] {
            let seen = Seen { replica_sets: vec![refused_replica_set(refused)], ..seen(vec![]) };
            assert_eq!(summarise(Ok(&new), &seen).reason, reason);
        }
    }

    #[test]
    fn one_pod_s_failing_snapshots_are_the_job_s_and_stop_nothing() {
        let plan = plan(json!({"replicas": 2}));
        let report = Report { running: true, snapshot_problem: Some("no bucket".into()), ..Report::default() };
        let failing = Worker { report: Ok(report), ..running(&plan) };
        for (workers, state, snapshots) in [
            (vec![running(&plan), failing], Running, Snapshots::Failing("Snapshots fail: no bucket.".into())),
            (vec![running(&plan), running(&plan)], Running, Snapshots::Healthy),
            (vec![starting(&plan)], Starting, Snapshots::Unknown),
        ] {
            let summary = summarise(Ok(&plan), &seen(workers));
            assert_eq!((summary.state, summary.snapshots), (state, snapshots));
        }
    }

    #[test]
    fn counts_come_from_the_pods_that_hold_the_work() {
        let plan = plan(json!({}));
        let counting = |worker: Worker, dead_letters, waiting: Option<&str>| {
            let report = Report { dead_letters, waiting: waiting.map(Into::into), ..worker.report.unwrap() };
            Worker { report: Ok(report), pod: worker.pod }
        };
        let stopped = || counting(troubled(&plan, Reason::Stopped, "Poison."), 100, None);
        let workers = vec![
            counting(running(&plan), 1, None),
            counting(running(&plan), 10, Some("10:05 waits")),
            stopped(),
            counting(stopping(&plan), 1000, Some("10:00 waits")),
        ];
        let summary = summarise(Ok(&plan), &seen(workers));
        assert_eq!((summary.pods, summary.running, summary.dead_letters, summary.all_answered), (3, 2, 11, true));
        assert_eq!(summary.waiting.as_deref(), Some("10:05 waits"));

        let summary = summarise(Ok(&plan), &seen(vec![stopped(), starting(&plan)]));
        assert_eq!((summary.dead_letters, summary.all_answered), (100, false));
    }
}
