//! Streams of events, each with a job and the rows that the job must give, computed as the events are made.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::DateTime;
use serde_json::{Value, json};

use crate::repository;

pub trait Events: Default {
    /// The job, to which the caller adds a name, a broker and topics.
    fn manifest() -> Result<Value>;
    fn next_event(&mut self) -> String;
    /// For a job whose second source is a table, what happens to that after an event.
    fn next_change(&mut self) -> Option<Change> {
        None
    }
    /// The job's output for the events so far. For a sink with a key, the rows that are live.
    fn rows(&self) -> Vec<Value>;
}

/// An upsert, or without a value a tombstone.
pub struct Change {
    /// Chooses the partition, so that a key's changes stay in order.
    pub id: u64,
    pub key: String,
    pub value: Option<String>,
}

/// 2024-03-01 10:00:00
const START_MS: i64 = 1_709_287_200_000;
const WINDOW_MS: i64 = 300_000;
/// Within the watermark's five seconds, so that no click is late.
const DISORDER_MS: i64 = 2_000;

/// Six-field clicks for `examples/behaviour-counts`, the same on every run. One in fifty has no user.
pub struct Clicks {
    random: fastrand::Rng,
    now_ms: i64,
    step_ms: i64,
    counts: BTreeMap<(i64, &'static str), u64>,
}

impl Default for Clicks {
    /// A window for every 3,000 clicks, so that even a short test closes several.
    fn default() -> Self {
        Self::every(100)
    }
}

fn time(ms: i64) -> chrono::NaiveDateTime {
    DateTime::from_timestamp_millis(ms).expect("a run covers a few days of 2024").naive_utc()
}

impl Clicks {
    /// Event time moves `step_ms` with each click.
    pub fn every(step_ms: i64) -> Self {
        Self { random: fastrand::Rng::with_seed(1), now_ms: START_MS, step_ms, counts: BTreeMap::new() }
    }

    /// An event that is not counted, and late enough to close every window so far. Later clicks follow it.
    pub fn closing_event(&mut self) -> String {
        self.now_ms += 2 * WINDOW_MS - self.now_ms % WINDOW_MS;
        self.text(None, "pv", self.now_ms - DISORDER_MS)
    }

    /// A click for the first window, which is not counted: it is late once that window has closed.
    pub fn late_event(&mut self) -> String {
        self.text(Some(1), "pv", START_MS)
    }

    fn text(&mut self, user: Option<u32>, behavior: &str, ms: i64) -> String {
        let user = user.map_or("null".into(), |id| id.to_string());
        let (item, category) = (self.random.u32(10_000_000..99_000_000), self.random.u32(1_000_000..1_010_000));
        let channel = ["android-app", "iphone-app", "desktop-web", "mobile-web"][self.random.usize(..4)];
        let (second, milli) = (time(ms - ms % 1000), ms % 1000);
        format!(
            r#"{{"user_id":{user},"item_id":{item},"category_id":{category},"behavior":"{behavior}","channel":"{channel}","ts":"{second}.{milli:03}"}}"#
        )
    }
}

impl Events for Clicks {
    fn manifest() -> Result<Value> {
        Ok(serde_saphyr::from_str(&std::fs::read_to_string(repository("examples/behaviour-counts/job.yaml"))?)?)
    }

    fn next_event(&mut self) -> String {
        self.now_ms += self.step_ms;
        let ms = self.now_ms - self.random.i64(0..DISORDER_MS);
        let user = (self.random.u32(..50) > 0).then(|| self.random.u32(1_000_000..2_000_000));
        let behavior = match self.random.u32(..100) {
            ..85 => "pv",
            85..92 => "cart",
            92..97 => "fav",
            _ => "buy",
        };
        if user.is_some() {
            *self.counts.entry((ms - ms % WINDOW_MS, behavior)).or_default() += 1;
        }
        self.text(user, behavior, ms)
    }

    fn rows(&self) -> Vec<Value> {
        let row = |(&(start, behavior), n): (&(i64, &str), &u64)| {
            let start = time(start).to_string().replace(' ', "T");
            json!({"window_start": start, "behavior": behavior, "n": n})
        };
        self.counts.iter().map(row).collect()
    }
}

/// Numbered events for a job with no state. Every row is distinct, so each loss and each repeat shows.
#[derive(Default)]
pub struct Numbers {
    made: i64,
}

impl Events for Numbers {
    fn manifest() -> Result<Value> {
        let mut manifest = Clicks::manifest()?;
        manifest["spec"]["sources"][0]["schema"] = json!("id BIGINT");
        manifest["spec"]["sql"] = json!("INSERT INTO counts SELECT id, id * 2 AS twice FROM clicks WHERE id % 10 <> 0");
        Ok(manifest)
    }

    fn next_event(&mut self) -> String {
        self.made += 1;
        format!(r#"{{"id":{}}}"#, self.made)
    }

    fn rows(&self) -> Vec<Value> {
        (1..=self.made).filter(|id| id % 10 != 0).map(|id| json!({"id": id, "twice": id * 2})).collect()
    }
}
