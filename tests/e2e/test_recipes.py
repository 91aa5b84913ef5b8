"""What fast recipes are made of: averaged weights, identity and whitening, alternating flips, views."""

import numpy as np
import pytest

from support import (
    LINEAR,
    assert_same_weights,
    clusters,
    npy_data,
    read_weights,
    write_config,
    write_file,
    write_safetensors,
)

pytestmark = pytest.mark.many_runs


def test_best_holds_the_moving_average_that_was_validated(trainer):
    model = [{"dense": 6}, "batch_norm", "tanh", {"dense": "$classes"}]
    config = write_config(
        data=npy_data(*clusters()), model=model, batch_size=27, optimizer={"lr": 0.05}, ema=0.7
    )
    average = {}
    for step in range(1, 5):
        result = trainer.run(config, "--out", "run", "--resume", "--stop-after", f"{step} steps")
        for name, values in read_weights("run").items():
            average[name] = 0.7 * average.get(name, values) + 0.3 * values
    assert_same_weights(read_weights("run", "best"), average, 1e-6)
    assert trainer.eval("run")["loss"] == pytest.approx(result.event("epoch")["val_loss"], rel=1e-6)
    trainer.run(config, "ema=off", "--out", "plain")
    assert_same_weights(read_weights("plain"), read_weights("run"))


def test_identity_passes_channels_on_and_leaves_further_filters_random(trainer):
    model = [{"conv": {"filters": 5, "init": "identity"}}, *LINEAR]
    config = write_config(data=npy_data(*clusters(30, (3, 6, 6))), model=model)
    trainer.run(config, "--out", "run", "--stop-after", "0 steps")
    weight = read_weights("run")["conv1.weight"]
    expected = np.zeros((3, 3, 3, 3))
    expected[range(3), range(3), 1, 1] = 1
    np.testing.assert_array_equal(weight[:3], expected)
    assert 0 < np.abs(weight[3:]).min() <= np.abs(weight[3:]).max() <= 27**-0.5


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_whitening_decorrelates_the_patches(trainer, layout):
    images, labels = clusters(60, (2, 7, 6))
    images = images.cumsum(2).cumsum(1) / 3  # neighbours now resemble each other
    stored = images if layout == "nchw" else images.transpose(0, 2, 3, 1).copy()
    whiten = {"conv": {"filters": 16, "kernel": 2, "init": "whiten", "lr_scale": 0}}
    config = write_config(data=npy_data(stored, labels, val=0, normalize="none"), model=[whiten, *LINEAR])
    trainer.run(config, "--out", "run")
    filters = read_weights("run")["conv1.weight"].reshape(16, 8).astype(np.float64)
    patches = np.lib.stride_tricks.sliding_window_view(images, (2, 2, 2), (1, 2, 3)).reshape(-1, 8)
    moments = patches.T.astype(np.float64) @ patches / len(patches)
    variances = np.linalg.eigvalsh(moments)[::-1]
    expected = np.diag(variances / (variances + 5e-4))
    np.testing.assert_allclose(filters[:8] @ moments @ filters[:8].T, expected, atol=1e-5)
    np.testing.assert_array_equal(filters[8:], -filters[:8])


def test_whitening_is_only_for_the_first_layer(trainer):
    model = ["relu", {"conv": {"filters": 4, "init": "whiten"}}, *LINEAR]
    config = write_config(data=npy_data(*clusters(30, (3, 6, 6))), model=model)
    trainer.refuses("check", config, says=["whiten", "first convolution"])


def test_alternating_flips_show_each_image_both_ways(trainer):
    """The fixed model tells left from right, so an epoch's accuracy is the share that was not mirrored."""
    labels = np.arange(200) % 2
    images = np.eye(2, dtype=np.float32)[labels].reshape(-1, 1, 1, 2)
    data = npy_data(images, labels, val=0, normalize="none", layout="nchw", augment=[{"flip": "alternate"}])
    start = {"dense1.weight": np.eye(2, dtype=np.float32), "dense1.bias": np.zeros(2, np.float32)}
    weights = write_safetensors("start.safetensors", start)
    config = write_config(data=data, model=LINEAR, weights=weights, optimizer={"lr": 0}, epochs=4)
    first, *later = trainer.run(config).column("epoch", "train_accuracy")
    assert 0.35 < first < 0.65
    assert first != 0.5
    assert later == pytest.approx([1 - first, first, 1 - first])


@pytest.mark.parametrize("shifts", [[0], [0, 1, -1]])
def test_tta_averages_the_probabilities_of_the_views(trainer, shifts):
    images, labels = clusters(40, (2, 5, 6))
    augment = [{"shift": {"pixels": 2, "mode": "reflect"}}] if len(shifts) > 1 else "none"
    data = npy_data(images, labels, val=0, normalize="none", augment=augment)
    trainer.run(write_config(data=data, model=LINEAR), "--out", "run")
    weights, padded = read_weights("run"), np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)], "reflect")
    views = [padded[:, :, 1 + shift : 6 + shift, 1 + shift : 7 + shift] for shift in shifts]
    views = np.stack([*views, *(view[..., ::-1] for view in views)]).reshape(-1, 40, 60)
    odds = np.exp(views @ weights["dense1.weight"].T.astype(np.float64) + weights["dense1.bias"])
    probabilities = (odds / odds.sum(-1, keepdims=True)).mean(0)
    result = trainer.eval("run", "--split", "train", "--tta")
    assert result["loss"] == pytest.approx(-np.log(probabilities[range(40), labels]).mean(), rel=1e-5)
    assert result["accuracy"] == pytest.approx((probabilities.argmax(1) == labels).mean())


def test_tta_needs_images(trainer, net):
    trainer.run(net, "--out", "run")
    trainer.refuses("eval", "run", "--tta", says=["--tta", "images"])


def test_the_profile_accounts_for_every_product(trainer):
    model = [{"conv": {"filters": 16, "repeat": 2}}, "relu", {"max_pool": 2}, *LINEAR]
    result = trainer(
        "check", write_config(data=npy_data(*clusters(60, (3, 12, 12))), model=model), "--profile", "--json"
    )
    profile, check = result.event("profile"), result.event("check")
    layers = {layer["name"]: layer for layer in profile["layers"]}
    assert list(layers) == ["input", "conv1", "conv2", "max_pool1", "flatten1", "dense1", "loss", "optimizer"]
    assert layers["conv2"]["algorithm"] == layers["conv2"]["backward_algorithm"] == "Winograd F(4,3)"
    assert (
        sum(layer["flops"] for layer in layers.values()) == profile["flops"] == 32 * check["training_flops"]
    )
    times = [layer["forward_seconds"] + layer["backward_seconds"] for layer in layers.values()]
    assert sum(times) == pytest.approx(profile["seconds"])
    assert profile["peak_flops_per_s"] > 0


@pytest.mark.parametrize("config", ["regression", "texts"])
def test_the_profile_needs_no_pass_over_the_data(trainer, config):
    write_file("t.csv", "text,y\n" + "".join(f"a b c {n % 3},{n % 2}\n" for n in range(20)))
    texts = {"type": "csv", "path": "t.csv", "text": "text", "target": "y"}
    settings = {
        "regression": {"data": npy_data(*clusters()), "model": LINEAR, "loss": "mse"},
        "texts": {"data": texts, "model": [{"embedding": 4}, {"lstm": 4}, "last", {"dense": "$classes"}]},
    }
    result = trainer("check", write_config(**settings[config]), "--profile", "--json")
    assert result.event("profile")["flops"] > 0
