"""Micro-batches, and the limits that choose them."""

import resource
from pathlib import Path

import pytest

from support import (
    MLP,
    Trainer,
    assert_same_weights,
    clusters,
    npy_data,
    read_weights,
    write_config,
)


@pytest.fixture
def wide() -> str:
    """One batch of 60 sequences, each of which takes about 0.5 MB to train on."""
    model = [{"dense": 256}, "tanh", "global_avg_pool", {"dense": "$classes"}]
    return write_config(data=npy_data(*clusters(60, (256, 2)), val=0), model=model, batch_size=60)


def test_passes_of_4_3_and_3_equal_a_batch_of_10(trainer: Trainer) -> None:
    optimizer = {"type": "sgd", "lr": 0.5}
    net = write_config(data=npy_data(*clusters(27), val=0), model=MLP, batch_size=10, optimizer=optimizer)
    whole, split = trainer.run(net, "--out", "whole"), trainer.run(net, "micro_batch=4", "--out", "split")
    assert (whole.event("start")["micro_batch"], split.event("start")["micro_batch"]) == (10, 4)
    assert split.event("epoch")["train_loss"] == pytest.approx(whole.event("epoch")["train_loss"], rel=1e-6)
    assert_same_weights(read_weights("split"), read_weights("whole"), 1e-6)


@pytest.mark.parametrize("megabytes", [2, 7, 20])
def test_auto_takes_the_fewest_passes_that_fit(trainer: Trainer, wide: str, megabytes: int) -> None:
    limit = f"memory_limit={megabytes}MB"
    plan = trainer.check(wide, limit)
    assert plan["memory_bytes"] <= megabytes << 20
    fewer_passes = -(-60 // plan["micro_batch"]) - 1
    larger = f"micro_batch={-(-60 // fewer_passes)}"
    trainer.refuses("run", wide, limit, larger, says=["out of memory", f"{megabytes << 20:,} bytes", "auto"])


def test_a_run_takes_what_check_says_and_a_resume_keeps_it(trainer: Trainer, wide: str) -> None:
    tight = (wide, "memory_limit=7MB", "epochs=2")
    plan, start = trainer.check(*tight), trainer.run(*tight, "--out", "whole").event("start")
    assert (start["micro_batch"], start["memory_bytes"]) == (plan["micro_batch"], plan["memory_bytes"])
    trainer.run(*tight, "--out", "paused", "--stop-after", "1 step")
    resumed = trainer.run(wide, "epochs=2", "--out", "paused", "--resume")
    assert resumed.event("start")["micro_batch"] == plan["micro_batch"] < 60
    assert_same_weights(read_weights("paused"), read_weights("whole"))
    tighter = trainer.run(wide, "epochs=3", "memory_limit=2MB", "--out", "paused", "--resume")
    assert tighter.event("start")["micro_batch"] < plan["micro_batch"]
    assert "no longer fit" in tighter.stderr


def test_a_larger_batch_never_seems_to_take_less(trainer: Trainer, net: str) -> None:
    sizes = [trainer.check(net, f"batch_size={size}")["memory_bytes"] for size in (1, 8, 30, 50, 70, 100)]
    assert sizes == sorted(sizes)


def test_batch_norm_gets_a_note_and_no_lone_sample(trainer: Trainer, net: str) -> None:
    normed = (net, "model=[dense: 4, batch_norm, dense: $classes]", "batch_size=9")
    assert "batch norm sees" not in trainer.run(*normed).stderr
    result = trainer.run(*normed, "micro_batch=1")
    assert result.event("start")["micro_batch"] == 3
    assert "batch norm sees one pass of up to 3 samples, not the batch of 9" in result.stderr


@pytest.mark.parametrize(
    ("limit", "says"),
    [
        ("1KB", ["1,024 bytes", "weights and the optimizer"]),
        ("200KB", ["204,800 bytes", "passes of 1 sample"]),
    ],
)
def test_what_cannot_fit_is_refused_with_the_numbers(
    trainer: Trainer, wide: str, limit: str, says: list[str]
) -> None:
    trainer.refuses("run", wide, f"memory_limit={limit}", says=["this needs", "memory_limit", *says])
    assert not Path("runs").exists()
    assert "out of memory" in trainer("check", wide, f"memory_limit={limit}", status=2).stderr


@pytest.mark.optimized(reason="the sanitizers reserve terabytes of addresses")
@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_under_ulimit_a_run_is_split_or_refused_but_never_fails(
    trainer: Trainer, wide: str, kind: int
) -> None:
    """Threads' stacks count too, so the last limit before the refusal is the hard one."""
    arguments = (wide, "threads=4", "data.val=0.1")
    for megabytes in range(260, 0, -20):
        limits = {kind: megabytes << 20}
        if "would be refused" in trainer("check", *arguments, limits=limits).stderr:
            break
    trainer.refuses("run", *arguments, limits=limits, says=["out of memory", "free"])
    assert trainer.run(*arguments, limits={kind: (megabytes + 21) << 20}).event("start")["micro_batch"] < 54
