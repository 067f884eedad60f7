//! The snapshots that commits have recorded, set against what the archive and the log still hold.

use weir_engine::{Store, TaskId};

use super::archive::{Shelved, Shelves};

pub struct Recorded {
    pub offset: i64,
    pub manifest: String,
}

impl Shelved {
    fn is_damaged(&self, snapshot: &Recorded) -> bool {
        self.needs[&snapshot.manifest].iter().any(|name| self.damaged.contains(name))
    }

    fn is_part_of(&self, snapshot: &Recorded, name: &str) -> bool {
        self.needs[&snapshot.manifest].iter().any(|needed| needed == name)
    }
}

impl Shelves {
    /// The oldest comes first.
    pub fn recorded(&self, shard: TaskId) -> Vec<Recorded> {
        let snapshots = self.log.committed(shard).map(|progress| progress.snapshots).unwrap_or_default();
        let manifest =
            |snapshot| serde_json::to_value(snapshot).unwrap()["manifest"]["object"]["name"].as_str().unwrap().into();
        snapshots
            .iter()
            .rev()
            .map(|snapshot| Recorded { offset: snapshot.offset, manifest: manifest(snapshot) })
            .collect()
    }

    fn log_start(&self, shard: TaskId) -> i64 {
        self.log.bounds(shard.stage, &[shard.partition]).unwrap()[0].start
    }

    /// Whether an object belongs to the latest snapshot, and the shard can be rebuilt without it.
    pub(super) fn can_spare(&self, shard: TaskId, shelved: &Shelved, name: &str) -> bool {
        match &self.recorded(shard)[..] {
            [only] => shelved.is_part_of(only, name) && self.log_start(shard) == 0,
            [older, latest] => {
                shelved.is_part_of(latest, name) && !shelved.is_part_of(older, name) && !shelved.is_damaged(older)
            }
            _ => false,
        }
    }

    pub(super) fn is_fallback(&self, shard: TaskId, shelved: &Shelved, name: &str) -> bool {
        !shelved.damaged.is_empty()
            && matches!(&self.recorded(shard)[..], [older, latest] if older.manifest == name && shelved.is_damaged(latest))
    }

    /// Whether faults have left a shard no way back. That takes a worker which builds on a snapshot without knowing
    /// that it has since been damaged.
    pub fn is_beyond_repair(&self, shard: TaskId) -> bool {
        let recorded = self.recorded(shard);
        let all_damaged = |shelved: &Shelved| recorded.iter().all(|snapshot| shelved.is_damaged(snapshot));
        !recorded.is_empty()
            && self.log_start(shard) > 0
            && self.contents().shelves.get(&shard).is_some_and(all_damaged)
    }

    /// At every instant, the job has deleted nothing that a recorded snapshot needs.
    pub fn assert_whole(&self, shard: TaskId) {
        let (recorded, start, contents) = (self.recorded(shard), self.log_start(shard), self.contents());
        let needed = recorded.first().map_or(0, |oldest| oldest.offset);
        assert!(
            start <= needed,
            "deleted too early: the log of {shard:?} starts at {start}, and is needed from {needed}"
        );
        for snapshot in &recorded {
            let shelved = &contents.shelves[&shard];
            for name in &shelved.needs[&snapshot.manifest] {
                let kept = shelved.objects.contains_key(name) || shelved.is_damaged(snapshot);
                assert!(kept, "deleted too early: {name} of {shard:?} is part of a recorded snapshot");
            }
        }
    }

    /// Once a shard has recorded a snapshot in peace, nothing is left of earlier ones or of failed attempts.
    pub fn assert_tidy(&self, shard: TaskId) {
        let (recorded, start, contents) = (self.recorded(shard), self.log_start(shard), self.contents());
        assert!(recorded.len() <= 2, "{shard:?} records {} snapshots", recorded.len());
        let ([older, _], shelved) = (&recorded[..], &contents.shelves[&shard]) else { return };
        assert_eq!(start, older.offset, "the log of {shard:?} is not trimmed");
        let needed = || recorded.iter().flat_map(|snapshot| &shelved.needs[&snapshot.manifest]);
        let first = needed().map(|name| shelved.positions[name]).min();
        for (name, &(position, _)) in &shelved.objects {
            let stays = if self.incremental { needed().any(|needed| needed == name) } else { Some(position) >= first };
            assert!(stays, "{name} of {shard:?} is never deleted");
        }
    }
}
