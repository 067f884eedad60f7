//! The one place that writes a job's status, conditions and Events.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use weir_api::{JobState, StreamJobStatus};

use crate::build::OPERATOR;
use crate::fetch::Stored;
use crate::summarise::{Snapshots, Summary};

const SNAPSHOTS: &str = "SnapshotsHealthy";
/// The API server refuses an Event whose note has more bytes.
const MAX_SENTENCE: usize = 1024;
const MAX_MESSAGE: usize = 4096;
/// By then a job's pods have shared out its partitions and shards.
const SETTLED: SignedDuration = SignedDuration::from_secs(60);

pub async fn report(client: &Client, job: &Stored, summary: &Summary, now: Timestamp) -> kube::Result<()> {
    let old = job.status();
    let new = status(&old, summary, job.metadata.generation, now);
    if new == old {
        return Ok(());
    }
    let (name, namespace) = (job.name_any(), job.namespace().unwrap_or_default());
    // With the version, the write fails if `old` was stale, so no Event repeats and no count goes back.
    let patch = json!({
        "apiVersion": Stored::api_version(&()),
        "kind": Stored::kind(&()),
        "metadata": {"resourceVersion": job.resource_version()},
        "status": new,
    });
    let jobs = Api::<Stored>::namespaced(client.clone(), &namespace);
    jobs.patch_status(&name, &PatchParams::apply(OPERATOR).force(), &Patch::Apply(patch)).await?;

    for event in [event(&old, &new), snapshot_event(&old, &new)].into_iter().flatten() {
        tracing::info!(reason = event.reason, "{}", event.note.as_deref().unwrap_or_default());
        // A kept `Recorder` would count this as a repeat of the last Event with its reason, and drop the new note.
        let recorder = Recorder::new(client.clone(), OPERATOR.into());
        if let Err(error) = recorder.publish(&event, &job.object_ref(&())).await {
            tracing::warn!(%error, "an Event was not recorded");
        }
    }
    Ok(())
}

fn status(old: &StreamJobStatus, summary: &Summary, generation: Option<i64>, now: Timestamp) -> StreamJobStatus {
    let condition = |type_: &str, status: &str, reason: &str, message: &str| {
        let unchanged = find(old, type_).filter(|condition| condition.status == status);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: clip(message, MAX_MESSAGE),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(Time(now), |condition| condition.last_transition_time.clone()),
        }
    };
    let is_ready = summary.state == JobState::Running;
    let reason = summary.reason.map_or_else(|| format!("{:?}", summary.state), Into::into);
    let ready = condition("Ready", if is_ready { "True" } else { "False" }, &reason, &summary.message);
    let available = match summary.running {
        0 => condition("Available", "False", "NoPodRuns", "No pod runs the job."),
        _ => condition("Available", "True", "PodsRun", "At least one pod runs the job."),
    };
    let snapshots = match &summary.snapshots {
        Snapshots::Unknown => condition(SNAPSHOTS, "Unknown", "NoReport", "No pod that runs the job has answered."),
        Snapshots::Healthy => condition(SNAPSHOTS, "True", "SnapshotsHealthy", "No pod reports a failing snapshot."),
        Snapshots::Failing(problem) => condition(SNAPSHOTS, "False", "SnapshotsFailing", problem),
    };
    // What keeps pods from running matters more, and keeps the sentence to itself.
    let message = match (&summary.snapshots, summary.reason) {
        (Snapshots::Failing(problem), None) => format!("{} {problem}", summary.message),
        _ => summary.message.clone(),
    };

    // While pods come and go, part of the count is held by none or by two. So the total only rises until the
    // job has settled, and then the sum corrects it, as it must after a fresh start under a new prefix.
    let settled = is_ready && summary.all_answered && now.duration_since(ready.last_transition_time.0) >= SETTLED;
    let sum = i64::try_from(summary.dead_letters).unwrap_or(i64::MAX);
    StreamJobStatus {
        conditions: vec![ready, available, snapshots],
        observed_generation: generation,
        state: Some(summary.state),
        message: Some(sentence(&message)),
        replicas: summary.pods as i32,
        ready_replicas: summary.running as i32,
        dead_letters: if settled { sum } else { sum.max(old.dead_letters) },
        waiting: summary.waiting.as_deref().map(sentence),
    }
}

/// An Event marks a new state or a new trouble. Counts of pods on their way are not news.
fn event(old: &StreamJobStatus, new: &StreamJobStatus) -> Option<Event> {
    let ready = find(new, "Ready")?;
    let troubled = matches!(new.state, Some(JobState::Degraded | JobState::Failing));
    let same_reason = find(old, "Ready").is_some_and(|was| was.reason == ready.reason);
    if same_reason && (!troubled || old.message == new.message) {
        return None;
    }
    Some(Event {
        type_: if troubled { EventType::Warning } else { EventType::Normal },
        reason: ready.reason.clone(),
        note: new.message.clone(),
        action: "Reconcile".into(),
        secondary: None,
    })
}

/// An Event marks each new cause of failing snapshots, and their recovery.
fn snapshot_event(old: &StreamJobStatus, new: &StreamJobStatus) -> Option<Event> {
    let is = find(new, SNAPSHOTS)?;
    let failure = find(old, SNAPSHOTS).filter(|was| was.status == "False");
    let type_ = match is.status.as_str() {
        "False" if failure.is_none_or(|was| was.message != is.message) => EventType::Warning,
        "True" if failure.is_some() => EventType::Normal,
        _ => return None,
    };
    let note = Some(sentence(&is.message));
    Some(Event { type_, reason: is.reason.clone(), note, action: "Reconcile".into(), secondary: None })
}

fn find<'a>(status: &'a StreamJobStatus, type_: &str) -> Option<&'a Condition> {
    status.conditions.iter().find(|condition| condition.type_ == type_)
}

fn sentence(text: &str) -> String {
    clip(text.lines().next().unwrap_or_default(), MAX_SENTENCE)
}

/// A message may quote a record, and goes to a terminal, so it keeps no control character but line feeds.
fn clip(text: &str, max_bytes: usize) -> String {
    const ELLIPSIS: char = '…';
    let mut text = text.replace(|c: char| c.is_control() && c != '\n', " ");
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes - ELLIPSIS.len_utf8()));
        text.push(ELLIPSIS);
    }
    text
}

#[cfg(test)]
mod tests {
    use weir_api::JobState::*;

    use super::*;
    use crate::fixtures::at;

    fn summary(state: JobState, message: &str) -> Summary {
        Summary {
            state,
            reason: matches!(state, Degraded | Failing).then_some("TopicMissing"),
            message: message.into(),
            pods: 1,
            running: usize::from(matches!(state, Running | Degraded)),
            dead_letters: 0,
            all_answered: true,
            waiting: None,
            snapshots: Snapshots::Healthy,
        }
    }

    fn first(summary: &Summary) -> StreamJobStatus {
        status(&StreamJobStatus::default(), summary, Some(1), at(0))
    }

    #[test]
    fn a_condition_keeps_its_time_until_it_flips() {
        let running = first(&summary(Running, "a"));
        assert_eq!(status(&running, &summary(Running, "a"), Some(1), at(5)), running);

        let degraded = status(&running, &summary(Degraded, "b"), Some(2), at(9));
        let conditions = degraded.conditions.iter().map(|c| {
            (c.type_.as_str(), c.status.as_str(), c.reason.as_str(), c.observed_generation, c.last_transition_time.0)
        });
        assert_eq!(
            conditions.collect::<Vec<_>>(),
            [
                ("Ready", "False", "TopicMissing", Some(2), at(9)),
                ("Available", "True", "PodsRun", Some(2), at(0)),
                (SNAPSHOTS, "True", "SnapshotsHealthy", Some(2), at(0))
            ]
        );
    }

    #[test]
    fn dead_letters_fall_only_in_a_settled_job() {
        let old = first(&Summary { dead_letters: 10, ..summary(Running, "") });
        for (state, all_answered, seconds, sum, total) in [
            (Starting, true, 600, 4, 10),
            (Suspended, true, 600, 0, 10),
            (Running, false, 600, 4, 10),
            (Running, true, 30, 4, 10),
            (Running, true, 600, 4, 4),
            (Degraded, false, 600, 12, 12),
            (Running, true, 600, u64::MAX, i64::MAX),
        ] {
            let summary = Summary { dead_letters: sum, all_answered, ..summary(state, "") };
            assert_eq!(status(&old, &summary, Some(1), at(seconds)).dead_letters, total, "{summary:?}");
        }
    }

    #[test]
    fn only_news_is_an_event() {
        let (normal, warning) = (Some(EventType::Normal), Some(EventType::Warning));
        for (before, after, expected) in [
            (summary(Starting, "0 of 2"), summary(Starting, "1 of 2"), None),
            (summary(Starting, "1 of 2"), summary(Running, "2"), normal),
            (summary(Running, "2"), Summary { dead_letters: 1, ..summary(Running, "2") }, None),
            (summary(Running, "2"), summary(Failing, "no topic a"), warning),
            (summary(Failing, "no topic a"), Summary { pods: 2, ..summary(Failing, "no topic a") }, None),
            (summary(Failing, "no topic a"), summary(Failing, "no topic b"), warning),
        ] {
            assert_eq!(event(&first(&before), &first(&after)).map(|event| event.type_), expected, "{after:?}");
        }
    }

    #[test]
    fn failing_snapshots_show_in_a_job_that_stays_ready() {
        let with = |snapshots| first(&Summary { snapshots, ..summary(Running, "It runs.") });
        let failing = |problem: &str| with(Snapshots::Failing(problem.into()));
        let (healthy, unknown, a, b) =
            (with(Snapshots::Healthy), with(Snapshots::Unknown), failing("A."), failing("B."));
        assert_eq!(a.message.as_deref(), Some("It runs. A."));
        assert_eq!(["Ready", SNAPSHOTS].map(|type_| find(&a, type_).unwrap().status.as_str()), ["True", "False"]);

        let (normal, warning) = (Some(EventType::Normal), Some(EventType::Warning));
        for (before, after, expected) in [
            (&unknown, &healthy, None),
            (&healthy, &a, warning),
            (&a, &a, None),
            (&a, &b, warning),
            (&a, &unknown, None),
            (&a, &healthy, normal),
        ] {
            assert_eq!(snapshot_event(before, after).map(|event| event.type_), expected, "{before:?} to {after:?}");
            assert!(event(before, after).is_none());
        }
    }

    #[test]
    fn a_message_is_cut_to_fit_where_it_goes() {
        let shown = first(&summary(Failing, "No column\x1b[0m x.\n  SELECT x\n         ^"));
        assert_eq!(shown.message.unwrap(), "No column [0m x.");
        assert_eq!(shown.conditions[0].message, "No column [0m x.\n  SELECT x\n         ^");

        let shown = first(&summary(Failing, &"é".repeat(5000)));
        assert_eq!(event(&StreamJobStatus::default(), &shown).unwrap().note.unwrap(), "é".repeat(510) + "…");
        assert_eq!(shown.conditions[0].message, "é".repeat(2046) + "…");
    }
}
