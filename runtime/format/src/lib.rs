//! Records to Arrow columns and back.
//!
//! Nothing is guessed, rounded into another meaning or turned into NULL: a value that does not fit its
//! column rejects its record, with an error that names the column, the value and the fix.

mod column;
mod json;
pub mod number;
pub mod time;
pub mod types;
mod values;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use weir_api::{Format, Sink, SinkFormat, Source};

use crate::time::Zone;
pub use crate::values::Values;

/// Reads record values into the columns that a query needs.
pub trait Decoder: Send + Sync {
    /// `key` gives a record's key by its index. Only a table's tombstone needs it.
    fn decode<'a>(&self, values: &[&'a [u8]], key: &dyn Fn(usize) -> Option<&'a [u8]>) -> Decoded;
}

/// Writes each row as one record value.
pub trait Encoder: Send + Sync {
    fn encode(&self, batch: &RecordBatch, into: &mut Values);
}

/// What became of some values. One that is in neither list was blank.
pub struct Decoded {
    pub batch: RecordBatch,
    /// For each row, the index of its value.
    pub origins: Vec<u32>,
    /// For a table, 1 for each row that is added or replaces its key's, and -1 for one that is removed. With a
    /// primary key, a removed row has only that.
    pub weights: Option<Vec<i64>>,
    /// The index of each value that did not decode, and why.
    pub rejected: Vec<(u32, String)>,
}

/// The decoder of a source that declares the columns `declared`, of which those at `read` are needed. Those at `key`
/// are its primary key, and are among them.
pub fn decoder(source: &Source, declared: &SchemaRef, read: &[usize], key: &[usize], zone: Zone) -> Box<dyn Decoder> {
    let debezium = source.format == Format::DebeziumJson;
    let rules = column::Rules { zone, epoch_unit: source.format_options.epoch_unit, debezium };
    match source.format {
        Format::Json | Format::DebeziumJson => Box::new(json::JsonDecoder::new(declared, read, key, rules, debezium)),
    }
}

/// The encoder of a sink.
pub fn encoder(sink: &Sink) -> Box<dyn Encoder> {
    match sink.format {
        SinkFormat::Json => Box::new(json::JsonEncoder { timestamps: sink.format_options.timestamp_format }),
    }
}

/// The encoder of rows that are shown to people, as in a dead letter with no one origin.
pub fn readable() -> impl Encoder {
    json::JsonEncoder { timestamps: Default::default() }
}

/// The start of a user's value, short enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
