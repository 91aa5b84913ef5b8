"""Candidates are used only once they have passed their trials, and the choices repeat.

The simulator's clock counts launches. With CUDASIM_TIMING_SEED it is random, and so are the choices.
"""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import (
    BINARY,
    MLP,
    assert_same_weights,
    clusters,
    for_release,
    npy_data,
    read_safetensors,
    read_weights,
    write_config,
    write_file,
)

MUTANTS = BINARY.parent / "cudasim" / "mutants"
TUNED = "tuning for this GPU took"


def images():
    conv = {"conv": {"filters": 16, "padding": 1}}
    model = [conv, "tanh", "batch_norm", {"max_pool": 2}, conv, "batch_norm", "gelu", {"avg_pool": 2}]
    model += [{"residual": [conv, "batch_norm"]}, "tanh", "flatten", {"dense": 16}, "relu"]
    return {"data": npy_data(*clusters(24, (3, 8, 8)), val=0), "model": [*model, {"dense": "$classes"}]}


def words():
    """Of 1,100 kinds, which is neither a multiple of 8 nor few enough for one warp."""
    text = " ".join(f"w{i}" for i in np.random.default_rng(0).permutation(1100))
    data = {"type": "text", "path": str(write_file("words.txt", text)), "tokens": "word", "context": 4}
    model = [
        {"embedding": 16},
        {"lstm": 16},
        "layer_norm",
        {"dense": {"units": "$classes", "tie": "embedding1"}},
    ]
    return {"data": {**data, "val": 0}, "model": model}


def table():
    return {"data": npy_data(*clusters(), val=0), "model": MLP}


def job(network, **settings):
    optimizer = {"type": "sgd", "lr": 0.05, "momentum": 0.9}
    return write_config(**network(), **{"optimizer": optimizer, "batch_size": 8, "steps": 4, **settings})


def profile(gpu, config, *settings, **env):
    return gpu("check", config, "--profile", "--json", "device=cuda", *settings, env=env).event("profile")


def algorithms(profile):
    return [kernel["algorithm"] for kernel in profile["kernels"]]


def choices(run):
    tuning = json.loads(read_safetensors(f"{run}/last.safetensors")[1]["tuning"])
    return {key: verdict["choice"] for key, verdict in tuning["verdicts"].items()}


def timing(seed):
    return {"CUDASIM_TIMING_SEED": str(seed), "CUDASIM_SEED": str(seed), "TRAINER_DATA": f"data-{seed}"}


OF_IMAGES = {
    ("bias+batch_norm", "fused norm"),
    ("bias+batch_norm+pooling", "fused norm"),
    ("batch_norm+pooling", "fused norm"),
    ("pooling_backward+batch_norm_backward", "fused norm"),
    ("pooling_backward+batch_norm_backward+bias_backward", "fused norm"),
    ("batch_norm_backward+bias_backward", "fused norm"),
    ("batch_norm", "two passes"),
    ("batch_norm_backward", "two passes"),
    ("bias_backward", "one launch"),
    ("conv+bias", "cuDNN with bias"),
    ("dense+bias", "cuBLASLt with epilogue"),
    ("bias_backward+dense_backward_weight", "cuBLASLt with bias gradient"),
}
OF_WORDS = {
    ("lstm", "persistent"),
    ("lstm_backward", "persistent"),
    ("layer_norm", "wide loads"),
    ("layer_norm_backward", "wide loads"),
    ("cross_entropy", "a block for each row"),
}


@pytest.mark.parametrize("precision", ["tf32", "bf16", for_release("fp16")])
@pytest.mark.parametrize(("network", "expected"), [(images, OF_IMAGES), (words, OF_WORDS)])
def test_every_candidate_passes_its_trial(gpu, network, expected, precision):
    found = profile(gpu, job(network), f"precision={precision}")
    assert expected <= {(each["ops"], each["candidate"].rstrip(" 123")) for each in found["timed"]}
    for dropped in found["dropped"]:  # a library may have fewer algorithms than are asked for
        assert dropped["candidate"].startswith(("cuDNN", "cuBLASLt"))
        assert dropped["reason"].startswith("it fails to plan")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-5), ("bf16", 0.01)])
@pytest.mark.parametrize("network", [images, words, table])
def test_any_choices_train_what_the_cpu_does(gpu, network, precision, tolerance):
    config = job(network, precision=precision, ema=0.5)
    gpu.run(config, "device=cpu", "--out", "cpu")
    for seed in (0, 1):
        gpu.run(config, "device=cuda", "--out", f"gpu-{seed}", env=timing(seed))
        assert_same_weights(read_weights(f"gpu-{seed}"), read_weights("cpu"), tolerance)
    assert choices("gpu-0") != choices("gpu-1")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("plan", "it fails to plan: no plan"),
        ("launch", "it fails to launch: CUDA could not launch a kernel"),
        ("wrong", "it is wrong: its .* result differs from the plain kernels' by 0.01 "),
        ("record", "it fails to record: "),
        ("repeat", "it does not repeat: "),
    ],
)
def test_a_faulty_candidate_is_dropped(gpu, fault, reason):
    config = job(table, precision="fp32")
    gpu.env["TRAINER_CUDA_PLUGIN"] = str(MUTANTS / "faulty-candidate.so")
    assert "whole network" in algorithms(profile(gpu, config, FAULT="none", TRAINER_DATA="sound"))
    gpu.env["FAULT"] = fault
    found = profile(gpu, config)
    assert "whole network" not in algorithms(found)
    (dropped,) = (each for each in found["dropped"] if each["candidate"] == "whole network")
    assert re.match(reason, dropped["reason"])
    assert f"whole network: {dropped['reason']}" in gpu("check", config, "--profile", "device=cuda").stdout
    for device in ("cuda", "cpu"):
        gpu.run(config, f"device={device}", "--out", device)
    assert_same_weights(read_weights("cuda"), read_weights("cpu"), 1e-6)


def test_a_candidate_that_lacks_a_library_is_tried_again(gpu):
    gpu.env["TRAINER_CUDA_PLUGIN"] = str(MUTANTS / "faulty-candidate.so")
    assert "whole network" not in algorithms(profile(gpu, job(table), FAULT="library"))
    assert "whole network" in algorithms(profile(gpu, job(table), FAULT="none"))


def test_gates_that_tf32_flips_do_not_count_against_a_whole_network(gpu):
    model = [{"dense": 128}, "relu", {"dense": 128}, "relu", {"dense": "$classes"}]
    config = write_config(data=npy_data(*clusters(128, (20,)), val=0), model=model, batch_size=128)
    assert "whole network" in algorithms(profile(gpu, config, "precision=tf32"))


def test_a_candidate_that_faults_the_gpu_is_left_out_the_next_time(gpu):
    config = job(table)
    for kernel in range(10, 100, 10):  # until the fault strikes in a candidate's trial
        gpu.env["TRAINER_DATA"] = f"data-{kernel}"
        error = gpu.run(config, "device=cuda", status=1, env={"CUDASIM_FAULT_AT": str(kernel)}).stderr
        if named := re.search("'(.*)' faulted the GPU in its trial.*Run the command again", error):
            break
    assert not Path("runs").exists()
    reasons = [each["reason"] for each in profile(gpu, config)["dropped"] if each["candidate"] == named[1]]
    assert any("cudaErrorIllegalAddress" in reason for reason in reasons)


def test_only_the_first_start_tunes(gpu, trace):
    config = job(images, device="cuda")
    assert TUNED in gpu.run(config, "--out", "first", env={"CUDASIM_TIMING_SEED": "1"}).stderr
    Path("trace.txt").unlink()
    assert gpu.run(config, "--out", "second", env={"CUDASIM_TIMING_SEED": "2"}).stderr == ""
    assert "cudaEventElapsedTime" not in trace()
    assert_same_weights(read_weights("second"), read_weights("first"))
    assert TUNED in gpu.run(job(table, device="cuda"), env={"CUDASIM_ARCH": "80"}).stderr


@pytest.mark.release
def test_a_resume_keeps_the_choices_whatever_the_cache_has(gpu):
    config = job(images, device="cuda")
    gpu.run(config, "--out", "whole", env=timing(1))
    gpu.run(config, "--out", "parts", "--stop-after", "2 steps", env=timing(1))
    gpu.run(config, "--out", "other", env=timing(2))
    assert gpu.run(config, "--out", "parts", "--resume", env=timing(2)).stderr == ""
    assert choices("parts") == choices("whole") != choices("other")
    assert_same_weights(read_weights("parts"), read_weights("whole"))


@pytest.mark.parametrize(
    ("first", "second", "env", "says"),
    [
        ("auto", "auto", {"CUDASIM_ARCH": "80"}, "tuned for another GPU"),
        ("auto", "off", {}, "the run was tuned, so"),
        ("off", "auto", {}, "the run was not tuned, so"),
    ],
)
def test_a_resume_that_cannot_keep_the_choices_says_so(gpu, first, second, env, says):
    run = (job(table, device="cuda"), "--out", "run", "--resume")
    gpu.run(*run, f"tune={first}", "--stop-after", "2 steps")
    assert says in gpu.run(*run, f"tune={second}", env=env).stderr


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"platform": 1, "verdicts": {}}'])
def test_a_damaged_cache_is_made_again(gpu, data_home, damage):
    config = job(table, device="cuda")
    gpu.run(config)
    (cache,) = (data_home / "tuning").glob("*.json")
    whole = cache.read_text()
    cache.write_text(damage)
    assert "tuning starts afresh" in gpu.run(config).stderr
    assert cache.read_text() == whole


def test_a_cache_that_cannot_be_written_costs_only_a_note(gpu, data_home):
    write_file(data_home / "tuning", "a file")
    assert "will not be kept for later runs" in gpu.run(job(table, device="cuda"), "--out", "run").stderr
    assert "whole network" in choices("run").values()


def test_tune_off_runs_the_plain_kernels_only(gpu, trace, data_home):
    config = job(images, device="cuda", tune="off")
    gpu.run(config, "--out", "run")
    assert "cudaEventElapsedTime" not in trace()
    assert "tuning" not in read_safetensors("run/last.safetensors")[1]
    found = profile(gpu, config)
    assert (found["timed"], found["branched"]) == ([], False)
    assert all(re.fullmatch(r"CUDA kernel|cuBLAS|cuDNN engine \d+", name) for name in algorithms(found))
    assert not list(data_home.glob("tuning/*"))


def test_the_plain_kernels_are_used_where_the_tuned_ones_do_not_fit(gpu):
    """Each block of the whole network's kernel has gradients of its own."""
    model = [{"dense": 100}, {"dense": 100}, {"dense": "$classes"}]
    config = job(lambda: {**table(), "model": model}, device="cuda", batch_size=120)
    plain = gpu.run(config, "tune=off", "memory_limit=450KB", "--out", "plain").event("start")
    tight = (config, "--out", "tight", "--resume")
    first = gpu.run(*tight, "memory_limit=450KB", "--stop-after", "2 steps")
    assert "so the plain ones are used" in first.stderr
    assert first.event("start") == {**plain, "out": "tight"}
    gpu.run(*tight)
    assert_same_weights(read_weights("tight"), read_weights("plain"))


def test_weight_gradients_run_on_a_branch_and_change_no_bit(gpu):
    config = job(images, device="cuda")
    found = profile(gpu, config)
    aside = {kernel["ops"] for kernel in found["kernels"] if kernel["branch"]}
    assert found["branched"]
    assert "conv_backward_weight" in aside
    assert "conv_backward_data" not in aside
    gpu.run(config, "--out", "in-order", env={"TRAINER_CUDA_DEBUG": "1"})
    for seed in range(4):
        gpu.run(config, "--out", f"branched-{seed}", env={"CUDASIM_SEED": str(seed)})
        assert_same_weights(read_weights(f"branched-{seed}"), read_weights("in-order"))


def test_a_missing_link_between_the_branches_is_noticed(gpu):
    config = job(images, device="cuda")
    gpu.run(config)
    env = {**gpu.env, "TRAINER_CUDA_PLUGIN": str(MUTANTS / "no-wait-between-branches.so")}
    done = subprocess.run([BINARY, "run", config], env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == -signal.SIGABRT
    assert re.match("race: .* on another stream or branch", done.stderr.partition("cudasim: ")[2])


@pytest.mark.release
def test_large_updates_run_beside_the_backward_pass(gpu):
    model = [{"dense": 8}, "tanh", {"dense": 1500}, "tanh", {"dense": 1500}, "tanh", {"dense": "$classes"}]
    config = job(lambda: {**table(), "model": model}, precision="fp32", batch_size=2, steps=3)
    kernels = profile(gpu, config)["kernels"]
    assert any(kernel["branch"] for kernel in kernels if kernel["layer"] == "optimizer")
    gpu.run(config, "device=cpu", "--out", "cpu")
    gpu.run(config, "device=cuda", "--out", "gpu", env={"CUDASIM_SEED": "1"})
    assert_same_weights(read_weights("gpu"), read_weights("cpu"), 1e-5)


def test_short_steps_share_a_graph_and_change_no_bit(gpu, trace):
    config = job(table, device="cuda", batch_size=2, steps=120, report="1h")
    gpu.run(config, "--out", "one-by-one", env={"TRAINER_CUDA_DEBUG": "1"})
    Path("trace.txt").unlink()
    gpu.run(config, "--out", "together")
    assert sum(line.startswith("cudaGraphLaunch") for line in trace()) < 120 / 3
    gpu.run(config, "--out", "parts", "--stop-after", "37 steps")
    shutil.rmtree(Path(gpu.env["TRAINER_DATA"], "tuning"))
    gpu.run(config, "--out", "parts", "--resume")
    for run in ("together", "parts"):
        assert_same_weights(read_weights(run), read_weights("one-by-one"))


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_a_strided_1x1_convolution_is_offered_tensor_cores(gpu, trace, architecture):
    """These are the shapes of ResNet-18's layer2.0.downsample.0."""
    inputs, labels = np.zeros((128, 64, 32, 32), np.uint8), np.arange(128) % 2
    model = [
        {"conv": {"filters": 128, "kernel": 1, "stride": 2, "bias": False}},
        "global_avg_pool",
        {"dense": 2},
    ]
    config = write_config(data=npy_data(inputs, labels, val=0, layout="nchw"), model=model, batch_size=128)
    profile(gpu, config, CUDASIM_SKIP_WORK="1", CUDASIM_ARCH=architecture)
    for direction in ("forward", "filter"):
        assert any(f"direction={direction} " in line and "TENSOR_CORE" in line for line in trace())
