//! `weir run` on Kafka: one worker after another, until a signal or a fault that no retry mends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_api::{Problem, Reason, Report};
use weir_engine::{Error, Job, SystemClock, Worker};
use weir_sql::Refusal;

use crate::KafkaOptions;
use crate::serve::{self, Shared};

/// The longest that the worker sleeps, and how often it renews its report.
const TICK: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub fn run(job: Result<Job, Refusal>, options: KafkaOptions) -> anyhow::Result<()> {
    let shared = serve::start(options.listen)?;
    let job = match job {
        Ok(job) => Arc::new(job),
        Err(Refusal(message)) if options.stay_up => {
            tracing::error!("{message}");
            hold(&shared, Problem { reason: Reason::InvalidSpec, message }, Duration::MAX);
            return Ok(());
        }
        Err(refusal) => return Err(refusal.into()),
    };
    let worker_id = options.worker_id.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
    while !shared.is_stopping() {
        let Err(error) = work(&job, &worker_id, &shared) else { break };
        let Some(problem) = error.problem() else {
            tracing::warn!("{error}; starting again from the last commit");
            continue;
        };
        let pause = match error {
            Error::Unavailable(_) => RETRY_AFTER,
            _ if !options.stay_up => return Err(error.into()),
            Error::TopicMissing(_) | Error::PrefixInUse(_) => RETRY_AFTER,
            _ => Duration::MAX,
        };
        tracing::error!("{error}");
        hold(&shared, problem, pause);
    }
    Ok(())
}

fn work(job: &Arc<Job>, worker_id: &str, shared: &Shared) -> weir_engine::Result<()> {
    let (log, store) = weir_kafka::connect(job, worker_id)?;
    let mut worker = Worker::new(job.clone(), log, store, Arc::new(SystemClock::default()), shared.metrics.clone());
    tracing::info!(job = job.owner.job, worker = worker_id, "running");
    let mut report_at = Instant::now();
    loop {
        if Instant::now() >= report_at {
            shared.publish(worker.report());
            report_at = Instant::now() + TICK;
        }
        if shared.is_stopping() {
            worker.stop();
        }
        if !worker.step(TICK)? {
            return Ok(());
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
