#!/usr/bin/env bash
# Cargo as the Makefile runs it: in the stack's target directory, with its RocksDB.
#   cargo.sh ARG...
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
STACK=${WEIR_STACK_DIR:-/var/tmp/weir-stack}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$STACK/target} PATH=$STACK/rust/bin:$PATH:$HOME/.cargo/bin

# conda-forge's Rust would link against an older glibc than the one that the C sources are compiled for.
if [[ -d $STACK/rust/conda-meta ]]; then
  export "CARGO_TARGET_$(rustc --print host-tuple | tr a-z- A-Z_)_LINKER=cc"
fi

# Without it, the rocksdb crate compiles RocksDB's C++ from source.
if [[ -e $STACK/rocksdb/lib/librocksdb.so ]]; then export ROCKSDB_LIB_DIR=${ROCKSDB_LIB_DIR:-$STACK/rocksdb/lib}; fi

# Cargo knows a workspace's files by relative path and age, so it would take the artifacts of another
# checkout for this one's whenever they are newer. Dependencies stay.
if [[ -d $CARGO_TARGET_DIR && $(cat "$CARGO_TARGET_DIR/checkout" 2>/dev/null) != "$(pwd -P)" ]]; then
  for profile in dev release; do cargo clean --quiet --locked --workspace --profile "$profile"; done
fi
mkdir -p "$CARGO_TARGET_DIR"
pwd -P >"$CARGO_TARGET_DIR/checkout"

exec cargo "$@"
