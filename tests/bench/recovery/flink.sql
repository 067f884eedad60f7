-- The recovery benchmark's job, for Flink. The benchmark fills in the names in braces.

CREATE TABLE clicks (
  id BIGINT,
  note STRING
) WITH (
  'connector' = 'kafka',
  'properties.bootstrap.servers' = '{broker}',
  'properties.group.id' = '{sink}',
  'properties.isolation.level' = 'read_committed',
  'properties.max.poll.records' = '5000',
  'properties.receive.buffer.bytes' = '-1',
  'topic' = '{source}',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE counts (
  id BIGINT,
  n BIGINT,
  note_length INT,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'properties.bootstrap.servers' = '{broker}',
  'properties.transaction.timeout.ms' = '600000',
  'properties.batch.size' = '262144',
  'properties.linger.ms' = '100',
  'topic' = '{sink}',
  'sink.delivery-guarantee' = 'exactly-once',
  'sink.transactional-id-prefix' = '{sink}',
  'key.format' = 'json',
  'value.format' = 'json'
);

{query};
