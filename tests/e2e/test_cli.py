"""Commands, flags, overrides, exit statuses and the fields of JSON events."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

from support import ROOT, Trainer, read_settings, write_file

COMMANDS = ["run", "eval", "check", "devices", "fetch", "compare", "configs"]


def test_version_has_three_numbers(trainer: Trainer) -> None:
    assert re.fullmatch(r"trainer \d+\.\d+\.\d+\n", trainer("--version").stdout)


@pytest.mark.parametrize("spelling", ["--help", "-h", "help"])
def test_help_lists_every_command(trainer: Trainer, spelling: str) -> None:
    result = trainer(spelling)
    assert all(f"trainer {command}" in result.stdout for command in COMMANDS)
    assert result.stderr == ""


def test_no_arguments_show_the_overview_as_an_error(trainer: Trainer) -> None:
    result = trainer(status=2)
    assert (result.stdout, result.stderr) == ("", trainer("--help").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(trainer: Trainer, command: str) -> None:
    text = trainer(command, "--help").stdout
    assert text.startswith(f"usage: trainer {command}")
    assert "--json" in text
    assert len(text.splitlines()) < 25


def test_help_covers_every_setting_that_a_run_stores(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--out", "run")
    listed = {line.split()[0] for line in trainer("help", "config").stdout.splitlines() if line.strip()}
    for key, value in read_settings("run").items():
        assert {key, *(value if isinstance(value, dict) else ())} <= listed


def test_help_on_the_config_can_be_narrowed(trainer: Trainer) -> None:
    def names(*topics: str) -> list[str]:
        lines = trainer("help", "config", *topics).stdout.splitlines()
        return [line.split()[0] for line in lines if line.startswith(" ")]

    assert "trainer help config" in trainer("--help").stdout
    assert names("clip_norm", "conv.stride") == ["optimizer", "clip_norm", "conv", "stride"]
    assert {"csv", "target"} <= set(names("data.target")) < set(names("data"))
    assert {"conv", "repeat"} <= set(names("layers")) - set(names("data"))
    trainer.refuses("help", "config", "optimiser", says=["'optimizer'"])


def test_each_shipped_config_is_listed_with_a_short_sentence(trainer: Trainer) -> None:
    configs = trainer("configs", "--json").event("configs")["configs"]
    assert {config["name"] for config in configs} == {path.stem for path in ROOT.glob("configs/*.yaml")}
    for config, line in zip(configs, trainer("configs").stdout.splitlines(), strict=True):
        assert re.fullmatch(r"[A-Z].{,74}\.", config["description"]), config
        assert line.split(None, 1) == [config["name"], config["description"]]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("chekc net.yaml", ["chekc", "check"]),
        ("net.yaml", ["trainer run net.yaml"]),
        ("run", ["usage", "CONFIG"]),
        ("run net.yaml other.yaml", ["other.yaml"]),
        ("run missing.yaml", ["missing.yaml"]),
        ("run quickstrat", ["quickstrat", "quickstart"]),
        ("run net.yaml --resum", ["--resum", "--resume"]),
        ("run net.yaml --epochs 3", ["epochs=VALUE"]),
        ("run net.yaml --lr=0.1", ["optimizer.lr="]),
        ("run net.yaml --out", ["--out", "DIR"]),
        ("run net.yaml --out --resume", ["--out", "DIR"]),
        ("run net.yaml --out a --out b", ["--out", "twice"]),
        ("run net.yaml --resume=yes", ["--resume"]),
        ("run net.yaml --stop-after 10", ["--stop-after", "10s", "10 steps"]),
        ("run net.yaml --stop-after soon", ["--stop-after", "soon"]),
        ("run net.yaml --stop-after 1.5steps", ["1.5steps"]),
        ("run net.yaml batchsize=8", ["batchsize", "batch_size"]),
        ("run net.yaml lr=0.1", ["optimizer.lr"]),
        ("run net.yaml batch_size=0", ["batch_size", "0"]),
        ("run net.yaml batch_size=many", ["batch_size", "many"]),
        ("run net.yaml batch_size=", ["batch_size"]),
        ("run net.yaml batch_size.x=1", ["batch_size"]),
        ("run net.yaml optimizer..lr=1", ["optimizer..lr"]),
        ("run net.yaml optimizer.lr=-1", ["optimizer.lr", "-1"]),
        ("run net.yaml optimizer.lr=.nan", ["optimizer.lr"]),
        ("run net.yaml model.9=relu", ["model", "3"]),
        ("run net.yaml device=abacus", ["device", "abacus"]),
        ("run net.yaml device=cuda:99", ["cuda:99"]),
        ("eval nowhere", ["nowhere"]),
        ("fetch cifar", ["cifar10"]),
    ],
)
def test_bad_arguments_are_explained(trainer: Trainer, net: str, arguments: str, says: list[str]) -> None:
    trainer.refuses(*arguments.split(), says=says)
    assert not Path("runs").exists()


def test_overrides_and_flags_stand_anywhere(trainer: Trainer, net: str) -> None:
    result = trainer("run", "batch_size=9", "--out=run", net, "--json", "steps=2")
    assert (result.event("start")["batch_size"], result.event("start")["out"]) == (9, "run")
    assert result.event("done")["step"] == 2


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["optimizer=sgd"], {"type": "sgd", "lr": 0.001, "weight_decay": 0}),
        (["optimizer.type=sgd"], {"type": "sgd", "lr": 0.5, "weight_decay": 0.25}),
        (["optimizer={type: sgd, lr: 0.125}"], {"type": "sgd", "lr": 0.125, "weight_decay": 0}),
        (["optimizer=rmsprop", "optimizer.alpha=0.5"], {"type": "rmsprop", "lr": 0.01, "alpha": 0.5}),
        (["optimizer.betas=[0.5, 0.75]"], {"type": "adam", "betas": [0.5, 0.75]}),
        (["optimizer.lr=0.25", "optimizer.lr=0.75"], {"lr": 0.75}),
    ],
)
def test_an_override_replaces_a_map_or_one_key(
    trainer: Trainer, net: str, overrides: list[str], expected: dict[str, Any]
) -> None:
    write_file(net, Path(net).read_text() + "optimizer: {type: adam, lr: 0.5, weight_decay: 0.25}\n")
    trainer.run(net, "steps=1", "--out", "run", *overrides)
    stored = read_settings("run")["optimizer"]
    assert {key: stored[key] for key in expected} == expected


def test_an_override_reaches_into_a_list(trainer: Trainer, net: str) -> None:
    assert trainer.check(net, "model.0.dense=2")["parameters"] == 6 * 2 + 3 * 3


@pytest.mark.parametrize(
    ("written", "override", "steps"), [("epochs: 3", "steps=2", 2), ("steps: 2", "epochs=3", 21)]
)
def test_overriding_one_length_clears_the_other(
    trainer: Trainer, net: str, written: str, override: str, steps: int
) -> None:
    write_file(net, f"{Path(net).read_text()}{written}\n")
    assert trainer.run(net, override).event("done")["step"] == steps


@pytest.mark.parametrize("name", ["007", "1e3", "null", "a: b", "[x]", "try #2", "café"])
def test_a_key_for_text_takes_it_as_typed(trainer: Trainer, net: str, name: str) -> None:
    assert trainer.run(net, f"name={name}").event("start")["out"] == f"runs/{name}-1"
    assert trainer.run(f"runs/{name}-1/config.yaml").event("start")["out"] == f"runs/{name}-2"


@pytest.mark.parametrize("name", ["seed=1.yaml", "--json"])
def test_arguments_after_two_dashes_are_paths(trainer: Trainer, net: str, name: str) -> None:
    shutil.copy(net, name)
    assert trainer.check("--", name)["parameters"] == 75


def test_json_events_have_their_fields(trainer: Trainer, net: str) -> None:
    result = trainer.run(net, "report.every=5 steps", "device=cpu")
    start, progress, epoch, done = result.events()
    expected = {
        "event": "start",
        "device": "cpu",
        "threads": 1,
        "ranks": 1,
        "parameters": 75,
        "memory_bytes": trainer.check(net, "device=cpu")["memory_bytes"],
        "train_samples": 108,
        "val_samples": 12,
        "batch_size": 16,
        "micro_batch": 16,
        "out": "runs/net-1",
    }
    assert {key: start[key] for key in expected} == expected
    assert (progress["event"], progress["epoch"], progress["step"]) == ("progress", 1, 5)
    assert (epoch["event"], epoch["epoch"], epoch["step"]) == ("epoch", 1, 7)
    assert (done["event"], done["step"], done["reason"]) == ("done", 7, "completed")
    assert 0 < progress["seconds"] <= epoch["seconds"] <= done["seconds"]
    for event in (progress, epoch):
        assert event["lr"] == pytest.approx(1e-3)
        assert event["samples_per_s"] > 0
        assert 0 <= event["train_accuracy"] <= 1
        assert float(f"{event['train_loss']:.6g}") != event["train_loss"]
    assert 0 <= epoch["data_wait"] <= 1
    assert 0 <= epoch["val_accuracy"] <= 1
    assert result.stderr == ""


def test_check_shows_a_table_and_writes_nothing(trainer: Trainer, net: str) -> None:
    before = sorted(os.listdir())
    text = trainer("check", net).stdout
    assert re.search(r"^dense1 +8 +48 +80\b", text, re.M)
    assert re.search(r"^parameters +75$", text, re.M)
    assert sorted(os.listdir()) == before


def test_devices_lists_the_cpu(trainer: Trainer) -> None:
    assert "cpu" in trainer("devices", "--json").column("device", "device")
    assert re.search(r"^cpu: ", trainer("devices").stdout, re.M)


def test_threads_follow_the_setting_then_the_environment(trainer: Trainer, net: str) -> None:
    assert trainer.run(net, "device=cpu", "threads=3").event("start")["threads"] == 3
    assert trainer.run(net, "device=cpu", env={"OMP_NUM_THREADS": "1"}).event("start")["threads"] == 1


def test_auto_threads_honour_affinity(trainer: Trainer, net: str) -> None:
    del trainer.env["OMP_NUM_THREADS"]
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert trainer.run(net, "device=cpu").event("start")["threads"] == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_precision_that_the_cpu_lacks_falls_back_with_a_note(trainer: Trainer, net: str) -> None:
    plain, asked = trainer.run(net, "device=cpu"), trainer.run(net, "device=cpu", "precision=fp16")
    assert asked.event("epoch")["train_loss"] == plain.event("epoch")["train_loss"]
    assert re.search(r"note: .*fp16.*fp32", asked.stderr)


@pytest.mark.parametrize("command", ["check", "run"])
def test_results_that_cannot_be_written_are_a_failure(trainer: Trainer, net: str, command: str) -> None:
    with (
        open("/dev/full", "wb") as full,
        trainer.spawn(command, net, stdout=full, stderr=subprocess.PIPE) as process,
    ):
        assert b"standard output" in process.communicate()[1]
        assert process.returncode == 1


@pytest.mark.parametrize(
    ("command", "heeded", "unheeded"),
    [
        ("eval run", "batch_size=7 data.path=x.npy", "epochs=3 data.shuffle=false optimizer.lr=1"),
        ("predict run x.npy", "micro_batch=7 threads=1", "batch_size=7 data.val=0 seed=1"),
        ("export run m.onnx", "model.1=tanh", "threads=1"),
        ("devices", "device=cpu", "epochs=3"),
    ],
)
def test_an_override_that_changes_nothing_is_named(
    trainer: Trainer, net: str, command: str, heeded: str, unheeded: str
) -> None:
    trainer.run(net, "--out", "run")
    notes = trainer(*command.split(), *heeded.split(), *unheeded.split()).stderr.splitlines()
    assert [note.split("'")[1] for note in notes if "changes nothing" in note] == unheeded.split()
