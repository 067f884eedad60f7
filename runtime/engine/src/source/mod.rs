//! The task of one source partition.

mod pass;
mod undecodable;
mod watermark;

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use rayon::prelude::*;
use weir_api::OnError;
use weir_format::Decoded;
use weir_sql::SourcePlan;

use self::pass::Pass;
use self::undecodable::Undecodable;
use crate::output::Output;
use crate::progress::TimeProgress;
use crate::{DeadLetter, Error, Job, Kind, Origin, Progress, Records, Result};

pub struct SourceTask {
    source: usize,
    partition: u32,
    time: Option<TimeProgress>,
    /// The watermark as of the last commit.
    sealed_watermark: i64,
    undecodable: Undecodable,
    records_in: u64,
}

impl SourceTask {
    /// The floor of a task that commits for the `first_time` is news to the shards.
    pub fn new(source: usize, partition: u32, progress: &Progress, first_time: bool) -> Self {
        Self {
            source,
            partition,
            time: progress.time.clone(),
            sealed_watermark: progress.time.as_ref().filter(|_| !first_time).map_or(i64::MIN, |time| time.watermark),
            undecodable: Undecodable::restore(&progress.undecodable, !first_time && progress.offset > 0),
            records_in: 0,
        }
    }

    /// Reads records while there is room for output, moving `offset` past them. On an error all is in order up to
    /// `offset`, and can be committed.
    pub fn read(
        &mut self,
        job: &Job,
        chunks: &mut Vec<Box<dyn Records>>,
        offset: &mut i64,
        output: &mut Output,
        room: &AtomicIsize,
    ) -> Result<()> {
        let has_room = || room.load(Relaxed) > 0;
        if !has_room() {
            return Ok(());
        }
        let plan = &job.plan.sources[self.source];
        // Decoding needs no order, so even one partition can use every core.
        let decoded: Vec<_> = chunks
            .par_iter()
            .map(|records| plan.decoder.decode(&records.values(), &|index| records.key(index)))
            .collect();
        for decoded in decoded.into_iter().take_while(|_| has_room()) {
            let (records, bytes) = (chunks.remove(0), output.bytes());
            let (values, records) = (records.values(), &*records);
            let mut pass = self.pass(job, records, decoded);
            let (mut count, mut stop) = (values.len(), Ok(()));
            if let Some((first, error)) = self.reason_to_stop(job, records, &pass) {
                (count, stop) = (first, Err(error));
                pass = self.pass(job, records, plan.decoder.decode(&values[..count], &|index| records.key(index)));
            }
            self.accept(job, records, &values, pass, output);
            room.fetch_sub(output.bytes() as isize - bytes as isize, Relaxed);
            self.records_in += count as u64;
            *offset = count.checked_sub(1).map_or(*offset, |last| records.offset(last) + 1);
            stop?;
        }
        Ok(())
    }

    fn pass(&self, job: &Job, records: &dyn Records, decoded: Decoded) -> Pass {
        let skipped = |index| self.is_skipped(job, records.offset(index as usize));
        let mut pass = Pass::run(&job.plan, self.plan(job), self.partition, records, &decoded, self.time.clone());
        let failures = pass.failures.iter().filter(|failure| failure.kind == Kind::Decode && !skipped(failure.origin));
        pass.undecodable =
            self.undecodable.after(&decoded, failures.map(|failure| (failure.origin, failure.error.as_str())));
        pass
    }

    fn is_skipped(&self, job: &Job, offset: i64) -> bool {
        job.plan.spec.dead_letters.skip.iter().any(|skip| {
            (skip.offset..=skip.through.unwrap_or(skip.offset)).contains(&offset)
                && skip.partition == self.partition
                && skip.source == self.plan(job).spec.name
        })
    }

    fn plan<'a>(&self, job: &'a Job) -> &'a SourcePlan {
        &job.plan.sources[self.source]
    }

    fn origin(&self, job: &Job, offset: i64) -> Origin {
        Origin::Record { source: self.plan(job).spec.name.clone(), partition: self.partition, offset }
    }

    /// The index of the first record that must not be committed, and why.
    fn reason_to_stop(&self, job: &Job, records: &dyn Records, pass: &Pass) -> Option<(usize, Error)> {
        let (name, partition) = (&self.plan(job).spec.name, self.partition);
        let entry = |offset| format!("source: {name}, partition: {partition}, offset: {offset}");
        let (strict, is_table) = (job.plan.spec.dead_letters.on_error == OnError::Fail, self.plan(job).is_table);
        let fatal = pass.failures.iter().filter(|failure| strict || (is_table && failure.kind == Kind::Decode));
        let mut fatal = fatal.map(|failure| (failure, records.offset(failure.origin as usize)));
        if let Some((failure, offset)) = fatal.find(|&(_, offset)| !self.is_skipped(job, offset)) {
            let why = if strict { "deadLetters.onError is fail" } else { "a table that misses a change stays wrong" };
            let (origin, error, entry) = (self.origin(job, offset), &failure.error, entry(offset));
            let message =
                format!("stopped at {origin}, as {why}: {error}. To go on, add {{{entry}}} to deadLetters.skip");
            return Some((failure.origin as usize, Error::Stopped(message)));
        }
        let first = pass.undecodable.too_many()? as usize;
        let message = format!(
            "more than half of 1,000 records in a row of {} To go past them, add {{{}, through: LAST}} to deadLetters.skip",
            self.misread(job, &pass.undecodable),
            entry(records.offset(first))
        );
        Some((first, Error::Stopped(message)))
    }

    fn misread(&self, job: &Job, undecodable: &Undecodable) -> String {
        let (spec, error) = (&self.plan(job).spec, undecodable.example());
        format!(
            "source {}, partition {}, do not decode as {}, so its format or schema is likely wrong: {error}.",
            spec.name,
            self.partition,
            serde_json::to_value(spec.format).unwrap_or_default().as_str().unwrap_or_default()
        )
    }

    fn accept(&mut self, job: &Job, records: &dyn Records, values: &[&[u8]], pass: Pass, output: &mut Output) {
        (self.time, self.undecodable) = (pass.time, pass.undecodable);
        pass.routed.into_iter().for_each(|routed| output.accept(&job.plan, routed));
        for failure in pass.failures {
            let index = failure.origin as usize;
            output.reject(DeadLetter {
                origin: self.origin(job, records.offset(index)),
                kind: failure.kind,
                error: failure.error,
                key: records.key(index).map(<[u8]>::to_vec),
                value: values[index].to_vec(),
            });
        }
    }

    /// The partition has ended, and time runs out.
    pub fn end(&mut self, job: &Job) -> Result<()> {
        if self.undecodable.is_all() {
            return Err(Error::Stopped(format!("all records of {}", self.misread(job, &self.undecodable))));
        }
        self.raise(i64::MAX);
        Ok(())
    }

    /// Moves the watermark up to `floor`, and says whether that moved it.
    pub fn raise(&mut self, floor: i64) -> bool {
        self.time.as_mut().filter(|time| time.watermark < floor).map(|time| time.watermark = floor).is_some()
    }

    /// Notes how many partitions the topic has, and says whether that is news.
    pub fn count_partitions(&mut self, partitions: u32) -> bool {
        let time = self.time.as_mut().filter(|time| time.partitions < partitions);
        time.map(|time| time.grow(partitions, self.sealed_watermark)).is_some()
    }

    /// Adds its part to the progress. Returns the watermark of the last commit, and the number of records since.
    pub fn seal(&mut self, progress: &mut Progress) -> (i64, u64) {
        progress.time.clone_from(&self.time);
        progress.undecodable = self.undecodable.ages();
        let watermark = self.time.as_ref().map_or(i64::MIN, |time| time.watermark);
        (std::mem::replace(&mut self.sealed_watermark, watermark), std::mem::take(&mut self.records_in))
    }
}
