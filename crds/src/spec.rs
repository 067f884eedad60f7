//! What a user writes. Doc comments here become the CRD's descriptions and the reference.

use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Interval, StreamJobStatus};

/// A streaming SQL job: Kafka topics in, Kafka topics out, exactly once.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "weir.dev", version = "v1alpha1", kind = "StreamJob", namespaced, status = "StreamJobStatus")]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StreamJobSpec {
    /// The Kafka cluster that holds the sources, the sinks and the job's own topics.
    pub kafka: Kafka,
    /// The topics that the SQL reads, each as a table.
    pub sources: Vec<Source>,
    /// `CREATE VIEW` and `INSERT INTO` statements in Flink's dialect, separated by semicolons.
    pub sql: String,
    /// The topics that the SQL writes.
    pub sinks: Vec<Sink>,
    /// What happens to a record that cannot be decoded, fails an expression or is late.
    #[serde(default)]
    pub dead_letters: DeadLetters,
    /// The zone in which a `TIMESTAMP_LTZ` is read, shown and cut into windows, such as `Europe/Berlin`.
    #[serde(default = "utc")]
    pub time_zone: String,
    /// The number of shards into which keyed state is split. It is fixed once the job has run.
    #[serde(default = "default_shards")]
    pub max_parallelism: u32,
    /// The number of pods.
    #[serde(default = "one")]
    pub replicas: u32,
    /// Stops the pods. The job carries on where it stopped when this is false again.
    #[serde(default)]
    pub suspend: bool,
    /// The image of the pods. By default, the one that the chart names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The CPU and memory of each pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,
}

/// The most shards that a job can have.
pub const MAX_SHARDS: u32 = 1024;

fn utc() -> String {
    "UTC".into()
}

fn default_shards() -> u32 {
    24
}

fn one() -> u32 {
    1
}

fn yes() -> bool {
    true
}

fn default_idle_timeout() -> Interval {
    Interval(Duration::from_secs(10))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Kafka {
    /// Brokers as `host:port`, separated by commas.
    pub bootstrap_servers: String,
    /// The start of the names of the job's own topics and groups. By default `weir.<namespace>.<name>`.
    /// The job's progress and state live under it, so a new prefix starts the job afresh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// How the job's own topics come to exist.
    #[serde(default)]
    pub internal_topics: InternalTopics,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InternalTopics {
    /// Whether the job creates them. If not, it waits for them; `weir check` lists them with their settings.
    #[serde(default = "yes")]
    pub create: bool,
    /// Their replication factor. By default 3, or the number of brokers if there are fewer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replication_factor: Option<u16>,
}

impl Default for InternalTopics {
    fn default() -> Self {
        Self { create: true, replication_factor: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Source {
    /// The table's name in the SQL.
    pub name: String,
    /// The topic to read, from its earliest record.
    pub kafka: Topic,
    /// How a record's value is encoded.
    pub format: Format,
    /// How values are read.
    #[serde(default)]
    pub format_options: SourceFormatOptions,
    /// The inside of a Flink `CREATE TABLE`: columns, computed columns and a `WATERMARK`.
    pub schema: String,
    /// How long a silent partition holds back the windows that other partitions have closed.
    #[serde(default = "default_idle_timeout")]
    pub idle_timeout: Interval,
    /// Lets event time run on with the clock while every partition is silent, so that the last windows
    /// close. Rows that then arrive for them are late.
    #[serde(default)]
    pub advance_when_idle: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sink {
    /// The table's name in `INSERT INTO`.
    pub name: String,
    /// The topic to write. It must exist.
    pub kafka: Topic,
    /// How a record's value is encoded.
    pub format: Format,
    /// How values are written.
    #[serde(default)]
    pub format_options: SinkFormatOptions,
    /// Column names and types, filled from the query's columns in order. By default, the query's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Topic {
    /// The topic's name.
    pub topic: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Json,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SourceFormatOptions {
    /// The unit of a number that fills a timestamp column. Without it, only a number that can be nothing
    /// but milliseconds (1973 to 5138) is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch_unit: Option<EpochUnit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EpochUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SinkFormatOptions {
    /// `iso-8601` writes `2024-03-01T10:00:00`; `sql` writes Flink's default, `2024-03-01 10:00:00`.
    #[serde(default)]
    pub timestamp_format: TimestampFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimestampFormat {
    #[default]
    #[serde(rename = "iso-8601")]
    Iso8601,
    #[serde(rename = "sql")]
    Sql,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeadLetters {
    /// An existing topic for dead letters. By default the job's own `<prefix>.dead-letters`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// `route` writes a dead letter and goes on; `fail` stops the job at the record.
    #[serde(default)]
    pub on_error: OnError,
    /// Records that must not stop the job. Those of them that fail become dead letters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip: Vec<Skip>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    #[default]
    Route,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Skip {
    /// The source's name.
    pub source: String,
    /// The record's partition.
    pub partition: u32,
    /// The record's offset.
    pub offset: i64,
    /// The last offset of a run of records that starts at `offset`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<i64>,
}
