//! The arithmetic of tumbling windows. All times are milliseconds from 1970.

use std::fmt;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{TimeUnit, TimestampMillisecondType};
use weir_format::time::{DAY, Zone};
use weir_format::types::timestamp;

use crate::expr::{Typed, kernel};
use crate::refusal::Result;

/// A hundred years, which keeps all arithmetic on milliseconds far from overflow.
pub const MAX_INTERVAL: i64 = 36_525 * DAY * 1000;

/// Windows of one size, end to end on the wall clock. As in Flink, a day across a change of offset is one
/// window, and an hour that occurs twice is one window of two hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tumble {
    pub size: i64,
    pub offset: i64,
    /// Turns the event time into wall time: the job's zone for a `TIMESTAMP_LTZ`, else UTC.
    pub zone: Zone,
}

impl Tumble {
    fn wall(self, time: i64) -> i64 {
        time + self.zone.offset(time.div_euclid(1000)) * 1000
    }

    fn start_at_wall(self, wall: i64) -> i64 {
        wall - (wall - self.offset).rem_euclid(self.size)
    }

    /// The end, on the wall, of the window of an event time.
    #[inline]
    pub fn end(self, time: i64) -> i64 {
        self.start_at_wall(self.wall(time)) + self.size
    }

    /// The event time of a window's result: its last millisecond.
    pub fn time(self, end: i64) -> i64 {
        self.zone.instant((end - 1).div_euclid(1000)) * 1000 + (end - 1).rem_euclid(1000)
    }

    /// The end of the last window that a watermark closes: no row after the watermark can fall in it.
    /// The least and the greatest watermark close nothing and everything.
    pub fn closed_by(self, watermark: i64) -> i64 {
        if watermark == i64::MIN || watermark == i64::MAX {
            return watermark;
        }
        let next = watermark + 1;
        let (mut before, mut after) = (next.div_euclid(1000), next.div_euclid(1000) + DAY);
        let offset = self.zone.offset(before);
        let mut earliest = next + offset * 1000;
        if self.zone.offset(after) < offset {
            // The clocks go back within a day, perhaps to before the present wall time.
            while after - before > 1 {
                let middle = before.midpoint(after);
                *(if self.zone.offset(middle) == offset { &mut before } else { &mut after }) = middle;
            }
            earliest = earliest.min(self.wall(after * 1000));
        }
        self.start_at_wall(earliest)
    }
}

/// A column that a window function adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bound {
    Start,
    End,
    Time,
}

impl Bound {
    pub const ALL: [Self; 3] = [Self::Start, Self::End, Self::Time];

    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "window_start",
            Self::End => "window_end",
            Self::Time => "window_time",
        }
    }

    /// This bound of the window that `end` finds for each of `times`.
    pub(crate) fn of(self, window: Tumble, instant: bool, times: Typed, end: fn(Tumble, i64) -> i64) -> Result<Typed> {
        let returns = timestamp(TimeUnit::Millisecond, instant);
        let bounds = kernel(returns.clone(), vec![times], move |arrays| {
            let bounds =
                arrays[0].as_primitive::<TimestampMillisecondType>().unary::<_, TimestampMillisecondType>(|time| {
                    match self {
                        Self::Start => end(window, time) - window.size,
                        Self::End => end(window, time),
                        Self::Time => window.time(end(window, time)),
                    }
                });
            Ok(Arc::new(bounds.with_data_type(returns.clone())))
        });
        Ok(bounds?.named(self.name().into()))
    }
}

/// Stored state is described in these words, so they do not change.
impl fmt::Display for Tumble {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let length = |millis: i64| {
            let units = [(DAY * 1000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
            let (unit, name) = units.into_iter().find(|(unit, _)| millis % unit == 0).unwrap_or_default();
            format!("{}{name}", millis / unit)
        };
        write!(out, "TUMBLE {}", length(self.size))?;
        if self.offset != 0 {
            write!(out, " offset {}", length(self.offset))?;
        }
        match self.zone {
            Zone::UTC => Ok(()),
            Zone::Fixed(seconds) => write!(out, " in UTC{:+}m", seconds / 60),
            Zone::Region(zone) => write!(out, " in {zone}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use weir_format::time::Stamp;

    use super::*;

    #[test]
    fn a_closed_window_is_the_last_that_no_later_time_falls_in() {
        const MINUTE: i64 = 60_000;
        for (zone, change) in [
            ("Europe/Berlin", "2024-03-31 01:00"),
            ("Europe/Berlin", "2024-10-27 01:00"),
            ("Australia/Lord_Howe", "2024-04-06 15:00"),
            ("UTC", "1970-01-01 00:00"),
        ] {
            let change = Stamp::parse(change).unwrap().seconds * 1000;
            for (size, offset) in [(10, 0), (60, 0), (45, 7), (1440, 0)] {
                let window = Tumble { size: size * MINUTE, offset: offset * MINUTE, zone: zone.parse().unwrap() };
                for next in (-150..150).map(|minutes| change + minutes * MINUTE) {
                    let first_open = (0..200).map(|minutes| window.end(next + minutes * MINUTE)).min().unwrap();
                    assert_eq!(window.closed_by(next - 1), first_open - window.size, "{window} at {next}");
                }
            }
        }
    }
}
