"""The PyTorch process of a benchmark. It serves the job in its argument, or without one describes PyTorch."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workloads import WORKLOADS, Job


def describe_pytorch() -> dict[str, Any]:
    try:
        import peer  # noqa: F401
        import torch
    except (ImportError, OSError) as error:
        return {"missing": str(error)}
    if not torch.cuda.is_available():
        return {"version": torch.__version__}
    cudnn_version: Callable[[], int | None] = torch.backends.cudnn.version
    return {
        "version": torch.__version__,
        "cuda": f"CUDA {torch.version.cuda}, cuDNN {cudnn_version()}",
    }


def pytorch_step(job: Job) -> tuple[Callable[[], None], int]:
    """A function that takes one training step, and its batch size."""
    import peer
    import torch

    torch.set_flush_denormal(True)  # one batch is soon learnt by heart, and tiny gradients must not slow it
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")
    config, data = peer.load_config(Path(job.config)), WORKLOADS[job.workload].data
    batch = config.get("batch_size", 32)
    vocabulary = data.classes if data.is_text else 0
    network: Any = peer.Network(config, data.shape, data.classes, vocabulary).to(job.device)
    if data.is_text:
        inputs = torch.randint(vocabulary, (batch, *data.shape), device=job.device)
        labels = torch.randint(vocabulary, (inputs.numel(),), device=job.device)
    else:
        inputs = torch.randn(batch, *data.shape, device=job.device)
        labels = torch.randint(data.classes, (batch,), device=job.device)
    if job.channels_last:
        network.to(memory_format=torch.channels_last)
        inputs = inputs.to(memory_format=torch.channels_last)
    loss, optimizer = peer.make_loss(config), peer.make_optimizer(config, network, fused=True)
    half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(job.precision)
    scaler = torch.amp.GradScaler(job.device) if job.precision == "fp16" else None

    def eager(x: torch.Tensor, y: torch.Tensor) -> Any:
        if half is None:
            return loss(network(x).flatten(0, -2), y)
        with torch.autocast(job.device, half):
            return loss(network(x).flatten(0, -2), y)

    forward: Any = torch.compile(eager, mode="reduce-overhead") if job.compiled else eager

    def step() -> None:
        if job.compiled:
            mark_step_begin: Callable[[], None] = torch.compiler.cudagraph_mark_step_begin
            mark_step_begin()
        optimizer.zero_grad()
        if scaler is None:
            forward(inputs, labels).backward()
            optimizer.step()
        else:
            scaler.scale(forward(inputs, labels)).backward()
            scaler.step(optimizer)
            scaler.update()

    return step, batch


def serve_pytorch(job: Job) -> None:
    """Says when it is ready, then answers each number of seconds on stdin with samples per second."""
    import torch

    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints is not an answer
    step, batch = pytorch_step(job)

    def clock() -> float:
        if job.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def speed(seconds: float, fewest_steps: int) -> float:
        start, steps = clock(), 0
        while steps < fewest_steps or time.perf_counter() - start < seconds:
            step()
            steps += 1
        return steps * batch / (clock() - start)

    if job.compiled:
        speed(0, 4)  # compiles, then records the CUDA graphs
    print(0, file=answers)
    for turn, line in enumerate(sys.stdin):
        if turn == 0:  # not before, because cudnn.benchmark needs the device to itself
            speed(0.3, 5 if job.device == "cuda" else 1)
        print(speed(float(line), 2), file=answers)


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_pytorch(Job(*json.loads(sys.argv[1])))
    else:
        print(json.dumps(describe_pytorch()))
