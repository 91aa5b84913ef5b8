#!/bin/sh
# Keeps a paused run of each config in a folder of inputs, for every later build to open:
#   record_release.sh TRAINER tests/released/inputs-RELEASE tests/released/vFORMAT-RELEASE
# Run it once for each format version, and for each release that stores new kinds of state. Never edit the result.
set -eu
[ $# -eq 3 ] || { echo "usage: record_release.sh TRAINER INPUTS FOLDER" >&2 && exit 2; }
program=$(readlink -f "$1") inputs=$2 kept=$(readlink -m "$3")
[ ! -e "$kept" ] || { echo "record_release.sh: $3 is recorded already" >&2 && exit 2; }

work=$(mktemp -d -t released.XXX)
trap 'rm -rf "$work"' EXIT
cp -R "$inputs/." "$work"
cd "$work"
export TRAINER_DATA="$work/cache" OMP_NUM_THREADS=1

for config in *.yaml; do
    name=${config%.yaml}
    run=runs/$name
    "$program" run "$config" --out "$run" device=cpu --stop-after '7 steps' >/dev/null
    mkdir -p "$kept/$name"
    cp -R "$run" "$kept/$name/run"
    find "$kept/$name/run" -name .lock -delete
    paused=$run
    [ ! -d "$run/fold-1" ] || paused=$run/fold-1
    "$program" eval "$paused" device=cpu --json >"$kept/$name/eval.json"
    "$program" run "$config" --out "$run" device=cpu --resume >/dev/null
    cp "$paused/metrics.csv" "$kept/$name/finished.csv"
    "$program" eval "$run" device=cpu --json >"$kept/$name/finished.json"
done
