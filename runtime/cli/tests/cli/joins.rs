//! Joins on equal keys. The two sides are views of one source.

use serde_json::{Value, json};

use crate::program::{Job, about, table};
use crate::tables::{apart, changelog, created, deleted, lines};

const SCHEMA: &str = "k INT, x INT, y INT";

/// The left view's name sorts after the right one's.
fn sql(query: &str) -> String {
    format!("WITH z AS (SELECT x, k FROM t WHERE x > 0), a AS (SELECT y, k FROM t WHERE y > 0) {query}")
}

/// Key 1 has a left row twice and two right rows. Keys 2, 3 and NULL have no match.
fn rows() -> Vec<Value> {
    let left = [(Some(1), 1), (Some(1), 1), (Some(2), 2), (None, 3)].map(|(k, x)| json!({"k": k, "x": x}));
    let right = [(Some(1), 1), (Some(1), 2), (Some(3), 3), (None, 4)].map(|(k, y)| json!({"k": k, "y": y}));
    [left, right].concat()
}

/// A left value, a right one, and how many times the join has the pair. 0 stands for NULL.
type Pairs<'a> = &'a [(i32, i32, i32)];

fn gives_pairs(from: &str, changes: &str, pairs: Pairs) -> Result<(), String> {
    let query = sql(&format!("SELECT x, y, COUNT(*) AS n FROM {from} GROUP BY x, y"));
    let or_null = |value: i32| (value > 0).then_some(value);
    let wanted = lines(pairs.iter().map(|&(x, y, n)| json!({"x": or_null(x), "y": or_null(y), "n": n})));
    about(from, changelog(SCHEMA, &query, &["x", "y"]).run(changes).gives(&[&wanted], &[]))
}

#[test]
fn duplicates_multiply_and_null_matches_nothing() {
    let joins: [(&str, Pairs); _] = [
        ("z JOIN a ON z.k = a.k", &[(1, 1, 2), (1, 2, 2)]),
        ("z, a WHERE a.k = z.k AND x < y", &[(1, 2, 2)]),
        ("z NATURAL JOIN a", &[(1, 1, 2), (1, 2, 2)]),
        ("z JOIN a ON CAST(z.k AS BIGINT) + 1 = a.k", &[(2, 3, 1)]),
        ("z LEFT JOIN a USING (k)", &[(1, 1, 2), (1, 2, 2), (2, 0, 1), (3, 0, 1)]),
        ("z RIGHT JOIN a ON z.k = a.k", &[(1, 1, 2), (1, 2, 2), (0, 3, 1), (0, 4, 1)]),
        ("z FULL JOIN a ON z.k = a.k AND x < y", &[(1, 2, 2), (2, 0, 1), (3, 0, 1), (0, 1, 1), (0, 3, 1), (0, 4, 1)]),
        // A condition in ON keeps the outer side's rows, and one in WHERE does not.
        ("z LEFT JOIN a ON z.k = a.k AND x > 1", &[(1, 0, 2), (2, 0, 1), (3, 0, 1)]),
        ("z LEFT JOIN a ON z.k = a.k WHERE y > 1", &[(1, 2, 2)]),
        ("z LEFT JOIN a ON z.k = a.k WHERE y IS NULL", &[(2, 0, 1), (3, 0, 1)]),
        ("z JOIN a ON z.k = a.k JOIN (SELECT x AS w FROM z) c ON w = y", &[(1, 1, 4), (1, 2, 2)]),
    ];
    let changes = lines(rows().into_iter().map(created));
    table(joins, |(from, pairs)| gives_pairs(from, &changes, pairs));
}

#[test]
fn a_row_stands_alone_again_when_its_last_match_goes() {
    let all = rows();
    let deletions: [(&[usize], Pairs); _] = [
        (&[0, 3, 7], &[(1, 1, 1), (1, 2, 1), (2, 0, 1), (0, 3, 1)]),
        (&[0, 1, 3, 7], &[(0, 1, 1), (0, 2, 1), (2, 0, 1), (0, 3, 1)]),
        (&[4, 5, 2, 6], &[(1, 0, 2), (3, 0, 1), (0, 4, 1)]),
        (&[0, 1, 2, 3, 4, 5, 6, 7], &[]),
    ];
    table(deletions, |(gone, pairs)| {
        let deletions = gone.iter().map(|&index| deleted(all[index].clone()));
        gives_pairs("z FULL JOIN a ON z.k = a.k", &apart(rows().into_iter().map(created), deletions), pairs)
    });
}

#[test]
fn a_star_has_the_columns_of_using_first_and_from_the_left() {
    let job = Job::query(SCHEMA, &sql("SELECT * FROM z LEFT JOIN a USING (k) WHERE x = 2"));
    let job = job.with("/sinks/0/schema", "c1 INT, c2 INT, c3 INT").with("/sinks/0/key", ["c2"]);
    job.run(r#"{"k":7,"x":2}"#).gives(&[r#"{"c1":7,"c2":2,"c3":null}"#], &[]).unwrap();
}

#[test]
fn an_inner_join_of_streams_needs_no_key_and_a_pair_that_fails_is_a_dead_letter() {
    let job = Job::query(SCHEMA, &sql("SELECT x, y FROM z JOIN a ON z.k = a.k AND 1 / (y - x) > 0"));
    let records = lines(rows().into_iter().skip(1));
    job.run(records).gives(&[r#"{"x":1,"y":2}"#], &[r#"{"view":"o","kind":"expression"}"#]).unwrap();
}
