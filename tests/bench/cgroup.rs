//! A memory limit that the kernel enforces, on a process and on the page cache that it fills.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use weir_tests::process::Pid;

/// It can be removed only once its processes have ended, so it must be dropped after them.
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// On cgroup v1 it nests under this process's own, whose limits still hold. v2 gives no controllers to the
    /// children of a cgroup that has processes, so there it is at the root.
    pub fn new(bytes: u64) -> Result<Self> {
        let (root, own) = (Path::new("/sys/fs/cgroup"), fs::read_to_string("/proc/self/cgroup")?);
        let (parent, memory, swap) = match own.lines().find_map(|line| line.split_once(":memory:/")) {
            Some((_, path)) => (root.join("memory").join(path), "memory.limit_in_bytes", "memory.swappiness"),
            None => (root.into(), "memory.max", "memory.swap.max"),
        };
        let folder = parent.join(format!("weir-bench-{:08x}", fastrand::u32(..)));
        fs::create_dir(&folder).with_context(|| format!("cannot make the cgroup {}", folder.display()))?;
        let cgroup = Self(folder);
        cgroup.set(memory, bytes)?;
        cgroup.set(swap, 0)?;
        Ok(cgroup)
    }

    pub fn admit(&self, process: Pid) -> Result<()> {
        self.set("cgroup.procs", process.0.into())
    }

    fn set(&self, file: &str, value: u64) -> Result<()> {
        fs::write(self.0.join(file), value.to_string()).with_context(|| format!("cannot set {file} of a cgroup"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("{} was not removed: {error}", self.0.display());
        }
    }
}
