#!/usr/bin/env bash
# One real S3 server: MinIO, from conda-forge.
#   s3.sh install              fetch it; safe to repeat
#   s3.sh up HOST:PORT DIR     start it in the background, and return once it serves the bucket `weir`
#   s3.sh env HOST:PORT        print the NAME=VALUE lines with which a client reaches it
#   s3.sh pid DIR              print its process id
#   s3.sh down DIR             stop it; its data stays in DIR, so `up` again is a restart
# On loopback:     s3.sh up 127.0.0.1:9000 /tmp/s3; export $(s3.sh env 127.0.0.1:9000); use s3://weir/any/path
# In the cluster:  cluster.sh exec s3.sh up 10.244.0.1:9000 /tmp/s3   (ends with the cluster)
# `kafka.sh address` prints a free address. The log is DIR/server.log. An object is the folder DIR/data/weir/KEY.
set -euo pipefail

# shellcheck source=tests/stack/server.sh
. "$(dirname "${BASH_SOURCE[0]}")/server.sh"
PREFIX=${WEIR_STACK_DIR:-/var/tmp/weir-stack}/s3
KEY=weir-test SECRET=weir-test-secret

cmd_install() {
  [[ -x $PREFIX/bin/minio ]] && return
  rm -rf "$PREFIX"
  micromamba create -qy -p "$PREFIX" --override-channels -c conda-forge minio-server >&2
}

# Without an endpoint and keys, a client would ask a cloud's metadata address for them.
cmd_env() {
  printf '%s\n' "AWS_ENDPOINT=http://$1" AWS_ALLOW_HTTP=true AWS_REGION=us-east-1 \
    "AWS_ACCESS_KEY_ID=$KEY" "AWS_SECRET_ACCESS_KEY=$SECRET"
}

# 409 says that the bucket is there from an earlier run.
has_bucket() {
  [[ $(curl -s -m 5 --noproxy '*' -o /dev/null -w '%{http_code}' -X PUT --aws-sigv4 aws:amz:us-east-1:s3 \
    --user "$KEY:$SECRET" "http://$1/weir") =~ 200|409 ]]
}

cmd_up() {
  [[ -x $PREFIX/bin/minio ]] || die "run 'install' first"
  local dir
  dir=$(realpath -m "$2")
  MINIO_ROOT_USER=$KEY MINIO_ROOT_PASSWORD=$SECRET MINIO_BROWSER=off MINIO_UPDATE=off \
    start "$dir" "$PREFIX/bin/minio" server --quiet --certs-dir "$dir/certs" --address "$1" "$dir/data"
  await "$dir" has_bucket "$1"
}

main "$@"
