"""Pretrained Transformers on the simulated GPU."""

import pytest

from families import job, save
from support import assert_same_weights, read_weights


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_training_and_generation_match_the_cpu(gpu, family):
    save(family)
    config = job(family, steps=2, optimizer={"type": "sgd", "lr": 0.1}, precision="fp32", tune="off")
    texts = set()
    for device in ("cuda", "cpu"):
        gpu.run(config, f"device={device}", "--out", device)
        drawing = ("--prompt", "a b", "--tokens", "8", "--temperature", "0", "--json")
        texts.add(gpu("generate", device, f"device={device}", *drawing).event("generate")["text"])
    assert_same_weights(read_weights("cuda"), read_weights("cpu"), 2e-5)
    assert len(texts) == 1


def test_generation_ends_cleanly_wherever_memory_cannot_be_pinned(gpu, trace):
    save("gpt2")
    gpu.run(job("gpt2", steps=1, precision="fp32", tune="off"), "device=cpu", "--out", "out")
    command = ("generate", "out", "device=cuda", "--prompt", "a b", "--tokens", "1")
    gpu(*command)
    count = sum("cudaMallocHost" in line or "cudaHostAlloc" in line for line in trace())
    assert count >= 2
    for place in range(1, count + 1):
        gpu.refuses(*command, env={"CUDASIM_PINNING_FAILS_AT": str(place)}, status=1, says=["memory"])
