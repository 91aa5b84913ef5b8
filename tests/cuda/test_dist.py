"""The tarball of `make dist`, and the GPU report in it."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from test_several_gpus import MPIRUN

from support import BINARY, HANG_SECONDS, MLP, ROOT, Result, clusters, npy_data, write_config, write_file

MUTANTS = BINARY.parent / "cudasim" / "mutants"
NVIDIA = re.compile(r"lib(cuda|cublas|cudnn|nccl|nv)")
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|anl))\.so")
SHARED_WITH_NVIDIA = {"libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"}


@pytest.fixture(scope="module")
def tarball():
    if not os.environ.get("TRAINER_DIST"):
        pytest.skip("TRAINER_DIST does not name a tarball; run make test-cuda")
    return ROOT / os.environ["TRAINER_DIST"]


@pytest.fixture(scope="module")
def unpacked(tarball, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space")
    subprocess.run(["tar", "-C", folder, "-xf", tarball], check=True)
    (top,) = folder.iterdir()
    yield top.rename(folder / "moved here")
    shutil.rmtree(folder)


def execute(*command, env, status=0):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == status, done.stdout + done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def report(unpacked, env, *arguments, status=0):
    """The output, and the result and details of each (part, case)."""
    env = {"PATH": os.defpath, **env, "PYTHON": sys.executable}
    result = execute(unpacked / "gpu-report", *arguments, env=env, status=status)
    lines = [line for line in result.stdout.splitlines() if line.startswith("|")]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]
    return result, {(part, case): (word, details) for part, case, word, details in rows}


def verdicts(rows):
    return {key: word for key, (word, _) in rows.items()}


def with_tool(gpu, script):
    """The simulator's environment, with a shell script in place of compute-sanitizer."""
    tool = write_file("tools/compute-sanitizer", f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    return {**gpu.env, "PATH": f"{tool.parent.resolve()}:{os.defpath}"}


def test_it_is_small_and_holds_nothing_of_nvidias(tarball):
    assert tarball.stat().st_size < 40_000_000
    with tarfile.open(tarball) as archive:
        names = {Path(name).name for name in archive.getnames()}
    assert {
        "trainer",
        "trainer-cuda.so",
        "trainer-mpi.so",
        "gpu-report",
        "LICENSE",
        "cifar10_vgg16.yaml",
    } <= names
    assert not [name for name in names if ".so" in name and (NVIDIA.match(name) or GLIBC.match(name))]
    assert not [name for name in names if name.startswith(("libmpi", "libopen-", "libpmix"))]
    assert not names & SHARED_WITH_NVIDIA


def test_every_bundled_library_is_credited(unpacked):
    licences = unpacked / "share/trainer/licences"
    credits = dict(line.split(": ", 1) for line in (licences / "CONTENTS").read_text().splitlines())
    for library in (unpacked / "lib/trainer/bundled").iterdir():
        origin = credits[library.name]
        assert origin == "not from a package" or (licences / origin.split(";")[0]).stat().st_size


def test_no_search_path_leads_outside(unpacked):
    files = [unpacked / "bin/trainer", *(unpacked / "lib").rglob("*.so*")]
    headers = execute("objdump", "-p", *files, env=None).stdout
    assert re.findall(r"R(?:UN)?PATH +(.*)", headers) == ["$ORIGIN/../lib/trainer/bundled"]


def test_it_trains_on_the_cpu_with_its_own_libraries(unpacked, trainer):
    config = write_config(
        data=npy_data(*clusters()), model=MLP, epochs=10, optimizer={"type": "adam", "lr": 0.03}
    )
    env = {**trainer.env, "LD_DEBUG": "libs"}
    result = execute(unpacked / "bin/trainer", "run", config, "--json", "device=cpu", env=env)
    assert result.column("epoch", "train_accuracy")[-1] > 0.8
    loaded = {
        Path(path).resolve(): Path(path).name for path in re.findall(r"calling init: (.+)", result.stderr)
    }
    outside = {name for path, name in loaded.items() if not path.is_relative_to(unpacked)}
    assert any(name.startswith("libdnnl") for name in set(loaded.values()) - outside)
    assert {name for name in outside if not GLIBC.match(name)} <= SHARED_WITH_NVIDIA


def test_it_finds_its_configs_and_plugin(unpacked, gpu):
    program = unpacked / "bin/trainer"
    assert execute(program, "check", "--json", "mnist_mlp", env=gpu.env).event("check")["parameters"]
    env = {**gpu.env, "TRAINER_CUDA_PLUGIN": "", "LD_DEBUG": "files"}
    done = subprocess.run([program, "devices"], env=env, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert f"file={unpacked}/lib/trainer/trainer-cuda.so" in done.stderr


def test_the_report_passes_on_the_simulator(unpacked, gpu):
    parts = ["training", "replay", "resume", "ranks", "speed"]
    result, rows = report(unpacked, gpu.env, *parts, "--precision", "fp32")
    assert verdicts(rows) == {
        ("training", "fp32"): "ok",
        ("replay", "fp32"): "ok",
        ("resume", "fp32"): "ok",
        ("resume", "to the CPU"): "ok",
        ("ranks", "-"): "skipped",
        ("speed", "-"): "skipped",
    }
    assert "Nothing below ran on a GPU" in result.stdout
    assert Path("gpu-report.md").read_text() == result.stdout


def test_the_report_covers_a_second_gpu(unpacked, gpu):
    env = {**gpu.env, "CUDASIM_DEVICES": "2"}
    _, rows = report(unpacked, env, "ranks", "--precision", "fp32")
    assert verdicts(rows) == {("ranks", "fp32"): "ok", ("ranks", "speed-up"): "skipped"}
    env["TRAINER_CUDA_PLUGIN"] = str(MUTANTS / "no-wait-for-sums.so")
    _, rows = report(unpacked, env, "ranks", "--precision", "fp32", status=1)
    assert verdicts(rows)["ranks", "fp32"] == "FAILED"


def test_it_trains_under_the_hosts_mpi(unpacked, trainer, net):
    command = [*MPIRUN, "-n", "2", unpacked / "bin/trainer", "run", net, "--json"]
    assert execute(*command, env=trainer.env).event("start")["ranks"] == 2


def test_the_report_fails_on_a_mutant_and_goes_on(unpacked, gpu):
    env = {**gpu.env, "TRAINER_CUDA_PLUGIN": str(MUTANTS / "no-transpose.so")}
    _, rows = report(unpacked, env, "training", "speed", "--precision", "fp32", status=1)
    assert verdicts(rows) == {("training", "fp32"): "FAILED", ("speed", "-"): "skipped"}


def test_the_report_explains_a_missing_gpu(unpacked, gpu):
    result, _ = report(unpacked, {**gpu.env, "CUDASIM_DEVICES": "0"}, status=2)
    assert "the NVIDIA driver finds no GPU" in result.stderr
    assert not result.stdout
    assert not Path("gpu-report.md").exists()


def test_the_report_passes_on_what_the_sanitizer_finds(unpacked, gpu):
    script = """
        tool=$2 status=$4 log=$6
        [ "$TRAINER_CUDA_DEBUG" = 1 ] || exit 3
        while [ "${1#--}" != "$1" ]; do shift 2; done
        "$@"
        [ $tool = memcheck ] || { echo "========= Race reported" >"$log"; exit $status; }
    """
    _, rows = report(unpacked, with_tool(gpu, script), "sanitizer", "--precision", "fp32", status=1)
    assert verdicts(rows) == {
        ("sanitizer", "memcheck, fp32"): "ok",
        ("sanitizer", "racecheck, fp32"): "FAILED",
    }
    assert "Race reported" in rows["sanitizer", "racecheck, fp32"][1]


def test_a_part_that_hangs_is_cut_short(unpacked, gpu):
    env = with_tool(gpu, "sleep 600")
    _, rows = report(unpacked, env, "sanitizer", "speed", "--time-scale", "0.05", status=1)
    assert rows["sanitizer", "memcheck, fp32"] == ("FAILED", "out of time after 4 s")
    assert ("speed", "-") in rows
