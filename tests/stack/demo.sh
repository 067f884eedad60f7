#!/usr/bin/env bash
# Runs the example in the local cluster, or on the embedded log where the cluster cannot run.
#   demo.sh BIN_DIR
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
EXAMPLE=examples/behaviour-counts

if tests/stack/install.sh cluster; then
  status=0
  WEIR_BIN_DIR=$1 tests/stack/with.sh cluster "$EXAMPLE/run.sh" || status=$?
  # Any other failure is Weir's own, which the fallback must not hide.
  ((status == 75)) || exit "$status"
fi
echo "The local cluster cannot run here, so the same job runs on the embedded log:" >&2
echo "\$ weir run $EXAMPLE/job.yaml --input clicks=$EXAMPLE/clicks.jsonl" >&2
exec "$1/weir" run "$EXAMPLE/job.yaml" --input "clicks=$EXAMPLE/clicks.jsonl"
