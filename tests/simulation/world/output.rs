//! What a `read_committed` reader of the sinks has seen.

use std::collections::BTreeMap;

use weir_embedded::Results;
use weir_engine::{DeadLetter, Job};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    sinks: BTreeMap<String, Vec<Record>>,
    pub dead_letters: Vec<DeadLetter>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub key: Option<String>,
    /// Empty for a tombstone.
    pub value: String,
}

impl Output {
    pub(super) fn add(&mut self, job: &Job, results: Results) {
        let text = |bytes: &[u8]| String::from_utf8(bytes.into()).expect("sinks write JSON");
        for (sink, batch) in results.rows {
            let records = batch.values.iter().enumerate().map(|(index, value)| Record {
                key: batch.keys.as_ref().map(|keys| text(keys.get(index))),
                value: text(value),
            });
            self.sinks.entry(job.plan.spec.sinks[sink].name.clone()).or_default().extend(records);
        }
        self.dead_letters.extend(results.dead_letters);
    }

    pub fn records(&self, sink: &str) -> &[Record] {
        self.sinks.get(sink).map_or(&[], |records| records)
    }

    /// A sink's rows once all upserts and tombstones are applied, as JSON lines.
    pub fn rows(&self, sink: &str) -> String {
        let (mut appended, mut table) = (Vec::new(), BTreeMap::new());
        for Record { key, value } in self.records(sink) {
            match key {
                Some(key) => drop(table.insert(key, value)),
                None => appended.push(value),
            }
        }
        appended
            .into_iter()
            .chain(table.into_values())
            .filter(|row| !row.is_empty())
            .flat_map(|row| [row, "\n"])
            .collect()
    }

    /// The dead letters as JSON lines.
    pub fn letters(&self) -> String {
        let line = |letter: &DeadLetter| {
            let fields = letter.fields().into_iter().chain([("value", String::from_utf8_lossy(&letter.value).into())]);
            format!("{}\n", serde_json::Value::from_iter(fields))
        };
        self.dead_letters.iter().map(line).collect()
    }
}
