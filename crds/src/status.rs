//! What the operator shows of a job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw of the job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StreamJobStatus {}
