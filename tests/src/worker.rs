//! `weir run` as a process of this machine.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::endpoint::Endpoint;
use crate::process::{Process, file_with};

pub struct Worker {
    pub process: Process,
    pub endpoint: Endpoint,
    _manifest: NamedTempFile,
}

impl Worker {
    pub fn start(manifest: &Value) -> Result<Self> {
        let weir = Path::new(&crate::from_stack("WEIR_BIN_DIR")?).join("weir");
        let (manifest, endpoint) = (file_with(&format!("{manifest:#}"))?, Endpoint::free()?);
        let process = Process::start(weir, &[&"run", &manifest.path(), &"--listen", &endpoint.0.to_string()])?;
        Ok(Self { process, endpoint, _manifest: manifest })
    }

    /// Sends SIGTERM, and fails unless the worker was running and exits 0.
    pub fn terminate(&mut self) -> Result<()> {
        let status = self.process.stop("TERM")?;
        ensure!(status.success(), "after SIGTERM: {status}");
        Ok(())
    }

    /// Fails unless the worker exits with `code` by itself, having said all of `words` in one line.
    pub fn expect_exit(mut self, code: i32, words: &[&str]) -> Result<()> {
        let status = self.process.exit()?;
        ensure!(status.code() == Some(code), "expected exit code {code}, got {status}");
        let said = self.process.log()?.lines().any(|line| words.iter().all(|word| line.contains(word)));
        ensure!(said, "no line of the log has all of {words:?}");
        Ok(())
    }
}
