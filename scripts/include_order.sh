#!/bin/sh
# Fails where a folder includes a header of one that comes after it, or reaches past the target seam:
# include_order.sh FOLDER...
set -eu

status=0

# forbid FOLDER HEADERS REASON
forbid() {
    if grep -rnE "^#include \"($2)" "$1"; then
        echo "$1/ $3: see docs/architecture.md" >&2
        status=1
    fi
}

while [ $# -gt 0 ]; do
    folder=$1
    shift
    [ $# = 0 ] || forbid "$folder" "($(echo "$*" | tr ' ' '|'))/" 'may include only the folders before it'
    case $folder in
    target) ;;
    attach | sampler | cli) forbid "$folder" target/live/proc_text 'may not parse /proc itself' ;;
    *) forbid "$folder" target/live/ 'must ask a target, which need not be live' ;;
    esac
done
exit $status
