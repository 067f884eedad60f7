//! The tests.

mod cases;
mod files;
mod run;
mod seeds;
mod snapshots;
mod time;
