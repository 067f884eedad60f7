//! What tasks have produced since their last commit.

use arrow::array::RecordBatch;
use weir_format::{Encoder, Values};

use crate::{DeadLetter, Destination};

/// The largest row that a sink gets. With its framing it stays under a broker's default limit of 1 MiB.
const MAX_ROW_BYTES: usize = 1_040_000;

/// The largest record of the job's own topics. A dead letter or a key can be as large as a source's record.
pub const MAX_RECORD_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Output {
    pub records: Vec<(Destination, Values)>,
    pub dead_letters: Vec<DeadLetter>,
    /// About how much memory all that takes.
    pub bytes: usize,
}

impl Output {
    pub fn write(&mut self, sink: usize, rows: Values) {
        if !rows.is_empty() {
            // A client spends some hundred bytes on each record, however small.
            self.bytes += rows.size() + 100 * rows.len();
            self.records.push((Destination::Sink(sink), rows));
        }
    }

    pub fn reject(&mut self, letter: DeadLetter) {
        self.bytes += letter.value.len() + letter.error.len() + 200;
        self.dead_letters.push(letter);
    }
}

/// Encodes rows for a sink, leaving out those that are too large and returning their indices.
pub fn encode(encoder: &dyn Encoder, batch: &RecordBatch) -> (Values, Vec<(usize, String)>) {
    let mut rows = Values::default();
    encoder.encode(batch, &mut rows);
    if rows.size() <= MAX_ROW_BYTES || rows.iter().all(|row| row.len() <= MAX_ROW_BYTES) {
        return (rows, Vec::new());
    }
    let (mut fitting, mut left_out) = (Values::default(), Vec::new());
    for (index, row) in rows.iter().enumerate() {
        match row.len() {
            ..=MAX_ROW_BYTES => fitting.push(row),
            size => left_out
                .push((index, format!("the row has {size} bytes and a sink takes {MAX_ROW_BYTES}; select less"))),
        }
    }
    (fitting, left_out)
}
