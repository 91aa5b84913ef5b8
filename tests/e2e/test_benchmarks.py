"""What the benchmark scripts do apart from measuring."""

import os
import subprocess
import sys
from pathlib import Path
from select import select

import pytest

from support import HANG_SECONDS, ROOT, write_file

pytestmark = pytest.mark.optimized(reason="it runs a stand-in for trainer")

SIGNALLED_WHILE_STARTING = """\
import signal, subprocess
from command_line import run_script
from program import Program

class Signalled(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        print(self.pid)
        signal.raise_signal(signal.SIGTERM)

subprocess.Popen = Signalled
run_script(lambda: Program("sleep").run("20"))
"""


@pytest.mark.parametrize("script", ["bench_large.py", "bench_predict.py"])
def test_sigterm_ends_the_trainer_and_removes_the_data(script):
    os.mkfifo("started")
    write_file("stand-in", f"#!/bin/sh\necho $$ >'{Path('started').absolute()}'\nexec sleep {HANG_SECONDS}\n")
    Path("stand-in").chmod(0o755)
    (scratch := Path("scratch").absolute()).mkdir()
    command = [sys.executable, "-B", ROOT / "scripts" / script, "--trainer", "./stand-in"]
    started = os.open("started", os.O_RDWR)
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as benchmark:
        assert select([started], [], [], HANG_SECONDS)[0]
        trainer = int(os.read(started, 99))
        benchmark.terminate()
        assert benchmark.wait(HANG_SECONDS) == 143
    os.close(started)
    assert not Path(f"/proc/{trainer}").exists()
    assert list(scratch.iterdir()) == []


def test_sigterm_ends_a_trainer_that_is_just_starting():
    write_file("hurried.py", SIGNALLED_WHILE_STARTING)
    done = subprocess.run(
        [sys.executable, "-B", "hurried.py"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "scripts")},
        stdout=subprocess.PIPE,
        timeout=HANG_SECONDS,
        check=False,
    )
    assert done.returncode == 143
    assert not Path(f"/proc/{int(done.stdout)}").exists()
