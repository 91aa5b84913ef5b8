"""Background validation, memory limits, freezing and the other commands, on the simulated GPU."""

import numpy as np
import pytest

from support import assert_same_weights, clusters, for_release, npy_data, read_weights, write_config


@pytest.mark.parametrize(
    ("asked", "used"), [("auto", "cpu"), for_release("cuda:0", "cuda:0"), ("cuda:1", "cuda:1")]
)
def test_background_validation_scores_its_snapshot_and_changes_no_bit(gpu, convnet, asked, used):
    gpu.env["CUDASIM_DEVICES"] = "2"
    job = (convnet, "device=cuda", "report.every=1 step")
    watched = gpu.run(*job, f"report.validate={asked}", "--out", "watched").events("validation")
    assert watched
    assert {(event["device"], event["background"]) for event in watched} == {(used, True)}
    plain = gpu.run(*job, "report.validate=off", "validate_every=1 step", "--out", "plain")
    expected = {event["step"]: event["val_loss"] for event in plain.events("validation", "epoch")}
    for event in watched:
        assert event["val_loss"] == pytest.approx(expected[event["step"]], rel=2e-5)
    assert_same_weights(read_weights("watched"), read_weights("plain"))


@pytest.mark.release
def test_background_validation_beside_two_ranks(gpu, net):
    gpu.env["CUDASIM_DEVICES"] = "2"
    job = (net, "device=[cuda:0,cuda:1]", "report.every=2 steps", "epochs=3")
    assert gpu.run(*job, "report.validate=cuda", "--out", "watched").events("validation")
    gpu.run(*job, "report.validate=off", "--out", "plain")
    assert_same_weights(read_weights("watched"), read_weights("plain"))


def test_micro_batch_follows_the_free_memory(gpu):
    config = write_config(
        data=npy_data(*clusters(64), val=0),
        model=[{"dense": 2000}, "tanh", {"dense": "$classes"}],
        optimizer={"type": "sgd", "lr": 0.01},
        batch_size=64,
        steps=3,
        device="cuda",
    )
    whole = gpu.run(config, "--out", "whole").event("start")
    taken = (8 << 30) - gpu("devices", "--json", "device=cuda").event("device")["free_bytes"]
    room = whole["memory_bytes"] - 500_000
    split = gpu.run(config, "--out", "split", env={"CUDASIM_MEMORY": str(taken + room)}).event("start")
    assert 1 < split["micro_batch"] < whole["micro_batch"] == 64
    assert split["memory_bytes"] <= room
    assert_same_weights(read_weights("split"), read_weights("whole"), 1e-5)


def test_freezing_and_thawing_match_the_cpu(gpu, convnet):
    job = (convnet, "freeze={until: dense1, epochs: 1}", "epochs=2")
    gpu.run(*job, "device=cuda", "--out", "start", "--stop-after", "0 steps")
    gpu.run(*job, "device=cuda", "--out", "gpu", "--stop-after", "5 steps")
    start, frozen = read_weights("start"), read_weights("gpu")
    assert {name.split(".")[0] for name in start if (start[name] != frozen[name]).any()} == {
        "dense1",
        "dense2",
    }
    gpu.run(*job, "device=cuda", "--out", "gpu", "--resume")
    gpu.run(*job, "device=cpu", "--out", "cpu")
    assert_same_weights(read_weights("gpu"), read_weights("cpu"), 2e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.02)])
def test_predictions_match_the_cpu(gpu, trace, convnet, precision, tolerance):
    gpu.run(convnet, "device=cpu", "--out", "run")
    for flags in ([], ["--tta"]):
        on_gpu, on_cpu = (
            gpu("predict", "run", "x.npy", "--json", *flags, *settings).column("prediction", "probabilities")
            for settings in (["device=cuda", f"precision={precision}"], ["device=cpu"])
        )
        assert len(on_gpu) == 90
        np.testing.assert_allclose(on_gpu, on_cpu, atol=tolerance)
    assert "cudnnBackendExecute" in {line.split()[0] for line in trace()}


@pytest.mark.parametrize("device", ["cuda", for_release("[cuda:0,cuda:1]")])
def test_lr_find_draws_the_curve_of_the_cpu(gpu, net, device):
    on_gpu, on_cpu = (
        gpu("lr-find", net, "--json", f"device={each}", env={"CUDASIM_DEVICES": "2"}).event("lr_find")
        for each in (device, "cpu")
    )
    assert on_gpu["suggested_lr"] == on_cpu["suggested_lr"]
    np.testing.assert_allclose(on_gpu["losses"][:80], on_cpu["losses"][:80], rtol=1e-4)


def test_a_sweep_compares_devices(gpu, net):
    trials = gpu("sweep", net, "--json", "device=cpu,cuda,cuda:1").events("trial")
    assert [(trial["status"], trial.get("device")) for trial in trials] == [
        ("ok", "cpu"),
        ("ok", "cuda:0"),
        ("failed", None),
    ]
    assert all(trial["samples_per_s"] > 0 for trial in trials[:2])
