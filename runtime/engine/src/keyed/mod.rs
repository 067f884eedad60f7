//! The task of one shard of a window. Its state is a pure function of its log.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Schema, TimeUnit, TimestampMillisecondType};
use weir_api::OnError;
use weir_format::time::Stamp;
use weir_format::{Encoder, Values};
use weir_sql::{Fold, WindowPlan};

use crate::groups::Groups;
use crate::output::{self, Output};
use crate::{BATCH_RECORDS, DeadLetter, Error, Job, Kind, Origin, Result, shuffle};

pub struct KeyedTask {
    window: usize,
    /// The open windows, by their end.
    open: BTreeMap<i64, Groups>,
    /// For each source partition, the end of the last window that it has closed.
    senders: Vec<i64>,
    /// The end of the last window that all of them had closed.
    closed: i64,
}

impl KeyedTask {
    pub fn new(window: usize) -> Self {
        Self { window, open: BTreeMap::new(), senders: Vec::new(), closed: i64::MIN }
    }

    /// Takes in one record of the log. Without `output` it is a replay, whose results were committed before.
    pub fn apply(&mut self, job: &Job, record: &[u8], mut output: Option<&mut Output>) -> Result<()> {
        let plan = &job.plan.windows[self.window];
        let (header, rows) = shuffle::decode(record, &plan.groups)?;
        rows.map_or(Ok(()), |rows| self.add(plan, &rows))?;
        self.senders.resize(self.senders.len().max(header.partitions as usize), i64::MIN);
        for (partition, closed) in header.closed {
            self.senders[partition as usize] = self.senders[partition as usize].max(closed);
        }
        self.closed = self.closed.max(self.senders.iter().copied().min().unwrap_or(i64::MIN));
        while let Some(window) = self.open.first_entry().filter(|window| *window.key() <= self.closed) {
            let groups = window.remove();
            output.as_deref_mut().map_or(Ok(()), |output| emit(job, plan, &groups.finish(), output))?;
        }
        Ok(())
    }

    fn add(&mut self, plan: &WindowPlan, rows: &RecordBatch) -> Result<()> {
        let mut by_end: BTreeMap<i64, Vec<u32>> = BTreeMap::new();
        for (row, &end) in (0..).zip(rows.column(0).as_primitive::<TimestampMillisecondType>().values()) {
            by_end.entry(end).or_default().push(row);
        }
        for (end, own) in by_end {
            if end <= self.closed {
                let (name, end) = (&plan.name, Stamp::new(end, TimeUnit::Millisecond, false));
                return Err(Error::Stopped(format!(
                    "the shuffle topic of {name} holds rows for the window that ends at {end} after it closed; \
                     only the job may write to its own topics and groups"
                )));
            }
            let own = take_record_batch(rows, &UInt32Array::from(own)).expect("the rows are the batch's");
            self.open
                .entry(end)
                .or_insert_with(|| Groups::new(&plan.groups, plan.folds.iter().map(Fold::merging)))
                .add(&own);
        }
        Ok(())
    }

    /// The end of the oldest open window, and a sentence on what it waits for.
    pub fn waiting(&self, job: &Job) -> Option<(i64, String)> {
        let (plan, end) = (&job.plan.windows[self.window], *self.open.first_key_value()?.0);
        let (source, partition) =
            (&job.plan.sources[plan.source], self.senders.iter().position(|&closed| closed < end)?);
        let time = source.event_time.as_ref()?;
        let show = |millis| Stamp::new(millis, TimeUnit::Millisecond, false);
        let (owner, column, name) = (&plan.owner, &time.column, &source.spec.name);
        let rows = if self.senders.iter().all(|&closed| closed < end) {
            String::new()
        } else {
            format!("partition {partition} of ")
        };
        let needed = show(end + time.delay);
        Some((
            end,
            format!(
                "The window of {owner} that ends at {} waits for {column} to reach {needed} in {rows}{name}.",
                show(end)
            ),
        ))
    }
}

fn emit(job: &Job, plan: &WindowPlan, groups: &RecordBatch, output: &mut Output) -> Result<()> {
    for start in (0..groups.num_rows()).step_by(BATCH_RECORDS) {
        let groups = groups.slice(start, BATCH_RECORDS.min(groups.num_rows() - start));
        let outcome = plan.finish.run(&groups);
        let (values, too_large) = output::encode(&*job.plan.encoders[plan.sink], &outcome.batch);
        output.write(plan.sink, values);
        let failed = outcome.failed.into_iter().map(|(row, error)| (row, Kind::Expression, error));
        for (row, kind, error) in
            failed.chain(too_large.into_iter().map(|(row, error)| (outcome.origins[row], Kind::TooLarge, error)))
        {
            let origin = Origin::View(plan.owner.clone());
            if job.plan.spec.dead_letters.on_error == OnError::Fail {
                return Err(Error::Stopped(format!(
                    "stopped at {origin}, as deadLetters.onError is fail: {error}. To go on, mend the query or set it to route"
                )));
            }
            output.reject(DeadLetter {
                origin,
                kind,
                error,
                key: None,
                value: labelled(plan, &groups.slice(row as usize, 1)),
            });
        }
    }
    Ok(())
}

/// One row as JSON, with its columns named in SQL.
fn labelled(plan: &WindowPlan, row: &RecordBatch) -> Vec<u8> {
    let fields = row
        .schema_ref()
        .fields()
        .iter()
        .zip(&plan.labels)
        .map(|(field, label)| field.as_ref().clone().with_name(label));
    let row = RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), row.columns().to_vec());
    let mut json = Values::default();
    weir_format::readable().encode(&row.expect("only the names differ"), &mut json);
    json.get(0).to_vec()
}
