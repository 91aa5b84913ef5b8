"""The PyTorch equivalent of each of trainer's layers."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from peer_config import Config
from peer_tables import ColumnEmbedding, MemberScale
from torch import Tensor, nn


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


def on_last_axis(x: Tensor, layer: nn.Module) -> list[nn.Module]:
    if x.ndim == 4:
        return [Function(lambda y: y.movedim(1, -1)), layer, Function(lambda y: y.movedim(-1, 1))]
    return [layer]


def dense(x: Tensor, options: Config) -> list[nn.Module]:
    return on_last_axis(x, nn.Linear(channels(x), options["units"], options.get("bias", True)))


def same_padding(size: int, kernel: int, stride: int, dilation: int) -> int:
    """In all. TensorFlow's rule gives size / stride outputs, rounded up, and puts an odd pixel last."""
    return max((math.ceil(size / stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)


def group_count(x: Tensor, groups: Any) -> int:
    return channels(x) if groups == "depthwise" else int(groups)


def conv_over_time(x: Tensor, o: Config) -> list[nn.Module]:
    stride, reach = o["stride"], (o["kernel"] - 1) * o["dilation"] + 1
    same = same_padding(x.shape[1], o["kernel"], stride, o["dilation"])
    rules = {"same": (same // 2, same - same // 2), "causal": (reach - 1, 0), "valid": (0, 0)}
    before, after = rules.get(o["padding"], (o["padding"], o["padding"]))
    groups = group_count(x, o["groups"])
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
    if o["padding"] == "same":
        high, wide = map(same_padding, x.shape[2:], kernel, stride, dilation)
        padding = (high // 2, wide // 2)
        before = [nn.ZeroPad2d((0, wide % 2, 0, high % 2))] if high % 2 or wide % 2 else []
    groups = group_count(x, o["groups"])
    layer = nn.Conv2d(channels(x), o["filters"], kernel, stride, padding, dilation, groups, bool(o["bias"]))
    return [*before, layer]


def conv_transpose(x: Tensor, options: Config) -> list[nn.Module]:
    o = {"kernel": 3, "stride": 1, "padding": 0, "output_padding": 0, "dilation": 1, "groups": 1} | options
    kernel, stride, padding, extra = (
        pair(o[key]) for key in ("kernel", "stride", "padding", "output_padding")
    )
    groups = group_count(x, o["groups"])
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


def global_avg_pool(x: Tensor, options: Config) -> list[nn.Module]:
    rest = [Function(lambda y: y[:, 1:])] if options.get("without_first") else []
    return [*rest, *global_pool(x, nn.AdaptiveAvgPool2d(1), nn.AdaptiveAvgPool1d(1))]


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
    "global_avg_pool": ("without_first", global_avg_pool),
    "to_sequence": ("", lambda *_: [Function(lambda y: y.flatten(2).transpose(1, 2))]),
    "class_token": ("", lambda x, _: [ClassToken(channels(x))]),
    "first": ("", lambda *_: [Function(lambda y: y[:, 0])]),
    "last": ("", lambda *_: [Function(lambda y: y[:, -1])]),
    "embedding": ("size", lambda _, o: [Embedding(o)]),
    "column_embedding": ("size", lambda x, o: [ColumnEmbedding(channels(x), o)]),
    "member_scale": ("", lambda x, o: [MemberScale(o["members"], x)]),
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
FIRST_OPTIONS |= {"detection_head": "tower", "ensemble": "members"}

Weighted = nn.Linear | nn.Conv1d | nn.Conv2d | nn.ConvTranspose2d
