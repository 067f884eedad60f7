//! What some decoded records of a partition come to. Nothing is changed here, so a pass can be discarded.

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, is_not_null};
use arrow::datatypes::{TimeUnit, TimestampMillisecondType};
use weir_format::time::Stamp;
use weir_format::{Decoded, Values};
use weir_sql::{Calc, EventTime, Plan, Target, WindowPlan};

use super::undecodable::Undecodable;
use super::watermark;
use crate::progress::TimeProgress;
use crate::{Kind, Records, output};

#[derive(Default)]
pub struct Pass {
    pub rows: Vec<Rows>,
    /// In the order of the records.
    pub failures: Vec<Failure>,
    pub time: Option<TimeProgress>,
    pub undecodable: Undecodable,
}

pub enum Rows {
    Sink(usize, Values),
    Window(usize, RecordBatch),
}

pub struct Failure {
    /// The index of the record.
    pub index: u32,
    pub kind: Kind,
    pub error: String,
}

/// Rows, and for each the index of its record.
struct Traced {
    batch: RecordBatch,
    origins: Vec<u32>,
}

impl Pass {
    pub fn run(
        plan: &Plan,
        source: usize,
        records: &dyn Records,
        decoded: &Decoded,
        time: Option<TimeProgress>,
    ) -> Self {
        let (source, mut pass) = (&plan.sources[source], Self { time, ..Self::default() });
        decoded.rejected.iter().for_each(|(index, error)| pass.fail(*index, Kind::Decode, error.clone()));
        let mut rows = Traced { batch: decoded.batch.clone(), origins: decoded.origins.clone() };
        let mut behind = Vec::new();
        if let Some(event_time) = &source.event_time {
            rows = pass.add_time(event_time, &rows);
            if let Some(time) = &mut pass.time {
                let written = |row: usize| records.timestamp(rows.origins[row] as usize);
                behind =
                    watermark::advance(time, event_time, millis(&rows.batch, rows.batch.num_columns() - 1), written);
            }
        }
        for flow in &source.flows {
            let outcome = flow.calc.run(&rows.batch);
            outcome
                .failed
                .into_iter()
                .for_each(|(row, error)| pass.fail(rows.origins[row as usize], Kind::Expression, error));
            let index = |row: usize| rows.origins[outcome.origins[row] as usize];
            match flow.target {
                Target::Sink(sink) => {
                    let (values, too_large) = output::encode(&*plan.encoders[sink], &outcome.batch);
                    too_large.into_iter().for_each(|(row, error)| pass.fail(index(row), Kind::TooLarge, error));
                    pass.rows.push(Rows::Sink(sink, values));
                }
                Target::Window(window) => {
                    let (on_time, late) = on_time(&plan.windows[window], outcome.batch, &outcome.origins, &behind);
                    late.into_iter().for_each(|(row, error)| pass.fail(index(row), Kind::Late, error));
                    pass.rows.extend((on_time.num_rows() > 0).then_some(Rows::Window(window, on_time)));
                }
            }
        }
        pass.failures.sort_by_key(|failure| failure.index);
        pass
    }

    fn fail(&mut self, index: u32, kind: Kind, error: String) {
        self.failures.push(Failure { index, kind, error });
    }

    fn calculate(&mut self, calc: &Calc, rows: &Traced) -> Traced {
        let mut outcome = calc.run(&rows.batch);
        outcome
            .failed
            .into_iter()
            .for_each(|(row, error)| self.fail(rows.origins[row as usize], Kind::Expression, error));
        outcome.origins.iter_mut().for_each(|row| *row = rows.origins[*row as usize]);
        Traced { batch: outcome.batch, origins: outcome.origins }
    }

    fn add_time(&mut self, event_time: &EventTime, rows: &Traced) -> Traced {
        let Traced { batch, origins } = self.calculate(&event_time.calc, rows);
        let times = batch.column(batch.num_columns() - 1);
        if times.null_count() == 0 {
            return Traced { batch, origins };
        }
        let error = format!(
            "the event time `{}` is NULL; send it in every record, or compute it with COALESCE",
            event_time.column
        );
        let mut kept = Vec::new();
        for (row, &index) in origins.iter().enumerate() {
            if times.is_valid(row) { kept.push(index) } else { self.fail(index, Kind::Decode, error.clone()) }
        }
        let batch = is_not_null(times).and_then(|mask| filter_record_batch(&batch, &mask));
        Traced { batch: batch.expect("the mask is as long as the batch"), origins: kept }
    }
}

fn millis(batch: &RecordBatch, column: usize) -> &[i64] {
    batch.column(column).as_primitive::<TimestampMillisecondType>().values()
}

/// Takes out the rows whose window the earlier rows had closed. `behind` lists, by the index that `origins`
/// gives, the rows at or behind the watermark, with that watermark.
fn on_time(
    plan: &WindowPlan,
    batch: RecordBatch,
    origins: &[u32],
    behind: &[(u32, i64)],
) -> (RecordBatch, Vec<(usize, String)>) {
    let ends = millis(&batch, 0);
    let late: Vec<_> = (behind.iter())
        .filter_map(|&(origin, watermark)| {
            let row = origins.binary_search(&origin).ok().filter(|&row| ends[row] <= plan.window.closed_by(watermark))?;
            let error = format!(
                "the window of {} that ends at {} had closed; to wait longer for such rows, raise the WATERMARK's delay",
                plan.owner,
                Stamp::new(ends[row], TimeUnit::Millisecond, false)
            );
            Some((row, error))
        })
        .collect();
    if late.is_empty() {
        return (batch, late);
    }
    let mut mask = vec![true; batch.num_rows()];
    late.iter().for_each(|(row, _)| mask[*row] = false);
    (filter_record_batch(&batch, &BooleanArray::from(mask)).expect("the mask is as long as the batch"), late)
}
