"""Recomputation and shards on simulated GPUs, whose races and mismatched exchanges end a run."""

import pytest

from large import JOBS, assert_same_state
from support import for_release

THREE = "device=[cuda:0,cuda:1,cuda:2]"


@pytest.mark.parametrize(
    ("job", "precision"),
    [
        ("convolutional", "bf16"),
        for_release("recurrent", "fp32"),
        for_release("transformer", "fp16"),
        for_release("transformer_xl", "bf16"),
    ],
)
def test_recomputation_changes_no_bit_of_tuned_kernels(gpu, job, precision):
    command = (JOBS[job](), "device=cuda", f"precision={precision}", "report.validate=off")
    gpu.run(*command, "--out", "plain")
    gpu.run(*command, "recompute=all", "--out", "again")
    assert_same_state("again", "plain")


@pytest.mark.parametrize("job", ["recurrent", "transformer", "vision_transformer"])
def test_sequence_models_match_the_cpu(gpu, job):
    command = (JOBS[job](), "optimizer={type: sgd, lr: 0.05}", "epochs=1", "report.validate=off")
    gpu.run(*command, "device=cuda", "precision=fp32", "--out", "gpu")
    gpu.run(*command, "device=cpu", "--out", "cpu")
    assert_same_state("gpu", "cpu", 1e-5)


@pytest.mark.parametrize("mode", [for_release("optimizer"), "all"])
@pytest.mark.parametrize(
    ("job", "overrides", "tolerance"),
    [
        ("convolutional", ["precision=bf16"], 0),
        ("convolutional", ["precision=bf16", "optimizer={type: muon, ns_steps: 2}"], 0),
        for_release("recurrent", ["precision=fp16"], 0),
        for_release("vision_transformer", ["precision=bf16"], 0),
        for_release("transformer", ["precision=fp32", "micro_batch=1", "optimizer.clip_norm=0.1"], 1e-5),
    ],
)
def test_shards_give_the_result_of_whole_copies(gpu, mode, job, overrides, tolerance):
    gpu.env.update(CUDASIM_DEVICES="3", CUDASIM_SEED="1")
    command = (JOBS[job](), THREE, "tune=off", "report.validate=off", "epochs=2", *overrides)
    gpu.run(*command, "--out", "whole")
    gpu.run(*command, f"shard={mode}", "recompute=all", "--out", "parts")
    assert_same_state("parts", "whole", tolerance)


@pytest.mark.release
@pytest.mark.parametrize("mode", ["optimizer", "all"])
def test_tuned_shards_resume_exactly(gpu, mode):
    gpu.env["CUDASIM_DEVICES"] = "3"
    command = (JOBS["convolutional"](), THREE, f"shard={mode}", "epochs=2")
    gpu.run(*command, "--out", "whole")
    gpu.run(*command, "--out", "parts", "--stop-after", "4 steps")
    gpu.run(*command, "recompute=all", "--out", "parts", "--resume")
    assert_same_state("parts", "whole")
