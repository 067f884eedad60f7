//! Runs `weir`, and builds the small jobs that tables of tests give it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::case::{Expected, Outcome};
use crate::rows;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn weir() -> Command {
    Command::new(env!("CARGO_BIN_EXE_weir"))
}

/// Stdout is taken as the rows, and stderr as the message.
pub fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [rows, message] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code(), rows, dead_letters: String::new(), message }
}

pub fn check(job: &Path) -> Outcome {
    outcome(weir().arg("check").arg(job))
}

pub fn run(job: &Path, inputs: &[(String, PathBuf)]) -> Outcome {
    let (mut command, letters) = (weir(), tempfile::NamedTempFile::new().unwrap());
    command.arg("run").arg(job).arg("--dead-letters").arg(letters.path());
    for (source, path) in inputs {
        command.arg("--input").arg(format!("{source}={}", path.display()));
    }
    let outcome = outcome(&mut command);
    Outcome { dead_letters: fs::read_to_string(letters).unwrap(), ..outcome }
}

/// Tries every row of a table, and then fails with all the faults.
#[track_caller]
pub fn table<T>(rows: impl IntoIterator<Item = T>, test: impl Fn(T) -> Result<(), String>) {
    let results: Vec<_> = rows.into_iter().map(test).collect();
    assert!(!results.is_empty(), "the table is empty");
    let faults: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// A job from the source `t` to the sink `o`.
pub struct Job(Value);

impl Job {
    pub fn new(schema: &str, sql: &str) -> Self {
        Self(json!({
            "kafka": {"bootstrapServers": "kafka:9092"},
            "sources": [{"name": "t", "kafka": {"topic": "t"}, "format": "json", "schema": schema}],
            "sql": sql,
            "sinks": [{"name": "o", "kafka": {"topic": "o"}, "format": "json"}],
        }))
    }

    pub fn query(schema: &str, query: &str) -> Self {
        Self::new(schema, &format!("INSERT INTO o {query}"))
    }

    /// Sets the field of the spec at a path such as `/sinks/0/schema`.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        let (parent, field) = path.rsplit_once('/').unwrap();
        self.0.pointer_mut(parent).unwrap()[field] = value.into();
        self
    }

    pub fn save(&self, folder: &Path) -> PathBuf {
        let manifest =
            json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamJob", "metadata": {"name": "j"}, "spec": self.0});
        let path = folder.join("job.yaml");
        fs::write(&path, manifest.to_string()).unwrap();
        path
    }

    pub fn check(&self) -> Outcome {
        check(&self.save(tempfile::tempdir().unwrap().path()))
    }

    pub fn run(&self, records: impl AsRef<[u8]>) -> Outcome {
        self.run_partitions(&[records])
    }

    pub fn run_partitions(&self, partitions: &[impl AsRef<[u8]>]) -> Outcome {
        let folder = tempfile::tempdir().unwrap();
        let inputs = partitions.iter().enumerate().map(|(partition, records)| {
            let path = folder.path().join(partition.to_string());
            fs::write(&path, records).unwrap();
            ("t".into(), path)
        });
        run(&self.save(folder.path()), &Vec::from_iter(inputs))
    }
}

impl Outcome {
    /// Whether the job ended well, with these rows and these dead letters in any order.
    pub fn gives(&self, rows: &[&str], dead_letters: &[&str]) -> Result<(), String> {
        let [rows, dead_letters] = [rows, dead_letters].map(|lines| rows::parse(&lines.join("\n")));
        Expected::Rows { rows, dead_letters }.judge(self)
    }

    /// Whether the only row is `{"v":value}`, to the letter, so that a decimal's scale counts.
    pub fn gives_value(&self, value: &str) -> Result<(), String> {
        if self.code == Some(0) && self.rows == format!("{{\"v\":{value}}}\n") && self.dead_letters.is_empty() {
            return Ok(());
        }
        Err(format!("wanted {value}, got {self:?}"))
    }

    /// Whether the only record became a dead letter of this kind, whose error has this part.
    pub fn rejects(&self, kind: &str, part: &str) -> Result<(), String> {
        self.gives(&[], &[&json!({"offset": 0, "kind": kind, "error": part}).to_string()])
    }

    pub fn refuses(&self, words: &[&str]) -> Result<(), String> {
        Expected::Refusal(words.iter().map(|&word| word.into()).collect()).judge(self)
    }

    pub fn stops(&self, words: &[&str]) -> Result<(), String> {
        Expected::Stop(words.iter().map(|&word| word.into()).collect()).judge(self)
    }
}

/// Puts a table's row before its fault.
pub fn about(row: &str, result: Result<(), String>) -> Result<(), String> {
    result.map_err(|fault| format!("{row}: {fault}"))
}
