//! The `StreamJob` API: what users write, what pods report and what the operator shows.

mod interval;
mod report;
mod spec;
mod status;

pub use interval::Interval;
pub use report::{PORT, Problem, Reason, Report};
pub use spec::*;
pub use status::*;
