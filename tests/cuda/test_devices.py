"""Finding, choosing and losing a GPU."""

import re
import shutil
from pathlib import Path

import pytest

from support import BINARY, Trainer, clusters, for_release, npy_data, read_metrics, write_config


def test_devices_lists_the_cpu_and_each_gpu(gpu):
    devices = gpu("devices", "--json", env={"CUDASIM_DEVICES": "2"}).events("device")
    assert [device["device"] for device in devices] == ["cpu", "cuda:0", "cuda:1"]
    assert re.search(r"sm_90.*cuBLAS \d+.*cuDNN 9\.", devices[1]["description"])
    assert 7 << 30 < devices[1]["free_bytes"] <= 8 << 30


def test_the_program_links_nothing_of_nvidias():
    assert not re.search(rb"libcu(dart|blas|dnn)\.so", BINARY.read_bytes())


@pytest.mark.parametrize(
    ("device", "env", "says"),
    [
        ("cuda", {"CUDASIM_DEVICES": "0"}, "finds no GPU"),
        ("cuda:1", {}, "this machine has 1 GPU"),
        ("cuda", {"TRAINER_CUDA_PLUGIN": "./absent.so"}, "absent.so"),
        ("cuda:x", {}, "cuda:N"),
    ],
)
def test_a_missing_gpu_is_explained(gpu, net, device, env, says):
    gpu.refuses("run", net, f"device={device}", says=[says], env=env)
    assert not Path("runs").exists()


def test_a_build_without_cuda_says_so(gpu, net, monkeypatch):
    monkeypatch.setattr("support.BINARY", Path(shutil.copy(BINARY, ".")).resolve())
    alone = Trainer({**gpu.env, "TRAINER_CUDA_PLUGIN": ""})
    alone.refuses("run", net, "device=cuda", says=["built without CUDA"])
    result = alone.run(net)
    assert result.event("start")["device"] == "cpu"
    assert "although there is a GPU" in result.stderr


def test_the_second_gpu_can_be_chosen(gpu, net):
    assert gpu.run(net, "device=[cuda:1]", env={"CUDASIM_DEVICES": "2"}).event("start")["device"] == "cuda:1"


def test_auto_follows_its_timing_and_says_why(gpu, net):
    result = gpu.run(net)
    found = re.search(r"using (\S+): a step takes (\S+) ms on cuda:0 and (\S+) ms on the CPU", result.stderr)
    chosen, gpu_time, cpu_time = found[1], float(found[2]), float(found[3])
    assert chosen == result.event("start")["device"]
    assert (chosen == "cpu") == (1.25 * cpu_time < gpu_time) or gpu_time == pytest.approx(
        1.25 * cpu_time, 0.02
    )


def test_auto_takes_the_gpu_for_heavy_steps_and_keeps_it(gpu):
    model = [{"dense": {"units": 1024, "repeat": 2}}, {"dense": "$classes"}]
    config = write_config(data=npy_data(*clusters(), val=0), model=model, batch_size=120, epochs=2)
    first = gpu.run(config, "--out", "run", "--stop-after", "1 step")
    assert "using cuda:0" in first.stderr
    assert gpu.run(config, "--out", "run", "--resume").event("start")["device"] == "cuda:0"


def test_a_resume_stays_on_the_cpu_that_auto_chose(trainer, gpu, net):
    trainer.run(net, "--out", "run", "--stop-after", "2 steps")
    assert gpu.run(net, "--out", "run", "--resume").event("start")["device"] == "cpu"


@pytest.mark.parametrize(("precision", "used"), [("tf32", "fp32"), ("bf16", "fp32"), ("fp16", "fp16")])
def test_an_older_gpu_falls_back_to_fp32_and_says_so(gpu, net, precision, used):
    result = gpu.run(net, "device=cuda", f"precision={precision}", env={"CUDASIM_ARCH": "75"})
    assert result.event("start")["precision"] == used
    assert (f"has no {precision}" in result.stderr) == (used != precision)


def test_what_does_not_fit_is_refused_with_the_numbers(gpu, net):
    job = (net, "device=cuda", "model=[dense: 4000, dense: 4000, dense: 3]", "micro_batch=16")
    small = {"CUDASIM_MEMORY": str(500 << 20)}
    needed = gpu.check(*job)["memory_bytes"]
    free = gpu("devices", "--json", "device=cuda", env=small).event("device")["free_bytes"]
    gpu.refuses("run", *job, says=["out of memory", f"{needed:,}", f"{free:,}"], env=small)
    assert not Path("runs").exists()


@pytest.mark.parametrize("kernel", [for_release(1), 40, for_release(300)])
@pytest.mark.parametrize("every", ["1h", "1 epoch"])
def test_a_fault_never_reaches_the_checkpoint(gpu, convnet, kernel, every):
    job = (convnet, "device=cuda", "data.val=0", "batch_size=4", f"checkpoint.every={every}", "--out", "run")
    gpu.run(*job, "--stop-after", "2 steps")
    before = Path("run/last.safetensors").read_bytes()
    result = gpu.run(*job, "--resume", status=1, env={"CUDASIM_FAULT_AT": str(kernel)})
    assert "cudaErrorIllegalAddress" in result.stderr
    assert Path("run/last.safetensors").read_bytes() == before
    assert not list(Path("run").glob("*.partial"))


def test_debugging_names_the_layer_that_faulted(gpu, convnet):
    env = {"CUDASIM_FAULT_AT": "1", "TRAINER_CUDA_DEBUG": "1"}
    assert "error: input, input:" in gpu.run(convnet, "device=cuda", "tune=off", status=1, env=env).stderr


def test_reports_show_utilization(gpu, net):
    epoch = gpu.run(net, "device=cuda", "--out", "run").event("epoch")
    assert 0 <= epoch["gpu_utilization"] <= 1
    assert float(read_metrics("run")[-1]["gpu_utilization"]) == epoch["gpu_utilization"]
    assert re.search(r"samples/s +GPU", gpu("run", net, "device=cuda").stdout)


@pytest.mark.parametrize(("architecture", "model"), [("60", "P100"), ("61", "GTX 1060"), ("70", "V100")])
def test_an_old_gpu_trains_or_is_told_what_to_install(gpu, net, architecture, model):
    is_cuda_12 = "runtime 12." in gpu("devices", "--json", "device=cuda").event("device")["description"]
    env = {"CUDASIM_ARCH": architecture}
    if is_cuda_12:
        assert gpu.run(net, "device=cuda", env=env).event("start")["precision"] == "fp32"
    else:
        gpu.refuses("run", net, "device=cuda", says=[model, "CUDA 12 toolkit and cuDNN 9.10"], env=env)
