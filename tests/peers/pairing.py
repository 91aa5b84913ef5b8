"""Trains one config in trainer and, in float64, in PyTorch, from the same weights on the same batches."""

import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import peer
import peer_config
import pytest
import torch
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
TRAINER = Path(os.environ.get("TRAINER", ROOT / "build/trainer")).resolve()

# float32 rounds at 6e-8. A loss averages such errors, and a gradient sums terms that mostly cancel, which
# costs it a digit or two. Each tolerance is about four times the worst error on any instruction set.
LOSS_TOLERANCE = 2e-6
CHANGE_TOLERANCE = 1e-5
WIDER_TOLERANCE = 5e-5  # errors grow through Winograd's transforms, and through deep networks

LONG_STEP = {"type": "sgd", "lr": 1e4}  # after which a weight's change is its gradient to the last digit
DEFAULTS = {"optimizer": {"type": "sgd", "lr": 0.1}, "batch_size": 8, "steps": 3}
CLASSES = 3

torch.set_num_threads(1)  # idle OpenMP threads spin, and would starve trainer


def shipped(name):
    return peer_config.load_config(ROOT / "configs" / f"{name}.yaml")


def rewritten(node, change):
    """A copy of a config with `change` applied to every value, from the inside out."""
    if isinstance(node, dict):
        node = {key: rewritten(value, change) for key, value in node.items()}
    elif isinstance(node, list):
        node = [rewritten(value, change) for value in node]
    return change(node)


def random_inputs(count, shape, seed=0):
    return np.random.default_rng(seed).standard_normal((count, *shape), dtype=np.float32)


def random_labels(count, classes=CLASSES):
    return np.random.default_rng(1).permutation(count) % classes


def tensors_of(network):
    state = network.state_dict()
    return {name: value.clone() for name, value in state.items() if "num_batches_tracked" not in name}


def read_weights(path):
    return {name: value for name, value in load_file(path).items() if not name.startswith("state.")}


def seeded_network(config, shape, classes):
    """Norms start away from 0 and 1, where a forgotten weight or statistic would not show."""
    torch.manual_seed(0)
    network = peer.Network(config, shape, classes)
    for layer in network.modules():
        if hasattr(layer, "running_var"):
            for value in layer.state_dict().values():
                if value.is_floating_point():
                    value.add_(torch.rand_like(value) - 0.5)
    return network


def passes_of(batch, config, network):
    """Micro-batches are as even as can be, and under batch norm none has a lone sample."""
    count = math.ceil(len(batch) / config.get("micro_batch", len(batch)))
    if any(hasattr(layer, "running_var") for layer in network.modules()):
        count = max(1, min(count, len(batch) // 2))
    return batch.tensor_split(count)


def set_frozen(network, until, frozen):
    """PyTorch's optimizers pass over a weight without a gradient, and do not count that step for it."""
    for name, lr_scale in network.lr_scales.items():
        if f"{name}.".startswith(f"{until}."):
            return
        network.get_submodule(name).train(not frozen).requires_grad_(not frozen and lr_scale > 0)


def train_in_pytorch(config, network, inputs, targets):
    """Each step's progress fields."""
    loss, optimizer = peer.make_loss(config), peer.make_optimizer(config, network)
    batches = torch.arange(len(inputs)).split(config["batch_size"])
    if config["data"].get("drop_last"):
        batches = [batch for batch in batches if len(batch) == config["batch_size"]]
    steps = config.get("steps") or config["epochs"] * len(batches)
    schedule = peer.make_schedule(config, optimizer, steps, len(batches))
    regression = targets.is_floating_point()
    mean, std = (targets.mean(0), targets.std(0, correction=0)) if regression else (0, 1)
    history = []
    for step in range(steps):
        batch, outputs = batches[step % len(batches)], []
        optimizer.zero_grad()
        if "freeze" in config:
            frozen = step < config["freeze"].get("epochs", math.inf) * len(batches)
            set_frozen(network, config["freeze"]["until"], frozen)
        for part in passes_of(batch, config, network):
            output = network(inputs[part])
            wanted = (targets[part] - mean) / std if regression else targets[part]
            (loss(output, wanted) * len(part) / len(batch)).backward()
            outputs.append(output.detach() * std + mean)
        scores = metrics(loss, torch.cat(outputs), targets[batch])
        history.append({f"train_{name}": value for name, value in scores.items()})
        optimizer.step()
        schedule.step()
    return history


def metrics(loss, outputs, targets):
    scores = {"loss": loss(outputs, targets)}
    if targets.is_floating_point():
        scores |= {
            "rmse": (outputs - targets).square().mean().sqrt(),
            "mae": (outputs - targets).abs().mean(),
        }
    else:
        scores["accuracy"] = (outputs.argmax(1) == targets).double().mean()
    return {name: value.item() for name, value in scores.items()}


def assert_same_changes(start, ours, theirs, steps, tolerance):
    """Compares changes, not weights, which would agree in most digits even with a wrong gradient."""
    assert {name: value.shape for name, value in ours.items()} == {
        name: value.shape for name, value in theirs.items()
    }
    changes = {name: (theirs[name] - start[name]).abs().max().item() for name in theirs}
    for name, expected in theirs.items():
        # A bias that a norm cancels has a gradient of pure rounding error, so it is judged by its layer.
        size = max(changes[name], changes.get(name.replace(".bias", ".weight"), 0))
        rounding = steps * 2**-23 * expected.abs().max().item() if size else 0  # of the stored weights
        error = (ours[name] - expected).abs().max().item()
        assert error <= tolerance * size + rounding, f"{name} is off by {error:.2e} in a change of {size:.2e}"


class Lab:
    """Runs trainer in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.runs = 0

    def call(self, *arguments):
        command = [TRAINER, *arguments, "--json"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def save(self, name, values):
        np.save(self.folder / f"{name}.npy", values)
        return f"{name}.npy"

    def train(self, config, inputs, targets, start=None):
        """Each step's progress event and the final weights, with samples in order and as they are."""
        self.runs += 1
        self.out = self.folder / f"run{self.runs}"
        data = {"type": "npy", "path": self.save("inputs", inputs), "labels": self.save("targets", targets)}
        data |= {"val": 0, "shuffle": False, "normalize": "none"} | (
            {"layout": "nchw"} if inputs.ndim == 4 else {}
        )
        config = {
            "device": "cpu",
            **config,
            "data": data | config.get("data", {}),
            "report": {"every": "1 step"},
        }
        if start:
            save_file(start, self.folder / "start.safetensors")
            config["weights"] = "start.safetensors"
        (self.folder / "config.yaml").write_text(json.dumps(config))
        self.events = self.call("run", "config.yaml", "--out", self.out)
        progress = [event for event in self.events if event["event"] == "progress"]
        return progress, read_weights(self.out / "last.safetensors")

    def compare(
        self, config, shape, samples=None, targets=None, inputs=None, seen=None, tolerance=CHANGE_TOLERANCE
    ):
        """`config` is a map or YAML. `seen` is what the model should be given, where that is not `inputs`."""
        own = peer_config.parse_config(config) if isinstance(config, str) else config
        config = DEFAULTS | {"data": {}} | own
        if "epochs" in own:
            del config["steps"]
        samples = samples or 3 * config["batch_size"]
        inputs = random_inputs(samples, shape) if inputs is None else inputs
        targets = random_labels(len(inputs)) if targets is None else targets
        classes = targets.shape[1] if targets.ndim == 2 else int(targets.max()) + 1
        network = seeded_network(config, shape, classes)
        start = tensors_of(network)
        progress, weights = self.train(config, inputs, targets, start)

        seen = torch.tensor(inputs if seen is None else seen).double()
        targets = torch.tensor(targets, dtype=torch.float64 if targets.ndim == 2 else torch.int64)
        history = train_in_pytorch(config, network.double(), seen, targets)
        for event, expected in zip(progress, history, strict=True):
            found = {name: event[name] for name in expected}
            assert found == pytest.approx(expected, rel=LOSS_TOLERANCE), f"at step {event['step']}"
        assert_same_changes(start, weights, tensors_of(network), len(history), tolerance)

    def compare_model(self, config, shape, **options):
        """One long step, which shows the gradients exactly, then a few short ones, which show stale state."""
        config = peer_config.parse_config(config) if isinstance(config, str) else config
        for steps, optimizer in [(1, LONG_STEP), (3, {"type": "sgd", "lr": 0.003})]:
            self.compare(config | {"steps": steps, "optimizer": optimizer}, shape, **options)
