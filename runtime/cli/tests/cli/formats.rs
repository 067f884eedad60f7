//! How a JSON value fills a column, and how a column is written.

use serde_json::json;

use crate::program::{Job, about, table};

fn copy(data_type: &str) -> Job {
    Job::query(&format!("v {data_type}"), "SELECT v FROM t").with("/timeZone", "Asia/Kolkata")
}

#[test]
fn values_are_read_and_written() {
    let rows = [
        ("INT", r#""42""#, "42"),
        ("INT", "42.0", "42"),
        ("INT", "4.2e1", "42"),
        ("TINYINT", "-128", "-128"),
        ("BIGINT", "9007199254740993.0", "9007199254740993"),
        ("DECIMAL(22, 2)", "12345678901234567890.125", "12345678901234567890.13"),
        ("DECIMAL(3, 2)", "-0.005", "-0.01"),
        ("DOUBLE", "NaN", r#""NaN""#),
        ("FLOAT", "0.1", "0.1"),
        ("BOOLEAN", r#""TRUE""#, "true"),
        ("STRING", "1.50", r#""1.50""#),
        ("STRING", r#""\ud83d\ude00\n""#, r#""😀\n""#),
        ("STRING", r#"{"a": [1, " "]}"#, r#""{\"a\":[1,\" \"]}""#),
        ("DATE", r#""2024-02-29""#, r#""2024-02-29""#),
        ("TIME(3)", r#""10:00:00.500""#, r#""10:00:00.5""#),
        ("TIMESTAMP(3)", r#""2024-03-01 10:00:00.1239""#, r#""2024-03-01T10:00:00.123""#),
        ("TIMESTAMP(9)", r#""2024-03-01T10:00:00.000000001""#, r#""2024-03-01T10:00:00.000000001""#),
        ("TIMESTAMP(3)", r#""2024-03-01T10:00:00Z""#, r#""2024-03-01T15:30:00""#),
        ("TIMESTAMP(3)", "1709287200000", r#""2024-03-01T15:30:00""#),
        ("TIMESTAMP_LTZ(3)", r#""2024-03-01 10:00:00""#, r#""2024-03-01T04:30:00Z""#),
        ("TIMESTAMP_LTZ(3)", r#""2024-03-01T10:00:00-01:00""#, r#""2024-03-01T11:00:00Z""#),
        ("TIMESTAMP(6) WITH LOCAL TIME ZONE", "1709287200000.5", r#""2024-03-01T10:00:00.0005Z""#),
    ];
    table(rows, |(data_type, value, written)| {
        about(
            &format!("{value} as {data_type}"),
            copy(data_type).run(format!("{{\"v\":{value}}}")).gives_value(written),
        )
    });
}

#[test]
fn nothing_is_guessed() {
    let rows = [
        ("INT", "42.5", "42.5"),
        ("INT", "true", "true"),
        ("INT", r#""""#, "`v`"),
        ("INT NOT NULL", "null", "NOT NULL"),
        ("TINYINT", "128", "128"),
        ("BIGINT", "9223372036854775808", "9223372036854775808"),
        ("DECIMAL(3, 2)", "9.995", "9.995"),
        ("DOUBLE", r#""1,5""#, "1,5"),
        ("FLOAT", "1e39", "1e39"),
        ("BOOLEAN", "1", "`v`"),
        ("DATE", r#""2023-02-29""#, "2023-02-29"),
        ("DATE", r#""2024-03-01 10:00:00""#, "TIMESTAMP"),
        ("TIMESTAMP(3)", r#""03/01/2024 10:00""#, "03/01/2024"),
        ("TIMESTAMP(3)", "99999999999", "epochUnit"),
        ("TIMESTAMP(3)", "100000000000000", "epochUnit"),
        ("STRING", r#""a"} {"v":"b""#, "JSON"),
        ("STRING", &"[".repeat(100_000), "JSON"),
    ];
    table(rows, |(data_type, value, part)| {
        // A file of nothing but bad records would stop the job, so a good one follows, which the filter drops.
        let job = Job::query(&format!("v {data_type}, good INT"), "SELECT v FROM t WHERE good IS NULL");
        let good = if data_type.ends_with("NOT NULL") { "1" } else { "null" };
        let outcome = job.run(format!("{{\"v\":{value}}}\n{{\"good\":1,\"v\":{good}}}"));
        about(data_type, outcome.rejects("decode", part))
    });
}

#[test]
fn epoch_unit_names_what_a_number_counts() {
    let rows =
        [("seconds", "1.5"), ("milliseconds", "1500"), ("microseconds", "1500000"), ("nanoseconds", "1500000000")];
    table(rows, |(unit, number)| {
        let job = copy("TIMESTAMP_LTZ(3)").with("/sources/0/formatOptions", json!({"epochUnit": unit}));
        about(unit, job.run(format!("{{\"v\":{number}}}")).gives_value(r#""1970-01-01T00:00:01.5Z""#))
    });
}

#[test]
fn a_field_finds_its_column() {
    let rows = [
        ("v INT", r#"{"other":[1]}"#, "null"),
        ("v INT", r#"{"V":1}"#, "1"),
        ("v INT", r#"{"v":1,"V":2}"#, "1"),
        ("v INT", r#"{"\u0076":1}"#, "1"),
        ("v INT, V INT", r#"{"V":1}"#, "null"),
        ("v INT, unread INT", r#"{"v":1,"unread":"text"}"#, "1"),
    ];
    table(rows, |(schema, record, value)| {
        about(record, Job::query(schema, "SELECT v FROM t").run(record).gives_value(value))
    });
}

#[test]
fn bytes_that_are_not_utf8_count_only_in_a_column_that_is_read() {
    let outcome = copy("STRING").run(b"{\"v\":\"\xE9\"}\n{\"v\":\"a\",\"w\":\"\xE9\"}");
    outcome.gives(&[r#"{"v":"a"}"#], &[r#"{"offset":0,"kind":"decode","error":"UTF-8"}"#]).unwrap();
}

#[test]
fn a_sink_can_write_flinks_spaced_timestamps() {
    let job = copy("TIMESTAMP(3)").with("/sinks/0/formatOptions", json!({"timestampFormat": "sql"}));
    job.run(r#"{"v":"2024-03-01T10:00:00.120"}"#).gives_value(r#""2024-03-01 10:00:00.12""#).unwrap();
}
