"""The export command. tests/peers runs its files in real runtimes."""

import resource
from pathlib import Path

import pytest
import yaml

from sequences import sentences
from support import Trainer, clusters, files_under, npy_data, read_weights, write_config
from tables import save


@pytest.fixture
def run(trainer: Trainer) -> str:
    """Its first dense layer is written in several pieces."""
    model = [{"conv": 4}, "batch_norm", "relu", "flatten", {"dense": "$width"}, {"dense": "$classes"}]
    config = write_config(data=npy_data(*clusters(24, (3, 12, 10))), model=model, vars={"width": 300})
    trainer.run(config, "--out", "run")
    return "run"


def test_a_checkpoint_is_all_it_needs(trainer: Trainer, run: str) -> None:
    for path in Path().glob("*.npy"):
        path.unlink()
    (event,) = trainer("export", run, "model.onnx", "--json").events("export")
    content = Path("model.onnx").read_bytes()
    assert (event["input"], event["output"], event["bytes"]) == ([3, 12, 10], [3], len(content))
    for name, values in read_weights(run, "best").items():
        assert name.encode() in content
        assert values.tobytes() in content
    result = trainer("export", run, "again.onnx", "device=cuda:7")
    assert "input Nx3x12x10" in result.stdout
    assert "changes nothing" in result.stderr
    assert Path("again.onnx").read_bytes() == content


@pytest.mark.parametrize(
    ("layers", "operators"),
    [
        (
            "conv_transpose: 2, upsample, concat: [[elu], [gelu], [softmax]], residual: [hardswish], "
            "multiply: [[leaky_relu], [global_avg_pool, hardsigmoid]], silu, global_max_pool",
            "ConvTranspose Resize Concat Elu Erf Softmax Add HardSwish Mul LeakyRelu GlobalAveragePool "
            "HardSigmoid Sigmoid GlobalMaxPool",
        ),
        (
            "embedding: 4, attention: 2, attention: {heads: 1, causal: true}, "
            "concat: [[last], [global_max_pool], [global_avg_pool]]",
            "Gather Where LessOrEqual GatherND ReduceMax ReduceSum",
        ),
    ],
    ids=["images", "padded texts"],
)
def test_layers_become_standard_operators(trainer: Trainer, layers: str, operators: str) -> None:
    texts = [["text", "kind"], *([text, "ab"[i % 2]] for i, text in enumerate(sentences(12)))]
    data = (
        {"type": "csv", "path": save(texts), "text": "text", "target": "kind"}
        if "embedding" in layers
        else npy_data(*clusters(12, (3, 6, 5)))
    )
    trainer.run(write_config(data=data, model=yaml.safe_load(f"[{layers}, dense: $classes]")), "--out", "run")
    trainer("export", "run", "model.onnx")
    content = Path("model.onnx").read_bytes()
    for name in operators.split():
        assert bytes([4 << 3 | 2, len(name)]) + name.encode() in content, name  # a node's op_type


def test_refusals_write_nothing(trainer: Trainer, run: str) -> None:
    before = files_under(".")
    trainer.refuses("export", run, "run/last.safetensors", says=[".onnx", "last.safetensors"])
    trainer.refuses("export", "absent", "model.onnx", says=["absent"])
    trainer.refuses("export", run, "model.onnx", "vars.width=7", says=["dense1.weight"])
    trainer.refuses("export", run, "model.onnx", "vars.width=1700000", says=["2 GB"])
    trainer.refuses("export", run, "nowhere/model.onnx", says=["nowhere"], status=1)
    assert files_under(".") == before


def test_a_failed_write_leaves_the_old_file(trainer: Trainer, run: str) -> None:
    Path("model.onnx").write_text("old")
    before, limits = files_under("."), {resource.RLIMIT_FSIZE: 100_000}
    trainer.refuses("export", run, "model.onnx", says=["model.onnx"], status=1, limits=limits)
    assert Path("model.onnx").read_text() == "old"
    assert files_under(".") == before
