//! The engine's store.

use std::ops::Range;

use weir_engine::{Error, Progress, Result, Store, TaskId, TopicFacts};

use crate::Embedded;

impl Store for Embedded {
    fn describe(&self, stage: usize) -> Result<TopicFacts> {
        Ok(TopicFacts { id: stage.to_string(), partitions: self.lock().topics[stage].len() as u32 })
    }

    fn bounds(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Range<i64>>> {
        let broker = self.lock();
        // The rest of a file is unread, however slowly it arrives.
        let endless = broker.files && stage < broker.job.plan.sources.len();
        let partitions = partitions.iter().map(|&partition| &broker.topics[stage][partition as usize]);
        Ok(partitions.map(|partition| partition.start..if endless { i64::MAX } else { partition.end }).collect())
    }

    fn load(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        let mut broker = self.lock();
        let pending = broker.commits.iter().filter(|(_, commit)| commit.holds_up(stage, partitions));
        for member in pending.map(|(&member, _)| member).collect::<Vec<_>>() {
            broker.await_end(member);
        }
        // A successor gets only what the stored form holds.
        let stored = |partition| broker.progress.get(&TaskId { stage, partition }).map(Progress::encode);
        partitions.iter().map(|&at| stored(at).map(|text| Progress::decode(text.as_bytes())).transpose()).collect()
    }

    fn trim(&self, task: TaskId, before: i64) -> Result<()> {
        let mut broker = self.lock();
        let partition = broker.partition(task);
        if before > partition.end {
            return Err(Error::Unavailable(format!("cannot trim {task:?} at {before}, which is past its end")));
        }
        partition.start = partition.start.max(before);
        partition.forget(before);
        Ok(())
    }

    fn peek(&self, stage: usize, partitions: &[u32]) -> Result<Vec<Option<Progress>>> {
        let broker = self.lock();
        let in_group = |partition| {
            let kept = broker.groups[stage].with_offset.contains(&partition);
            broker.progress.get(&TaskId { stage, partition }).filter(|_| kept).cloned()
        };
        Ok(partitions.iter().copied().map(in_group).collect())
    }
}
