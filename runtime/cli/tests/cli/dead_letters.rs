//! Records that give no row: where they go, and when they stop the job.

use serde_json::json;

use crate::program::Job;
use crate::windows::{BY_WINDOW, MINUTES, SCHEMA};

const GOOD: &str = "{\"n\":1}\n";
const BAD: &str = "oops\n";

fn shares() -> Job {
    Job::query("n INT", "SELECT 10 / n AS v FROM t")
}

#[test]
fn a_dead_letter_has_its_origin_and_its_record() {
    let letters = [
        r#"{"source":"t","partition":1,"offset":1,"kind":"decode","value":"oops"}"#,
        r#"{"source":"t","partition":1,"offset":2,"kind":"expression","error":"10 / n","value":"{\"n\": 0}"}"#,
    ];
    shares().run_partitions(&[GOOD, "\r\noops\r\n{\"n\": 0}"]).gives(&[r#"{"v":10}"#], &letters).unwrap();
}

#[test]
fn a_failure_after_a_window_names_its_view() {
    let sql = format!(
        "CREATE VIEW totals AS SELECT k, SUM(n) AS v FROM {MINUTES} {BY_WINDOW}, k; INSERT INTO o SELECT v FROM totals"
    );
    let records = [("a", i32::MAX), ("a", 1), ("b", 2)]
        .map(|(k, n)| json!({"k": k, "n": n, "ts": "2024-03-01 10:00:00"}).to_string())
        .join("\n");
    let job = Job::new(SCHEMA, &sql);
    job.run(&records).gives(&[r#"{"v":2}"#], &[r#"{"view":"totals","kind":"expression","error":"SUM(n)"}"#]).unwrap();
    job.with("/deadLetters", json!({"onError": "fail"})).run(&records).stops(&["totals", "onError"]).unwrap();
}

#[test]
fn a_record_without_its_event_time_does_not_decode() {
    let outcome = Job::query(SCHEMA, "SELECT n FROM t").run("{\"n\":1}\n{\"n\":2,\"ts\":\"2024-03-01 10:00:00\"}");
    outcome.gives(&[r#"{"n":2}"#], &[r#"{"offset":0,"kind":"decode","error":"`ts`"}"#]).unwrap();
}

#[test]
fn on_error_fail_stops_at_the_record_until_it_is_skipped() {
    let records = "{\"n\":1}\n{\"n\":0}\n{\"n\":2}";
    let skipping = |partition, offset| {
        let skip = json!([{"source": "t", "partition": partition, "offset": offset}]);
        shares().with("/deadLetters", json!({"onError": "fail", "skip": skip})).run(records)
    };
    for outcome in [skipping(0, 0), skipping(1, 1)] {
        outcome.stops(&["source t", "partition 0", "offset 1", "deadLetters.skip"]).unwrap();
        assert_eq!(outcome.rows, "{\"v\":10}\n");
    }
    skipping(0, 1).gives(&[r#"{"v":10}"#, r#"{"v":5}"#], &[r#"{"offset":1,"kind":"expression"}"#]).unwrap();
}

#[test]
fn more_than_half_of_a_thousand_records_that_do_not_decode_stop_the_job() {
    // The bad records straddle the end of a batch.
    let records = |bad| GOOD.repeat(4000) + &BAD.repeat(bad) + &"{\"n\":2}\n".repeat(500);
    let half = shares().run(records(500));
    assert_eq!((half.code, half.rows.lines().count(), half.dead_letters.lines().count()), (Some(0), 4500, 500));

    let more = shares().run(records(501));
    more.stops(&["source t", "json", "deadLetters.skip"]).unwrap();
    assert_eq!(more.rows, "{\"v\":10}\n".repeat(4000));

    let skip = json!({"skip": [{"source": "t", "partition": 0, "offset": 4000, "through": 4500}]});
    let past = shares().with("/deadLetters", skip).run(records(501));
    assert_eq!((past.code, past.rows.lines().count(), past.dead_letters.lines().count()), (Some(0), 4500, 501));
}

#[test]
fn only_records_that_do_not_decode_and_are_close_together_stop_the_job() {
    for (records, letters) in [([GOOD, BAD].concat().repeat(2000), 2000), ("{\"n\":0}\n".repeat(1000), 1000)] {
        let outcome = shares().run(records);
        assert_eq!((outcome.code, outcome.dead_letters.lines().count()), (Some(0), letters));
    }
}

#[test]
fn a_short_file_stops_the_job_only_if_no_record_decodes() {
    shares().run("oops\n\noops").stops(&["source t", "json"]).unwrap();
    shares().run([BAD, BAD, GOOD].concat()).gives(&[r#"{"v":10}"#], &[r#"{"offset":0}"#, r#"{"offset":1}"#]).unwrap();
    shares().run("\n").gives(&[], &[]).unwrap();
}

#[test]
fn sizes_of_rows_and_lines_are_limited() {
    let job = Job::query("s STRING", "SELECT s FROM t");
    let record = |bytes| format!("{{\"s\":\"{}\"}}", "x".repeat(bytes));
    job.run(record(1_000_000)).gives(&[&record(1_000_000)], &[]).unwrap();
    job.run(record(1 << 20)).rejects("too-large", "bytes").unwrap();
    job.run(record(32 << 20)).stops(&["line 1", "32 MiB"]).unwrap();
}
