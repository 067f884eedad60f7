//! A server of one's own, run by one of the scripts in `tests/stack`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::output;
use crate::repository;

/// Dropping it stops it. Its data stays in its folder.
pub(crate) struct Server {
    script: &'static str,
    pub address: String,
    pub folder: PathBuf,
}

impl Server {
    /// Chooses a free port, and starts nothing yet.
    pub fn new(script: &'static str, host: &str, folder: &Path) -> Result<Self> {
        let free = output(Command::new(repository("tests/stack/kafka.sh")).arg("address"))?;
        Ok(Self { script, address: free.trim().replace("127.0.0.1", host), folder: folder.into() })
    }

    pub fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(repository("tests/stack").join(self.script));
        command.arg(verb);
        command
    }

    pub fn start(&self, variable: Option<(&str, &str)>) -> Result<()> {
        output(self.command("up").arg(&self.address).arg(&self.folder).envs(variable)).map(drop)
    }

    pub fn stop(&self) -> Result<()> {
        output(self.command("down").arg(&self.folder)).map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            eprintln!("{error:#}");
        }
    }
}
