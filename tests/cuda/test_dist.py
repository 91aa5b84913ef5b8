"""The tarball of `make dist`, and the GPU report in it."""

import json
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
FP32_CNN = ["--network", "cnn", "--precision", "fp32"]
# In place of torch_worker.py. Its process dies when it captures the eager form.
FAKE_PYTORCH = """
import json, sys

if not sys.argv[1:]:
    print(json.dumps({"version": "0.0", "cuda": "CUDA 0"}))
for method, *arguments in map(json.loads, sys.stdin if sys.argv[1:] else []):
    value = None
    if method == "time":
        rates = {(False, False): 100, (True, False): 200, (True, True): 1e9}
        value = [rates.get(tuple(arguments[:2])) or sys.exit("no capture")]
    if method == "kernels":
        value = [{"name": f"compiled={arguments[0]}", "launches": 2, "seconds": 1e-5}]
    print(json.dumps({"value": value}), flush=True)
"""


@pytest.fixture(scope="module")
def tarball():
    if not os.environ.get("TRAINER_DIST"):
        pytest.skip("TRAINER_DIST does not name a tarball; run make test-dist")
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
    rows = table(result.stdout, "part")
    return result, {(row["part"], row["case"]): (row["result"], row["details"]) for row in rows}


def table(text, heading):
    """The rows of the first table with that heading."""
    for paragraph in text.split("\n\n"):
        lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in paragraph.splitlines()]
        if lines and heading in lines[0]:
            return [dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]]
    return []


def saved_json():
    return json.loads(Path("gpu-report.json").read_text())


def verdicts(rows):
    return {key: word for key, (word, _) in rows.items()}


def with_tool(gpu, script):
    """The simulator's environment, with a shell script in place of compute-sanitizer."""
    tool = write_file("tools/compute-sanitizer", f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    return {**gpu.env, "PATH": f"{tool.parent.resolve()}:{os.defpath}"}


def test_it_is_small_and_holds_nothing_of_nvidias(tarball):
    assert tarball.stat().st_size < 50_000_000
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
    result, rows = report(unpacked, gpu.env, *parts, *FP32_CNN)
    assert verdicts(rows) == {
        ("training", "cnn, fp32"): "ok",
        ("replay", "cnn, fp32"): "ok",
        ("resume", "cnn, fp32"): "ok",
        ("resume", "to the CPU"): "ok",
        ("ranks", "-"): "skipped",
        ("speed", "-"): "skipped",
    }
    assert "Nothing below ran on a GPU" in result.stdout
    assert Path("gpu-report.md").read_text().partition(" skipped, in")[0] in result.stdout
    assert [(row["part"], row["case"]) for row in saved_json()["checks"]] == list(rows)
    assert saved_json()["finished"]


@pytest.mark.parametrize("network", ["mlp", "lstm", "gpt"])
def test_the_report_trains_other_kinds_of_network(unpacked, gpu, network):
    _, rows = report(unpacked, gpu.env, "training", "--network", network, "--precision", "bf16")
    assert verdicts(rows) == {("training", f"{network}, bf16"): "ok"}


def test_the_report_times_a_workload_beside_each_form_that_works(unpacked, gpu):
    copy = Path(shutil.copytree(unpacked, "copy", copy_function=os.link)).resolve()
    worker = copy / "share/trainer/report/torch_worker.py"
    worker.unlink()
    worker.write_text(FAKE_PYTORCH)
    result, rows = report(copy, {**gpu.env, "CUDASIM_ARCH": "75"}, "tabular_32", "--precision", "fp16")
    assert verdicts(rows) == {("speed", "-"): "ok"}
    (speed,), (job,) = table(result.stdout, "x best"), saved_json()["speed"]
    assert speed["precision"] == job["profile"]["precision"] == "fp16"
    peers = [speed[form] for form in ("eager", "eager graph", "compiled", "compiled graph")]
    assert peers == ["100.0", "failed", "200.0", "1,000,000,000"]
    assert float(speed["x eager"]) == pytest.approx(sum(job["tuned"]["rates"]) / 2 / 100, abs=0.01)
    assert speed["target"] == "1x best: MISSED"
    assert "eager graph: PyTorch's process ended: no capture" in result.stdout
    assert job["untuned"]["rates"]
    assert len(job["tuned"]["start_seconds"]) == 2
    assert job["profile"]["timed"]

    saved = Path("gpu-report.md").read_text()
    assert [row["ops"] for row in table(saved, "algorithm")] == [x["ops"] for x in job["profile"]["kernels"]]
    assert [row["candidate"] for row in table(saved, "reason")] == [
        each["candidate"] for each in job["profile"]["dropped"]
    ]
    assert table(saved, "launches") == [{"kernel": "`compiled=True`", "launches": "2", "µs": "10.0"}]
    assert not table(result.stdout, "algorithm")


def test_a_workload_that_does_not_fit_is_no_failure(unpacked, gpu):
    result, rows = report(unpacked, {**gpu.env, "CUDASIM_MEMORY": str(700 << 20)}, "word_lstm")
    assert verdicts(rows) == {("speed", "-"): "skipped"}
    assert table(result.stdout, "x best")[0]["trainer"] == "does not fit"


def test_the_report_ends_when_its_minutes_are_up(unpacked, gpu):
    result, rows = report(unpacked, gpu.env, "ops", "gpt2", "--minutes", "0.00001")
    assert verdicts(rows) == {("ops", "-"): "skipped", ("speed", "-"): "skipped"}
    assert table(result.stdout, "x best")[0]["trainer"] == "out of time"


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
    _, rows = report(unpacked, env, "training", "speed", *FP32_CNN, status=1)
    assert verdicts(rows) == {("training", "cnn, fp32"): "FAILED", ("speed", "-"): "skipped"}
    assert "and with tune=off, losses differ" in rows["training", "cnn, fp32"][1]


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
    _, rows = report(unpacked, with_tool(gpu, script), "sanitizer", *FP32_CNN, status=1)
    assert verdicts(rows) == {
        ("sanitizer", "memcheck, cnn, fp32"): "ok",
        ("sanitizer", "racecheck, cnn, fp32"): "FAILED",
    }
    assert "Race reported" in rows["sanitizer", "racecheck, cnn, fp32"][1]


def test_a_part_that_hangs_is_cut_short(unpacked, gpu):
    env = with_tool(gpu, "cp gpu-report.json so-far.json; sleep 600")
    _, rows = report(unpacked, env, "ranks", "sanitizer", "speed", "--time-scale", "0.05", status=1)
    assert rows["sanitizer", "memcheck, cnn, fp32"] == ("FAILED", "out of time after 6 s")
    assert ("speed", "-") in rows
    so_far = json.loads(Path("so-far.json").read_text())
    assert (so_far["finished"], [row["part"] for row in so_far["checks"]]) == (False, ["ranks"])
