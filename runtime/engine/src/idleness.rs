//! How a silent partition stops holding back the others.
//!
//! A partition is silent if it has no unread record and has had no new row for the whole `idleTimeout`. It
//! then takes as its floor the watermark that the others had at the *start* of that time: the least among
//! those that are not silent, or the greatest if all are. So it delays results by that long and no more, and
//! a burst that reaches the partitions one after another makes no row late.

use std::collections::VecDeque;
use std::time::Duration;

use crate::survey::Survey;

pub struct Idleness {
    timeout: Duration,
    by_clock: bool,
    surveys: VecDeque<Survey>,
}

impl Idleness {
    pub fn new(source: &weir_api::Source) -> Self {
        Self { timeout: source.idle_timeout.0, by_clock: source.advance_when_idle, surveys: VecDeque::new() }
    }

    /// How often to take a survey while a partition is quiet.
    pub fn period(&self) -> Duration {
        (self.timeout / 20).clamp(Duration::from_millis(100), Duration::from_secs(5))
    }

    /// Takes in a survey. Returns the floor, and each partition that is silent with the offset at which it ends.
    pub fn add(&mut self, survey: Survey) -> (i64, Vec<(u32, i64)>) {
        let old_enough = |earlier: &Survey| earlier.ended + self.timeout <= survey.began;
        while self.surveys.get(1).is_some_and(old_enough) {
            self.surveys.pop_front();
        }
        let verdict = self.surveys.front().filter(|then| old_enough(then)).map(|then| self.judge(then, &survey));
        self.surveys.push_back(survey);
        verdict.unwrap_or((i64::MIN, Vec::new()))
    }

    fn judge(&self, then: &Survey, now: &Survey) -> (i64, Vec<(u32, i64)>) {
        let (mut silent, mut least_active, mut greatest) = (Vec::new(), None::<i64>, i64::MIN);
        for (partition, seen) in (0..).zip(&now.partitions) {
            let earlier = then.partitions.get(partition as usize);
            let watermark = earlier.map_or(i64::MIN, |earlier| earlier.watermark);
            greatest = greatest.max(watermark);
            if earlier.is_some_and(|earlier| earlier.end == seen.end || earlier.rows == seen.rows)
                && seen.committed >= Some(seen.end)
            {
                silent.push((partition, seen.end));
            } else {
                least_active = Some(least_active.map_or(watermark, |least| least.min(watermark)));
            }
        }
        let ticking = self.by_clock && greatest > i64::MIN;
        let elapsed = if ticking { (now.began - then.ended).as_millis() as i64 } else { 0 };
        (least_active.unwrap_or(greatest.saturating_add(elapsed)), silent)
    }
}
