//! JSON objects straight into Arrow columns. Fields that no column needs are checked for syntax only.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, NumberInt, Peek};

use super::keys::{Lookup, Names, Target};
use crate::column::{Column, Rules};
use crate::{Decoded, Decoder, excerpt};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub struct JsonDecoder {
    schema: SchemaRef,
    names: Names,
    rules: Rules,
}

impl JsonDecoder {
    pub fn new(declared: &SchemaRef, read: &[usize], rules: Rules) -> Self {
        let schema = Arc::new(declared.project(read).expect("the columns to read are declared"));
        Self { schema, names: Names::new(declared, read), rules }
    }
}

impl Decoder for JsonDecoder {
    fn decode(&self, values: &[&[u8]]) -> Decoded {
        let mut reader = Reader {
            columns: self.schema.fields().iter().map(|field| Column::new(field, self.rules, values.len())).collect(),
            named_in: vec![u32::MAX; self.schema.fields().len()],
            keys: Lookup::new(&self.names),
            by_case: Vec::new(),
        };
        let (mut origins, mut rejected) = (Vec::with_capacity(values.len()), Vec::new());
        for (origin, value) in (0..).zip(values) {
            let text = value.strip_prefix(BYTE_ORDER_MARK).unwrap_or(value).trim_ascii_start();
            if text.is_empty() {
                continue;
            }
            match reader.object(origin, text) {
                Ok(()) => {
                    reader.columns.iter_mut().for_each(Column::close_row);
                    origins.push(origin);
                }
                Err(fault) => {
                    reader.columns.iter_mut().for_each(Column::clear);
                    rejected.push((origin, fault.explain(text)));
                }
            }
        }
        let columns = reader.columns.into_iter().map(Column::finish).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(origins.len()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options);
        Decoded { batch: batch.expect("the columns were built from the schema"), origins, rejected }
    }
}

enum Fault {
    NotAnObject,
    Syntax(JiterError),
    Value(String),
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self::Value(message)
    }
}

impl Fault {
    #[cold]
    fn explain(self, text: &[u8]) -> String {
        const FIX: &str = "format json needs one whole object in each record, in UTF-8";
        match self {
            Self::NotAnObject => {
                let start = String::from_utf8_lossy(&text[..text.len().min(400)]);
                format!("`{}` is not a JSON object: {FIX}", excerpt(&start).escape_debug())
            }
            Self::Syntax(error) => format!("broken JSON at byte {}, {}: {FIX}", error.index, error.error_type),
            Self::Value(message) => message,
        }
    }
}

struct Reader<'a> {
    columns: Vec<Column<'a>>,
    /// For each column, the last record that had a key of its very name.
    named_in: Vec<u32>,
    keys: Lookup<'a>,
    /// The values of this record's keys that match a column by letter case alone.
    by_case: Vec<(usize, &'a [u8])>,
}

impl<'a> Reader<'a> {
    fn object(&mut self, record: u32, text: &'a [u8]) -> Result<(), Fault> {
        if text[0] != b'{' {
            return Err(Fault::NotAnObject);
        }
        self.by_case.clear();
        // Python writes NaN and Infinity by default.
        let mut json = Jiter::new(text).with_allow_inf_nan();
        // The parser lends a key only until its next step; the record's own bytes last.
        let span = |key: &[u8]| &text[key.as_ptr().addr() - text.as_ptr().addr()..][..key.len()];
        let (mut next, mut position) = (json.next_object_bytes()?.map(span), 0);
        while let Some(key) = next {
            match self.keys.target(position, key) {
                Target::Nothing => json.next_skip()?,
                Target::Column(column) => {
                    self.named_in[column] = record;
                    fill(&mut self.columns[column], &mut json)?;
                }
                Target::ByCase(column) => {
                    let start = json.current_index();
                    json.next_skip()?;
                    self.by_case.push((column, json.slice_to_current(start)));
                }
            }
            next = json.next_key_bytes()?.map(span);
            position += 1;
        }
        json.finish()?;
        for &(column, value) in &self.by_case {
            if self.named_in[column] != record {
                fill(&mut self.columns[column], &mut Jiter::new(value).with_allow_inf_nan())?;
            }
        }
        Ok(self.columns.iter().try_for_each(Column::check_not_null)?)
    }
}

#[inline]
fn fill(column: &mut Column, json: &mut Jiter) -> Result<(), Fault> {
    let peek = json.peek()?;
    let start = json.current_index();
    match peek {
        Peek::Null => {
            column.clear();
            return Ok(json.known_null()?);
        }
        Peek::String => {
            return match json.known_str() {
                Ok(text) => Ok(column.set(text)?),
                Err(JiterError {
                    error_type: JiterErrorType::JsonError(JsonErrorType::InvalidUnicodeCodePoint),
                    ..
                }) => Err(column.refusal("…", NOT_UTF8).into()),
                Err(error) => Err(error.into()),
            };
        }
        _ if peek.is_num() && column.takes_integers() => match json.known_int(peek) {
            Ok(NumberInt::Int(value)) if column.set_integer(value) => return Ok(()),
            Ok(_) => {}
            // A failed read leaves the parser before the number.
            Err(_) => json.known_skip(peek)?,
        },
        _ => json.known_skip(peek)?,
    }
    let text = str::from_utf8(json.slice_to_current(start)).map_err(|_| column.refusal("…", NOT_UTF8))?;
    if column.is_text() && matches!(peek, Peek::Object | Peek::Array) {
        return Ok(column.set(&compact(text))?);
    }
    Ok(column.set(text)?)
}

const NOT_UTF8: &str = "the text is not UTF-8; write the records in that encoding";

/// Valid JSON without the white space between its tokens, as Flink puts a nested value into a `STRING`.
fn compact(json: &str) -> String {
    let (mut quoted, mut escaped) = (false, false);
    let keep = |&next: &char| {
        quoted ^= next == '"' && !escaped;
        escaped = next == '\\' && !escaped;
        quoted || !next.is_ascii_whitespace()
    };
    json.chars().filter(keep).collect()
}
