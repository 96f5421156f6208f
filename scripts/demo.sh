#!/bin/sh
# Starts the demo program, attaches to it as to any running process, and ends it: demo.sh BUILD_FOLDER
set -eu

"$1/demo" &
pid=$!
trap 'kill $pid' EXIT

set -- "$1/stakeout" -p $pid -d 2s -o - -o "$1/demo.html"
printf '\n$ %s\n' "$*"
"$@"
