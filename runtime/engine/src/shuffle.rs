//! The records of a shuffle topic, and which shard a key belongs to. Both are stored formats.
//!
//! A record is a version byte, the length of a JSON [`Header`] as four bytes little-endian, that header, and
//! perhaps an Arrow IPC stream of one batch.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use serde::{Deserialize, Serialize};
use weir_format::Values;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::progress::check_version;
use crate::{Error, Result};

const VERSION: u8 = 1;

/// A batch is split until it is below this, so that it passes a broker's default limit of 1 MiB.
const TARGET_BYTES: usize = 900_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// How many partitions the source has. A shard waits for them all.
    pub partitions: u32,
    /// Pairs of a partition and the end of the last window that it has closed, in force after this record's rows.
    pub closed: Vec<(u32, i64)>,
}

/// The rows of each shard, by the hash of `keys`, in their order.
pub fn split(batch: &RecordBatch, keys: &[ArrayRef], shards: u32) -> Vec<Option<RecordBatch>> {
    let mut rows = vec![Vec::new(); shards as usize];
    for (row, hash) in (0..).zip(hashes(keys, batch.num_rows())) {
        rows[(hash % u64::from(shards)) as usize].push(row);
    }
    let take = |rows: Vec<u32>| take_record_batch(batch, &UInt32Array::from(rows)).expect("the rows are the batch's");
    rows.into_iter().map(|rows| (!rows.is_empty()).then(|| take(rows))).collect()
}

/// XXH3 of each key's bytes in turn, seeded with the hash so far. Numbers are little-endian; NULL is no bytes.
fn hashes(keys: &[ArrayRef], rows: usize) -> Vec<u64> {
    fn mix<'a>(hashes: &mut [u64], key: &dyn Array, bytes: impl Fn(usize) -> &'a [u8]) {
        for (row, hash) in hashes.iter_mut().enumerate() {
            *hash = xxh3_64_with_seed(if key.is_valid(row) { bytes(row) } else { &[] }, *hash);
        }
    }
    let mut hashes = vec![0; rows];
    for key in keys {
        match key.data_type() {
            DataType::Utf8 => {
                let texts = key.as_string::<i32>();
                mix(&mut hashes, key, |row| texts.value(row).as_bytes());
            }
            DataType::Boolean => mix(&mut hashes, key, |row| if key.as_boolean().value(row) { &[1] } else { &[0] }),
            fixed => {
                let (data, width) = (key.to_data(), fixed.primitive_width().expect("the other types have a width"));
                mix(&mut hashes, key, |row| &data.buffers()[0][(data.offset() + row) * width..][..width]);
            }
        }
    }
    hashes
}

/// Adds the records that carry `rows` and then `header`'s news.
pub fn encode(header: &Header, rows: Option<&RecordBatch>, into: &mut Values) {
    if let Some(rows) = rows.filter(|rows| rows.num_rows() > 1 && bytes(rows) > TARGET_BYTES) {
        let half = rows.num_rows() / 2;
        encode(&Header { closed: Vec::new(), ..*header }, Some(&rows.slice(0, half)), into);
        return encode(header, Some(&rows.slice(half, rows.num_rows() - half)), into);
    }
    into.push_with(|out| {
        let header = serde_json::to_vec(header).expect("a header has text keys");
        out.push(VERSION);
        out.extend((header.len() as u32).to_le_bytes());
        out.extend(header);
        if let Some(rows) = rows {
            let written = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)
                .and_then(|options| StreamWriter::try_new_with_options(out, rows.schema_ref(), options))
                .and_then(|mut writer| writer.write(rows).and_then(|()| writer.finish()));
            written.expect("a Vec takes every write");
        }
    });
}

fn bytes(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

pub fn decode(record: &[u8], schema: &SchemaRef) -> Result<(Header, Option<RecordBatch>)> {
    let corrupt = |why: &dyn std::fmt::Display| {
        Error::Stopped(format!("a shuffle record cannot be read ({why}); only the job may write to its own topics"))
    };
    let ([version, length @ ..], rest) = record.split_first_chunk::<5>().ok_or_else(|| corrupt(&"it is too short"))?;
    check_version((*version).into(), VERSION.into(), "a shuffle record")?;
    let (header, rows) =
        rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(|| corrupt(&"it is cut off"))?;
    let header: Header = serde_json::from_slice(header).map_err(|error| corrupt(&error))?;
    if header.closed.iter().any(|&(partition, _)| partition >= header.partitions) {
        return Err(corrupt(&"it speaks for a partition that it does not count"));
    }
    if rows.is_empty() {
        return Ok((header, None));
    }
    let rows = StreamReader::try_new(rows, None).and_then(|mut reader| reader.next().transpose());
    match rows.map_err(|error| corrupt(&error))? {
        Some(rows) if rows.schema_ref() == schema => Ok((header, Some(rows))),
        _ => Err(corrupt(&"its columns are those of another query")),
    }
}
