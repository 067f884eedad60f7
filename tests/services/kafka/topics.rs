//! The topics and groups that a job makes, needs and reads.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_tests::events::{Clicks, Events};
use weir_tests::feed::Feed;
use weir_tests::job::{Job, close, deal};
use weir_tests::kafka::Kafka;
use weir_tests::rows;
use weir_tests::wait::PATIENCE;
use weir_tests::worker::Worker;

const SHARDS: i32 = 5;

/// A topic of the job's own: its name after the prefix, its partitions, and the settings that it depends on.
type OwnTopic = (&'static str, i32, &'static [(&'static str, &'static str)]);

const OWN_TOPICS: [OwnTopic; 4] = [
    ("control", 1, &[("retention.ms", "-1")]),
    ("commits", 1, &[("cleanup.policy", "compact")]),
    ("shuffle.counts", SHARDS, &[("retention.ms", "-1")]),
    ("snapshots.counts", SHARDS, &[("retention.ms", "-1")]),
];

fn expect_no_default_topics(job: &Job<Clicks>) -> Result<()> {
    let found = Vec::from_iter(job.kafka.topics()?.into_keys().filter(|topic| topic.starts_with(&job.own(""))));
    ensure!(found.is_empty(), "the job made {found:?}");
    Ok(())
}

#[test]
fn the_prefix_names_the_job_s_topics_and_groups_and_a_new_one_starts_afresh() -> Result<()> {
    let mut job = Job::<Clicks>::new("prefix", 2)?;
    let prefix = format!("team.{}", job.name);
    job.spec()["kafka"]["prefix"] = json!(prefix);
    job.spec()["maxParallelism"] = json!(SHARDS);
    let mut worker = Worker::start(&job.manifest)?;
    job.round_trip(10_000, 0..2)?;
    worker.terminate()?;

    expect_no_default_topics(&job)?;
    job.kafka.partitions(&format!("{prefix}.dead-letters"))?;
    for (suffix, partitions, settings) in OWN_TOPICS {
        let topic = format!("{prefix}.{suffix}");
        assert_eq!(job.kafka.partitions(&topic)?, partitions, "{topic}");
        for (name, value) in settings {
            assert_eq!(job.kafka.topic_setting(&topic, name)?, *value, "{name} of {topic}");
        }
    }
    assert_eq!(job.kafka.committed(&format!("{prefix}.source.clicks"), &job.source)?, job.sent as i64);

    job.spec()["kafka"]["prefix"] = json!(format!("{prefix}-2"));
    let _worker = Worker::start(&job.manifest)?;
    let twice = [job.events.rows(), job.events.rows()].concat();
    rows::compare(&job.kafka.read_at_least(&job.sink, twice.len(), PATIENCE)?, &twice)
}

#[test]
fn a_job_that_may_not_create_topics_runs_on_those_made_for_it() -> Result<()> {
    let mut job = Job::<Clicks>::new("no-create", 2)?;
    job.spec()["kafka"]["internalTopics"] = json!({"create": false});
    job.spec()["maxParallelism"] = json!(SHARDS);
    Worker::start(&job.manifest)?.expect_exit(1, &[&job.own("")])?;
    expect_no_default_topics(&job)?;

    job.kafka.create_topic(&job.own("dead-letters"), 1, &[])?;
    for (suffix, partitions, settings) in OWN_TOPICS {
        job.kafka.create_topic(&job.own(suffix), partitions, settings)?;
    }
    let _worker = Worker::start(&job.manifest)?;
    job.round_trip(10_000, 0..2)
}

#[test]
fn a_missing_source_or_sink_is_named() -> Result<()> {
    let job = Job::<Clicks>::without_topics(Kafka::shared()?, "missing")?;
    job.kafka.create_topic(&job.sink, 1, &[])?;
    Worker::start(&job.manifest)?.expect_exit(1, &[&job.source])?;
    job.kafka.create_topic(&job.source, 1, &[])?;
    job.kafka.delete_topic(&job.sink)?;
    Worker::start(&job.manifest)?.expect_exit(1, &[&job.sink])
}

#[test]
fn aborted_transactions_in_a_source_are_not_read() -> Result<()> {
    let mut job = Job::<Clicks>::new("aborted", 2)?;
    let mut worker = Worker::start(&job.manifest)?;
    let feed = Feed::new(&job.kafka, &job.source, &[("transactional.id", &job.name)])?;
    // The same clicks again, so that one which is read raises a count or is late.
    let mut aborted = Clicks::default();
    for _ in 0..3 {
        feed.transaction(false, || deal(&feed, &mut aborted, 4_000, 0..2))?;
        feed.transaction(true, || deal(&feed, &mut job.events, 4_000, 0..2))?;
    }
    feed.transaction(true, || close(&feed, &mut job.events, 0..2))?;
    job.expect_rows()?;
    worker.endpoint.await_records_in(3 * 4_000 + 2)?;
    worker.terminate()?;
    ensure!(job.dead_letters()?.is_empty(), "aborted records were read");
    Ok(())
}
