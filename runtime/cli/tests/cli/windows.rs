//! `TUMBLE`, its aggregates, and which rows are late.

use serde_json::json;

use crate::program::{Job, about, table};

pub const SCHEMA: &str = "k STRING, n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND";
pub const MINUTES: &str = "TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE))";
pub const BY_WINDOW: &str = "GROUP BY window_start, window_end";

fn at<'a>(times: impl IntoIterator<Item = &'a str>) -> String {
    times.into_iter().map(|time| format!("{}\n", json!({"ts": time}))).collect()
}

/// Records at these times of one day.
fn on_a_day(times: &[&str]) -> String {
    times.iter().map(|time| at([format!("2024-03-01 {time}").as_str()])).collect()
}

fn counts(schema: &str, windows: &str) -> Job {
    Job::query(schema, &format!("SELECT window_start AS s, COUNT(*) AS n FROM {windows} {BY_WINDOW}"))
}

/// Whether a job of [`counts`] gives these starts and counts, with the records at these offsets late.
fn expect(job: &Job, partitions: &[String], windows: &[(&str, u32)], late: &[u32]) -> Result<(), String> {
    let rows = Vec::from_iter(windows.iter().map(|(start, n)| json!({"s": start, "n": n}).to_string()));
    let letters = Vec::from_iter(late.iter().map(|offset| json!({"offset": offset, "kind": "late"}).to_string()));
    job.run_partitions(partitions).gives(&[&rows.join("\n")], &[&letters.join("\n")])
}

#[test]
fn spellings_of_tumble() {
    let plain = [("2024-03-01T10:00:00", 2), ("2024-03-01T10:01:00", 1)];
    let shifted = [("2024-03-01T09:59:50", 1), ("2024-03-01T10:00:50", 2)];
    let rows = [
        (MINUTES, plain),
        ("TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '60' SECONDS) AS w", plain),
        ("TABLE(TUMBLE((SELECT ts AS moment FROM t), DESCRIPTOR(moment), INTERVAL '1' MINUTE))", plain),
        ("TABLE(TUMBLE(SIZE => INTERVAL '1' MINUTE, DATA => TABLE t, TIMECOL => DESCRIPTOR(ts)))", plain),
        ("TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '-10' SECOND))", shifted),
        ("TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '110' SECOND))", shifted),
    ];
    let records = [on_a_day(&["10:00:00", "10:00:59.999", "10:01:00"])];
    table(rows, |(from, windows)| about(from, expect(&counts(SCHEMA, from), &records, &windows, &[])));
}

#[test]
fn without_group_by_each_row_gets_its_bounds_and_none_is_late() {
    let query = format!("SELECT window_start AS s, window_end AS e, window_time AS t FROM {MINUTES}");
    let rows = [
        r#"{"s":"2024-03-01T10:00:00","e":"2024-03-01T10:01:00","t":"2024-03-01T10:00:59.999"}"#,
        r#"{"s":"1969-12-31T23:59:00","e":"1970-01-01T00:00:00","t":"1969-12-31T23:59:59.999"}"#,
    ];
    Job::query(SCHEMA, &query).run(at(["2024-03-01 10:00:30", "1969-12-31 23:59:30"])).gives(&rows, &[]).unwrap();
}

#[test]
fn aggregates() {
    let records = [json!(["a", i32::MAX]), json!(["b", 2]), json!(["b", -10]), json!([null, null])]
        .map(|row| json!({"k": row[0], "n": row[1], "ts": "2024-03-01 10:00:00"}).to_string());
    let rows = [
        ("COUNT(*)", "4"),
        ("COUNT(k)", "3"),
        ("MAX(k)", r#""b""#),
        ("MIN(n)", "-10"),
        // The sum passes the greatest INT on its way.
        ("SUM(n)", "2147483639"),
        ("AVG(n) FILTER (WHERE n < 3)", "-4"),
        ("AVG(n) FILTER (WHERE n > 0)", "1073741824"),
        ("AVG(CAST(n AS DECIMAL(12, 1)))", "715827879.666667"),
        ("SUM(n) FILTER (WHERE k = 'c')", "null"),
        ("COUNT(*) FILTER (WHERE k = 'c')", "0"),
        ("SUM(CAST(n AS DOUBLE)) / 2 - SUM(n) / 2", "0.5"),
    ];
    table(rows, |(aggregate, value)| {
        let job = Job::query(SCHEMA, &format!("SELECT {aggregate} AS v FROM {MINUTES} {BY_WINDOW}"));
        about(aggregate, job.run(records.join("\n")).gives_value(value))
    });

    let query = format!("SELECT UPPER(k) AS k FROM {MINUTES} {BY_WINDOW}, UPPER(k) HAVING COUNT(*) = 1");
    Job::query(SCHEMA, &query).run(records.join("\n")).gives(&[r#"{"k":"A"}"#, r#"{"k":null}"#], &[]).unwrap();
}

#[test]
fn windows_follow_the_wall_clock_across_a_change_of_offset() {
    // Berlin's clocks went forward at 01:00 UTC on 31 March 2024, and back at 01:00 UTC on 27 October.
    let spring = ["2024-03-30T22:59Z", "2024-03-31T00:59Z", "2024-03-31T01:00Z", "2024-03-31T22:00Z"];
    let autumn = ["2024-10-27T00:40Z", "2024-10-27T00:59Z", "2024-10-27T01:10Z", "2024-10-27T22:59Z"];
    let rows: [(_, _, &[_]); _] = [
        (spring, "'1' DAY", &[("2024-03-30T00:00:00", 1), ("2024-03-31T00:00:00", 2), ("2024-04-01T00:00:00", 1)]),
        (autumn, "'1' DAY", &[("2024-10-27T00:00:00", 4)]),
        (autumn, "'1' HOUR", &[("2024-10-27T02:00:00", 3), ("2024-10-27T23:00:00", 1)]),
        // The third row is earlier on the wall than those before it, and still on time.
        (autumn, "'30' MINUTE", &[("2024-10-27T02:30:00", 2), ("2024-10-27T02:00:00", 1), ("2024-10-27T23:30:00", 1)]),
    ];
    table(rows, |(times, size, windows)| {
        let from = format!("TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL {size}))");
        let job = counts("ts TIMESTAMP_LTZ(3), WATERMARK FOR ts AS ts", &from).with("/timeZone", "Europe/Berlin");
        about(size, expect(&job, &[at(times)], windows, &[]))
    });
}

#[test]
fn a_row_is_late_once_its_own_partition_has_closed_its_window() {
    let (job, first, second) = (counts(SCHEMA, MINUTES), "2024-03-01T10:00:00", "2024-03-01T10:01:00");
    // A window closes when the watermark reaches its last millisecond.
    expect(&job, &[on_a_day(&["10:01:04.998", "10:00:00"])], &[(first, 1), (second, 1)], &[]).unwrap();
    expect(&job, &[on_a_day(&["10:01:04.999", "10:00:00"])], &[(second, 1)], &[1]).unwrap();
    expect(&job, &[on_a_day(&["10:01:30"]), on_a_day(&["10:00:00"])], &[(first, 1), (second, 1)], &[]).unwrap();
}

#[test]
fn a_filtered_row_moves_the_watermark_and_is_never_late() {
    let job = counts(SCHEMA, &format!("{MINUTES} WHERE k = 'kept'"));
    let records = on_a_day(&["10:05:00", "10:00:00"]) + r#"{"k":"kept","ts":"2024-03-01 10:00:00"}"#;
    expect(&job, &[records], &[], &[2]).unwrap();
}

#[test]
fn a_time_far_ahead_is_trusted_once_ten_rows_in_a_row_agree() {
    let (now, ahead) = ("2024-03-01T10:00:00", "2999-01-01T00:00:00");
    let bursts = |lengths: &[usize]| lengths.iter().map(|&rows| at(vec![ahead; rows]) + &at([now])).collect::<String>();
    let job = counts(SCHEMA, MINUTES);
    expect(&job, &[bursts(&[9, 9])], &[(now, 2), (ahead, 18)], &[]).unwrap();
    expect(&job, &[bursts(&[0, 10])], &[(now, 1), (ahead, 10)], &[11]).unwrap();
}

#[test]
fn aggregates_may_differ_by_brackets_alone() {
    let query = format!("SELECT SUM((n + 1) * 2) AS a, SUM(n + 1 * 2) AS b FROM {MINUTES} {BY_WINDOW}");
    Job::query(SCHEMA, &query).run(r#"{"n":3,"ts":"2024-03-01 10:00:00"}"#).gives(&[r#"{"a":8,"b":5}"#], &[]).unwrap();
}

#[test]
fn an_aggregate_that_nothing_uses_fails_no_row() {
    let query = format!("SELECT c AS v FROM (SELECT SUM(10 / n) AS s, COUNT(*) AS c FROM {MINUTES} {BY_WINDOW})");
    Job::query(SCHEMA, &query).run(r#"{"n":0,"ts":"2024-03-01 10:00:00"}"#).gives_value("1").unwrap();
}

#[test]
fn each_window_has_its_own_distinct_values() {
    let query = format!("SELECT SUM(DISTINCT n) AS v FROM {MINUTES} {BY_WINDOW}");
    let records =
        [(1, 0), (1, 0), (2, 0), (1, 1)].map(|(n, at)| format!(r#"{{"n":{n},"ts":"2024-03-01 10:0{at}:00"}}"#));
    Job::query(SCHEMA, &query).run(records.join("\n")).gives(&[r#"{"v":3}"#, r#"{"v":1}"#], &[]).unwrap();
}
