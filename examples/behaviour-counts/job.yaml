apiVersion: weir.dev/v1alpha1
kind: StreamJob
metadata:
  name: behaviour-counts
spec:
  kafka:
    bootstrapServers: kafka:9092
  sources:
    - name: clicks
      kafka: {topic: user_behavior}
      format: json
      schema: |
        user_id BIGINT,
        behavior STRING,
        ts TIMESTAMP(3),
        WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
  sql: |
    INSERT INTO counts
    SELECT window_start, behavior, COUNT(*) AS n
    FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '5' MINUTE))
    WHERE user_id IS NOT NULL
    GROUP BY window_start, window_end, behavior
  sinks:
    - name: counts
      kafka: {topic: analytics_result}
      format: json
  replicas: 2
