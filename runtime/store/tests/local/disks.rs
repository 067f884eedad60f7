//! RocksDB against a map in memory, and what becomes of its folders.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use weir_state::{Checkpoint, Disk, Disks};
use weir_store::RocksDisks;

type Map = BTreeMap<Vec<u8>, Vec<u8>>;
type Files = HashMap<String, Vec<u8>>;

fn open(disks: &RocksDisks, files: &Files) -> io::Result<Box<dyn Disk>> {
    let mut folder = disks.folder()?;
    for (name, content) in files {
        folder.create(name)?.write_all(content)?;
    }
    folder.open(Arc::new(|_, _| false))
}

/// Takes an immutable file from `known` if it is there, as an incremental snapshot would.
fn save(checkpoint: &dyn Checkpoint, known: &Files) -> Files {
    let read = |name: &str| {
        let mut content = Vec::new();
        checkpoint.read(name).unwrap().read_to_end(&mut content).unwrap();
        content
    };
    let files = checkpoint.files().into_iter().map(|file| {
        let content = known.get(&file.name).filter(|_| file.immutable).cloned().unwrap_or_else(|| read(&file.name));
        (file.name, content)
    });
    files.collect()
}

fn key(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(0..5)).map(|_| rng.choice([0, 1, 2, 127, 128, 254, 255]).unwrap()).collect()
}

fn change(rng: &mut Rng, disk: &mut dyn Disk, map: &mut Map) {
    let value = |rng: &mut Rng| (rng.u8(..4) > 0).then(|| vec![rng.u8(..); rng.usize(0..200)]);
    let count = if rng.bool() { rng.usize(1..4) } else { rng.usize(1..1000) };
    let changes: BTreeMap<_, _> = (0..count).map(|_| (key(rng), value(rng))).collect();
    disk.write(&changes.iter().map(|(key, value)| (&key[..], value.as_deref())).collect::<Vec<_>>()).unwrap();
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
}

fn compare(rng: &mut Rng, disk: &dyn Disk, map: &Map, place: &str) {
    let keys: Vec<_> = (0..rng.usize(0..600)).map(|_| key(rng)).collect();
    let mut values = vec![None; keys.len()];
    let mut found = |index: usize, value: &[u8]| assert!(values[index].replace(value.to_vec()).is_none());
    disk.get(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut found).unwrap();
    assert!(keys.iter().zip(&values).all(|(key, value)| map.get(key) == value.as_ref()), "a read at {place}");

    let (from, to, limit) = (key(rng), key(rng), rng.usize(1..2000));
    let mut seen = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        seen.push((key.to_vec(), value.to_vec()));
        seen.len() < limit
    };
    disk.scan(&from, &to, &mut visit).unwrap();
    let expected = map.range(from..).take_while(|(key, _)| **key < to).take(limit);
    assert!(expected.eq(seen.iter().map(|(key, value)| (key, value))), "a scan at {place}");
}

#[test]
fn a_disk_agrees_with_a_map_through_checkpoints() {
    let parent = tempfile::tempdir().unwrap();
    let disks = RocksDisks::new(parent.path(), 256 << 10).unwrap();
    for seed in 0..4 {
        let rng = &mut Rng::with_seed(seed);
        let (mut map, mut saved) = (Map::new(), Files::new());
        let mut disk = open(&disks, &saved).unwrap();
        for round in 0..8 {
            let (checkpoint, then) = (disk.checkpoint().unwrap(), map.clone());
            for step in 0..rng.usize(1..25) {
                change(rng, &mut *disk, &mut map);
                compare(rng, &*disk, &map, &format!("seed {seed}, round {round}, step {step}"));
            }
            if rng.u8(..3) == 0 {
                drop(disk);
                saved = save(&*checkpoint, &saved);
                (disk, map) = (open(&disks, &saved).unwrap(), then);
            } else {
                saved = save(&*checkpoint, &saved);
                compare(rng, &*open(&disks, &saved).unwrap(), &then, &format!("seed {seed}, checkpoint {round}"));
            }
        }
    }
}

#[test]
fn a_checkpoint_that_is_not_whole_does_not_open() {
    let parent = tempfile::tempdir().unwrap();
    let disks = RocksDisks::new(parent.path(), 1 << 20).unwrap();
    let mut disk = open(&disks, &Files::new()).unwrap();
    disk.write(&[(b"a", Some(b"b"))]).unwrap();
    let whole = save(&*disk.checkpoint().unwrap(), &Files::new());
    assert_eq!(whole.len(), 3);
    for name in whole.keys() {
        let mut files = whole.clone();
        files.remove(name);
        assert!(open(&disks, &files).is_err(), "it opened without {name}");
    }
    let error = open(&disks, &Files::from([("../outside".into(), vec![])])).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
}

fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn only_folders_that_nobody_holds_are_removed() {
    let parent = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| RocksDisks::new(parent.path(), 1 << 20).unwrap());
    assert_eq!(entries(parent.path()), 0);
    let mut live = open(&first, &Files::new()).unwrap();
    let root = fs::read_dir(parent.path()).unwrap().next().unwrap().unwrap().path();
    drop(first);

    let (left, foreign) = (parent.path().join("weir-rocksdb-killed"), parent.path().join("other"));
    fs::create_dir_all(left.join("database")).unwrap();
    fs::create_dir(&foreign).unwrap();
    drop(second.folder().unwrap());
    assert!(!left.exists() && foreign.exists());

    live.write(&[(b"a", Some(b"b"))]).unwrap();
    let checkpoint = live.checkpoint().unwrap();
    drop(live);
    assert_eq!(entries(&root), 1);
    drop((checkpoint, second));
    assert_eq!(entries(parent.path()), 1);
}
