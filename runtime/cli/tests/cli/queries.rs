//! Statements, views and the columns of sinks.

use crate::program::{Job, about, table};

const SCHEMA: &str = "k STRING, n INT, twice AS n * 2";
const RECORDS: &str = "{\"k\":\"a\",\"n\":0}\n{\"k\":\"b\",\"n\":5}";

#[test]
fn statements() {
    let rows: [(&str, &[&str]); _] = [
        ("INSERT INTO o SELECT * FROM t WHERE n > 0", &[r#"{"k":"b","n":5,"twice":10}"#]),
        ("insert into o select k, n + 1 from t where n > 0; -- done", &[r#"{"k":"b","EXPR$1":6}"#]),
        ("INSERT INTO o SELECT k FROM t WHERE NULL", &[]),
        ("INSERT INTO o SELECT x.n AS value, k AS `a b` FROM t x WHERE k = 'a'", &[r#"{"value":0,"a b":"a"}"#]),
        ("INSERT INTO o WITH t AS (SELECT k FROM t WHERE n = 5) SELECT * FROM t", &[r#"{"k":"b"}"#]),
        // Neither filter order divides by the zero.
        ("INSERT INTO o SELECT q FROM (SELECT 10 / n AS q FROM t WHERE n <> 0) WHERE q > 1", &[r#"{"q":2}"#]),
        ("INSERT INTO o SELECT q FROM (SELECT 10 / n AS q, n FROM t) WHERE n <> 0", &[r#"{"q":2}"#]),
        (
            "CREATE VIEW a (n, k) AS SELECT twice, UPPER(k) FROM t;
             CREATE TEMPORARY VIEW b AS SELECT k, n + n AS n FROM a WHERE n > 5;
             INSERT INTO o SELECT * FROM b",
            &[r#"{"k":"B","n":20}"#],
        ),
        (
            "EXECUTE STATEMENT SET BEGIN
             INSERT INTO o SELECT n FROM t; INSERT INTO o SELECT twice FROM t WHERE n > 0; END;",
            &[r#"{"n":0}"#, r#"{"n":5}"#, r#"{"n":10}"#],
        ),
    ];
    table(rows, |(sql, rows)| about(sql, Job::new(SCHEMA, sql).run(RECORDS).gives(rows, &[])));
}

#[test]
fn a_sinks_schema_is_filled_by_position_or_by_a_list_of_names() {
    let rows = [
        ("n DECIMAL(4, 1), k BIGINT", "SELECT twice, n FROM t WHERE n > 0", r#"{"n":10,"k":5}"#),
        ("a INT, b STRING, c INT", "(c, b) SELECT n, k FROM t WHERE n > 0", r#"{"a":null,"b":"b","c":5}"#),
    ];
    table(rows, |(schema, query, row)| {
        about(query, Job::query(SCHEMA, query).with("/sinks/0/schema", schema).run(RECORDS).gives(&[row], &[]))
    });
}

#[test]
fn a_row_that_breaks_a_sinks_schema_is_a_dead_letter() {
    let rows = [("v TINYINT", "128 - n", "TINYINT"), ("v INT NOT NULL", "NULLIF(n, 0) + 118", "NOT NULL")];
    table(rows, |(schema, value, part)| {
        let job = Job::query(SCHEMA, &format!("SELECT {value} FROM t")).with("/sinks/0/schema", schema);
        let letter = format!(r#"{{"offset":0,"kind":"expression","error":"{part}"}}"#);
        about(schema, job.run(RECORDS).gives(&[r#"{"v":123}"#], &[&letter]))
    });
}
