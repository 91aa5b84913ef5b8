"""The PyTorch equivalent of a trainer config: its model, loss, optimizer and schedule.

The model's state_dict has trainer's names and shapes, so weights move both ways. A config is taken to be
valid; `trainer check` is what explains a bad one.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor, nn, optim

Config = dict[str, Any]


class Loader(yaml.SafeLoader):
    """Reads 3e-4 as a number, which YAML 1.1 does not."""


add_resolver: Callable[..., None] = Loader.add_implicit_resolver
add_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))


def parse_config(text: str) -> Config:
    return dict(yaml.load(text, Loader))


def load_config(path: Path) -> Config:
    own = parse_config(path.read_text())
    includes = own.pop("include", [])
    names = [includes] if isinstance(includes, str) else includes
    config: Config = {}
    for top in [*(load_config(path.parent / name) for name in names), own]:
        if top.keys() & {"epochs", "steps"}:
            config = {key: value for key, value in config.items() if key not in ("epochs", "steps")}
        config |= top | {key: config.get(key, {}) | top.get(key, {}) for key in ("blocks", "vars")}
        for key in [key for key in config if "." in key and key.split(".")[0] in config]:
            name, option = key.split(".")
            config[name] = config[name] | {option: config.pop(key)}
    return config


def section(config: Config, key: str, default: str) -> tuple[str, Config]:
    """The type and the other options of a key that takes a bare word or a map."""
    value = config.get(key, default)
    options = {"type": value} if isinstance(value, str) else dict(value)
    return options.pop("type", default), options


def substitute(node: Any, scopes: list[Config]) -> Any:
    if isinstance(node, dict):
        return {key: substitute(value, scopes) for key, value in node.items()}
    if isinstance(node, list):
        return [substitute(value, scopes) for value in node]
    if isinstance(node, str) and node.startswith("$"):
        return evaluate(node, scopes)
    return node


def evaluate(formula: str, scopes: list[Config]) -> Any:
    """`$name`, a path into it such as `$sizes.$level`, or arithmetic on those."""

    def variable(word: str) -> Any:
        # A default such as `width: $width` defers to the next scope.
        return substitute(next(s[word[1:]] for s in scopes if s.get(word[1:], formula) != formula), scopes)

    def term(text: str) -> Any:
        if not text.startswith("$"):
            return float(text)
        name, *keys = text.split(".")
        value = variable(name)
        for key in keys:
            items = enumerate(value) if isinstance(value, list) else value.items()
            value = {str(k): item for k, item in items}[str(variable(key)) if key[0] == "$" else key]
        return value

    first, *rest = formula.split()
    if not rest:
        return term(first)
    products = [term(first)]
    for sign, number in zip(rest[::2], map(term, rest[1::2]), strict=True):
        if sign in "+-":
            products.append(number if sign == "+" else -number)
        else:
            products[-1] = products[-1] * number if sign == "*" else products[-1] / number
    result = float(f"{sum(products):.15g}")
    return int(result) if result.is_integer() else result


def run_steps(steps: list[nn.Module], x: Tensor) -> Tensor:
    for step in steps:
        x = step(x)
    return x


class Residual(nn.Module):
    """The branches are plain lists, because the network owns their layers under trainer's names."""

    def __init__(self, body: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, x: Tensor) -> Tensor:
        return run_steps(self.body, x) + run_steps(self.shortcut, x)


def product(parts: list[Tensor]) -> Tensor:
    """A vector multiplies an image or a sequence by channel."""
    rank = max(part.ndim for part in parts)
    spread = {2: (...,), 3: (slice(None), None), 4: (..., None, None)}[rank]
    return reduce(torch.mul, [part[spread] if part.ndim == 2 else part for part in parts])


JOINS: dict[str, Callable[[list[Tensor]], Tensor]] = {
    "concat": lambda parts: torch.cat(parts, 1 if parts[0].ndim == 4 else -1),
    "multiply": product,
    "add": lambda parts: reduce(torch.add, parts),
}


class Remember(nn.Module):
    """`as`."""

    def __init__(self, results: dict[str, Tensor], name: str) -> None:
        super().__init__()
        self.results, self.name = results, name

    def forward(self, x: Tensor) -> Tensor:
        self.results[self.name] = x
        return x


class Recall(nn.Module):
    """`from`, with the layer that joins several results."""

    def __init__(self, results: dict[str, Tensor], word: str, options: Config) -> None:
        super().__init__()
        self.results, self.join = results, JOINS.get(word, JOINS["add"])
        self.names = options["from"] if isinstance(options["from"], list) else [options["from"]]
        self.weight = nn.Parameter(torch.ones(len(self.names))) if options.get("weighted") else None

    def forward(self, _: Tensor) -> Tensor:
        parts = [self.results[name] for name in self.names]
        if self.weight is not None:
            shares = self.weight.relu() / (self.weight.relu().sum() + 1e-4)
            parts = [share * part for share, part in zip(shares, parts, strict=True)]
        return self.join(parts)


class Branches(nn.Module):
    def __init__(self, word: str, branches: list[list[nn.Module]]) -> None:
        super().__init__()
        self.join, self.branches = JOINS[word], branches

    def forward(self, x: Tensor) -> Tensor:
        return self.join([run_steps(steps, x) for steps in self.branches])


def make_anchors(levels: list[Tensor], options: Config) -> Tensor:
    """[anchors, 4]: left, top, right and bottom, in fractions of the photo."""
    scales, ratios = options.get("scales", 3), options.get("ratios", [0.5, 1, 2])
    sides = [
        [2 ** (scale / scales) * ratio**power for power in (-0.5, 0.5)]
        for scale in range(scales)
        for ratio in (ratios if isinstance(ratios, list) else [ratios])
    ]
    halves = torch.tensor(sides, dtype=torch.float64) * options.get("anchor_size", 4) / 2
    anchors = []
    for *_, rows, columns in (level.shape for level in levels):
        centres = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)[:, None] + 0.5
        corners = torch.cat([centres - halves, centres + halves], 2)
        anchors.append(corners.flatten(0, 1) / torch.tensor([columns, rows] * 2))
    return torch.cat(anchors)


def last_convolution(channels: int, filters: int, kernel: int, of_classes: bool) -> nn.Conv2d:
    layer = nn.Conv2d(channels, filters, kernel, padding=kernel // 2)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.full((filters,), -math.log(99) if of_classes else 0.0))
    return layer


class DetectionHead(nn.Module):
    """`towers` pairs the name of a level with its layers, first for the classes and then for the boxes."""

    def __init__(self, results: dict[str, Tensor], anchors: Tensor) -> None:
        super().__init__()
        self.results, self.anchors = results, anchors
        self.towers: list[tuple[str, list[nn.Module]]] = []

    def forward(self, x: Tensor) -> Tensor:
        parts = [run_steps(steps, self.results.get(name, x)) for name, steps in self.towers]
        return torch.cat([part.movedim(1, -1).flatten(1) for part in parts], 1)


class Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def pair(value: Any) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value[0], value[1])


def channels(x: Tensor) -> int:
    return int(x.shape[1 if x.ndim == 4 else -1])


def by_channel(x: Tensor, layer: nn.Module) -> list[nn.Module]:
    """Sequences are [N, time, features], but PyTorch's 1d layers want the features second."""
    swap = Function(lambda y: y.transpose(1, 2))
    return [swap, layer, swap] if x.ndim == 3 else [layer]


def dense(x: Tensor, options: Config) -> list[nn.Module]:
    layer = nn.Linear(channels(x), options["units"], options.get("bias", True))
    if x.ndim == 4:
        return [Function(lambda y: y.movedim(1, 3)), layer, Function(lambda y: y.movedim(3, 1))]
    return [layer]


def conv_over_time(x: Tensor, o: Config) -> list[nn.Module]:
    time, stride, reach = x.shape[1], o["stride"], (o["kernel"] - 1) * o["dilation"] + 1
    same = max((math.ceil(time / stride) - 1) * stride + reach - time, 0)
    rules = {"same": (same // 2, same - same // 2), "causal": (reach - 1, 0), "valid": (0, 0)}
    before, after = rules.get(o["padding"], (o["padding"], o["padding"]))
    groups = channels(x) if o["groups"] == "depthwise" else o["groups"]
    layer = nn.Conv1d(channels(x), o["filters"], o["kernel"], stride, 0, o["dilation"], groups, o["bias"])
    return [nn.ZeroPad2d((0, 0, before, after)), *by_channel(x, layer)]


def conv(x: Tensor, options: Config) -> list[nn.Module]:
    if x.ndim == 2:
        return [nn.Unflatten(1, (-1, 1, 1)), *conv(x[:, :, None, None], options), nn.Flatten()]
    o = {"kernel": 3, "stride": 1, "padding": 0, "dilation": 1, "groups": 1, "bias": True} | options
    if x.ndim == 3:
        return conv_over_time(x, o)
    kernel, stride, dilation = pair(o["kernel"]), pair(o["stride"]), pair(o["dilation"])
    padding, before = pair(0 if isinstance(o["padding"], str) else o["padding"]), []
    if o["padding"] == "same":  # TensorFlow's rule: size / stride outputs, rounded up; odd padding goes last
        high, wide = (
            max((math.ceil(size / s) - 1) * s + (k - 1) * d + 1 - size, 0)
            for size, k, s, d in zip(x.shape[2:], kernel, stride, dilation, strict=True)
        )
        padding = (high // 2, wide // 2)
        before = [nn.ZeroPad2d((0, wide % 2, 0, high % 2))] if high % 2 or wide % 2 else []
    groups = channels(x) if o["groups"] == "depthwise" else o["groups"]
    layer = nn.Conv2d(channels(x), o["filters"], kernel, stride, padding, dilation, groups, bool(o["bias"]))
    return [*before, layer]


def conv_transpose(x: Tensor, options: Config) -> list[nn.Module]:
    o = {"kernel": 3, "stride": 1, "padding": 0, "output_padding": 0, "dilation": 1, "groups": 1} | options
    kernel, stride, padding, extra = (
        pair(o[key]) for key in ("kernel", "stride", "padding", "output_padding")
    )
    groups = channels(x) if o["groups"] == "depthwise" else o["groups"]
    bias, dilation = bool(o.get("bias", True)), pair(o["dilation"])
    return [
        nn.ConvTranspose2d(channels(x), o["filters"], kernel, stride, padding, extra, groups, bias, dilation)
    ]


def upsample(_: Tensor, options: Config) -> list[nn.Module]:
    return [nn.Upsample(scale_factor=pair(options.get("scale", 2)), mode=options.get("mode", "nearest"))]


def pool(x: Tensor, kind: Callable[..., nn.Module], fill: float, options: Config) -> list[nn.Module]:
    if x.ndim == 3:  # PyTorch takes it for one image, with time as its H
        window = kind((options["kernel"], 1), (options.get("stride", options["kernel"]), 1))
        return [nn.ConstantPad2d((0, 0, *pair(options.get("padding", 0))), fill), window]
    kernel, (high, wide) = pair(options["kernel"]), pair(options.get("padding", 0))
    stride = pair(options.get("stride", kernel))
    if 2 * high <= kernel[0] and 2 * wide <= kernel[1]:  # the most that PyTorch's pools pad
        return [kind(kernel, stride, (high, wide))]
    return [nn.ConstantPad2d((wide, wide, high, high), fill), kind(kernel, stride)]


def global_pool(x: Tensor, for_images: nn.Module, for_sequences: nn.Module) -> list[nn.Module]:
    return [*by_channel(x, for_images if x.ndim == 4 else for_sequences), nn.Flatten()]


class Embedding(nn.Embedding):
    def __init__(self, options: Config) -> None:
        super().__init__(options["vocabulary"], options["size"])
        self.rate = options.get("dropout", 0)

    def forward(self, tokens: Tensor) -> Tensor:
        rows = super().forward(tokens)
        if not (self.rate and self.training):
            return rows
        return rows * nn.functional.dropout(rows.new_ones(self.num_embeddings, 1), self.rate)[tokens]


class Recurrent(nn.Module):
    """The parameters and the kernel of nn.LSTM or nn.GRU, with dropout of the recurrent weights."""

    def __init__(self, kind: type[nn.LSTM | nn.GRU], features: int, options: Config) -> None:
        super().__init__()
        self.is_gru = kind is nn.GRU
        self.units, self.directions = options["units"], 2 if options.get("bidirectional") else 1
        self.rate, self.last = options.get("weight_dropout", 0), options.get("output") == "last"
        usual = kind(features, self.units, bidirectional=self.directions == 2)
        for name, parameter in usual.named_parameters():
            self.register_parameter(name, parameter)
        self.carries = False  # each batch goes on from `state`, where the one before it ended
        self.state: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        weights = [
            nn.functional.dropout(value, self.rate, self.training) if "weight_hh" in name else value
            for name, value in self.named_parameters()
        ]
        start = self.state or [x.new_zeros(self.directions, len(x), self.units)] * 2
        settings = (True, 1, 0, self.training, self.directions == 2, True)
        y, *state = (
            torch.gru(x, start[0], weights, *settings)
            if self.is_gru
            else torch.lstm(x, start, weights, *settings)
        )
        self.state = [part.detach() for part in state] if self.carries else []
        return torch.cat(list(state[0]), -1) if self.last else y


def batch_norm(x: Tensor, options: Config) -> list[nn.Module]:
    kind = nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d
    norm = kind(channels(x), options.get("eps", 1e-5), options.get("momentum", 0.1))
    if not options.get("scale", True):
        norm.register_parameter("weight", None)
    return by_channel(x, norm)


def dropout(x: Tensor, options: Config) -> list[nn.Module]:
    rate = options.get("rate", 0.5)
    if options.get("locked") and x.ndim > 2:
        return by_channel(x, nn.Dropout2d(rate) if x.ndim == 4 else nn.Dropout1d(rate))
    return [nn.Dropout(rate)]


class DropPath(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return x * nn.functional.dropout(x.new_ones(len(x), *[1] * (x.ndim - 1)), self.rate, self.training)


def on_last_axis(x: Tensor, layer: nn.Module) -> list[nn.Module]:
    if x.ndim == 4:
        return [Function(lambda y: y.movedim(1, -1)), layer, Function(lambda y: y.movedim(-1, 1))]
    return [layer]


def layer_norm(x: Tensor, options: Config) -> list[nn.Module]:
    return on_last_axis(x, nn.LayerNorm(channels(x), options.get("eps", 1e-5)))


def rms_norm(x: Tensor, options: Config) -> list[nn.Module]:
    """PyTorch's own default would shrink in a comparison in double precision."""
    return on_last_axis(x, nn.RMSNorm(channels(x), options.get("eps", torch.finfo(torch.float32).eps)))


class LayerScale(nn.Module):
    def __init__(self, width: int, init: float) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((width,), float(init)))

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.gamma[:, None, None] if x.ndim == 4 else self.gamma)


class ClassToken(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.weight.expand(len(x), 1, -1), x], 1)


class PositionEmbedding(nn.Module):
    def __init__(self, time: int, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(time, features))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight[: x.shape[1]]


class SegmentEmbedding(PositionEmbedding):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight[0]


class Attention(nn.Module):
    """Self-attention with the parameters of MultiheadAttention, and without its transposed copies."""

    def __init__(self, width: int, options: Config) -> None:
        super().__init__()
        self.heads, self.causal = options["heads"], options.get("causal", False)
        self.dropout = options.get("dropout", 0.0)
        self.size, bias = options.get("head_size", width // self.heads), options.get("bias", True)
        self.parts = [
            self.size * count for count in (self.heads, *[options.get("key_heads", self.heads)] * 2)
        ]
        self.base = options.get("rotary_base", 10000) if options.get("position") == "rotary" else 0
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(sum(self.parts), width)))
        self.in_proj_bias = nn.Parameter(torch.zeros(sum(self.parts))) if bias else None
        self.out_proj = nn.Linear(self.parts[0], width, bias)
        if bias:
            nn.init.zeros_(self.out_proj.bias)

    def rotated(self, x: Tensor) -> Tensor:
        rates = self.base ** (-torch.arange(0, self.size, 2, dtype=torch.float64) / self.size)
        angles = torch.outer(torch.arange(x.shape[2], dtype=torch.float64), rates)
        (low, high), cos, sin = x.chunk(2, -1), angles.cos().to(x), angles.sin().to(x)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

    def forward(self, x: Tensor) -> Tensor:
        parts = nn.functional.linear(x, self.in_proj_weight, self.in_proj_bias).split(self.parts, -1)
        query, key, value = (torch.unflatten(part, -1, (-1, self.size)).transpose(1, 2) for part in parts)
        if self.base:
            query, key = self.rotated(query), self.rotated(key)
        mixed = nn.functional.scaled_dot_product_attention(
            query,
            key,
            value,
            dropout_p=self.dropout if self.training else 0.0,
            is_causal=self.causal,
            enable_gqa=self.parts[1] < self.parts[0],
        )
        return nn.functional.linear(
            mixed.transpose(1, 2).flatten(2), self.out_proj.weight, self.out_proj.bias
        )


class RelativeAttention(nn.Module):
    """Transformer-XL's attention. It looks each pair's distance up, where trainer shifts rows."""

    def __init__(self, width: int, options: Config) -> None:
        super().__init__()
        self.heads, self.causal = options["heads"], options.get("causal", False)
        self.dropout, self.memory = options.get("dropout", 0.0), options.get("memory", 0)
        self.q_proj, self.kv_proj, self.position_proj = (
            nn.Linear(width, parts * width, bias=False) for parts in (1, 2, 1)
        )
        for projection in (self.q_proj, self.kv_proj, self.position_proj):
            nn.init.xavier_uniform_(projection.weight)
        self.content_bias, self.position_bias = (nn.Parameter(torch.zeros(width)) for _ in range(2))
        self.out_proj = nn.MultiheadAttention(width, self.heads).out_proj
        self.carries = False  # each batch goes on from `state`, the last inputs of those before it
        self.state: list[Tensor] = []

    def by_head(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (self.heads, -1)).transpose(-2, -3)

    def forward(self, x: Tensor) -> Tensor:
        context = torch.cat([*(past[: len(x)] for past in self.state), x], 1)
        self.state = [context[:, -self.memory :].detach()] if self.carries and self.memory else []
        (_, time, width), keys = x.shape, context.shape[1]
        frequencies = 10000 ** (-torch.arange(0, width, 2, dtype=x.dtype) / width)
        angles = torch.arange(1 - time, keys)[:, None] * frequencies
        positions = self.by_head(self.position_proj(torch.cat([angles.sin(), angles.cos()], 1)[:, :width]))
        query, (key, value) = self.q_proj(x), map(self.by_head, self.kv_proj(context).chunk(2, -1))
        distances = torch.arange(keys - time, keys)[:, None] - torch.arange(keys)
        by_distance = self.by_head(query + self.position_bias) @ positions.mT
        scores = self.by_head(query + self.content_bias) @ key.mT
        scores = scores + by_distance.gather(-1, (distances + time - 1).expand_as(scores))
        if self.causal:
            scores = scores.masked_fill(distances < 0, -math.inf)
        weights = (scores / math.sqrt(width // self.heads)).softmax(-1)
        mixed = nn.functional.dropout(weights, self.dropout, self.training) @ value
        return nn.functional.linear(
            mixed.transpose(1, 2).flatten(2), self.out_proj.weight, self.out_proj.bias
        )


def attention(x: Tensor, options: Config) -> list[nn.Module]:
    kind = RelativeAttention if options.get("position") == "relative" else Attention
    return [kind(channels(x), options)]


# Each layer's first option, and its modules given an example input and its options.
LAYERS: dict[str, tuple[str, Callable[[Tensor, Config], list[nn.Module]]]] = {
    "dense": ("units", dense),
    "conv": ("filters", conv),
    "conv_transpose": ("filters", conv_transpose),
    "upsample": ("scale", upsample),
    "batch_norm": ("momentum", batch_norm),
    "layer_norm": ("eps", layer_norm),
    "rms_norm": ("eps", rms_norm),
    "layer_scale": ("init", lambda x, o: [LayerScale(channels(x), o.get("init", 1e-5))]),
    "position_embedding": (
        "positions",
        lambda x, o: [PositionEmbedding(o.get("positions", x.shape[1]), x.shape[2])],
    ),
    "segment_embedding": ("segments", lambda x, o: [SegmentEmbedding(o.get("segments", 2), x.shape[2])]),
    "attention": ("heads", attention),
    "max_pool": ("kernel", lambda x, o: pool(x, nn.MaxPool2d, -math.inf, o)),
    "avg_pool": ("kernel", lambda x, o: pool(x, nn.AvgPool2d, 0, o)),
    "global_max_pool": ("", lambda x, _: global_pool(x, nn.AdaptiveMaxPool2d(1), nn.AdaptiveMaxPool1d(1))),
    "global_avg_pool": ("", lambda x, _: global_pool(x, nn.AdaptiveAvgPool2d(1), nn.AdaptiveAvgPool1d(1))),
    "to_sequence": ("", lambda *_: [Function(lambda y: y.flatten(2).transpose(1, 2))]),
    "class_token": ("", lambda x, _: [ClassToken(channels(x))]),
    "first": ("", lambda *_: [Function(lambda y: y[:, 0])]),
    "last": ("", lambda *_: [Function(lambda y: y[:, -1])]),
    "embedding": ("size", lambda _, o: [Embedding(o)]),
    "lstm": ("units", lambda x, o: [Recurrent(nn.LSTM, channels(x), o)]),
    "gru": ("units", lambda x, o: [Recurrent(nn.GRU, channels(x), o)]),
    "flatten": ("", lambda *_: [nn.Flatten()]),
    "dropout": ("rate", dropout),
    "drop_path": ("rate", lambda _, o: [DropPath(o["rate"])]),
    "relu": ("", lambda *_: [nn.ReLU()]),
    "leaky_relu": ("slope", lambda _, o: [nn.LeakyReLU(o.get("slope", 0.01))]),
    "elu": ("alpha", lambda _, o: [nn.ELU(o.get("alpha", 1.0))]),
    "gelu": ("approximate", lambda _, o: [nn.GELU(o.get("approximate", "none"))]),
    "silu": ("", lambda *_: [nn.SiLU()]),
    "hardswish": ("", lambda *_: [nn.Hardswish()]),
    "hardsigmoid": ("", lambda *_: [nn.Hardsigmoid()]),
    "sigmoid": ("", lambda *_: [nn.Sigmoid()]),
    "tanh": ("", lambda *_: [nn.Tanh()]),
    "softmax": ("", lambda x, _: [nn.Softmax(1 if x.ndim == 4 else -1)]),
    "scale": ("factor", lambda _, o: [Function(lambda y: y * o["factor"])]),
}


# The first option of every layer, also of those that hold others.
FIRST_OPTIONS = {word: first for word, (first, _) in LAYERS.items()}
FIRST_OPTIONS |= {"residual": "body"} | dict.fromkeys(JOINS, "branches") | {"add": "weighted"}
FIRST_OPTIONS |= {"detection_head": "tower"}

Weighted = nn.Linear | nn.Conv1d | nn.Conv2d | nn.ConvTranspose2d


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
        inner = Place(
            place.prefix, place.lr_scale * options.get("lr_scale", 1), options.get("init", place.init)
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
            elif word in JOINS:
                built = [self.branch(items, inner, x) for items in options["branches"]]
                steps.append(Branches(word, [branch for branch, _ in built]))
                x = JOINS[word]([y for _, y in built])
            else:
                for layer in LAYERS[word][1](x, options | {"vocabulary": self.vocabulary}):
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
            alike[network.lr_scales[name.rpartition(".")[0]], spares and parameter.ndim == 1].append(
                parameter
            )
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
