//! A plan in words, for `weir check`.

use std::fmt;
use std::time::Duration;

use arrow::datatypes::Schema;
use weir_api::Interval;
use weir_format::types;

use crate::{Calc, Plan, Target};

fn columns(schema: &Schema) -> String {
    list(
        &schema
            .fields()
            .iter()
            .map(|field| format!("{} {}", field.name(), types::name(field.data_type())))
            .collect::<Vec<_>>(),
    )
}

fn list(items: &[String]) -> String {
    if items.is_empty() { "nothing".into() } else { items.join(", ") }
}

impl Plan {
    fn explain_calc(&self, calc: &Calc, target: Target, out: &mut fmt::Formatter) -> fmt::Result {
        calc.filters().try_for_each(|filter| writeln!(out, "  filter         {filter}"))?;
        match target {
            Target::Window(window) => writeln!(out, "  pre-aggregate  and shuffle to {}", self.windows[window].name),
            Target::Sink(sink) => {
                let sink = &self.spec.sinks[sink];
                writeln!(out, "  write          {} (topic {}): {}", sink.name, sink.kafka.topic, columns(calc.schema()))
            }
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for source in &self.sources {
            writeln!(out, "Source {} (topic {})", source.spec.name, source.spec.kafka.topic)?;
            writeln!(out, "  decode         {}", columns(&source.read))?;
            if let Some(time) = &source.event_time {
                let delay = String::from(Interval(Duration::from_millis(time.delay as u64)));
                writeln!(out, "  watermark      {delay} behind {}", time.column)?;
            }
            source.flows.iter().try_for_each(|flow| self.explain_calc(&flow.calc, flow.target, out))?;
        }
        for window in &self.windows {
            let source = &self.sources[window.source].spec;
            writeln!(out, "Window {} ({} shards)", window.name, self.spec.max_parallelism)?;
            writeln!(out, "  window         {}", window.window)?;
            writeln!(out, "  group by       {}", list(&window.keys))?;
            writeln!(out, "  aggregate      {}", list(&window.aggregates))?;
            self.explain_calc(&window.finish, Target::Sink(window.sink), out)?;
            let (name, timeout) = (&source.name, String::from(source.idle_timeout));
            let clock = if source.advance_when_idle { ", or the clock if all are" } else { "" };
            writeln!(
                out,
                "  may not repeat a partition of {name} that is silent for {timeout} follows the others{clock}"
            )?;
        }
        let unused =
            self.spec.sources.iter().filter(|source| self.sources.iter().all(|read| read.spec.name != source.name));
        unused.into_iter().try_for_each(|source| writeln!(out, "Source {} is not read: no INSERT uses it", source.name))
    }
}
