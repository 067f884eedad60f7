//! RocksDB's settings for many databases in one process, written in sorted runs and read by random keys.

use std::num::NonZero;
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};
use rocksdb::{DBCompressionType, Env, Error, Options};

/// The number of sorted runs at which a write waits for compaction. Each costs a read one look at a filter.
pub const MAX_RUNS: u64 = 16;
pub const LEVELS: u32 = 7;
/// RocksDB waits for each block that it reads, and a disk serves many reads at once in little more time than one.
const READERS: usize = 8;

/// Tiered compaction rewrites an entry a few times where levelled would tens of times, and every rewrite is
/// uploaded again. It keeps to 10 runs, and to twice the live size. The periodic pass is for a shard that takes
/// no writes, whose expired entries no other compaction would meet.
const COMPACTION: &str = "compaction_style=kCompactionStyleUniversal;level0_file_num_compaction_trigger=6;\
    compaction_options_universal={size_ratio=20;min_merge_width=3;max_read_amp=10;max_size_amplification_percent=100};\
    periodic_compaction_seconds=86400;max_background_compactions=2;max_background_flushes=1;\
    target_file_size_base=64M;compaction_readahead_size=512K;compression=kNoCompression";

/// The memtable and the WAL stay empty, so they get no room. Every checkpoint copies the manifest.
const FILES: &str = "write_buffer_size=64K;allow_fallocate=false;max_manifest_file_size=64K;\
    max_open_files=128;table_cache_numshardbits=0;max_file_opening_threads=1;skip_stats_update_on_db_open=true;\
    stats_dump_period_sec=0;stats_persist_period_sec=0";

/// Indexes and filters live in the cache, in pages, so that memory does not grow with state and a miss reads
/// one page. Only the small index of those pages is pinned.
const TABLES: &str = "block_size=4K;filter_policy=bloomfilter:10;index_type=kTwoLevelIndexSearch;\
    partition_filters=true;metadata_block_size=4096;cache_index_and_filter_blocks=true;\
    cache_index_and_filter_blocks_with_high_priority=true;pin_top_level_index_and_filter=true";

/// Every copy of these shares one block cache.
pub struct Tuning {
    pub database: Options,
    /// For a new run, which is soon merged and so is not worth compressing.
    pub run: Options,
    pub readers: ThreadPool,
}

impl Tuning {
    pub fn new(memory: usize) -> Result<Self, Error> {
        // Under random keys a data block is seldom read twice, so indexes and filters may take nearly all.
        let cache = format!("capacity={memory};num_shard_bits=3;high_pri_pool_ratio=0.9");
        let tables = format!("block_based_table_factory={{{TABLES};block_cache={{{cache}}}}}");
        let run =
            Options::default().get_options_from_string(format!("{COMPACTION};{FILES};{tables};num_levels={LEVELS}"))?;
        let mut database = run.clone();
        database.set_bottommost_compression_type(DBCompressionType::Lz4);

        // All databases share the default environment's threads. With one, a long merge would hold up every other.
        let threads = thread::available_parallelism().map_or(1, NonZero::get).clamp(2, 8);
        Env::new()?.set_low_priority_background_threads(threads as i32);
        allow_open_files();
        let readers = ThreadPoolBuilder::new().num_threads(READERS).thread_name(|_| "state-reader".into()).build();
        Ok(Self { database, run, readers: readers.expect("threads start") })
    }
}

/// A hundred databases hold more files than the customary soft limit of 1,024 allows. If it cannot be raised,
/// the error comes from the file that does not open.
#[allow(unsafe_code)]
fn allow_open_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls take a pointer to a live `rlimit`, and neither keeps it.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}
