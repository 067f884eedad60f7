//! A shard's keyed state, and its snapshots.

mod archive;
mod disk;

pub use archive::{Archive, ArchiveError, Object, Shelf};
pub use disk::{Checkpoint, CheckpointFile, Disk, Disks, Expired, Folder};
