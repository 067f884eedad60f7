//! Records of JSON into a batch of rows or of changes.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};

use super::debezium::{self, Change};
use super::keys::Names;
use super::object::{Fault, Reader};
use crate::column::{Column, Rules};
use crate::{Decoded, Decoder};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub struct JsonDecoder {
    fields: Vec<Field>,
    /// Those fields with NULL allowed, as the row of a deletion needs.
    schema: SchemaRef,
    /// The primary key, among those fields.
    key: Vec<usize>,
    names: Names,
    rules: Rules,
    debezium: bool,
}

impl JsonDecoder {
    pub fn new(declared: &SchemaRef, read: &[usize], key: &[usize], rules: Rules, debezium: bool) -> Self {
        let fields: Vec<_> = read.iter().map(|&index| declared.field(index).clone()).collect();
        let schema =
            Arc::new(Schema::new(fields.iter().map(|field| field.clone().with_nullable(true)).collect::<Vec<_>>()));
        let key = (0..read.len()).filter(|&column| key.contains(&read[column])).collect();
        Self { fields, schema, key, names: Names::new(declared, read), rules, debezium }
    }

    fn change<'a>(
        &self,
        text: &'a [u8],
        key_names: &[&str],
        key: impl FnOnce() -> Option<&'a [u8]>,
    ) -> Result<Change<'a>, Fault> {
        match (text.is_empty(), self.debezium) {
            (false, false) => Ok(Change { removed: None, added: Some(text) }),
            (false, true) => debezium::change(text, key_names),
            (true, false) if !self.key.is_empty() => Ok(Change { removed: key(), added: None }),
            (true, _) => Ok(Change::default()),
        }
    }
}

impl Decoder for JsonDecoder {
    fn decode<'a>(&self, values: &[&'a [u8]], key: &dyn Fn(usize) -> Option<&'a [u8]>) -> Decoded {
        let room = values.len() * if self.debezium { 2 } else { 1 };
        let columns = self.fields.iter().map(|field| Column::new(field, self.rules, room)).collect();
        let mut reader = Reader::new(columns, &self.key, &self.names);
        let (mut origins, mut weights, mut rejected) = (Vec::with_capacity(room), Vec::with_capacity(room), Vec::new());
        let key_names: Vec<_> = self.key.iter().map(|&column| self.fields[column].name().as_str()).collect();
        for (origin, value) in (0..).zip(values) {
            let (text, rows) = (value.strip_prefix(BYTE_ORDER_MARK).unwrap_or(value).trim_ascii_start(), origins.len());
            let outcome = self.change(text, &key_names, || key(origin as usize)).and_then(|change| {
                for (row, weight) in [(change.removed, -1), (change.added, 1)] {
                    let Some(row) = row else { continue };
                    if weight < 0 && !self.key.is_empty() {
                        reader.key(row)?
                    } else {
                        reader.row(row)?
                    }
                    reader.columns.iter_mut().for_each(Column::close_row);
                    origins.push(origin);
                    weights.push(weight);
                }
                Ok(())
            });
            if let Err(fault) = outcome {
                reader.columns.iter_mut().for_each(|column| column.truncate(rows));
                origins.truncate(rows);
                weights.truncate(rows);
                rejected.push((
                    origin,
                    fault.explain(if text.is_empty() { key(origin as usize).unwrap_or_default() } else { text }),
                ));
            }
        }
        let columns = reader.columns.into_iter().map(Column::finish).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(origins.len()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options);
        let weights = (self.debezium || !self.key.is_empty()).then_some(weights);
        Decoded { batch: batch.expect("the columns were built from the schema"), origins, weights, rejected }
    }
}
