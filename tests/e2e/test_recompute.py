"""Making activations again saves memory and changes no bit, and a refusal says what would fit."""

import re

import pytest

from large import JOBS, assert_same_state
from support import clusters, npy_data, write_config

pytestmark = pytest.mark.many_runs


@pytest.fixture
def deep():
    """Each activation takes 64 KB a sample, and there are three in each of 24 blocks."""
    unit = [{"conv": {"filters": 4, "padding": 1}}, "batch_norm", "gelu"]
    model = [*unit, {"block": {"repeat": 24}}, "global_avg_pool", {"dense": "$classes"}]
    data = npy_data(*clusters(6, (3, 64, 64)), val=0.34)
    return write_config(
        data=data, blocks={"block": [{"residual": unit}]}, model=model, batch_size=2, micro_batch=2
    )


@pytest.mark.parametrize(
    "overrides", [[], ["micro_batch=3", "device=[cpu,cpu]"]], ids=["whole", "passes and ranks"]
)
@pytest.mark.parametrize("job", JOBS)
def test_no_bit_changes(trainer, job, overrides):
    command = (JOBS[job](), *overrides)
    assert trainer.check(*command, "recompute=all", "freeze=none")["recompute_extra_work"] > 0.05
    plain = trainer.run(*command, "recompute=off", "--out", "plain")
    again = trainer.run(*command, "recompute=all", "--out", "again")
    assert_same_state("again", "plain")
    assert again.column("epoch", "train_loss") == plain.column("epoch", "train_loss")


def test_it_may_change_on_resume(trainer):
    config = JOBS["recurrent"]()
    trainer.run(config, "--out", "plain")
    trainer.run(config, "recompute=all", "--out", "parts", "--stop-after", "5 steps")
    trainer.run(config, "recompute=off", "--out", "parts", "--resume")
    assert_same_state("parts", "plain")


def test_all_takes_a_third_of_the_memory_for_one_more_forward_pass(trainer, deep):
    plain, again = (trainer.check(deep, f"recompute={mode}") for mode in ("auto", "all"))
    assert (plain["recompute_saved_bytes"], plain["recompute_extra_work"]) == (0, 0)
    assert again["activation_bytes"] < plain["activation_bytes"] / 3
    assert again["recompute_saved_bytes"] == plain["memory_bytes"] - again["memory_bytes"]
    assert 0.2 < again["recompute_extra_work"] <= 0.35
    assert 1.1 < again["training_flops"] / plain["training_flops"] < 1.4
    assert re.search(r"recompute saves .* MB, for about \d+", trainer("check", deep, "recompute=all").stdout)


def test_auto_does_only_the_work_that_the_limit_needs(trainer, deep):
    trainer.run(deep, "--out", "plain")
    work = [0]
    for kilobytes in (9000, 6000, 3500, 2000):
        plan = trainer.check(deep, f"memory_limit={kilobytes}KB")
        assert 0.8 * 1024 * kilobytes < plan["memory_bytes"] <= 1024 * kilobytes
        assert plan["recompute_extra_work"] > work[-1]
        work.append(plan["recompute_extra_work"])
    assert work[1] < 0.1
    assert "made again" in trainer.run(deep, "memory_limit=2000KB", "--out", "again").stderr
    assert_same_state("again", "plain")


def test_auto_takes_smaller_passes_first(trainer, deep):
    plan = trainer.check(deep, "batch_size=4", "micro_batch=auto", "memory_limit=12MB")
    assert (plan["micro_batch"], plan["recompute_extra_work"]) == (2, 0)


def offers(result):
    """Each change that a refusal lists, with its figure and whether that fits."""
    found = re.findall(
        r"[Ww]ith (.+?),? it needs ([\d.,]+ \w+)[^;]*?(which fits)?(?:;|$)", result.stderr.strip()
    )
    return {change: (size, bool(fits)) for change, size, fits in found}


def test_a_refusal_lists_what_would_fit(trainer, deep):
    tight = (deep, "batch_size=4", "micro_batch=4", "memory_limit=12MB", "recompute=off")
    listed = offers(trainer.refuses("run", *tight, says=["out of memory"]))
    for change, overrides in {
        "micro_batch=2, which auto chooses": ["micro_batch=auto"],
        "recompute=auto": ["recompute=auto"],
        "shard=all on 2 devices": ["shard=all", "device=[cpu,cpu]"],
    }.items():
        size, fits = listed[change]
        assert fits
        assert f"memory      {size} on cpu" in trainer("check", *tight, *overrides).stdout


def test_so_does_one_for_weights_that_are_too_large(trainer, net):
    tight = (
        net,
        "model=[dense: {units: 500, repeat: 9}, dense: $classes]",
        "optimizer=adam",
        "memory_limit=24MB",
    )
    listed = offers(trainer.refuses("run", *tight, says=["weights and the optimizer alone"]))
    assert {change: fits for change, (_, fits) in listed.items()} == {
        "shard=optimizer on 4 devices": True,
        "shard=all on 2 devices": True,
        "sgd and no momentum": True,
    }
    trainer.run(*tight, "shard=all", "device=[cpu,cpu]")
