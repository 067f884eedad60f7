//! How a worker divides its memory, and where its state spills.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use weir_engine::{Clock, Host, Job, Metrics, Store};
use weir_state::Disks;
use weir_store::RocksDisks;

/// What is not state: the program, its clients' queues, two transactions, uploads, and the pages of its files.
const RESERVED_BYTES: usize = 320 << 20;
const OUTPUT_BYTES: usize = 8 << 20;
const LEAST_STATE_BYTES: usize = 16 << 20;
const SMALL_STATE_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
#[group(id = "state")]
#[command(next_help_heading = "State")]
pub struct Options {
    /// The bytes of memory that the process may use. State beyond its share of them goes to disk
    #[arg(long, env = "WEIR_MEMORY", value_name = "BYTES", default_value_t = 1 << 30)]
    memory: usize,
    /// Scratch space for that state. Nothing in it is needed after a restart [default: the temporary folder]
    #[arg(long, env = "WEIR_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
}

pub struct Resources {
    disks: Arc<dyn Disks>,
    state_budget: usize,
}

impl Resources {
    pub fn new(options: &Options) -> Result<Self> {
        let state = options.memory.saturating_sub(RESERVED_BYTES).max(LEAST_STATE_BYTES);
        let folder = options.state_dir.clone().unwrap_or_else(std::env::temp_dir);
        // The last quarter is for what the allocator holds on to, and for compactions.
        let disks = RocksDisks::new(&folder, state / 4)
            .with_context(|| format!("cannot keep state in {}", folder.display()))?;
        Ok(Self { disks: Arc::new(disks), state_budget: state / 2 })
    }

    /// A host that takes no snapshots and reports to nobody.
    pub fn host(&self, job: Arc<Job>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Host {
        Host {
            job,
            name: String::new(),
            store,
            archive: None,
            disks: self.disks.clone(),
            clock,
            metrics: Metrics::default(),
            state_budget: self.state_budget,
            output_budget: OUTPUT_BYTES,
            small_state: SMALL_STATE_BYTES,
        }
    }
}
