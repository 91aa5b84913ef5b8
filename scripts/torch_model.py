"""A job's training step in PyTorch, eager or compiled, alone or as one CUDA graph."""

import gc
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import peer
import peer_config
import torch
from workloads import WORKLOADS, Job, random_boxes

# The optimizer's state, the compiler's kernels and cuDNN's choices all come into being in the first steps.
WARM_UP_STEPS = 3
PROFILED_STEPS = 3


class Model:
    def __init__(self, job: Job) -> None:
        self.job, self.on_gpu, self.is_warm = job, job.device == "cuda", False

    def build(self) -> None:
        job, data = self.job, WORKLOADS[self.job.workload].data
        # One batch is soon learnt by heart, and tiny gradients must not slow it.
        torch.set_flush_denormal(True)
        torch.set_num_threads(job.threads)
        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = job.precision != "fp32"
        torch.set_float32_matmul_precision("highest" if job.precision == "fp32" else "high")
        config = peer_config.load_config(Path(job.config))
        batch, vocabulary = config.get("batch_size", 32), data.classes if data.tokens else 0
        self.network: Any = peer.Network(config, data.shape, data.classes, vocabulary).to(job.device)
        if vocabulary:
            self.inputs = torch.randint(vocabulary, (batch, *data.shape), device=job.device)
            self.labels = torch.randint(vocabulary, (self.inputs.numel(),), device=job.device)
        else:
            self.inputs = torch.randn(batch, *data.shape, device=job.device)
            self.labels = torch.randint(data.classes, (batch,), device=job.device)
        if data.boxes:
            self.labels = torch.tensor([random_boxes(data, i) for i in range(batch)], device=job.device)
        if job.channels_last:
            self.network.to(memory_format=torch.channels_last)
            self.inputs = self.inputs.to(memory_format=torch.channels_last)
        self.criterion = peer.make_loss(config, self.network)
        self.optimizer = peer.make_optimizer(config, self.network, fused=True)
        for group in self.optimizer.param_groups if self.on_gpu else []:
            # Without the config's schedule it could diverge, and a card draws less power on NaNs.
            group.update(capturable=True, lr=group["lr"] / 1000)

    def loss(self, inputs: torch.Tensor, labels: torch.Tensor) -> Any:
        """fp16 goes without loss scaling, which can only favour PyTorch."""
        half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(self.job.precision)
        # Capture forbids autocast's cache of weights.
        with torch.autocast(self.job.device, half, cache_enabled=False) if half else nullcontext():
            return self.criterion(self.network(inputs).flatten(0, -2), labels)

    @cached_property
    def compiled_loss(self) -> Any:
        return torch.compile(self.loss)

    def step(self, compiled: bool) -> None:
        self.optimizer.zero_grad()
        (self.compiled_loss if compiled else self.loss)(self.inputs, self.labels).backward()
        self.optimizer.step()

    def clock(self) -> float:
        if self.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    def release(self) -> None:
        """Leaves the card's memory to the other processes."""
        if self.on_gpu:
            self.optimizer.zero_grad()
            gc.collect()
            torch.cuda.synchronize()
            torch.cuda.empty_cache()

    def warm_up(self, compiled: bool) -> None:
        for _ in range(WARM_UP_STEPS):
            self.step(compiled)
        self.release()

    def capture(self, compiled: bool) -> Callable[[], None]:
        """Warms up on the stream that it captures, because cuBLAS keeps a workspace for each stream."""
        cuda: Any = torch.cuda
        stream, graph = cuda.Stream(), cuda.CUDAGraph()
        cuda.synchronize()
        with cuda.stream(stream):
            self.warm_up(compiled)
        with cuda.graph(graph, stream=stream):
            self.step(compiled)
        replay: Callable[[], None] = graph.replay
        return replay

    def rate(self, step: Callable[[], None], seconds: float, fewest_steps: int) -> float:
        """A GPU gets growing bursts: a wait after each step would slow it, and none would queue minutes."""
        start, steps, spent = self.clock(), 0, 0.0
        while steps < fewest_steps or spent < seconds:
            for _ in range(max(2, steps // 3) if self.on_gpu else 1):
                step()
                steps += 1
            spent = self.clock() - start
        return steps * len(self.inputs) / spent

    def time(self, compiled: bool, graphed: bool, seconds: float, rounds: int) -> list[float]:
        """Samples a second, in each round."""
        step = self.capture(compiled) if graphed else partial(self.step, compiled)
        if self.on_gpu or not self.is_warm:
            self.rate(step, 0.3, WARM_UP_STEPS if self.on_gpu else 1)
        self.is_warm = True
        rates = [self.rate(step, seconds, 2) for _ in range(rounds)]
        del step  # and with it the graph's memory
        self.release()
        return rates

    def kernels(self, compiled: bool) -> list[dict[str, Any]]:
        """Each kernel's launches and time in a step, longest first. A graph replays the same ones."""
        profiler: Any = torch.profiler
        self.warm_up(compiled)
        with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(PROFILED_STEPS):
                self.step(compiled)
            self.clock()
        self.release()
        found = [
            {
                "name": event.key,
                "launches": event.count / PROFILED_STEPS,
                "seconds": event.self_device_time_total / 1e6 / PROFILED_STEPS,
            }
            for event in profile.key_averages()
            if event.self_device_time_total and not getattr(event, "is_user_annotation", False)
        ]
        return sorted(found, key=lambda kernel: -kernel["seconds"])
