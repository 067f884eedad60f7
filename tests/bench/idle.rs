//! The memory of a real pod that has worked and now has nothing to do.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use weir_tests::cluster::StreamJob;
use weir_tests::events::Clicks;
use weir_tests::job::Job;
use weir_tests::process::output;
use weir_tests::repository;

use crate::first_job::PARTITIONS;

pub const EVENTS: usize = 1_000_000;
pub const REST: Duration = Duration::from_secs(30);

/// Starts the local cluster, and this program again inside it.
pub fn rss_mib() -> Result<f64> {
    let mut command = Command::new(repository("tests/stack/with.sh"));
    command.arg("cluster").arg(std::env::current_exe()?).arg("idle-pod").stderr(Stdio::inherit());
    Ok(output(&mut command)?.trim().parse()?)
}

/// One pod holds every partition and every shard. The figure is the highest of five readings after its rest.
pub fn rss_mib_inside_cluster() -> Result<f64> {
    let mut job = Job::<Clicks>::new("idle", PARTITIONS)?;
    let applied = StreamJob::apply(&job.manifest)?;
    let pod = applied.await_running(1)?.remove(0);
    job.round_trip(EVENTS, 0..PARTITIONS)?;
    sleep(REST);
    let (pid, mut highest) = (pod.pid()?, 0.0_f64);
    for _ in 0..5 {
        highest = highest.max(pid.rss_mib()?);
        sleep(Duration::from_secs(1));
    }
    pod.expect_undisturbed()?;
    applied.delete()?;
    Ok(highest)
}
