//! All that is around the engine.

mod archive;
mod cluster;
mod dice;
mod disks;
mod flaw;
mod output;
mod process;
mod recorded;
mod trouble;

pub use cluster::{Cluster, Setup, TICK};
pub use dice::{Dice, Fault, Tally};
pub use flaw::Flaw;
pub use output::Output;
