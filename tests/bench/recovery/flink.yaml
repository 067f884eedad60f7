# Flink's settings for recovery. The benchmark adds the managed memory and the interval between checkpoints.
parallelism.default: 1
pipeline.object-reuse: true
table.exec.mini-batch.enabled: true
table.exec.mini-batch.allow-latency: 1 s
table.exec.mini-batch.size: 10000
# Uniformly random keys leave a first phase nothing to fold.
table.optimizer.agg-phase-strategy: ONE_PHASE
execution.checkpointing.mode: EXACTLY_ONCE
execution.checkpointing.incremental: true
state.backend.type: rocksdb
state.backend.rocksdb.use-bloom-filter: true
# Whole indexes and filters would push each other out of so small a cache.
state.backend.rocksdb.memory.partitioned-index-filters: true
state.backend.rocksdb.compression.per.level: NO_COMPRESSION
state.backend.rocksdb.compaction.level.use-dynamic-size: true
# A failure must end the run, not make it slower.
restart-strategy.type: none

env.java.opts.taskmanager: -XX:+UseSerialGC
env.java.opts.jobmanager: -XX:+UseSerialGC
jobmanager.memory.heap.size: 256m
taskmanager.memory.task.heap.size: 512m
taskmanager.memory.network.min: 64m
taskmanager.memory.network.max: 64m
# Managed memory is divided among the slots.
taskmanager.numberOfTaskSlots: 1
