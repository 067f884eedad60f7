//! `examples/behaviour-counts` from one filled topic to a committed output topic, on Weir and on Flink.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use weir_tests::broker::Broker;
use weir_tests::events::{Clicks, Events};
use weir_tests::feed::Feed;
use weir_tests::job::{Job, close, deal};
use weir_tests::kafka::Kafka;
use weir_tests::process::Pid;
use weir_tests::rows;
use weir_tests::worker::Worker;

use crate::flink::{self, Flink};
use crate::idle;
use crate::meter::{BROKER_JVM, Cost, Meter};
use crate::report::Report;

pub const PARTITIONS: i32 = 12;
/// A thousand clicks a second, so 300,000 a window.
const STEP_MS: i64 = 1;

#[derive(Args)]
pub struct Load {
    /// The clicks in the topic.
    #[arg(long, default_value_t = 20_000_000, value_parser = clap::value_parser!(u32).range(1_000..))]
    events: u32,
    /// The producer's compression.
    #[arg(long, default_value = "lz4", value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    compression: String,
    /// The producer's batch size, before compression.
    #[arg(long, default_value_t = 128 << 10)]
    batch_bytes: u32,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    load: Load,
    /// The measured runs of each engine, after one that warms the JVMs up.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Measures just these parts, separated by commas.
    #[arg(long, value_delimiter = ',', default_value = "weir,flink,idle")]
    only: Vec<Part>,
    /// Keeps the broker's data in this folder, so that the next run need not fill the topic.
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Overrides one of Flink's settings.
    #[arg(long, value_name = "KEY=VALUE")]
    flink: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Weir,
    Flink,
    Idle,
}

/// The filled topic, and the rows that every run must give.
struct Input {
    kafka: Kafka,
    topic: String,
    rows: Vec<Value>,
    mean_bytes: f64,
    patience: Duration,
}

impl Input {
    /// Fills the topic unless it exists. The clicks are the same every time, so its name says all about it.
    fn fill(kafka: Kafka, load: &Load) -> Result<Self> {
        let topic = format!("clicks-{}-{}-{}", load.events, load.compression, load.batch_bytes);
        let count = load.events as usize;
        if !kafka.topics()?.contains_key(&topic) {
            eprintln!("Filling {topic}.");
            kafka.create_topic(&topic, PARTITIONS, &[("retention.ms", "-1")])?;
            let batch_bytes = load.batch_bytes.to_string();
            // It lingers for long enough that every batch fills.
            let settings =
                [("compression.type", &*load.compression), ("batch.size", &batch_bytes), ("linger.ms", "500")];
            let (feed, mut clicks) = (Feed::new(&kafka, &topic, &settings)?, Clicks::every(STEP_MS));
            deal(&feed, &mut clicks, count, 0..PARTITIONS)?;
            close(&feed, &mut clicks, 0..PARTITIONS)?;
            feed.flush()?;
        }
        let held = (0..PARTITIONS).map(|partition| kafka.end(&topic, partition)).sum::<Result<i64>>()?;
        ensure!(held == i64::from(load.events) + i64::from(PARTITIONS), "{topic} is half filled; delete it");

        let mut clicks = Clicks::every(STEP_MS);
        let bytes: usize = (0..count).map(|_| clicks.next_event().len()).sum();
        let patience = Duration::from_secs(60 + u64::from(load.events) / 100_000);
        Ok(Self { kafka, topic, rows: clicks.rows(), mean_bytes: bytes as f64 / count as f64, patience })
    }

    /// A job that has never run, with an empty sink.
    fn new_job(&self) -> Result<Job<Clicks>> {
        let mut job = Job::<Clicks>::without_topics(self.kafka.clone(), "bench")?;
        job.spec()["sources"][0]["kafka"]["topic"] = json!(self.topic);
        self.kafka.create_topic(&job.sink, 1, &[])?;
        Ok(job)
    }

    fn expect_rows(&self, sink: &str) -> Result<()> {
        rows::compare(&self.kafka.read_at_least(sink, self.rows.len(), self.patience)?, &self.rows)
    }

    fn run_weir(&self, broker: Pid) -> Result<Cost> {
        let job = self.new_job()?;
        let mut worker = Worker::start(&job.manifest)?;
        let meter = Meter::from_launch(worker.process.pid(), broker)?;
        self.expect_rows(&job.sink)?;
        let cost = meter.read()?;
        worker.terminate()?;
        self.expect_rows(&job.sink)?;
        worker.process.discard_log()?;
        Ok(cost)
    }

    fn run_flink(&self, flink: &Flink, broker: Pid) -> Result<Cost> {
        let sink = self.new_job()?.sink;
        let sql = include_str!("first-job/flink.sql").replace("{broker}", &self.kafka.address);
        let sql = sql.replace("{source}", &self.topic).replace("{sink}", &sink);
        let cost = flink.run(&sql, broker, || self.expect_rows(&sink))?;
        self.expect_rows(&sink)?;
        Ok(cost)
    }
}

pub fn manifest_on_filled_topic(address: String, load: &Load) -> Result<Value> {
    Ok(Input::fill(Kafka { address }, load)?.new_job()?.manifest)
}

pub fn run(options: &Options) -> Result<()> {
    let mut report = Report::new("first-job", options.load.events);
    if options.only.iter().any(|part| *part != Part::Idle) {
        race(options, &mut report)?;
    }
    if options.only.contains(&Part::Idle) {
        eprintln!("Measuring a pod {:?} after {} events.", idle::REST, idle::EVENTS);
        report.note("idle_rss_mib", idle::rss_mib()?);
    }
    print!("{report}");
    Ok(())
}

/// The engines take turns, so that a slow spell of the machine falls on both.
fn race(options: &Options, report: &mut Report) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let broker = Broker::new(options.keep.as_deref().unwrap_or(scratch.path()), Some(BROKER_JVM))?;
    broker.start()?;
    let (input, pid) = (Input::fill(broker.kafka(), &options.load)?, broker.pid()?);
    report.note("event_bytes", input.mean_bytes);
    report.note("partitions", PARTITIONS);
    report.note("compression", &*options.load.compression);
    report.note("batch_bytes", options.load.batch_bytes);
    report.note("rows_compared", input.rows.len());
    report.note("rounds", options.rounds);

    let mut flink = None;
    if options.only.contains(&Part::Flink) {
        report.note("flink_version", flink::version()?);
        flink = Some(Flink::start(include_str!("first-job/flink.yaml"), &options.flink)?);
    }
    for round in 0..=options.rounds {
        let mut record = |engine: &'static str, cost: Result<Cost>| {
            let cost = cost.with_context(|| format!("{engine} has no figure"))?;
            let label = if round == 0 { "warm-up".into() } else { format!("round {round}") };
            eprintln!("{label}, {engine}: {cost:.2?}");
            if round > 0 {
                report.add(engine, cost);
            }
            anyhow::Ok(())
        };
        if options.only.contains(&Part::Weir) {
            record("weir", input.run_weir(pid))?;
        }
        if let Some(flink) = &flink {
            record("flink", input.run_flink(flink, pid))?;
        }
    }
    flink.map_or(Ok(()), Flink::stop)
}
