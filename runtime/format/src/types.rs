//! Which Arrow type stands for which SQL type.

use arrow::datatypes::{DataType, TimeUnit};

/// `TIMESTAMP`, a time on the wall, or with `instant` `TIMESTAMP_LTZ`, a point in time.
pub fn timestamp(unit: TimeUnit, instant: bool) -> DataType {
    DataType::Timestamp(unit, instant.then(|| "+00:00".into()))
}

/// `TIME`, which like Flink's holds milliseconds.
pub const TIME: DataType = DataType::Time32(TimeUnit::Millisecond);

/// The digits of a second that a unit holds.
pub fn digits(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// The coarsest unit that holds so many digits of a second.
pub fn unit(digits: u64) -> TimeUnit {
    match digits {
        0 => TimeUnit::Second,
        1..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}

/// The type's name in SQL. Stored state is described in these words, so they do not change.
pub fn name(data_type: &DataType) -> String {
    match data_type {
        DataType::Null => "NULL".into(),
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Int8 => "TINYINT".into(),
        DataType::Int16 => "SMALLINT".into(),
        DataType::Int32 => "INT".into(),
        DataType::Int64 => "BIGINT".into(),
        DataType::Float32 => "FLOAT".into(),
        DataType::Float64 => "DOUBLE".into(),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            format!("DECIMAL({precision}, {scale})")
        }
        DataType::Utf8 => "STRING".into(),
        DataType::Date32 => "DATE".into(),
        DataType::Time32(_) => "TIME".into(),
        DataType::Timestamp(unit, None) => format!("TIMESTAMP({})", digits(*unit)),
        DataType::Timestamp(unit, Some(_)) => format!("TIMESTAMP_LTZ({})", digits(*unit)),
        DataType::Interval(_) => "INTERVAL".into(),
        other => other.to_string(),
    }
}
