//! The formats of one JSON object a record: `json` and `debezium-json`.

mod debezium;
mod decode;
mod encode;
mod keys;
mod object;

pub use decode::JsonDecoder;
pub use encode::JsonEncoder;
