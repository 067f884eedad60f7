//! The `StreamJob` API: what users write, what pods report and what the operator shows.

mod interval;
mod report;
mod rules;
mod spec;
mod status;
mod validate;

pub use interval::Interval;
pub use report::{PORT, Problem, Reason, Report};
pub use rules::MAX_SHARDS;
pub use spec::*;
pub use status::*;
