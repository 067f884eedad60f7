//! `GROUP BY` without a window, `DISTINCT`, and the keys of their sinks.

use std::fs;

use serde_json::{Value, json};

use crate::program::{Job, about, outcome, table, weir};
use crate::tables::{apart, changelog, created, deleted, lines};

const SCHEMA: &str = "k STRING, n INT";

fn records() -> String {
    let rows = [(Some("a"), Some(1)), (Some("a"), Some(1)), (Some("a"), Some(4)), (Some("b"), None), (None, Some(3))];
    lines(rows.map(|(k, n)| json!({"k": k, "n": n})))
}

#[test]
fn running_aggregates() {
    let rows: [(&str, &[&str], &[&str]); _] = [
        (
            "SELECT k, SUM(n) AS v FROM t GROUP BY k",
            &["k"],
            &[r#"{"k":"a","v":6}"#, r#"{"k":"b","v":null}"#, r#"{"k":null,"v":3}"#],
        ),
        (
            "SELECT COUNT(DISTINCT k) AS c, SUM(DISTINCT n) AS s, AVG(DISTINCT n) AS a FROM t",
            &[],
            &[r#"{"c":2,"s":8,"a":2}"#],
        ),
        ("SELECT COUNT(DISTINCT n) FILTER (WHERE k = 'a') AS v FROM t", &[], &[r#"{"v":2}"#]),
        ("SELECT COUNT(*) AS v FROM t WHERE n > 9", &[], &[]),
        ("SELECT k FROM t GROUP BY k HAVING COUNT(*) < 2", &["k"], &[r#"{"k":"b"}"#, r#"{"k":null}"#]),
        (
            "SELECT c, COUNT(*) AS v FROM (SELECT COUNT(*) AS c FROM t GROUP BY k) GROUP BY c",
            &["c"],
            &[r#"{"c":1,"v":2}"#, r#"{"c":3,"v":1}"#],
        ),
    ];
    table(rows, |(query, key, rows)| {
        about(query, Job::query(SCHEMA, query).with("/sinks/0/key", key).run(records()).gives(rows, &[]))
    });
}

#[test]
fn distinct_rows_of_a_stream_need_no_key() {
    let rows = [r#"{"n":1}"#, r#"{"n":4}"#, r#"{"n":null}"#, r#"{"n":3}"#];
    Job::query(SCHEMA, "SELECT DISTINCT n FROM t").run(records()).gives(&rows, &[]).unwrap();
}

#[test]
fn a_key_that_does_not_tell_groups_apart_is_refused() {
    let rows: [(&str, &[&str], &str); _] = [
        ("SELECT k, COUNT(*) AS c FROM t GROUP BY k", &[], "leaves out `k`"),
        ("SELECT k, COUNT(*) AS c FROM t GROUP BY k", &["c"], "leaves out `k`"),
        ("SELECT k, COUNT(*) AS c FROM t GROUP BY k, n", &["k"], "leaves out `n`"),
        ("SELECT k, COUNT(*) AS c FROM t GROUP BY k", &["K"], "did you mean `k`"),
    ];
    table(rows, |(query, key, words)| {
        about(query, Job::query(SCHEMA, query).with("/sinks/0/key", key).check().refuses(&[words]))
    });
}

#[test]
fn a_group_whose_row_fails_is_a_dead_letter_and_has_no_row() {
    let job = Job::query(SCHEMA, "SELECT k, 12 / (6 - SUM(n)) AS v FROM t GROUP BY k").with("/sinks/0/key", ["k"]);
    let letter = r#"{"view":"o","kind":"expression","error":"division by zero"}"#;
    job.run(records()).gives(&[r#"{"k":"b","v":null}"#, r#"{"k":null,"v":4}"#], &[letter]).unwrap();
}

#[test]
fn every_type_is_a_key_and_is_retracted_in_order() {
    let rows: [(&str, Value); _] = [
        ("TINYINT", json!([-128, -1, 1, 127])),
        ("BIGINT", json!([i64::MIN, -1, 256, i64::MAX])),
        ("DECIMAL(38, 2)", json!([-10.25, -1.25, 0.01, 99.75])),
        ("FLOAT", json!(["-Infinity", -1.5, 0.5, "Infinity"])),
        ("DOUBLE", json!([-2.5, -1.5, "Infinity", "NaN"])),
        ("STRING", json!(["", "a", "a\0", "é"])),
        ("DATE", json!(["0001-01-01", "1969-12-31", "1970-01-01", "9999-12-31"])),
        ("TIME", json!(["00:00:00", "00:00:00.001", "12:00:00", "23:59:59.999"])),
        (
            "TIMESTAMP(9)",
            json!([
                "1700-01-01T00:00:00",
                "1969-12-31T23:59:59.999999999",
                "2024-03-01T10:00:00",
                "2200-01-01T00:00:00"
            ]),
        ),
    ];
    let query = "SELECT MIN(a.v) AS low, MAX(b.v) AS high, COUNT(DISTINCT a.v) AS kinds, COUNT(*) AS pairs \
        FROM t a JOIN t b ON a.v = b.v";
    table(rows, |(data_type, values)| {
        let row = |index: usize| json!({"v": values[index]});
        let changes = apart([0, 1, 2, 3, 1, 1].map(row).map(created), [0, 3, 1].map(row).map(deleted));
        let wanted = json!({"low": values[1], "high": values[2], "kinds": 2, "pairs": 5}).to_string();
        about(data_type, changelog(&format!("v {data_type}"), query, &[]).run(changes).gives(&[&wanted], &[]))
    });
}

#[test]
fn state_beyond_the_memory_gives_the_same_rows() {
    // Each key comes twice, and they take several times the least budget.
    let (keys, folder) = (100_000, tempfile::tempdir().unwrap());
    let record = |n| json!({"k": format!("{:0100}", n % keys), "n": n});
    let records = apart((0..keys).map(record), (keys..2 * keys).map(record));
    fs::write(folder.path().join("in"), records).unwrap();
    let query = "SELECT d, COUNT(*) AS v FROM (SELECT MAX(n) - MIN(n) AS d FROM t GROUP BY k) GROUP BY d";
    let job = Job::query(SCHEMA, query).with("/sinks/0/key", ["d"]).save(folder.path());
    let arguments = ["--input", "t=in", "--memory", "1", "--state-dir", "."];
    let outcome = outcome(weir().current_dir(&folder).arg("run").arg(job).args(arguments));
    outcome.gives(&[&json!({"d": keys, "v": keys}).to_string()], &[]).unwrap();
}
