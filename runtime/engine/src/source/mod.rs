//! The task of one source partition.

mod idleness;
mod pass;
mod undecodable;
mod watermark;

use arrow::array::RecordBatch;
pub use idleness::{Idleness, Survey};
use rayon::prelude::*;
use weir_api::OnError;
use weir_format::Decoded;
use weir_sql::SourcePlan;

use self::pass::{Pass, Rows};
use self::undecodable::Undecodable;
use crate::groups::Groups;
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
    /// For each of the plan's windows, the groups of the rows since the last commit.
    partials: Vec<Option<Groups>>,
    records_in: u64,
}

/// What a source task has for one window's shards.
pub struct Share {
    pub window: usize,
    pub groups: Option<RecordBatch>,
    /// The end of the last window that the partition has closed, if that is news.
    pub closed: Option<i64>,
}

impl SourceTask {
    pub fn new(job: &Job, source: usize, partition: u32, progress: &Progress) -> Self {
        Self {
            source,
            partition,
            time: progress.time.clone(),
            sealed_watermark: progress.time.as_ref().map_or(i64::MIN, |time| time.watermark),
            undecodable: Undecodable::restore(&progress.undecodable),
            partials: job.plan.windows.iter().map(|_| None).collect(),
            records_in: 0,
        }
    }

    /// A task that has never committed, whose floor is therefore news to the shards.
    pub fn first_time(self) -> Self {
        Self { sealed_watermark: i64::MIN, ..self }
    }

    /// Reads records, moving `offset` past them. On an error all is in order up to `offset`, and can be committed.
    pub fn read(
        &mut self,
        job: &Job,
        chunks: Vec<Box<dyn Records>>,
        offset: &mut i64,
        output: &mut Output,
    ) -> Result<()> {
        let plan = &job.plan.sources[self.source];
        // Decoding needs no order, so even one partition can use every core.
        let decoded: Vec<_> = chunks.par_iter().map(|records| plan.decoder.decode(&records.values())).collect();
        for (records, decoded) in chunks.into_iter().zip(decoded) {
            let (values, records) = (records.values(), &*records);
            let mut pass = self.pass(job, records, decoded);
            let (mut count, mut stop) = (values.len(), Ok(()));
            if let Some((first, error)) = self.reason_to_stop(job, records, &pass) {
                (count, stop) = (first, Err(error));
                pass = self.pass(job, records, plan.decoder.decode(&values[..count]));
            }
            self.accept(job, records, &values, pass, output);
            self.records_in += count as u64;
            *offset = count.checked_sub(1).map_or(*offset, |last| records.offset(last) + 1);
            stop?;
        }
        Ok(())
    }

    fn pass(&self, job: &Job, records: &dyn Records, decoded: Decoded) -> Pass {
        let skipped = |index| self.is_skipped(job, records.offset(index as usize));
        let mut pass = Pass::run(&job.plan, self.source, records, &decoded, self.time.clone());
        let failures = pass.failures.iter().filter(|failure| failure.kind == Kind::Decode && !skipped(failure.index));
        pass.undecodable =
            self.undecodable.after(&decoded, failures.map(|failure| (failure.index, failure.error.as_str())));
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
        if job.plan.spec.dead_letters.on_error == OnError::Fail {
            let offsets = pass.failures.iter().map(|failure| (failure, records.offset(failure.index as usize)));
            let (failure, offset) = offsets.into_iter().find(|&(_, offset)| !self.is_skipped(job, offset))?;
            let message = format!(
                "stopped at {}, as deadLetters.onError is fail: {}. To go on, add {{{}}} to deadLetters.skip",
                self.origin(job, offset),
                failure.error,
                entry(offset)
            );
            return Some((failure.index as usize, Error::Stopped(message)));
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
        for rows in pass.rows {
            match rows {
                Rows::Sink(sink, values) => output.write(sink, values),
                Rows::Window(window, batch) => {
                    let plan = &job.plan.windows[window];
                    self.partials[window]
                        .get_or_insert_with(|| Groups::new(&plan.groups, plan.folds.iter().cloned()))
                        .add(&batch);
                }
            }
        }
        for failure in pass.failures {
            let index = failure.index as usize;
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
        time.map(|time| {
            (time.partitions, time.before_growth) = (partitions, time.before_growth.max(self.sealed_watermark))
        })
        .is_some()
    }

    pub fn bytes(&self) -> usize {
        self.partials.iter().flatten().map(Groups::bytes).sum()
    }

    /// Hands over all that the next commit needs, and the number of records that it covers.
    pub fn seal(&mut self, job: &Job, progress: &mut Progress) -> (Vec<Share>, u64) {
        let watermark = self.time.as_ref().map_or(i64::MIN, |time| time.watermark);
        let before = std::mem::replace(&mut self.sealed_watermark, watermark);
        progress.time.clone_from(&self.time);
        progress.undecodable = self.undecodable.ages();
        let own = job
            .plan
            .windows
            .iter()
            .zip(&mut self.partials)
            .enumerate()
            .filter(|(_, (plan, _))| plan.source == self.source);
        let shares = own.map(|(window, (plan, partial))| Share {
            window,
            groups: partial.take().map(Groups::finish),
            closed: Some(plan.window.closed_by(watermark)).filter(|&closed| closed > plan.window.closed_by(before)),
        });
        (shares.collect(), std::mem::take(&mut self.records_in))
    }
}
