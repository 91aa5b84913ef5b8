#!/bin/sh
# Starts gpu_report.py, from the source tree or from the top of the tarball. PYTHON picks the interpreter.
set -eu

folder=$(dirname "$(readlink -f "$0")")
[ -f "$folder/gpu_report.py" ] || folder=$folder/share/trainer/report
python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    echo "gpu-report needs Python 3.10 or later; set PYTHON to one" >&2
    exit 2
fi
PYTHONDONTWRITEBYTECODE=1 exec "$python" "$folder/gpu_report.py" "$@"
