//! The `weir` program.

mod files;
mod footprint;
mod lines;
mod manifest;
mod resources;
mod serve;
mod supervise;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use weir_sql::Refusal;

use crate::resources::Resources;

/// It replaces C's allocator too: librdkafka allocates for every record, on one thread, and frees on another.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Streaming SQL on Kafka, exactly once.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Validate a job and print its plan, with no network. A mistake exits 2
    Check {
        /// The StreamJob manifest
        job: PathBuf,
    },
    /// Run a job against Kafka, or with --input on files. Start it twice and the two share the work
    Run {
        /// The StreamJob manifest
        job: PathBuf,
        #[command(flatten)]
        files: files::Options,
        #[command(flatten)]
        kafka: KafkaOptions,
        #[command(flatten)]
        state: resources::Options,
    },
}

#[derive(Args)]
#[command(next_help_heading = "On Kafka")]
struct KafkaOptions {
    /// Serve /metrics, /healthz, /readyz and /status at this address, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS", conflicts_with = "input")]
    listen: Option<std::net::SocketAddr>,
    /// Do not exit when the job cannot run: say why in /status, and go on once a missing topic exists
    #[arg(long, conflicts_with = "input")]
    stay_up: bool,
    /// A name that no other running worker of the job has. One that survives a restart makes recovery quicker
    #[arg(long, env = "WEIR_WORKER_ID", value_name = "ID")]
    worker_id: Option<String>,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let filter = EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    logs.with_ansi(std::io::stderr().is_terminal()).init();

    // One thread for each core that the process may use. The worker's own loop runs on one of them.
    let pool = rayon::ThreadPoolBuilder::new()
        .stack_size(weir_sql::STACK_BYTES)
        .thread_name(|index| format!("engine-{index}"));
    let outcome = pool.build().map_err(Into::into).and_then(|pool| pool.install(|| execute(cli.command)));
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A reader such as `head` has seen enough.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    let is_mistake = error.is::<Refusal>() || matches!(error.downcast_ref(), Some(weir_engine::Error::Misfit(_)));
    ExitCode::from(if is_mistake { 2 } else { 1 })
}

fn execute(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Check { job } => {
            let (job, mut out) = (manifest::load(&job)?, std::io::stdout().lock());
            writeln!(out, "{}The job's own topics", job.plan)?;
            job.layout.own_topics.iter().try_for_each(|topic| writeln!(out, "  {topic}"))?;
            Ok(())
        }
        Command::Run { job, files, state, .. } if !files.input.is_empty() => {
            files::run(&job, &files, &Resources::new(&state)?)
        }
        Command::Run { job, kafka, state, .. } => supervise::run(manifest::load(&job), kafka, &Resources::new(&state)?),
    }
}
