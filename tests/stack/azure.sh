#!/usr/bin/env bash
# Azurite, Microsoft's emulator of Azure Blob Storage, from npm.
#   azure.sh install              fetch it; safe to repeat
#   azure.sh up HOST:PORT DIR     start it in the background, and return once it serves the container `weir`
#   azure.sh env HOST:PORT        print the NAME=VALUE lines with which a client reaches it
#   azure.sh pid DIR              print its process id
#   azure.sh down DIR             stop it
# The log is DIR/server.log.
set -euo pipefail

# shellcheck source=tests/stack/server.sh
. "$(dirname "${BASH_SOURCE[0]}")/server.sh"
PREFIX=${WEIR_STACK_DIR:-/var/tmp/weir-stack}/azure VERSION=3.37.0
PROGRAM=$PREFIX/node_modules/.bin/azurite-blob
ACCOUNT=weirtest SECRET=weir-test-secret
KEY=$(printf %s "$SECRET" | base64)

cmd_install() {
  grep -qsF "\"version\": \"$VERSION\"" "$PREFIX/node_modules/azurite/package.json" && return
  npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$PREFIX" "azurite@$VERSION" >&2
}

# Without an endpoint and a key, a client would ask a cloud's metadata address for them.
cmd_env() {
  printf '%s\n' "AZURE_STORAGE_ENDPOINT=http://$1/$ACCOUNT" AZURE_ALLOW_HTTP=true \
    "AZURE_STORAGE_ACCOUNT_NAME=$ACCOUNT" "AZURE_STORAGE_ACCOUNT_KEY=$KEY"
}

# Signed by Azure's Shared Key scheme. 409 says that the container is there from an earlier run.
has_container() {
  local date version=x-ms-version:2023-11-03 signature
  date=x-ms-date:$(LC_ALL=C date -u '+%a, %d %b %Y %T GMT')
  signature=$(printf 'PUT\n\n\n\n\n\n\n\n\n\n\n\n%s\n%s\n%s\nrestype:container' \
    "$date" "$version" "/$ACCOUNT/$ACCOUNT/weir" | openssl dgst -sha256 -hmac "$SECRET" -binary | base64)
  [[ $(curl -s -m 5 --noproxy '*' -o /dev/null -w '%{http_code}' -X PUT -H "$date" -H "$version" \
    -H "Authorization: SharedKey $ACCOUNT:$signature" "http://$1/$ACCOUNT/weir?restype=container") =~ 201|409 ]]
}

cmd_up() {
  [[ -x $PROGRAM ]] || die "run 'install' first"
  local dir
  dir=$(realpath -m "$2")
  AZURITE_ACCOUNTS=$ACCOUNT:$KEY start "$dir" "$PROGRAM" --disableTelemetry --silent --skipApiVersionCheck \
    --blobHost "${1%:*}" --blobPort "${1##*:}" --location "$dir/data"
  await "$dir" has_container "$1"
}

main "$@"
