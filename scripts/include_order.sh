#!/bin/sh
# Fails where a folder includes a header of one that comes after it: include_order.sh FOLDER...
set -eu

status=0
while [ $# -gt 1 ]; do
    folder=$1
    shift
    if grep -rnE "^#include \"($(echo "$*" | tr ' ' '|'))/" "$folder"; then
        echo "$folder/ may include only the folders before it: see docs/architecture.md" >&2
        status=1
    fi
done
exit $status
