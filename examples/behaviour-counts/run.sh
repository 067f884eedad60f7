#!/usr/bin/env bash
# Applies the job, feeds it and prints its results. `make demo` runs this inside the local cluster.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")"
export LC_ALL=C

kafka() { ../../tests/stack/kafka.sh tool "$1" --bootstrap-server "$WEIR_TEST_KAFKA" "${@:2}"; }
show() { printf '\n$ %s\n' "$*" && "$@"; }

for topic in user_behavior analytics_result; do
  kafka TopicCommand --create --topic "$topic" | grep -v '^WARNING'
done
show kubectl apply -f job.yaml
show kubectl wait --for condition=Ready --timeout 2m streamjob/behaviour-counts
show kubectl get streamjob/behaviour-counts
show kubectl get pods -l weir.dev/job=behaviour-counts

printf '\nSending %d clicks to user_behavior, such as\n%s\n' "$(wc -l <clicks.jsonl)" "$(head -n 1 clicks.jsonl)"
kafka ConsoleProducer --topic user_behavior <clicks.jsonl

printf '\nReading analytics_result:\n'
counts=$(KAFKA_LOG_LEVEL=ERROR kafka consumer.ConsoleConsumer --topic analytics_result --partition 0 --offset earliest \
  --isolation-level read_committed --max-messages "$(wc -l <counts.jsonl)" --timeout-ms 60000 | sort)
echo "$counts"
diff counts.jsonl - <<<"$counts"
