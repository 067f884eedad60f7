//! One pass over one job: fetch, decide, build, apply, report.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use kube::runtime::controller::Action;
use kube::{Client, ResourceExt};
use weir_api::JobState;

use crate::fetch::Stored;
use crate::scrape::Scraper;
use crate::{apply, build, decide, fetch, report, summarise};

/// A request that hangs must not hold its job, and its place among the concurrent reconciles, for ever.
const DEADLINE: Duration = Duration::from_secs(60);

pub struct Context {
    pub client: Client,
    pub scraper: Scraper,
    pub default_image: String,
}

pub async fn reconcile(job: Arc<Stored>, context: Arc<Context>) -> kube::Result<Action> {
    // In a foreground deletion the job outlives its Deployment, which must not be made again.
    if job.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let state = tokio::time::timeout(DEADLINE, pass(&job, &context))
        .await
        .map_err(|elapsed| kube::Error::Service(io::Error::from(elapsed).into()))??;
    // What a pod says at /status changes with no event in Kubernetes, so it is polled.
    Ok(Action::requeue(Duration::from_secs(match state {
        JobState::Starting | JobState::Updating | JobState::Suspending => 2,
        JobState::Degraded | JobState::Failing => 5,
        JobState::Running => 10,
        JobState::Suspended => 60,
    })))
}

async fn pass(job: &Stored, context: &Context) -> kube::Result<JobState> {
    let Context { client, scraper, default_image } = context;
    let seen = fetch::fetch(client, scraper, job).await?;
    let applied = match decide::decide(job, &seen, default_image) {
        Ok(plan) => apply::apply(client, &plan, &build::build(&plan)).await?.map(|()| plan),
        Err(trouble) => Err(trouble),
    };
    let summary = summarise::summarise(applied.as_ref(), &seen);
    report::report(client, job, &summary, seen.now).await?;
    Ok(summary.state)
}

pub fn retry(job: Arc<Stored>, error: &kube::Error, _: Arc<Context>) -> Action {
    // The job changed or went since the watch last showed it, which is no fault.
    if matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_not_found()) {
        return Action::requeue(Duration::from_secs(1));
    }
    tracing::warn!(namespace = job.namespace(), job = job.name_any(), %error, "a reconcile failed and will be retried");
    Action::requeue(Duration::from_secs(5))
}
