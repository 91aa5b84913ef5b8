"""The PyTorch equivalent of a trainer config: its model, loss, optimizer and schedule.

The model's state_dict has trainer's names and shapes, so weights move both ways. A config is taken to be
valid; `trainer check` is what explains a bad one.
"""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from peer_config import Config, section, substitute
from peer_config import load_config as load_config  # outside benchmarks need only this module
from peer_layers import (
    FIRST_OPTIONS,
    JOINS,
    LAYERS,
    Attention,
    Branches,
    DetectionHead,
    Embedding,
    PositionEmbedding,
    Recall,
    Recurrent,
    RelativeAttention,
    Remember,
    Residual,
    Weighted,
    channels,
    last_convolution,
    make_anchors,
    run_steps,
)
from peer_tables import Ensemble
from torch import Tensor, nn, optim


def initialise(layer: nn.Module, init: str | float) -> None:
    """`identity` and `whiten` keep PyTorch's own weights, so a comparison must load trainer's."""
    for parameter in layer.parameters():
        if parameter.ndim == 1:
            nn.init.zeros_(parameter)
        elif init in ("identity", "whiten"):
            continue
        elif isinstance(init, str):
            getattr(nn.init, f"{init}_")(parameter)
        else:
            nn.init.normal_(parameter, std=init)


@dataclass(frozen=True)
class Place:
    """What an item inherits from those around it."""

    prefix: str = ""
    lr_scale: float = 1
    init: str | float = "default"
    members: int = 0


class Builder:
    """Turns lists of items into flat lists of modules, passing an example along to learn the shapes."""

    def __init__(self, config: Config, classes: int, vocabulary: int) -> None:
        self.vocabulary = vocabulary
        self.blocks: Config = {
            name: {"layers": block} if isinstance(block, list) else block
            for name, block in config.get("blocks", {}).items()
        }
        variables = config.get("vars", {}) | {"classes": classes}
        self.variables: Config = substitute(variables, [variables])
        self.counts: Counter[str] = Counter()
        self.results: dict[str, Tensor] = {}
        self.layers: list[tuple[str, float, nn.Module]] = []  # with their names and lr_scale

    def branch(self, items: Any, place: Place, x: Tensor) -> tuple[list[nn.Module], Tensor]:
        steps: list[nn.Module] = []
        x = self.add(items, place, x, steps)
        for maker, user in pairwise(steps):  # nothing else reads these outputs, not even the gradient
            fresh = isinstance(maker, Weighted | nn.BatchNorm1d | nn.BatchNorm2d | Residual)
            if fresh and isinstance(user, nn.ReLU | nn.ELU):
                user.inplace = True
        return steps, x

    def add(self, item: Any, place: Place, x: Tensor, steps: list[nn.Module]) -> Tensor:
        if isinstance(item, list):
            for each in item:
                x = self.add(each, place, x, steps)
            return x
        ((word, options),) = item.items() if isinstance(item, dict) else [(item, None)]
        word = word if word in self.blocks else word.lower()
        if not isinstance(options, dict):
            options = {} if options is None else {FIRST_OPTIONS[word]: options}
        inner = replace(
            place, lr_scale=place.lr_scale * options.get("lr_scale", 1), init=options.get("init", place.init)
        )
        for turn in range(options.get("repeat", 1)):
            name = self.name(place.prefix, word, options.get("name"), turn)
            inner = replace(inner, prefix=f"{name}.") if "name" in options else inner
            if "from" in options and turn == 0 and word != "detection_head":
                steps.append(Recall(self.results, word, options))
                x = steps[-1](x)
            if word in JOINS and "branches" not in options:
                self.layers.append((name, inner.lr_scale, steps[-1]))
            elif word in self.blocks:
                scopes = [options, self.blocks[word].get("defaults", {}), self.variables]
                x = self.add(substitute(self.blocks[word]["layers"], scopes), inner, x, steps)
            elif word == "detection_head":
                steps.append(self.detection_head(name, options, inner, x))
                x = steps[-1](x)
            elif word == "residual":
                body, y = self.branch(options["body"], inner, x)
                steps.append(Residual(body, self.branch(options.get("shortcut", []), inner, x)[0]))
                x = y
            elif word == "ensemble":
                within = replace(inner, members=options.get("members", 16))
                steps.append(Ensemble(self.branch(options["layers"], within, x[:, None])[0]))
                x = steps[-1](x)
            elif word in JOINS:
                built = [self.branch(items, inner, x) for items in options["branches"]]
                steps.append(Branches(word, [branch for branch, _ in built]))
                x = JOINS[word]([y for _, y in built])
            else:
                around = {"vocabulary": self.vocabulary, "members": place.members}
                for layer in LAYERS[word][1](x, options | around):
                    takes_init = (
                        Weighted | Attention | RelativeAttention | PositionEmbedding | Embedding | Recurrent
                    )
                    if isinstance(layer, takes_init) and inner.init != "default":
                        initialise(layer, inner.init)
                    elif word.endswith("_norm") and options.get("init") in ("zeros", 0):
                        for parameter in layer.parameters():
                            nn.init.zeros_(parameter)
                    if "tie" in options:
                        layer.weight = next(
                            own.weight for tie, _, own in self.layers if tie == options["tie"]
                        )
                    self.layers.append((name, inner.lr_scale, layer))
                    steps.append(layer)
                    x = layer.eval()(x)
        if "as" in options:
            steps.append(Remember(self.results, options["as"]))
            steps[-1](x)
        return x

    def share_weights(self, owners: int, users: int) -> None:
        """The layers from `users` on take the weights of those from `owners` on, but for batch norms."""
        own, self.layers = self.layers[users:], self.layers[:users]
        for (name, lr_scale, layer), (*_, owner) in zip(own, self.layers[owners:], strict=False):
            if isinstance(layer, nn.BatchNorm2d) or not layer.state_dict():
                self.layers.append((name, lr_scale, layer))
            else:
                for key, parameter in owner.named_parameters():
                    setattr(layer, key, parameter)

    def detection_head(self, name: str, options: Config, place: Place, x: Tensor) -> DetectionHead:
        names = options["from"] if isinstance(options.get("from"), list) else [options.get("from", "")]
        levels = [self.results.get(level, x) for level in names]
        head = DetectionHead(self.results, make_anchors(levels, options))
        shapes = len(head.anchors) // sum(level[0, 0].numel() for level in levels)
        for tower, values in (("classes", self.variables["classes"]), ("boxes", 4)):
            first, built = len(self.layers), []
            for index, level in enumerate(levels):
                before, inner = len(self.layers), replace(place, prefix=f"{name}.{tower}.{index}.")
                steps, y = self.branch(options.get("tower", []), inner, level)
                built.append(steps)
                if index:
                    self.share_weights(first, before)
            kernel = options.get("kernel", 3)
            last = last_convolution(channels(y), shapes * values, kernel, tower == "classes")
            self.layers.append((f"{name}.{tower}.predict", place.lr_scale, last))
            head.towers += [(level, [*steps, last]) for level, steps in zip(names, built, strict=True)]
        return head

    def name(self, prefix: str, word: str, given: object, turn: int) -> str:
        if given == ".":
            return prefix[:-1]
        if given is not None:
            return prefix + (
                re.sub(r"\d+$", lambda n: str(int(n[0]) + turn), str(given)) if turn else str(given)
            )
        self.counts[prefix + word] += 1
        return f"{prefix}{word}{self.counts[prefix + word]}"


class Network(nn.Module):
    """A config's model. `shape` is one sample's: (features,), (time, features), (C, H, W), or
    (time,) for tokens from a `vocabulary`."""

    def __init__(self, config: Config, shape: tuple[int, ...], classes: int, vocabulary: int = 0) -> None:
        super().__init__()
        builder = Builder(config, classes, vocabulary)
        example = torch.zeros(1, *shape, dtype=torch.int64 if vocabulary else torch.float32)
        items = substitute(config["model"], [builder.variables])
        with torch.no_grad():
            start = Remember(builder.results, "input")
            self.steps = [start, *builder.branch(items, Place(), start(example))[0]]
        if section(config, "loss", "cross_entropy")[0] == "cross_entropy":
            self.steps = self.steps[:-1] if isinstance(self.steps[-1], nn.Softmax) else self.steps
            if isinstance(self.steps[-1], Ensemble):
                self.steps[-1].gives_classes = True
        self.weightless = nn.ModuleList(layer for *_, layer in builder.layers if not layer.state_dict())
        self.lr_scales: dict[str, float] = {}
        for name, lr_scale, layer in builder.layers:
            if layer.state_dict():
                self.mount(name, layer.requires_grad_(lr_scale > 0))
                self.lr_scales |= {part: lr_scale for part, _ in layer.named_modules(prefix=name)}
        self.train()

    def mount(self, name: str, layer: nn.Module) -> None:
        *folders, leaf = name.split(".")
        parent: nn.Module = self
        for folder in folders:
            if not hasattr(parent, folder):
                parent.add_module(folder, nn.Module())
            parent = parent.get_submodule(folder)
        for part, child in getattr(parent, leaf, nn.Module()).named_children():  # around a layer named `.`
            layer.add_module(part, child)
        parent.add_module(leaf, layer)

    def forward(self, x: Tensor) -> Tensor:
        return run_steps(self.steps, x)


def make_loss(config: Config, network: Network | None = None) -> nn.Module:
    """A detector's loss needs the network, for its anchors."""
    kind, options = section(config, "loss", "cross_entropy")
    if kind == "detection" and network:
        from peer_detection import DetectionLoss  # only this needs torchvision

        return DetectionLoss(next(s.anchors for s in network.steps if isinstance(s, DetectionHead)), options)
    kinds = {"cross_entropy": nn.CrossEntropyLoss, "mse": nn.MSELoss, "mae": nn.L1Loss}
    loss: nn.Module = kinds[kind](**options)
    return loss


def make_optimizer(config: Config, network: Network, fused: bool = False) -> optim.Optimizer:
    """`clip_norm` becomes a hook, so step() is the whole update."""
    kind, options = section(config, "optimizer", "adam")
    spares, clip_norm = options.pop("decay", "all") == "weights", options.pop("clip_norm", None)
    lr = options.setdefault("lr", 0.01 if kind == "rmsprop" else 0.001)
    if "betas" in options:
        options["betas"] = tuple(map(float, options["betas"]))
    if fused and kind != "rmsprop":
        options["fused"] = True
    alike = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            layer, _, part = name.rpartition(".")
            scale = network.lr_scales[layer] * (0.2 if part == "steps" else 1)  # a column_embedding's
            alike[scale, spares and parameter.ndim == 1].append(parameter)
    groups = [
        {"params": parameters, "lr": lr * scale} | ({"weight_decay": 0.0} if spared else {})
        for (scale, spared), parameters in alike.items()
    ]
    kinds = {"sgd": optim.SGD, "adam": optim.Adam, "adamw": optim.AdamW, "rmsprop": optim.RMSprop}
    if options.get("nesterov"):
        options.setdefault("momentum", 0.95)  # a stand-in for one_cycle to replace
    optimizer: optim.Optimizer = kinds[kind](groups, **options)

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(network.parameters(), clip_norm)

    if clip_norm:
        optimizer.register_step_pre_hook(clip)
    return optimizer


def make_schedule(
    config: Config, optimizer: optim.Optimizer, steps: int, steps_per_epoch: int
) -> optim.lr_scheduler.LRScheduler:
    """A scheduler to step after each update of a run of `steps`."""

    def span(text: str) -> int:
        unit = steps / 100 if "%" in text else steps_per_epoch if "epoch" in text else 1
        exact = float(re.sub(r"[^\d.]", "", text)) * unit
        return max(1, math.floor(exact + 0.5)) if exact else 0

    kind, options = section(config, "schedule", "constant")
    if kind == "one_cycle":
        rise, momentum = options.get("warmup", "30%"), options.get("momentum", [0.95, 0.85])
        ends, peak = momentum or (0, 0)
        return optim.lr_scheduler.OneCycleLR(
            optimizer,
            [group["lr"] for group in optimizer.param_groups],
            total_steps=steps,
            pct_start=float(rise[:-1]) / 100 if "%" in rise else span(rise) / steps,
            cycle_momentum=bool(momentum),
            base_momentum=peak,
            max_momentum=ends,
        )
    warmup = span(options.get("warmup", "0 steps"))
    floor: float = options["min_lr"] / optimizer.defaults["lr"] if options.get("min_lr") else 0

    def factor(step: int) -> float:
        if step < warmup:
            return (step + 1) / warmup
        if kind == "step":  # drops count from the start of the run, not from the end of the warm-up
            return math.pow(options.get("factor", 0.1), step // span(options.get("every", "10 epochs")))
        done = (step - warmup) / max(1, steps - warmup)
        left = {"constant": 1, "cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done}[kind]
        return floor + (1 - floor) * left

    return optim.lr_scheduler.LambdaLR(optimizer, factor)
