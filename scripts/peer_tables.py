"""The PyTorch equivalents of the layers for tables."""

import torch
from peer_config import Config
from torch import Tensor, nn


class ColumnEmbedding(nn.Module):
    """For columns of numbers. The knots are even, where trainer takes quantiles."""

    knots: Tensor

    def __init__(self, columns: int, options: Config) -> None:
        super().__init__()
        size, bins = options["size"], options.get("bins", 48)
        self.weight = nn.Parameter(torch.randn(columns, size))
        self.steps = nn.Parameter(0.5 * torch.randn(columns, bins, size))
        self.register_buffer("knots", torch.linspace(-2, 2.5, bins + 1).repeat(columns, 1))

    def ramps(self, x: Tensor) -> Tensor:
        return ((x[..., None] - self.knots[:, :-1]) / self.knots.diff()).clamp(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        line = (x / (1 + (x / 3) ** 2).sqrt())[..., None] * self.weight
        bends = torch.einsum("...cb,cbs->...cs", self.ramps(x) - self.ramps(0 * x), self.steps)
        return (line + bends).flatten(-2)


class MemberScale(nn.Module):
    """In training the samples take the members in turn, from `first` on. trainer draws it for each step."""

    first = 0

    def __init__(self, members: int, x: Tensor) -> None:
        super().__init__()
        start = torch.randn if x.shape[1] < members else torch.ones
        self.factors = nn.Parameter(start(members, x.shape[2]))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return x * self.factors[(self.first + torch.arange(len(x))) % len(self.factors), None]
        return x * self.factors


class Ensemble(nn.Module):
    """`layers` is a plain list, because the network owns them."""

    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.layers = layers
        self.gives_classes = False  # then it is their probabilities that are averaged

    def forward(self, x: Tensor) -> Tensor:
        x = x[:, None]
        for layer in self.layers:
            x = layer(x)
        return x.softmax(-1).mean(1).log() if self.gives_classes and x.shape[1] > 1 else x.mean(1)
