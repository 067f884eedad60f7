//! A length of time as a manifest spells it.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A length of time, such as `500ms`, `10s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Interval(pub Duration);

/// Each unit, largest first, with its length in milliseconds.
const UNITS: [(&str, u128); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const MAX_LENGTH: usize = 32;

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // `humantime` takes more spellings than the schema's pattern, and a manifest must mean the same everywhere.
        let mut units = text.split(|c: char| c.is_ascii_digit()).filter(|unit| !unit.is_empty());
        let fits_pattern = text.len() <= MAX_LENGTH
            && text.ends_with(char::is_alphabetic)
            && text.split(char::is_alphabetic).all(|number| number.len() <= 9)
            && units.all(|unit| UNITS.iter().any(|(known, _)| unit == *known));
        match humantime::parse_duration(&text) {
            Ok(duration) if fits_pattern => Ok(Self(duration)),
            _ => Err(format!("`{text}` is not a length of time; write one such as 500ms, 10s or 5m")),
        }
    }
}

impl From<Interval> for String {
    fn from(interval: Interval) -> Self {
        let mut rest = interval.0.as_millis();
        let mut text = String::new();
        for (unit, length) in UNITS {
            if rest >= length {
                text += &format!("{}{unit}", rest / length);
                rest %= length;
            }
        }
        if text.is_empty() { "0s".into() } else { text }
    }
}

impl JsonSchema for Interval {
    fn schema_name() -> Cow<'static, str> {
        "Interval".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": MAX_LENGTH, "pattern": "^([0-9]{1,9}(ms|s|m|h|d))+$"})
    }
}
