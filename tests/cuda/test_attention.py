"""cuDNN's attention: the real library judges its graphs, and the simulator's interpreter runs them."""

import re

import pytest

from support import BINARY, clusters, for_release, npy_data, read_safetensors, write_config, write_file

FRONTEND_FLAGS = BINARY.parent / "frontend-flags"
pytestmark = pytest.mark.skipif(
    not FRONTEND_FLAGS.exists() or not FRONTEND_FLAGS.read_text().strip(),
    reason="built without cudnn-frontend",
)

PASSES = ["attention", "attention_backward"]


def transformer(layers, *, width, padded, time=12):
    """Texts of unlike lengths have padding; series have none."""
    if padded:
        rows = "".join(f"{' '.join(f'w{k}' for k in range(1 + 5 * i % time))},{i % 2}\n" for i in range(40))
        path = write_file("texts.csv", f"text,label\n{rows}")
        data = {"type": "csv", "path": str(path), "text": "text", "target": "label"}
    else:
        data = npy_data(*clusters(40, (time, 3)), val=0)
    first = {"embedding" if padded else "dense": width}
    model = [first, *({"attention": layer} for layer in layers), "last", {"dense": "$classes"}]
    return write_config(data=data, model=model, batch_size=4)


def dropped(gpu, config, precision="bf16", **env):
    """Why the candidate was dropped, by layer and op."""
    done = gpu("check", config, "--profile", "--json", "device=cuda", f"precision={precision}", env=env)
    drops = [drop for drop in done.event("profile")["dropped"] if drop["candidate"] == "cuDNN attention"]
    return {(drop["layer"], drop["ops"]): drop["reason"] for drop in drops}


def plans(trace):
    return sum(line.startswith("interpreted ") for line in trace())


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("precision", ["bf16", for_release("fp16")])
@pytest.mark.parametrize("architecture", [for_release("80"), "90"])
def test_cudnn_offers_engines_for_every_graph(gpu, architecture, precision, padded):
    layers = [{"heads": heads, "causal": causal} for heads in (4, 2, 1) for causal in (False, True)]
    config = transformer(layers, width=128, padded=padded)
    reasons = dropped(gpu, config, precision, CUDASIM_ARCH=architecture, CUDASIM_SKIP_WORK="1")
    assert set(reasons) == {(f"attention{i + 1}", op) for i in range(len(layers)) for op in PASSES}
    for reason in reasons.values():
        # The last part shows that an engine got past the demand to repeat its bits.
        assert re.search("accepted the graph and offered [1-9].* engines, but .* not simulated", reason)


@pytest.mark.parametrize(
    ("precision", "padded", "time"), [("bf16", True, 12), ("fp16", False, 12), ("bf16", False, 128)]
)
def test_the_graphs_agree_with_the_plain_kernels(gpu, trace, precision, padded, time):
    config = transformer([{"heads": 2}, {"heads": 2, "causal": True}], width=16, padded=padded, time=time)
    assert dropped(gpu, config, precision, CUDASIM_INTERPRET="1") == {}
    assert plans(trace) >= 2 * len(PASSES)


@pytest.mark.parametrize(
    ("layer", "precision", "architecture"),
    [
        ({"heads": 2}, "tf32", "90"),
        ({"heads": 2}, "fp16", "75"),
        ({"heads": 4}, "bf16", "90"),
        ({"heads": 2, "dropout": 0.1}, "bf16", "90"),
    ],
)
def test_it_is_not_offered_what_cudnn_cannot_do(gpu, layer, precision, architecture):
    config = transformer([layer], width=16, padded=False)
    assert dropped(gpu, config, precision, CUDASIM_ARCH=architecture, CUDASIM_SKIP_WORK="1") == {}


def test_a_cached_choice_that_no_longer_plans_gives_way(gpu):
    """The clock is random, because by its count of launches the plain kernel would win."""
    config = transformer([{"heads": 1}], width=8, padded=False)
    for seed in range(1, 10):
        gpu.env["TRAINER_DATA"] = f"data-{seed}"
        env = {"CUDASIM_INTERPRET": "1", "CUDASIM_TIMING_SEED": str(seed)}
        gpu.run(config, "device=cuda", "precision=bf16", "steps=1", "--out", f"run-{seed}", env=env)
        if "cuDNN attention" in read_safetensors(f"run-{seed}/last.safetensors")[1]["tuning"]:
            break
    again = gpu.run(config, "device=cuda", "precision=bf16", "steps=1", "--out", "again")
    assert "'cuDNN attention' no longer plans" in again.stderr
    assert "cuDNN attention" not in read_safetensors("again/last.safetensors")[1]["tuning"]
