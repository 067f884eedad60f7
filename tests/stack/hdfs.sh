#!/usr/bin/env bash
# Hadoop's MiniDFSCluster, from the jars on Maven Central: a real name node and one data node, on loopback.
#   hdfs.sh install                   fetch the jars; safe to repeat
#   hdfs.sh up 127.0.0.1:PORT DIR     start it, empty, in the background and return once it serves
#   hdfs.sh env 127.0.0.1:PORT        print the NAME=VALUE lines with which a test reaches it
#   hdfs.sh pid DIR                   print its process id
#   hdfs.sh down DIR                  stop it
# The log is DIR/server.log.
set -euo pipefail

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=tests/stack/server.sh
. "$HERE/server.sh"
LIB=${WEIR_STACK_DIR:-/var/tmp/weir-stack}/hdfs

cmd_install() { fetch_jars "$HERE/hdfs/pom.xml" "$LIB"; }

cmd_env() { printf '%s\n' "WEIR_TEST_HDFS=hdfs://$1" HADOOP_USER_NAME=weir; }

cmd_up() {
  [[ -e $LIB/pom.xml ]] || die "run 'install' first"
  local dir
  dir=$(realpath -m "$2")
  # Hadoop finds its user through a security manager, which Java 18 to 23 allow only when asked.
  HADOOP_USER_NAME=weir start "$dir" java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
    -Djava.security.manager=allow -cp "$LIB/*" "$HERE/hdfs/Cluster.java" "${1##*:}" "$dir/data"
  await "$dir" grep -q '^HDFS is up' "$dir/server.log"
}

main "$@"
