//! What becomes of a record that the job cannot use.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weir_tests::events::{Clicks, Events, Numbers};
use weir_tests::job::Job;
use weir_tests::kafka::{Kafka, Record};
use weir_tests::orders::noise;
use weir_tests::worker::Worker;

/// The one dead letter of `kind`, which must name its origin and give a reason.
fn find<'a>(letters: &'a [Record], kind: &str, partition: i32, offset: i64) -> Result<&'a Record> {
    let has = |letter: &Record, name: &str, value: &str| letter.headers.get(name).is_some_and(|found| found == value);
    let letter = letters.iter().find(|letter| has(letter, "kind", kind));
    let letter = letter.with_context(|| format!("no dead letter is of the kind {kind}: {letters:?}"))?;
    for (name, value) in [("source", "clicks"), ("partition", &partition.to_string()), ("offset", &offset.to_string())]
    {
        ensure!(has(letter, name, value), "the header {name} is not {value}: {:?}", letter.headers);
    }
    ensure!(letter.headers.get("error").is_some_and(|error| !error.is_empty()), "no reason: {:?}", letter.headers);
    Ok(letter)
}

#[test]
fn a_dead_letter_keeps_the_record_and_names_its_origin() -> Result<()> {
    let mut job = Job::<Clicks>::new("letters", 3)?;
    let mut worker = Worker::start(&job.manifest)?;
    job.round_trip(5_000, 0..3)?;
    let (key, broken, late) = (b"\xff\x00key", b"{\"user_id\": 7, \xfe", job.events.late_event());
    let broken_at = job.send_raw(1, Some(key), broken)?;
    let late_at = job.send_raw(2, None, late.as_bytes())?;
    job.round_trip(5_000, 0..3)?;
    for kind in ["decode", "late"] {
        worker.endpoint.await_metric(&format!("weir_dead_letters_total{{kind=\"{kind}\""), 1)?;
    }
    worker.terminate()?;

    let letters = job.dead_letters()?;
    assert_eq!(letters.len(), 2, "{letters:?}");
    let letter = find(&letters, "decode", 1, broken_at)?;
    assert_eq!((letter.key.as_deref(), &letter.value[..]), (Some(&key[..]), &broken[..]));
    let letter = find(&letters, "late", 2, late_at)?;
    assert_eq!((&letter.key, &letter.value[..]), (&None, late.as_bytes()));
    job.expect_rows()
}

#[test]
fn a_failed_expression_goes_to_the_topic_that_the_spec_names() -> Result<()> {
    let mut job = Job::<Numbers>::new("expression", 1)?;
    let topic = format!("{}-rejects", job.name);
    job.kafka.create_topic(&topic, 1, &[])?;
    job.spec()["deadLetters"] = json!({"topic": topic});
    // The same value as before, for every id but -1.
    job.edit_sql("id * 2", "id * 2 * (id + 1) / (id + 1)")?;
    job.send(100, 0..1)?;
    let offset = job.send_raw(0, None, br#"{"id":-1}"#)?;
    job.send(100, 0..1)?;
    let mut worker = Worker::start(&job.manifest)?;
    job.expect_rows()?;
    worker.terminate()?;

    let letters = job.kafka.read(&topic)?;
    assert_eq!(letters.len(), 1, "{letters:?}");
    assert_eq!(find(&letters, "expression", 0, offset)?.value, br#"{"id":-1}"#);
    Ok(())
}

#[test]
fn on_error_fail_stops_at_the_record_until_it_is_skipped() -> Result<()> {
    let mut job = Job::<Numbers>::new("poison", 1)?;
    job.spec()["deadLetters"] = json!({"onError": "fail"});
    job.send(1_234, 0..1)?;
    let before = job.events.rows();
    let offset = job.send_raw(0, None, b"poison")?;
    job.send(1_000, 0..1)?;

    Worker::start(&job.manifest)?.expect_exit(1, &["clicks", &offset.to_string()])?;
    for record in job.kafka.read(&job.sink)? {
        let row = serde_json::from_slice(&record.value)?;
        ensure!(before.contains(&row), "{row} comes from past the record that stopped the job");
    }
    ensure!(job.dead_letters()?.is_empty(), "the record was routed");

    job.spec()["deadLetters"]["skip"] = json!([{"source": "clicks", "partition": 0, "offset": offset}]);
    let mut worker = Worker::start(&job.manifest)?;
    job.expect_rows()?;
    worker.terminate()?;
    let letters = job.dead_letters()?;
    assert_eq!(letters.len(), 1, "{letters:?}");
    assert_eq!(find(&letters, "decode", 0, offset)?.value, b"poison");
    job.expect_rows()
}

#[test]
fn topics_with_a_low_limit_take_small_rows_and_the_start_of_a_huge_record() -> Result<()> {
    let mut job = Job::<Numbers>::without_topics(Kafka::shared()?, "strict")?;
    let rejects = format!("{}-rejects", job.name);
    job.kafka.create_topic(&job.source, 1, &[])?;
    for topic in [&job.sink, &rejects] {
        job.kafka.create_topic(topic, 1, &[("max.message.bytes", "8000")])?;
    }
    job.spec()["deadLetters"] = json!({"topic": rejects});
    let huge = noise(&mut fastrand::Rng::with_seed(1), 100_000);
    let offset = job.send_raw(0, None, huge.as_bytes())?;
    job.send(50_000, 0..1)?;
    let mut worker = Worker::start(&job.manifest)?;
    job.expect_rows()?;
    worker.terminate()?;

    let letters = job.kafka.read(&rejects)?;
    assert_eq!((letters.len(), &letters[0].headers["offset"]), (1, &offset.to_string()));
    assert_eq!(letters[0].headers["truncated"], "true");
    assert!(letters[0].value.len() > 1000 && huge.as_bytes().starts_with(&letters[0].value));
    Ok(())
}
