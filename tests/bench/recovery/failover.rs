//! How long each shard is silent when a worker is added or killed, while events keep coming.

use std::collections::{HashMap, VecDeque};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use weir_tests::kafka::Reader;
use weir_tests::progress::Progress;
use weir_tests::s3::{self, S3};
use weir_tests::wait::PATIENCE;
use weir_tests::worker::Setup;

use super::Options;
use super::limited::Limited;
use super::workload::Workload;
use crate::report::Report;

const SHARDS: usize = 24;
/// The load before the first fault, which is as long as the default interval between snapshots.
const LEAD: Duration = Duration::from_secs(30);
/// How long shards are watched after the last has moved.
const AFTERMATH: Duration = Duration::from_secs(8);

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    eprintln!("Loading {} MiB for failover.", options.failover_mib);
    let (mut workload, s3) = (Workload::new(options.failover_mib)?, S3::on_loopback()?);
    workload.job.spec()["state"] = json!({"url": s3::URL});
    let (manifest, setup) =
        (workload.job.manifest.clone(), Setup { variables: s3.variables.clone(), ..Setup::default() });
    let start = || Limited::start(&manifest, setup.clone(), options.limit_mib);
    let kill = |limited: &mut Limited| {
        limited.worker.process.stop("KILL")?;
        limited.worker.process.discard_log()
    };
    let mut first = start()?;
    workload.load()?;

    let mut traffic = Traffic::new(&mut workload, options.rate)?;
    while traffic.began.elapsed() < LEAD {
        traffic.step()?;
    }
    let (mut added, mut one_of_two, mut only_one) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        let mut second = traffic.watch("a second worker", SHARDS / 2, &mut added, start)?;
        traffic.watch("one of two killed", SHARDS / 2, &mut one_of_two, || kill(&mut first))?;
        first =
            traffic.watch("the only one killed", SHARDS, &mut only_one, || kill(&mut second).and_then(|()| start()))?;
    }
    workload.await_rows()?;
    first.stop()?;
    workload.expect_no_more()?;

    let worst = |episodes: &[Episode], figure: fn(&Episode) -> Duration| {
        episodes.iter().map(figure).max().unwrap_or_default().as_secs_f64()
    };
    let back = |episode: &Episode| episode.last_move.max(episode.others_pause);
    let kills = [&one_of_two[..], &only_one].concat();
    report.note("failover_state_mib", options.failover_mib);
    report.note("events_per_s", options.rate);
    report.note("kill_to_output_s", worst(&kills, back));
    report.note("kill_one_of_two_s", worst(&one_of_two, back));
    report.note("kill_the_only_one_s", worst(&only_one, back));
    report.note("kill_delay_s", worst(&kills, |episode| episode.delay));
    report.note("handover_s", worst(&added, |episode| episode.moved_pause));
    report.note("others_pause_s", worst(&added, |episode| episode.others_pause));
    report.note("handover_delay_s", worst(&added, |episode| episode.delay));
    Ok(())
}

#[derive(Clone, Copy, Debug)]
struct Episode {
    /// From the fault until the last shard to move has output from its new worker.
    last_move: Duration,
    /// The longest silence of a shard that moved, and of one that did not.
    moved_pause: Duration,
    others_pause: Duration,
    /// The longest that an event took to be counted in the sink.
    delay: Duration,
}

/// A shard's output, as a `read_committed` reader gets it.
#[derive(Clone)]
struct Shard {
    progress: Progress,
    heard: Instant,
    longest_pause: Duration,
    moved: Option<Instant>,
}

/// Sends events at a steady rate and watches what comes of them, in one thread.
struct Traffic<'a> {
    workload: &'a mut Workload,
    rate: u32,
    began: Instant,
    sent: u64,
    /// For each key, when its uncounted events were sent.
    pending: HashMap<usize, VecDeque<Instant>>,
    longest_delay: Duration,
    /// A row does not say which shard wrote it, but the progress in the same transaction does.
    commits: Reader,
    shards: Vec<Shard>,
}

impl<'a> Traffic<'a> {
    fn new(workload: &'a mut Workload, rate: u32) -> Result<Self> {
        let (commits, began) = (workload.job.kafka.reader(&workload.job.own("commits"))?, Instant::now());
        let shard = Shard { progress: Progress::default(), heard: began, longest_pause: Duration::ZERO, moved: None };
        let (pending, shards) = (HashMap::new(), vec![shard; SHARDS]);
        Ok(Self { workload, rate, began, sent: 0, pending, longest_delay: Duration::ZERO, commits, shards })
    }

    fn step(&mut self) -> Result<()> {
        sleep(Duration::from_millis(10));
        let now = Instant::now();
        while (self.sent as f64) < (now - self.began).as_secs_f64() * f64::from(self.rate) {
            self.pending.entry(self.workload.touch()?).or_default().push_back(now);
            self.sent += 1;
        }
        self.workload.collect(|id, events| {
            let oldest = self.pending.entry(id).or_default().drain(..events as usize).next();
            self.longest_delay = self.longest_delay.max(oldest.map_or(Duration::ZERO, |sent| sent.elapsed()));
        })?;
        self.commits.drain(|record| {
            let Some((index, progress)) = Progress::of(&record, "shuffle.counts")? else { return Ok(()) };
            let (shard, now) = (&mut self.shards[index], Instant::now());
            // A commit that only records a snapshot has no output.
            if progress.offset > shard.progress.offset {
                shard.moved = (progress.holder != shard.progress.holder).then_some(now).or(shard.moved);
                shard.longest_pause = shard.longest_pause.max(now - shard.heard);
                (shard.progress, shard.heard) = (progress, now);
            }
            Ok(())
        })
    }

    /// Causes a fault that should move `moves` shards, and adds what came of it to `episodes`.
    fn watch<T>(
        &mut self,
        name: &str,
        moves: usize,
        episodes: &mut Vec<Episode>,
        fault: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.shards.iter_mut().for_each(|shard| (shard.longest_pause, shard.moved) = (Duration::ZERO, None));
        self.longest_delay = Duration::ZERO;
        let (start, outcome) = (Instant::now(), fault()?);
        let last_move = loop {
            self.step()?;
            let moved = Vec::from_iter(self.shards.iter().filter_map(|shard| shard.moved));
            match moved.iter().max() {
                Some(last) if moved.len() >= moves && last.elapsed() > AFTERMATH => break *last - start,
                _ => ensure!(start.elapsed() < PATIENCE, "after {name}, {} of {moves} shards moved", moved.len()),
            }
        };
        let pause = |moved: bool| {
            let shards = self.shards.iter().filter(|shard| shard.moved.is_some() == moved);
            shards.map(|shard| shard.longest_pause.max(shard.heard.elapsed())).max().unwrap_or_default()
        };
        let uncounted = self.pending.values().filter_map(|sent| Some(sent.front()?.elapsed()));
        let delay = uncounted.fold(self.longest_delay, Duration::max);
        let episode = Episode { last_move, moved_pause: pause(true), others_pause: pause(false), delay };
        eprintln!("{name}: {episode:.2?}");
        episodes.push(episode);
        Ok(outcome)
    }
}
