//! How rows move their partition's watermark.
//!
//! The watermark is the highest trusted time less the delay. A time more than an hour ahead of both its
//! record's timestamp and the highest trusted time is a suspect: it moves nothing, until ten rows in a row are.
//! All ten agree that it is at least as late as the earliest of them, so that one is trusted, and with it
//! those within an hour of it. The outcome depends on the partition's records alone.

use weir_sql::EventTime;

use crate::progress::TimeProgress;

const HOUR: i64 = 3_600_000;
const AGREEING_ROWS: usize = 10;

/// Takes in the rows' times. Returns each row that is at or behind the watermark of the rows before it, with
/// that watermark: only those can be late.
pub fn advance(
    state: &mut TimeProgress,
    plan: &EventTime,
    times: &[i64],
    written: impl Fn(usize) -> Option<i64>,
) -> Vec<(u32, i64)> {
    let mut behind = Vec::new();
    state.rows += times.len() as u64;
    let on_its_clock = |written: i64| written.saturating_add(plan.clock_zone.offset(written.div_euclid(1000)) * 1000);
    for (row, &time) in times.iter().enumerate() {
        if time <= state.watermark {
            behind.push((row as u32, state.watermark));
        }
        let within_an_hour_of = |known: i64| time <= known.saturating_add(HOUR);
        if within_an_hour_of(state.trusted) || written(row).map(on_its_clock).is_some_and(within_an_hour_of) {
            state.trusted = state.trusted.max(time);
            state.suspects.clear();
        } else {
            suspect(state, time);
        }
        if state.trusted > i64::MIN {
            state.watermark = state.watermark.max(state.trusted - plan.delay);
        }
    }
    behind
}

#[cold]
fn suspect(state: &mut TimeProgress, time: i64) {
    state.suspects.push(time);
    if state.suspects.len() == AGREEING_ROWS {
        let limit = state.suspects.iter().fold(time, |earliest, &other| earliest.min(other)) + HOUR;
        state.trusted = state.suspects.iter().copied().filter(|&time| time <= limit).fold(state.trusted, i64::max);
        state.suspects.retain(|&time| time > limit);
    }
}
