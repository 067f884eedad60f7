//! `weir run` on Kafka: one worker after another, until a signal or a fault that no retry mends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_api::{Problem, Reason, Report};
use weir_engine::{Error, Host, Job, SystemClock, Worker};
use weir_sql::Refusal;
use weir_state::Archive;
use weir_store::ObjectArchive;

use crate::resources::Resources;
use crate::serve::{self, Shared};
use crate::{KafkaOptions, footprint};

/// The longest that the worker sleeps, and how often it renews its report.
const TICK: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const RELEASE_EVERY: Duration = Duration::from_secs(5);
/// A worker that has run for this long has all its restart attempts again.
const RECOVERED: Duration = Duration::from_secs(600);

struct Supervisor<'a> {
    job: Arc<Job>,
    /// The store of `state.url`.
    archive: Option<Arc<dyn Archive>>,
    worker_id: String,
    resources: &'a Resources,
    shared: &'a Shared,
}

pub fn run(job: Result<Job, Refusal>, options: KafkaOptions, resources: &Resources) -> anyhow::Result<()> {
    let shared = &*serve::start(options.listen)?;
    let opened = job.and_then(|job| {
        let archive = job.plan.spec.state.url.as_deref().map(ObjectArchive::open).transpose();
        Ok((job, archive.map_err(|why| Refusal(format!("spec.state.url: {why}")))?))
    });
    let (job, archive) = match opened {
        Ok((job, archive)) => (Arc::new(job), archive.map(|archive| Arc::new(archive) as _)),
        Err(Refusal(message)) if options.stay_up => {
            tracing::error!("{message}");
            hold(shared, Problem { reason: Reason::InvalidSpec, message }, Duration::MAX);
            return Ok(());
        }
        Err(refusal) => return Err(refusal.into()),
    };
    let worker_id = options.worker_id.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
    let (supervisor, mut attempts) = (Supervisor { job, archive, worker_id, resources, shared }, 0);
    let restart = &supervisor.job.plan.spec.restart;
    while !shared.is_stopping() {
        let start = Instant::now();
        let Err(error) = supervisor.work() else { break };
        if start.elapsed() >= RECOVERED {
            attempts = 0;
        }
        let Some(problem) = error.problem() else {
            tracing::warn!("{error}; starting again from the last commit");
            continue;
        };
        let pause = match error {
            Error::Unavailable(_) => RETRY_AFTER,
            Error::Failed(_) if attempts < restart.attempts => {
                attempts += 1;
                tracing::warn!("restart {attempts} of {} follows", restart.attempts);
                restart.delay.0
            }
            _ if !options.stay_up => return Err(error.into()),
            Error::TopicMissing(_) | Error::PrefixInUse(_) => RETRY_AFTER,
            _ => Duration::MAX,
        };
        tracing::error!("{error}");
        hold(shared, problem, pause);
    }
    Ok(())
}

impl Supervisor<'_> {
    fn work(&self) -> weir_engine::Result<()> {
        let kafka = weir_kafka::connect(&self.job, &self.worker_id)?;
        let host = Host {
            name: self.worker_id.clone(),
            archive: Some(self.archive.clone().unwrap_or(kafka.archive)),
            metrics: self.shared.metrics.clone(),
            ..self.resources.host(self.job.clone(), kafka.store, Arc::new(SystemClock::default()))
        };
        let (mut worker, mut report_at) = (Worker::new(host, kafka.log), Instant::now());
        tracing::info!(job = self.job.owner.job, worker = self.worker_id, "running");
        let mut release_at = Instant::now();
        footprint::release_startup_code();
        loop {
            if Instant::now() >= release_at && worker.is_settled() {
                footprint::release_free_memory();
                release_at = Instant::now() + RELEASE_EVERY;
            }
            if Instant::now() >= report_at {
                self.shared.publish(worker.report());
                report_at = Instant::now() + TICK;
            }
            if self.shared.is_stopping() {
                worker.stop();
            }
            if !worker.step(TICK)? {
                return Ok(());
            }
        }
    }
}

/// Shows a problem, and waits for some time or for a signal.
fn hold(shared: &Shared, problem: Problem, pause: Duration) {
    let start = Instant::now();
    while start.elapsed() < pause && !shared.is_stopping() {
        shared.publish(Report { problem: Some(problem.clone()), ..Report::default() });
        std::thread::park_timeout(Duration::from_secs(1));
    }
}
