"""Float64 NumPy versions of layers, losses and optimizers, with PyTorch's conventions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support import Array, Tensors

# Takes the model's output, and gives the mean loss and its gradient.
Loss = Callable[[Array], tuple[float, Array]]


def random_mlp(inputs: int, outputs: int) -> Tensors:
    """Float32 weights for `support.MLP`."""
    random = np.random.default_rng(7)
    shapes = {
        "dense1.weight": (8, inputs),
        "dense1.bias": (8,),
        "dense2.weight": (outputs, 8),
        "dense2.bias": (outputs,),
    }
    return {name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}


def dense(weights: Tensors, name: str, x: Array) -> Array:
    return np.asarray(x.astype(np.float64) @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])


def mlp(weights: Tensors, x: Array) -> Array:
    return dense(weights, "dense2", np.maximum(dense(weights, "dense1", x), 0))


def mlp_gradients(weights: Tensors, x: Array, loss: Loss) -> tuple[float, Tensors]:
    hidden = np.maximum(dense(weights, "dense1", x), 0)
    value, d_output = loss(dense(weights, "dense2", hidden))
    d_hidden = d_output @ weights["dense2.weight"] * (hidden > 0)
    return value, {
        "dense1.weight": d_hidden.T @ x,
        "dense1.bias": d_hidden.sum(0),
        "dense2.weight": d_output.T @ hidden,
        "dense2.bias": d_output.sum(0),
    }


def cross_entropy(labels: Array, smoothing: float = 0) -> Loss:
    def loss(logits: Array) -> tuple[float, Array]:
        count, classes = logits.shape
        wanted = np.eye(classes)[labels] * (1 - smoothing) + smoothing / classes
        shifted = logits - logits.max(1, keepdims=True)
        log_p = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        return float(-(wanted * log_p).sum() / count), (np.exp(log_p) - wanted) / count

    return loss


def regression(kind: str, targets: Array) -> Loss:
    def loss(output: Array) -> tuple[float, Array]:
        error = output - targets
        if kind == "mse":
            return float(np.mean(error**2)), 2 * error / error.size
        return float(np.mean(np.abs(error))), np.sign(error) / error.size

    return loss


def confusion(logits: Array, labels: Array) -> list[list[int]]:
    """Rows are true classes, and columns predicted ones."""
    counts = np.zeros((logits.shape[1],) * 2, int)
    np.add.at(counts, (labels, logits.argmax(1)), 1)
    return [list(map(int, row)) for row in counts]


def windows(x: Array, kernel: int, stride: int, padding: tuple[int, int] = (0, 0), fill: float = 0) -> Array:
    """[N, C, H, W] to [N, C, rows, columns, kernel, kernel]; `padding` is (before, after)."""
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), padding, padding], constant_values=fill)
    return sliding_window_view(padded, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]


def conv(weights: Tensors, name: str, x: Array, stride: int = 1, padding: tuple[int, int] = (0, 0)) -> Array:
    kernel = weights[f"{name}.weight"]
    products = np.einsum("nchwij,fcij->nfhw", windows(x, kernel.shape[-1], stride, padding), kernel)
    return np.asarray(products + weights[f"{name}.bias"][:, None, None])


def batch_norm(weights: Tensors, name: str, x: Array) -> Array:
    """As in evaluation, on images."""
    mean, variance, weight, bias = (
        weights[f"{name}.{suffix}"].astype(np.float64)[:, None, None]
        for suffix in ("running_mean", "running_var", "weight", "bias")
    )
    return np.asarray((x - mean) / np.sqrt(variance + 1e-5) * weight + bias)


class Optimizer:
    """Takes a config's `optimizer` map, which a schedule may change between steps."""

    def __init__(self, weights: Tensors, settings: dict[str, Any]) -> None:
        self.settings = dict(settings)
        self.weights: Tensors = {name: values.astype(np.float64) for name, values in weights.items()}
        self.mean: Tensors = {name: np.zeros(values.shape) for name, values in weights.items()}
        self.square: Tensors = dict(self.mean)
        self.steps = 0

    def step(self, gradients: Tensors) -> None:
        kind, lr, get = self.settings["type"], self.settings["lr"], self.settings.get
        self.steps += 1
        norm = np.sqrt(sum(np.sum(gradient**2) for gradient in gradients.values()))
        clip = min(1, get("clip_norm", np.inf) / (norm + 1e-6))
        for name, weight in self.weights.items():
            spared = get("decay") == "weights" and weight.ndim == 1
            decay = 0 if spared else get("weight_decay", 0.01 if kind == "adamw" else 0)
            if kind == "adamw":
                change = self._direction(name, clip * gradients[name]) + decay * weight
            else:
                change = self._direction(name, clip * gradients[name] + decay * weight)
            self.weights[name] = weight - lr * change

    def _direction(self, name: str, gradient: Array) -> Any:
        kind, get = self.settings["type"], self.settings.get
        momentum, eps = get("momentum", 0), get("eps", 1e-8)
        if kind == "sgd":
            self.mean[name] = momentum * self.mean[name] + gradient
            return gradient + momentum * self.mean[name] if get("nesterov") else self.mean[name]
        if kind == "rmsprop":
            alpha = get("alpha", 0.99)
            self.square[name] = alpha * self.square[name] + (1 - alpha) * gradient**2
            self.mean[name] = momentum * self.mean[name] + gradient / (np.sqrt(self.square[name]) + eps)
            return self.mean[name]
        first, second = get("betas", (0.9, 0.999))
        self.mean[name] = first * self.mean[name] + (1 - first) * gradient
        self.square[name] = second * self.square[name] + (1 - second) * gradient**2
        root = np.sqrt(self.square[name] / (1 - second**self.steps))
        return self.mean[name] / (1 - first**self.steps) / (root + eps)
