//! A broker of one's own on loopback, for whoever must stop it or measure it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::kafka::Kafka;
use crate::process::{Pid, output};
use crate::repository;

/// Dropping it stops it. Its data stays in its folder.
pub struct Broker {
    address: String,
    folder: PathBuf,
    jvm_flags: Option<&'static str>,
}

fn script() -> Command {
    Command::new(repository("tests/stack/kafka.sh"))
}

impl Broker {
    /// Chooses a free address, and starts nothing yet.
    pub fn new(folder: &Path, jvm_flags: Option<&'static str>) -> Result<Self> {
        Ok(Self { address: output(script().arg("address"))?.trim().into(), folder: folder.into(), jvm_flags })
    }

    pub fn start(&self) -> Result<()> {
        let flags = self.jvm_flags.map(|flags| ("KAFKA_JVM", flags));
        output(script().args(["up", &self.address]).arg(&self.folder).envs(flags)).map(drop)
    }

    pub fn stop(&self) -> Result<()> {
        output(script().arg("down").arg(&self.folder)).map(drop)
    }

    pub fn pid(&self) -> Result<Pid> {
        Ok(Pid(output(script().arg("pid").arg(&self.folder))?.trim().parse()?))
    }

    pub fn kafka(&self) -> Kafka {
        Kafka { address: self.address.clone() }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            eprintln!("{error:#}");
        }
    }
}
