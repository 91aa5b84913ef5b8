#!/bin/sh
# Keeps a paused run of each config in tests/released/inputs, for every later build to open:
# record_release.sh TRAINER tests/released/vN. Run it once for each format version, and never edit the result.
set -eu
program=$(readlink -f "$1") kept=$(readlink -m "$2")
[ ! -e "$kept" ] || { echo "record_release.sh: $2 is recorded already" >&2 && exit 2; }

work=$(mktemp -d -t released.XXX)
trap 'rm -rf "$work"' EXIT
cp -R tests/released/inputs/. "$work"
cd "$work"
export TRAINER_DATA="$work/cache" OMP_NUM_THREADS=1

for config in *.yaml; do
    name=${config%.yaml}
    "$program" run "$config" --out "$name" device=cpu --stop-after '7 steps' >/dev/null
    mkdir -p "$kept/$name"
    cp -R "$name" "$kept/$name/run"
    rm "$kept/$name/run/.lock"
    "$program" eval "$name" device=cpu --json >"$kept/$name/eval.json"
    "$program" run "$config" --out "$name" device=cpu --resume >/dev/null
    cp "$name/metrics.csv" "$kept/$name/finished.csv"
done
