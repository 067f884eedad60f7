//! Makes one transaction of all that a worker's tasks have done since the last.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use weir_sql::{Fold, KeyedPlan, Operator, Port};
use weir_state::Time;

use crate::groups::Groups;
use crate::metrics::Tally;
use crate::shuffle::{self, Header};
use crate::stage::StageTasks;
use crate::task::Work;
use crate::{Batch, Destination, Host, Result, StageKind, TaskId, Transaction};

pub fn seal(host: &Host, stages: &mut [StageTasks]) -> Result<(Transaction, Tally)> {
    let (job, mut transaction, mut tally) = (&host.job, Transaction::default(), Tally::default());
    let mut shuffled: BTreeMap<Port, (Header, Vec<RecordBatch>)> = BTreeMap::new();
    for (index, stage) in stages.iter_mut().enumerate() {
        if matches!(job.layout.stages[index].kind, StageKind::Source(_))
            && stage.tasks.values().any(|task| task.changed)
        {
            // A partition that existed before these records were read must hold back the windows that they close.
            stage.learn(host, host.store.describe(index)?)?;
        }
        for (&partition, task) in stage.tasks.iter_mut().filter(|(_, task)| task.changed) {
            task.changed = false;
            task.progress.dead_letters += task.output.dead_letters.len() as u64;
            task.saving_mut().into_iter().for_each(|saving| saving.sealed());
            for (port, rows) in std::mem::take(&mut task.output).seal(&mut transaction) {
                shuffled.entry(port).or_default().1.push(rows);
            }
            if let Work::Source(source) = &mut task.work {
                let (before, records) = source.seal(&mut task.progress);
                *tally.records_in.entry(index).or_default() += records;
                for ((keyed, window), time) in job.plan.windows_on(index).zip(task.progress.time.iter().cycle()) {
                    let (header, closed) = (
                        &mut shuffled.entry(Port { keyed, input: 0 }).or_default().0,
                        window.closed_by(time.watermark),
                    );
                    header.partitions = time.partitions;
                    header.closed.extend((closed > window.closed_by(before)).then_some((partition, closed)));
                }
            }
            transaction.progress.push((TaskId { stage: index, partition }, task.progress.clone()));
        }
    }
    let now = host.clock.date();
    let time = Time {
        now,
        horizon: job.plan.spec.state.ttl.map_or(0, |ttl| now.saturating_sub_unsigned(ttl.0.as_millis() as u64).max(0)),
    };
    // One record for each shard and input, however many tasks there are.
    for (port, (header, batches)) in shuffled {
        let (plan, header) = (&job.plan.keyed[port.keyed], Header { input: port.input, time, ..header });
        let rows = combine(plan, port.input, batches);
        for (partition, rows) in (0..).zip(shuffle::split(&rows, plan.keys, job.plan.spec.max_parallelism)) {
            if rows.is_some() || !header.closed.is_empty() {
                let mut records = Batch::default();
                shuffle::encode(&header, rows.as_ref(), &mut records.values);
                transaction
                    .records
                    .push((Destination::Shard(TaskId { stage: job.keyed_stage(port.keyed), partition }), records));
            }
        }
    }
    tally.add_output(&transaction);
    Ok((transaction, tally))
}

/// The tasks' rows as one batch, in which an aggregate has each group once.
fn combine(plan: &KeyedPlan, input: usize, batches: Vec<RecordBatch>) -> RecordBatch {
    match &plan.operator {
        Operator::Aggregate(aggregation) if batches.len() > 1 => {
            let merging: Vec<_> = aggregation.partial_folds().map(Fold::merging).collect();
            let mut groups = Groups::new(&plan.inputs[input], merging.iter());
            batches.into_iter().for_each(|batch| groups.add(&batch, None));
            groups.finish()
        }
        _ => concat_batches(&plan.inputs[input], &batches).expect("all batches have the input's schema"),
    }
}
