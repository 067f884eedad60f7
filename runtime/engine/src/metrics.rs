//! What a worker tells Prometheus. Counters move when a transaction has happened, so they count each record once.

use std::collections::BTreeMap;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::{Destination, Job, Kind, Transaction};

/// One label. Its values are fixed words or the names of sources and sinks, which need no escaping.
type Label = [(&'static str, String); 1];

#[derive(Clone, Default)]
pub struct Metrics {
    records_in: Family<Label, Counter>,
    records_out: Family<Label, Counter>,
    dead_letters: Family<Label, Counter>,
    commits: Counter,
    tasks: Family<Label, Gauge>,
}

/// What one transaction adds to the counters.
#[derive(Default)]
pub(crate) struct Tally {
    pub records_in: BTreeMap<usize, u64>,
    records_out: BTreeMap<usize, u64>,
    dead_letters: BTreeMap<Kind, u64>,
}

impl Tally {
    pub fn add_output(&mut self, transaction: &Transaction) {
        for (destination, batch) in &transaction.records {
            if let Destination::Sink(sink) = destination {
                *self.records_out.entry(*sink).or_default() += batch.values.len() as u64;
            }
        }
        transaction.dead_letters.iter().for_each(|letter| *self.dead_letters.entry(letter.kind).or_default() += 1);
    }
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("weir_records_in", "Records read from a source", self.records_in.clone());
        registry.register("weir_records_out", "Rows written to a sink", self.records_out.clone());
        registry.register("weir_dead_letters", "Dead letters written", self.dead_letters.clone());
        registry.register("weir_commits", "Transactions committed", self.commits.clone());
        registry.register("weir_tasks", "Partitions or shards that this worker holds", self.tasks.clone());
    }

    /// Every series exists from the start, so that a rate over its first increase is right.
    pub(crate) fn add(&self, job: &Job, tally: &Tally) {
        fn add<K: Ord>(
            family: &Family<Label, Counter>,
            label: (&'static str, &str),
            counts: &BTreeMap<K, u64>,
            key: K,
        ) {
            family.get_or_create(&[(label.0, label.1.to_owned())]).inc_by(counts.get(&key).copied().unwrap_or(0));
        }
        for (index, source) in job.plan.sources.iter().enumerate() {
            add(&self.records_in, ("source", &source.spec.name), &tally.records_in, index);
        }
        for (index, sink) in job.plan.spec.sinks.iter().enumerate() {
            add(&self.records_out, ("sink", &sink.name), &tally.records_out, index);
        }
        for kind in Kind::ALL {
            add(&self.dead_letters, ("kind", kind.name()), &tally.dead_letters, kind);
        }
    }

    pub(crate) fn count_commit(&self) {
        self.commits.inc();
    }

    pub(crate) fn hold(&self, stage: &str, tasks: usize) {
        self.tasks.get_or_create(&[("stage", stage.to_owned())]).set(tasks as i64);
    }
}
