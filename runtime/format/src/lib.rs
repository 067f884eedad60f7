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
use weir_api::{Format, Sink, Source};

use crate::time::Zone;
pub use crate::values::Values;

/// Reads record values into the columns that a query needs.
pub trait Decoder: Send + Sync {
    fn decode(&self, values: &[&[u8]]) -> Decoded;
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
    /// The index of each value that did not decode, and why.
    pub rejected: Vec<(u32, String)>,
}

/// The decoder of a source that declares the columns `declared`, of which those at `read` are needed.
pub fn decoder(source: &Source, declared: &SchemaRef, read: &[usize], zone: Zone) -> Box<dyn Decoder> {
    let rules = column::Rules { zone, epoch_unit: source.format_options.epoch_unit };
    match source.format {
        Format::Json => Box::new(json::JsonDecoder::new(declared, read, rules)),
    }
}

/// The encoder of a sink.
pub fn encoder(sink: &Sink) -> Box<dyn Encoder> {
    match sink.format {
        Format::Json => Box::new(json::JsonEncoder { timestamps: sink.format_options.timestamp_format }),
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
