#!/bin/sh
# Times a config at several batch sizes: sweep_batch_size.sh CONFIG [SIZE...] [KEY=VALUE...] [FLAG...]
#
# Copy it to sweep something else. Any key takes a list of values, and several keys make a grid:
#     sweep_batch_size.sh quickstart 32 256 2048 device=cpu,cuda
#     sweep_batch_size.sh quickstart 64 256 optimizer.lr=1e-3,1e-2 --train
set -eu

if [ $# -eq 0 ]; then
    echo "usage: $0 CONFIG [SIZE...] [KEY=VALUE...] [FLAG...]" >&2
    exit 2
fi
config=$1
shift

sizes=
while [ $# -gt 0 ]; do
    case $1 in
    '' | *[!0-9]*) break ;;
    esac
    sizes=${sizes:+$sizes,}$1
    shift
done

built=$(dirname "$0")/../build/trainer
[ -x "$built" ] || built=trainer
exec "${TRAINER:-$built}" sweep "$config" "batch_size=${sizes:-32,64,128,256,512,1024,2048}" "$@"
