//! The limits of a spec, each stated once for both the API server and [`validate`](crate::StreamJobSpec::validate).

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// The most shards that a job can have.
pub const MAX_SHARDS: u32 = 1024;
pub const MAX_REPLICAS: u32 = 1024;
pub const MAX_TABLES: usize = 64;
pub const MAX_SKIPS: usize = 1000;
// Kafka's protocol carries these two as signed numbers.
pub const MAX_PARTITION: u32 = i32::MAX as u32;
pub const MAX_REPLICATION: u16 = i16::MAX as u16;

/// What a string may hold.
#[derive(Clone, Copy)]
pub struct Text {
    pub max_bytes: usize,
    /// A CEL expression on `self`, for the API server.
    pub cel: &'static str,
    /// The same test, for everywhere else.
    pub accepts: fn(&str) -> bool,
    /// What to write instead.
    pub fix: &'static str,
}

impl Text {
    /// Puts this rule on a field's schema.
    pub fn constrain(self) -> impl FnMut(&mut Schema) {
        move |schema| {
            // `maxLength` counts characters. It is there because the API server prices rules by it.
            schema.insert("maxLength".into(), self.max_bytes.into());
            let rules = json!([
                rule(self.cel, self.fix),
                rule(&format!("size(bytes(self)) <= {}", self.max_bytes), &self.shorten()),
            ]);
            schema.insert("x-kubernetes-validations".into(), rules);
        }
    }

    pub fn shorten(self) -> String {
        format!("keep it to {} bytes", self.max_bytes)
    }
}

pub fn rule(cel: &str, fix: &str) -> Value {
    json!({"rule": cel, "message": fix})
}

/// A rule on the whole spec, whose refusal points at the field `path`.
pub fn rule_at(path: &str, cel: &str, fix: &str) -> Value {
    json!({"rule": cel, "message": fix, "fieldPath": path})
}

fn made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

const fn not_blank(max_bytes: usize, fix: &'static str) -> Text {
    Text { max_bytes, cel: "self.trim() != ''", accepts: |text| !text.trim().is_empty(), fix }
}

/// The name is a label's value. With a dot in it, one job's default prefix could be the start of another's topics.
pub const JOB_NAME: Text = Text {
    max_bytes: 63,
    cel: "self.metadata.name.matches('^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$')",
    accepts: |name| {
        made_of(name, "-") && !name.contains(char::is_uppercase) && !name.starts_with('-') && !name.ends_with('-')
    },
    fix: "name the job with at most 63 lower-case letters, digits and inner hyphens",
};

pub const TABLE_NAME: Text = Text {
    max_bytes: 63,
    cel: "self.matches('^[A-Za-z_][A-Za-z0-9_-]*$')",
    accepts: |name| made_of(name, "_-") && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'),
    fix: "use letters, digits, `_` and `-`, and start with a letter or `_`",
};

pub const TOPIC: Text = Text {
    max_bytes: 249,
    cel: "self.matches('^[A-Za-z0-9._-]+$') && self != '.' && self != '..'",
    accepts: |topic| made_of(topic, "._-") && topic != "." && topic != "..",
    fix: "name one Kafka topic, in letters, digits, `.`, `_` and `-`",
};

/// Its length leaves room in a topic's name for what the job appends.
pub const PREFIX: Text = Text {
    max_bytes: 160,
    cel: "self.matches('^[A-Za-z0-9._-]+$')",
    accepts: |prefix| made_of(prefix, "._-"),
    fix: "use letters, digits, `.`, `_` and `-`, as in a topic's name",
};

pub const IMAGE: Text = Text {
    max_bytes: 512,
    cel: "self.matches('^[A-Za-z0-9._:/@-]+$')",
    accepts: |image| made_of(image, "._:/@-"),
    fix: "write an image reference, such as localhost/weir:0.1.0",
};

pub const TIME_ZONE: Text = not_blank(64, "name a time zone, such as UTC or Europe/Berlin");
pub const BROKERS: Text = not_blank(4096, "name at least one broker, as host:port");
pub const SQL: Text = not_blank(256 << 10, "write at least one INSERT INTO statement");
pub const COLUMNS: Text = not_blank(64 << 10, "declare at least one column, such as `id BIGINT`");

pub const IDLE_TIMEOUT_FIX: &str = "make it at least 1s";
pub const THROUGH_FIX: &str = "make `through` at least `offset`, or leave it out to skip one record";
pub const SKIP_SOURCE_FIX: &str = "set each `source` to the name of one of spec.sources";
pub const TABLE_CLASH_FIX: &str = "give each source and sink a name of its own";
pub const DEAD_LETTER_LOOP_FIX: &str = "choose a topic that the job does not read, or its dead letters would come back";

/// Kubernetes' `ResourceRequirements` without `claims`, which refer to a part of the pod that a job cannot set.
pub fn resources(_: &mut SchemaGenerator) -> Schema {
    let amounts = |description: &str| {
        json!({
            "description": description,
            "type": "object",
            "additionalProperties": {
                "x-kubernetes-int-or-string": true,
                "minimum": 0,
                "pattern": r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$",
            },
        })
    };
    json_schema!({
        "type": "object",
        "properties": {
            "requests": amounts("What each pod is sure of, such as `memory: 1Gi`. Quote a fraction: `cpu: '0.5'`."),
            "limits": amounts("The most that a pod may use."),
        },
    })
}

/// Whether `text` matches the pattern in [`resources`].
pub fn is_quantity(text: &str) -> bool {
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let exponent = suffix.strip_prefix(['e', 'E']).map(|power| power.strip_prefix(['+', '-']).unwrap_or(power));
    let units = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    number.parse::<f64>().is_ok()
        && (units.contains(&suffix)
            || exponent.is_some_and(|power| matches!(power.len(), 1..=2) && power.bytes().all(|b| b.is_ascii_digit())))
}
