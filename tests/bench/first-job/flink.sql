-- examples/behaviour-counts, for Flink. The benchmark fills in the names in braces.

-- The bound spares Flink the wait for its next checkpoint: it commits as soon as it has read the topic.
CREATE TABLE clicks (
  user_id BIGINT,
  behavior STRING,
  ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (
  'connector' = 'kafka',
  'properties.bootstrap.servers' = '{broker}',
  'properties.group.id' = '{sink}',
  'properties.isolation.level' = 'read_committed',
  'properties.max.poll.records' = '5000',
  'properties.receive.buffer.bytes' = '-1',
  'topic' = '{source}',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json'
);

CREATE TABLE counts (
  window_start TIMESTAMP(3),
  behavior STRING,
  n BIGINT
) WITH (
  'connector' = 'kafka',
  'properties.bootstrap.servers' = '{broker}',
  'properties.transaction.timeout.ms' = '600000',
  'topic' = '{sink}',
  'sink.delivery-guarantee' = 'exactly-once',
  'sink.transactional-id-prefix' = '{sink}',
  'format' = 'json',
  'json.timestamp-format.standard' = 'ISO-8601'
);

INSERT INTO counts
SELECT window_start, behavior, COUNT(*) AS n
FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' MINUTE))
WHERE user_id IS NOT NULL
GROUP BY window_start, window_end, behavior;
