//! The `json` format: one object a record.

mod decode;
mod encode;
mod keys;

pub use decode::JsonDecoder;
pub use encode::JsonEncoder;
