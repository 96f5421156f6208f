#!/bin/sh
# Stands for each compiler in an arm64 guest. A fixture is first offered to host_compiler.py, outside the emulation.
name=${0##*/}
case "$*" in
*"${STAKEOUT_FIXTURES:-/no/fixtures}"/*)
    request=$(mktemp "$STAKEOUT_REQUESTS/XXXXXXXX")
    env -0 >"$request.environment"
    printf '%s\0' "$PWD" "$name" "$@" >"$request"
    mv "$request" "$request.command"
    until [ -e "$request.done" ] || [ -e "$request.declined" ]; do
        sleep 0.2
    done
    [ ! -e "$request.done" ] || exit 0
    ;;
esac
[ "$name" = javac ] && exec /usr/lib/jvm/default-java/bin/javac "$@"
exec "/usr/bin/$name" "$@"
