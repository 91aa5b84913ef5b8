"""Training on the simulated GPU gives the CPU's numbers, and its own bits every time."""

import json

import numpy as np
import pytest

from large import transformer_xl
from photos import photo_config, write_classes
from support import (
    assert_same_weights,
    clusters,
    for_release,
    npy_data,
    pooled_nan,
    read_safetensors,
    read_weights,
    write_config,
    write_file,
)
from tables import sample_table, table_config

# The two 16-bit types share their kernels, and fp16 has the tighter bound.
in_each_precision = pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 2e-5), for_release("bf16", 0.02), ("fp16", 0.003)]
)


def losses(result):
    return result.column("epoch", "train_loss") + result.column("epoch", "val_loss")


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["micro_batch=6"],
        ["optimizer={type: adamw, lr: 0.003, eps: 1e-4, decay: weights}", "schedule=one_cycle"],
        ["optimizer={type: rmsprop, lr: 0.001, eps: 1e-3}", "loss.label_smoothing=0.1"],
        ["ema=0.8", "data.augment=[flip: alternate]"],
    ],
)
def test_fp32_matches_the_cpu(gpu, convnet, overrides):
    on_gpu = gpu.run(convnet, *overrides, "device=cuda", "--out", "gpu")
    on_cpu = gpu.run(convnet, *overrides, "device=cpu", "--out", "cpu")
    assert on_gpu.event("start")["device"] == "cuda:0"
    np.testing.assert_allclose(losses(on_gpu), losses(on_cpu), rtol=2e-5)
    for which in ("last", "best"):
        assert_same_weights(read_weights("gpu", which), read_weights("cpu", which), 2e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-5), ("fp16", 0.003)])
def test_an_ensemble_trained_by_muon_matches_the_cpu(gpu, precision, tolerance):
    members = {"members": 3, "layers": ["member_scale", {"dense": 8}, "tanh", {"dense": "$classes"}]}
    settings = [table_config(sample_table(), val=0.25), "optimizer={type: muon, ns_steps: 2, rest: sgd}"]
    settings += [f"model={json.dumps([{'column_embedding': 4}, {'ensemble': members}])}"]
    gpu.run(*settings, "device=cuda", f"precision={precision}", "tune=off", "--out", "gpu")
    gpu.run(*settings, "device=cpu", "--out", "cpu")
    assert_same_weights(read_weights("gpu"), read_weights("cpu"), tolerance)
    on_gpu, on_cpu = (gpu.eval("gpu", "--worst", "3", f"device={device}") for device in ("cuda", "cpu"))
    assert on_gpu["auc"] == pytest.approx(on_cpu["auc"])
    assert [worst["input"] for worst in on_gpu["worst"]] == [worst["input"] for worst in on_cpu["worst"]]


@in_each_precision
@pytest.mark.parametrize("kind", ["text", "csv"])
def test_lstms_match_the_cpu(gpu, kind, precision, tolerance):
    chance = np.random.default_rng(0)
    lines = "".join(f"{''.join(chance.choice(list('abcdefg'), 1 + i % 6))},{i % 2}\n" for i in range(30))
    data = {
        "type": kind,
        "path": str(write_file("data.txt", f"text,label\n{lines}")),
        "tokens": "char",
        "context": 6,
    }
    model = [{"embedding": {"size": 8, "dropout": 0.2}}, {"lstm": {"units": 8, "weight_dropout": 0.3}}]
    if kind == "text":
        data |= {"stateful": True}
        model += [{"dense": {"units": "$classes", "tie": "embedding1"}}]
    else:
        data |= {"text": "text", "target": "label"}
        model += [{"lstm": {"units": 5, "bidirectional": True}}, "global_max_pool", {"dense": "$classes"}]
    optimizer = {"type": "sgd", "lr": 0.5}
    config = write_config(data=data, model=model, optimizer=optimizer, batch_size=8, micro_batch=4, epochs=2)
    on_gpu = gpu.run(config, "device=cuda", f"precision={precision}")
    np.testing.assert_allclose(losses(on_gpu), losses(gpu.run(config, "device=cpu")), rtol=tolerance)


@in_each_precision
def test_transformer_xl_matches_the_cpu(gpu, precision, tolerance):
    command = (transformer_xl(), "data.limit=18", "micro_batch=3")
    on_gpu = gpu.run(*command, "device=cuda", f"precision={precision}")
    np.testing.assert_allclose(losses(on_gpu), losses(gpu.run(*command, "device=cpu")), rtol=tolerance)


@pytest.mark.parametrize("shape", [(1, 6, 6), (6, 1)])
def test_max_pooling_hides_no_nan(gpu, shape):
    assert gpu.run(pooled_nan(shape), "device=cuda", status=1).event("done")["reason"] == "diverged"


@in_each_precision
def test_branches_and_enlarging_layers_match_the_cpu(gpu, precision, tolerance):
    gate = ["global_avg_pool", {"dense": 8}, "sigmoid"]
    transposed = [{"avg_pool": 2}, {"conv_transpose": {"filters": 8, "kernel": 2, "stride": 2}}]
    enlarged = [{"conv": {"filters": 8, "groups": "depthwise", "stride": 2, "padding": 1}}]
    enlarged += [{"upsample": {"mode": "bilinear"}}]
    model = [{"conv": 8}, "gelu", {"multiply": [gate, []]}, {"concat": [[], transposed, enlarged]}, "tanh"]
    config = write_config(
        data=npy_data(*clusters(40, (3, 8, 8))),
        model=[*model, "flatten", {"dense": "$classes"}],
        optimizer={"type": "sgd", "lr": 0.02},
        batch_size=12,
        micro_batch=6,
        epochs=2,
    )
    on_gpu = gpu.run(config, "device=cuda", f"precision={precision}")
    np.testing.assert_allclose(losses(on_gpu), losses(gpu.run(config, "device=cpu")), rtol=tolerance)


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_regression_matches_the_cpu(gpu, loss):
    inputs, _ = clusters()
    config = write_config(
        data=npy_data(inputs, 50 + 9 * inputs[:, :2]), model=[{"dense": 2}], loss=loss, epochs=2
    )
    runs = [losses(gpu.run(config, f"device={device}", "precision=fp32")) for device in ("cuda", "cpu")]
    np.testing.assert_allclose(*runs, rtol=2e-5)


@pytest.mark.parametrize("seed", range(4))
def test_batches_arrive_whole_however_the_streams_run(gpu, wide_net, seed):
    gpu.run(wide_net, "device=cuda", "--out", "gpu", env={"CUDASIM_SEED": str(seed)})
    gpu.run(wide_net, "device=cpu", "--out", "cpu")
    assert_same_weights(read_weights("gpu"), read_weights("cpu"), 1e-6)


# Each bound is a few roundings of that precision; the lower one shows that it is really in use.
@pytest.mark.parametrize(("precision", "rounding"), [("tf32", 2**-11), ("bf16", 2**-8), ("fp16", 2**-11)])
def test_lower_precisions_stay_close(gpu, convnet, precision, rounding):
    lower = gpu.run(convnet, "device=cuda", f"precision={precision}", "--out", "lower")
    exact = gpu.run(convnet, "device=cpu")
    assert lower.event("start")["precision"] == precision
    error = np.abs(np.subtract(losses(lower), losses(exact))).max()
    assert rounding / 200 < error < 4 * rounding
    assert {values.dtype.name for values in read_weights("lower").values()} == {"float32"}


def test_an_overflow_skips_the_update_and_halves_the_scale(gpu):
    model = [{"dense": "$classes"}, {"scale": 256}]
    config = write_config(data=npy_data(*clusters(), val=0), model=model, device="cuda", precision="fp16")
    gpu.run(config, "--out", "start", "--stop-after", "0 steps")
    early = gpu.run(config, "steps=3", "report.every=1 step", "--out", "early")
    assert early.column("progress", "loss_scale") == [2**15, 2**14, 2**13]
    assert_same_weights(read_weights("early"), read_weights("start"))
    later = gpu.run(config, "epochs=30").column("epoch", "train_loss")
    assert later[-1] < later[0] / 2


def test_the_scale_grows_after_2000_good_steps(gpu):
    model = [{"dense": "$classes"}, {"scale": 0.01}]
    config = write_config(data=npy_data(*clusters(), val=0), model=model, batch_size=8, precision="fp16")
    result = gpu.run(config, "device=cuda", "steps=2000", "report.every=1000 steps")
    assert result.column("progress", "loss_scale") == [2**16, 2**17]


@pytest.mark.parametrize("precision", [for_release("fp32"), for_release("bf16"), "fp16"])
def test_pauses_and_graphs_change_no_bit(gpu, convnet, precision):
    job = (convnet, "device=cuda", f"precision={precision}", "model.8.dense=8")
    gpu.run(*job, "--out", "whole")
    gpu.run(*job, "--out", "uncaptured", env={"TRAINER_CUDA_DEBUG": "1"})
    for seed, stop in enumerate(["3 steps", "10 steps", "1h"]):
        gpu.run(*job, "--out", "parts", "--resume", "--stop-after", stop, env={"CUDASIM_SEED": str(seed)})
    scalers = [
        [read_safetensors(f"{run}/last.safetensors")[0][f"state.loss_scale{part}"] for part in ("", ".steps")]
        for run in ("whole", "parts")
    ]
    assert scalers[0] == scalers[1]
    for run in ("uncaptured", "parts"):
        assert_same_weights(read_weights(run), read_weights("whole"))


def test_checkpoints_move_between_devices(gpu, convnet):
    gpu.run(convnet, "device=cpu", "--out", "cpu")
    for device, stop in (("cuda", "4 steps"), ("cpu", "9 steps"), ("cuda", "1h")):
        gpu.run(convnet, f"device={device}", "--out", "mixed", "--resume", "--stop-after", stop)
    assert_same_weights(read_weights("mixed"), read_weights("cpu"), 2e-5)
    for flags in ([], ["--tta"]):
        on_gpu, on_cpu = (gpu.eval("mixed", f"device={device}", *flags) for device in ("cuda", "cpu"))
        assert (on_gpu["device"], on_gpu["confusion"]) == ("cuda:0", on_cpu["confusion"])
        assert on_gpu["loss"] == pytest.approx(on_cpu["loss"], rel=1e-5)


def test_a_step_is_one_copy_and_one_graph_launch(gpu, trace, convnet):
    gpu.run(convnet, "device=cuda", "data.val=0", "batch_size=3", "epochs=1", "report.every=1h", "tune=off")
    calls = [line.split()[0] for line in trace()]
    assert calls.count("cudaGraphLaunch") == 29  # the first of 30 steps runs uncaptured
    first = calls.index("cudaGraphLaunch")
    assert calls[first : first + 56] == ["cudaGraphLaunch", "cudaMemcpyAsync"] * 28


def test_bytes_travel_as_bytes_and_the_host_waits_only_for_copies(gpu, trace):
    images = np.zeros((2560, 3, 32, 32), np.uint8)
    data = npy_data(images, np.arange(len(images)) % 2, val=0, augment=["flip"])
    config = write_config(data=data, model=["flatten", {"dense": 2}], batch_size=128, report="1h")
    gpu.run(config, "device=cuda", "tune=off", env={"CUDASIM_SKIP_WORK": "1"})
    lines = trace()
    uploads = [
        int(line.rpartition("=")[2]) for line in lines if "HostToDevice" in line and "pageable" not in line
    ]
    assert images.nbytes < sum(uploads) < 1.01 * images.nbytes
    launches = [place for place, line in enumerate(lines) if line.startswith("cudaGraphLaunch")]
    between = {line.split()[0] for line in lines[launches[0] : launches[-1]]}
    copying = {"cudaMemcpyAsync", "cudaEventRecord", "cudaStreamWaitEvent", "cudaEventSynchronize"}
    assert between == {"cudaGraphLaunch", *copying}


def test_crops_are_the_same_from_several_loading_threads(gpu, convnet):
    arguments = (convnet, "data.augment=[resized_crop: 0.3]", "epochs=1", "device=cuda")
    gpu.run(*arguments, "threads=1", "--out", "one")
    gpu.run(*arguments, "threads=3", "--out", "three")
    assert_same_weights(read_weights("three"), read_weights("one"))


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-5), ("bf16", 0.001)])
def test_every_augmentation_runs_on_the_device_as_on_the_cpu(gpu, precision, tolerance):
    write_classes("photos", each=6)
    augment = [
        "resized_crop",
        {"color_jitter": {"strength": 0.4, "hue": 0.2}},
        "trivial_augment",
        {"rotate": 30},
    ]
    augment += [{"shift": 1}, {"flip": "both"}, "erase", {"mixup": 1}, {"cutmix": 1}]
    config, on_gpu = photo_config(augment=augment), ("device=cuda", f"precision={precision}")
    kernels = gpu("check", config, *on_gpu, "--profile", "--json").event("profile")["kernels"]
    assert [kernel["ops"] for kernel in kernels[:9]] == ["crop", *6 * ["image_edit"], "input", "mix"]
    gpu.run(config, *on_gpu, "threads=3", "micro_batch=3", "--out", "gpu")
    gpu.run(config, "device=cpu", "--out", "cpu")
    assert_same_weights(read_weights("gpu"), read_weights("cpu"), tolerance)
