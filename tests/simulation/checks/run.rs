//! One run: input arrives while faults strike, the faults end, and the job finishes its work.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use weir_engine::{Error, TaskId};

use crate::workload::Input;
use crate::world::{Cluster, Fault};

/// How many rounds a run's input is spread over, roughly.
const ROUNDS: usize = 30;

/// Says whether the job got to the end of its input. It stops short only if faults have left it no snapshot.
pub fn play(cluster: &mut Cluster, inputs: &[Input]) -> bool {
    match feed(cluster, inputs) {
        Ok(()) => true,
        Err(Error::Stopped(why))
            if why.contains("snapshot") && cluster.shards().any(|shard| cluster.shelves.is_beyond_repair(shard)) =>
        {
            cluster.dice.count(Fault::NoSnapshotLeft);
            false
        }
        Err(error) => panic!("the job stops: {error}"),
    }
}

fn feed(cluster: &mut Cluster, inputs: &[Input]) -> Result<(), Error> {
    let (dice, mut partitions) = (cluster.dice.clone(), Vec::new());
    let mut give = |cluster: &Cluster, input: &Input| match input {
        Input::Partition { source } => {
            partitions.extend(cluster.source(source).map(|source| cluster.log.add_partition(source)));
            if !cluster.now().is_zero() {
                dice.count(Fault::PartitionAdded);
            }
        }
        Input::Record { source, partition, key, value, written } => {
            if let Some(stage) = cluster.source(source) {
                let key = key.as_ref().map(String::as_bytes);
                cluster.produce(TaskId { stage, partition: *partition }, key, value, *written);
            }
        }
    };
    let (topics, records) =
        inputs.split_at(inputs.iter().take_while(|input| matches!(input, Input::Partition { .. })).count());
    let (mut stormy, calm) = records.split_at(records.len().saturating_sub(3));
    topics.iter().for_each(|input| give(cluster, input));

    dice.storm();
    (0..dice.within(1..4)).for_each(|_| cluster.add_worker());
    let (most, ticks) = (2 + 2 * stormy.len() / ROUNDS, dice.pick(&[1, 2, 4]));
    while !stormy.is_empty() {
        let count = dice.within(0..most).min(stormy.len());
        stormy.split_off(..count).into_iter().flatten().for_each(|input| give(cluster, input));
        (0..ticks).try_for_each(|_| cluster.tick())?;
    }
    (0..dice.within(0..10)).try_for_each(|_| cluster.tick())?;

    cluster.settle()?;
    let latest = |cluster: &Cluster, shard| cluster.shelves.recorded(shard).pop().map(|snapshot| snapshot.manifest);
    let before: BTreeMap<_, _> = cluster.shards().map(|shard| (shard, latest(cluster, shard))).collect();
    calm.iter().for_each(|input| give(cluster, input));
    partitions.into_iter().for_each(|task| cluster.log.end(task));
    cluster.settle()?;
    for shard in cluster.shards().filter(|&shard| latest(cluster, shard) != before[&shard]) {
        cluster.shelves.assert_tidy(shard);
        dice.count(Fault::StorageChecked);
    }
    Ok(())
}

/// Runs work on one thread, the engine's parallel parts included.
pub fn alone<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(64 << 20).build().unwrap().install(work)
}

/// A panic is a failure like any other, and needs its seed too.
pub fn attempt<T>(run: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(message.unwrap_or("a panic").into())
    })
}

/// The seeds that `WEIR_SEEDS` names, as `7` or `0..500`.
pub fn chosen_seeds() -> Option<std::ops::Range<u64>> {
    let text = std::env::var("WEIR_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("WEIR_SEEDS is a seed, or a range such as 0..500");
    Some(text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to)))
}

pub fn replay(test: &str, seed: u64) -> String {
    format!("WEIR_SEEDS={seed} WEIR_TRACE=1 cargo test -p weir-simulation {test} -- --nocapture")
}
