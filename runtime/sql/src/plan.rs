//! A job, ready to run: stages that each read one topic, and the sinks that they write.

use arrow::datatypes::SchemaRef;
use weir_api::StreamJobSpec;
use weir_format::time::Zone;
use weir_format::{Decoder, Encoder};

use crate::{Calc, Fold, Tumble};

pub struct Plan {
    pub spec: StreamJobSpec,
    /// The sources that some sink depends on.
    pub sources: Vec<SourcePlan>,
    pub windows: Vec<WindowPlan>,
    /// The encoder of each of the spec's sinks.
    pub encoders: Vec<Box<dyn Encoder>>,
}

pub struct SourcePlan {
    pub spec: weir_api::Source,
    pub decoder: Box<dyn Decoder>,
    /// The columns that are decoded.
    pub read: SchemaRef,
    pub event_time: Option<EventTime>,
    pub flows: Vec<Flow>,
}

pub struct EventTime {
    pub column: String,
    /// Passes the decoded columns on, and adds the event time and, last, that time in milliseconds.
    pub calc: Calc,
    /// How many milliseconds the watermark stays behind the highest time.
    pub delay: i64,
    /// Turns a clock's reading into this column's time: the job's zone for a `TIMESTAMP`, else UTC.
    pub clock_zone: Zone,
}

/// What one `INSERT` does with a source's rows.
pub struct Flow {
    pub calc: Calc,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Sink(usize),
    /// The flow's columns are the window's end, the keys, and the input of each fold.
    Window(usize),
}

/// A windowed aggregate: the stage after a shuffle.
pub struct WindowPlan {
    /// Names the stage, its topic and its state.
    pub name: String,
    /// The view or sink whose statement holds the `GROUP BY`.
    pub owner: String,
    /// The index in [`Plan::sources`].
    pub source: usize,
    pub window: Tumble,
    /// Each key's SQL and type.
    pub keys: Vec<String>,
    /// Each aggregate's SQL and type.
    pub aggregates: Vec<String>,
    pub folds: Vec<Fold>,
    /// The window's end, the keys and the folds: what is shuffled, and what a closed window holds.
    pub groups: SchemaRef,
    /// What each of those columns is, in SQL.
    pub labels: Vec<String>,
    /// From a closed window's groups to the sink's rows.
    pub finish: Calc,
    pub sink: usize,
}
