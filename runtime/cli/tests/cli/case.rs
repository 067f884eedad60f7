//! A folder of `tests/cases`, and whether an outcome is the one that it expects. Nothing here runs a job.

use std::fs;
use std::path::{Path, PathBuf};

use crate::rows::{self, Json};

pub struct Case {
    pub name: String,
    pub job: PathBuf,
    /// Each file with its source. A source's files are its partitions, in order.
    pub inputs: Vec<(String, PathBuf)>,
    pub expected: Expected,
}

pub enum Expected {
    Rows {
        rows: Vec<Json>,
        dead_letters: Vec<Json>,
    },
    /// The job is refused before it runs, in a message with these words.
    Refusal(Vec<String>),
    /// The job stops as it runs, in a message with these words.
    Stop(Vec<String>),
}

/// What came of a job. Rows and dead letters are JSON lines.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code of `weir`, which has none if a signal ended it.
    pub code: Option<i32>,
    pub rows: String,
    pub dead_letters: String,
    pub message: String,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

impl Case {
    pub fn all(root: &Path) -> Vec<Self> {
        let mut cases: Vec<_> = entries(root).filter(|path| path.is_dir()).map(|folder| Self::load(&folder)).collect();
        cases.sort_by(|a, b| a.name.cmp(&b.name));
        cases
    }

    fn load(folder: &Path) -> Self {
        let read = |name: &str| {
            Some(folder.join(name)).filter(|path| path.exists()).map(|path| fs::read_to_string(path).unwrap())
        };
        let words = |text: String| text.lines().map(String::from).collect();
        let expected = match (read("expected.jsonl"), read("expected-refusal.txt"), read("expected-stop.txt")) {
            (Some(rows), None, None) => Expected::Rows {
                rows: rows::parse(&rows),
                dead_letters: rows::parse(&read("expected-dead-letters.jsonl").unwrap_or_default()),
            },
            (None, Some(text), None) => Expected::Refusal(words(text)),
            (None, None, Some(text)) => Expected::Stop(words(text)),
            _ => panic!("{} must expect one of rows, a refusal and a stop", folder.display()),
        };
        let mut inputs: Vec<_> = entries(folder).filter_map(input).collect();
        inputs.sort();
        Self {
            name: folder.file_name().unwrap().to_string_lossy().into(),
            job: folder.join("job.yaml"),
            inputs: inputs.into_iter().map(|(source, _, path)| (source, path)).collect(),
            expected,
        }
    }
}

/// The source and the partition of a file of records.
fn input(path: PathBuf) -> Option<(String, u32, PathBuf)> {
    let (stem, extension) = path.file_name()?.to_str()?.rsplit_once('.')?;
    if stem.starts_with("expected") || !["jsonl", "csv", "txt"].contains(&extension) {
        return None;
    }
    let (source, partition) = stem.split_once('.').unwrap_or((stem, "0"));
    Some((source.into(), partition.parse().expect("a partition is a number"), path))
}

impl Expected {
    pub fn judge(&self, outcome: &Outcome) -> Result<(), String> {
        let (code, words) = match self {
            Self::Rows { .. } => (0, &[][..]),
            Self::Stop(words) => (1, &words[..]),
            Self::Refusal(words) => (2, &words[..]),
        };
        if outcome.code != Some(code) {
            return Err(format!("exit {:?}, not {code}: {}", outcome.code, outcome.message));
        }
        if let Some(word) = words.iter().find(|word| !has_word(&outcome.message, word)) {
            return Err(format!("the message lacks `{word}`: {}", outcome.message));
        }
        let Self::Rows { rows, dead_letters } = self else { return Ok(()) };
        rows::compare(&rows::parse(&outcome.rows), rows, Json::same).map_err(|fault| format!("rows: {fault}"))?;
        rows::compare(&rows::parse(&outcome.dead_letters), dead_letters, letter_fits)
            .map_err(|fault| format!("dead letters: {fault}"))
    }
}

/// A dead letter has each field that is expected of it. Of its `error`, only a part is expected.
fn letter_fits(got: &Json, wanted: &Json) -> bool {
    let Json::Object(fields) = wanted else { panic!("{wanted:?} is not a dead letter") };
    fields.iter().all(|(name, wanted)| match (got.field(name), wanted) {
        (Some(Json::Text(error)), Json::Text(part)) if name == "error" => error.contains(part),
        (got, _) => got.is_some_and(|got| got.same(wanted)),
    })
}

fn has_word(message: &str, word: &str) -> bool {
    let (message, word) = (message.to_lowercase(), word.to_lowercase());
    let in_word = |next: char| next.is_alphanumeric() || next == '_';
    (message.match_indices(&word))
        .any(|(at, _)| !message[..at].ends_with(in_word) && !message[at + word.len()..].starts_with(in_word))
}

#[test]
fn a_wrong_outcome_is_a_fault() {
    let outcome = |code, dead_letters: &str| Outcome {
        code: Some(code),
        rows: String::new(),
        dead_letters: dead_letters.into(),
        message: "no column `ts_ms`".into(),
    };
    let refusal = |word: &str| Expected::Refusal(vec![word.into()]);
    assert!(refusal("TS_MS").judge(&outcome(2, "")).is_ok());
    assert!(refusal("ts_ms").judge(&outcome(1, "")).is_err());
    assert!(refusal("ts").judge(&outcome(2, "")).is_err());

    let letter = Expected::Rows { rows: Vec::new(), dead_letters: rows::parse(r#"{"offset":1,"error":"qty"}"#) };
    assert!(letter.judge(&outcome(0, r#"{"offset":1,"error":"column qty"}"#)).is_ok());
    for wrong in ["", r#"{"offset":2,"error":"column qty"}"#, r#"{"offset":1,"error":"column id"}"#] {
        assert!(letter.judge(&outcome(0, wrong)).is_err(), "{wrong}");
    }
}
