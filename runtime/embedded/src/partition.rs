//! One partition, as a `read_committed` reader sees it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use weir_engine::{Batch, Records};

use crate::MemberId;

#[derive(Default)]
pub struct Partition {
    chunks: VecDeque<Chunk>,
    pub start: i64,
    pub end: i64,
    pub ended: bool,
    /// The writer and the first offset of each batch of an open transaction, in order.
    open: Vec<(MemberId, i64)>,
}

/// Some of the records of a batch.
pub struct Chunk {
    batch: Arc<Batch>,
    /// The offset of the batch's first record.
    base: i64,
    pub offsets: Range<i64>,
    written: Option<i64>,
}

impl Chunk {
    fn place(&self, index: usize) -> usize {
        (self.offsets.start - self.base) as usize + index
    }

    pub fn len(&self) -> usize {
        (self.offsets.end - self.offsets.start) as usize
    }
}

impl Records for Chunk {
    fn values(&self) -> Vec<&[u8]> {
        (0..self.len()).map(|index| self.batch.values.get(self.place(index))).collect()
    }

    fn key(&self, index: usize) -> Option<&[u8]> {
        self.batch.keys.as_ref().map(|keys| keys.get(self.place(index)))
    }

    fn offset(&self, index: usize) -> i64 {
        self.offsets.start + index as i64
    }

    fn timestamp(&self, _: usize) -> Option<i64> {
        self.written
    }
}

impl Partition {
    /// With a `writer`, the records are part of its transaction, and hold back all later ones until its marker.
    pub fn append(&mut self, batch: Arc<Batch>, written: Option<i64>, writer: Option<MemberId>) {
        if !batch.values.is_empty() {
            let base = self.end;
            self.end += batch.values.len() as i64;
            self.open.extend(writer.map(|writer| (writer, base)));
            self.chunks.push_back(Chunk { batch, base, offsets: base..self.end, written });
        }
    }

    /// Ends a writer's transaction, if it has records here.
    pub fn mark(&mut self, writer: MemberId, commit: bool) {
        let own: Vec<_> = self.open.extract_if(.., |(other, _)| *other == writer).map(|(_, base)| base).collect();
        self.end += i64::from(!own.is_empty());
        if !commit {
            self.chunks.retain(|chunk| !own.contains(&chunk.base));
        }
    }

    /// The last stable offset: no record before it is in an open transaction.
    pub fn stable(&self) -> i64 {
        self.open.first().map_or(self.end, |&(_, base)| base)
    }

    /// Up to `limit` committed records from an offset on, all of one batch.
    pub fn fetch(&self, from: i64, limit: usize) -> Option<Chunk> {
        let chunk = self.chunks.get(self.chunks.partition_point(|chunk| chunk.offsets.end <= from))?;
        let start = from.max(chunk.offsets.start);
        let end = start + limit.min((chunk.offsets.end - start) as usize) as i64;
        (start < self.stable()).then(|| Chunk { batch: chunk.batch.clone(), offsets: start..end, ..*chunk })
    }

    /// Frees the batches that lie wholly before an offset.
    pub fn forget(&mut self, before: i64) {
        self.chunks.drain(..self.chunks.partition_point(|chunk| chunk.offsets.end <= before));
    }

    pub fn held(&self) -> usize {
        self.chunks.iter().map(Chunk::len).sum()
    }
}
