"""Muon, beside its formulas in double precision and beside PyTorch's own, which works in bf16."""

import peer
import peer_config
import pytest
import torch
from pairing import WIDER_TOLERANCE

IMAGE = (2, 6, 6)
MODEL = "model: [conv: 5, tanh, avg_pool: 2, flatten, dense: 30, tanh, dense: 7, tanh, dense: $classes]"
HIDDEN = ["conv1.weight", "dense1.weight", "dense2.weight"]  # wide, tall and wide
PLAIN_OPTIMIZER = peer.make_optimizer


def orthogonalised(x, steps):
    x = x / x.norm()
    for _ in range(steps):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x


def by_formulas(weights, options):
    velocities = [torch.zeros_like(weight) for weight in weights]

    def step(rate):
        for weight, velocity in zip(weights, velocities, strict=True):
            velocity.mul_(options["momentum"]).add_(weight.grad)
            x = weight.grad + options["momentum"] * velocity if options["nesterov"] else velocity
            x = orthogonalised(x.flatten(1), options["ns_steps"])
            weight *= len(weight) ** 0.5 / weight.norm() if options.get("rescale") else 1
            weight *= 1 - rate * options["weight_decay"]
            weight -= rate * max(1, x.shape[0] / x.shape[1]) ** 0.5 * x.view_as(weight)

    return step


def by_pytorch(weights, options):
    matrices = [weight.detach().view(len(weight), -1) for weight in weights]
    muon = torch.optim.Muon(matrices, **{key: options[key] for key in options if key not in ("type", "rest")})

    def step(rate):
        muon.param_groups[0]["lr"] = rate
        for matrix, weight in zip(matrices, weights, strict=True):
            matrix.grad = weight.grad.flatten(1)
        muon.step()

    return step


def use_muon(monkeypatch, make_step):
    """The other optimizer passes over the weights whose gradients Muon has used up."""

    def make_optimizer(config, network):
        options = config["optimizer"]
        rest = PLAIN_OPTIMIZER({"optimizer": options["rest"]}, network)
        weights = [network.get_parameter(name) for name in HIDDEN]
        step = make_step(weights, options)

        def before_the_rest(*_):
            with torch.no_grad():
                step(options["lr"] * rest.param_groups[0]["lr"] / options["rest"]["lr"])
            for weight in weights:
                weight.grad = None

        rest.register_step_pre_hook(before_the_rest)
        return rest

    monkeypatch.setattr(peer, "make_optimizer", make_optimizer)


def config_with(**options):
    usual = {
        "type": "muon",
        "lr": 0.05,
        "momentum": 0.8,
        "nesterov": True,
        "weight_decay": 0.1,
        "ns_steps": 3,
    }
    return peer_config.parse_config(MODEL) | {
        "optimizer": usual | {"rest": {"type": "sgd", "lr": 0.1}} | options
    }


@pytest.mark.parametrize(
    "options", [{}, {"nesterov": False, "rescale": True}, {"rest": {"type": "adamw", "lr": 0.01}}], ids=str
)
def test_muon_follows_its_formulas(lab, monkeypatch, options):
    use_muon(monkeypatch, by_formulas)
    lab.compare(
        config_with(**options) | {"schedule": "linear", "micro_batch": 3}, IMAGE, tolerance=WIDER_TOLERANCE
    )


def test_muon_is_pytorchs_to_the_digits_of_bf16(lab, monkeypatch):
    use_muon(monkeypatch, by_pytorch)
    lab.compare(config_with() | {"steps": 1}, IMAGE, tolerance=0.1)
