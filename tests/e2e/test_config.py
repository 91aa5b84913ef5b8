"""Reading a config: encodings, YAML's features, includes, errors and limits."""

from pathlib import Path

import pytest

from support import (
    Trainer,
    assert_same_weights,
    clusters,
    read_settings,
    read_weights,
    write_arrays,
    write_config,
    write_file,
)

TEXT = """\
name: café
data: {type: npy, path: x.npy, labels: y.npy}
model:
  - dense: 8
  - relu
  - dense: $classes
optimizer:
  type: sgd
  lr: 0.25
batch_size: 16
"""


@pytest.fixture(autouse=True)
def arrays() -> None:
    write_arrays(*clusters())


SPELLINGS = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + TEXT).encode("utf-16-be"),
    "utf-16-without-bom": TEXT.encode("utf-16-le"),
    "windows-1252": ("# 5 € a run\n" + TEXT).encode("cp1252"),
    "no-last-newline": TEXT.rstrip().encode(),
    "document-marks": f"---\n{TEXT}...\n".encode(),
    "capitals": TEXT.replace("relu", "ReLU").replace("sgd", "SGD").replace("dense", "Dense").encode(),
    "exponent": TEXT.replace("0.25", "25e-2").encode(),
    "quoted-numbers": TEXT.replace("0.25", '"0.25"').replace("16", "'16'").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_a_config_train_alike(trainer: Trainer, spelling: str) -> None:
    trainer.run(write_file("plain.yaml", TEXT), "--out", "plain")
    result = trainer.run(write_file("other.yaml", SPELLINGS[spelling]))
    assert result.event("start")["out"] == "runs/café-1"
    assert_same_weights(read_weights("runs/café-1"), read_weights("plain"))


def test_aliases_and_merges_expand(trainer: Trainer) -> None:
    layers = """\
  - dense: &wide {units: 8, bias: false}
  - &activation relu
  - dense: *wide
  - *activation
  - dense: {<<: *wide, units: 4}
"""
    check = trainer.check(write_file("net.yaml", TEXT.replace("  - dense: 8\n  - relu\n", layers)))
    assert [layer["parameters"] for layer in check["layers"]] == [40, 0, 64, 0, 32, 15]


def test_paths_in_a_config_are_relative_to_it(trainer: Trainer) -> None:
    config = write_file("my project/net.yaml", TEXT)
    write_arrays(*clusters(50), prefix="my project/")
    assert trainer.check(config)["train_samples"] == 45
    assert trainer.check(config, "data.path=x.npy", "data.labels=y.npy")["train_samples"] == 108


def test_a_tilde_is_the_home_folder(trainer: Trainer) -> None:
    config = write_file("elsewhere/net.yaml", TEXT.replace("x.npy", "~/x.npy").replace("y.npy", "~/y.npy"))
    assert trainer.check(config, env={"HOME": str(Path.cwd())})["train_samples"] == 108


def test_later_includes_and_own_keys_win(trainer: Trainer) -> None:
    write_file("bases/first.yaml", TEXT + "seed: 1\nepochs: 9\n")
    write_arrays(*clusters(50), prefix="bases/")
    write_config("bases/second.yaml", seed=2, batch_size=5)
    config = write_config(
        include=["bases/first.yaml", "bases/second.yaml"], batch_size=6, steps=1, optimizer="adam"
    )
    trainer.run(config, "--out", "run")
    stored = read_settings("run")
    assert (stored["seed"], stored["batch_size"], stored["steps"]) == (2, 6, 1)
    assert (stored["optimizer"]["type"], stored["optimizer"]["lr"]) == ("adam", 0.001)
    assert stored["data"]["path"] == str(Path("bases/x.npy").resolve())
    assert "include" not in stored


def test_blocks_and_vars_merge_with_an_include(trainer: Trainer) -> None:
    write_config(
        "base.yaml",
        data={"type": "npy", "path": "x.npy", "labels": "y.npy"},
        vars={"first": 2, "second": 4},
        blocks={"body": {"layers": [{"dense": "$first"}]}, "neck": {"layers": ["relu"]}},
        model=["body", "neck", {"dense": "$classes"}],
    )
    config = write_config(
        include="base.yaml", vars={"first": 6}, blocks={"neck": {"layers": [{"dense": "$second"}]}}
    )
    assert [layer["shape"] for layer in trainer.check(config)["layers"]] == [[6], [4], [3]]


def test_a_key_with_a_dot_changes_one_option_of_an_include(trainer: Trainer) -> None:
    write_file("base.yaml", TEXT)
    trainer.run(write_file("net.yaml", "include: base.yaml\noptimizer.momentum: 0.5"), "--out", "run")
    assert read_settings("run")["optimizer"].items() >= {"type": "sgd", "lr": 0.25, "momentum": 0.5}.items()
    for line, says in [
        ("optimizer.momentun: 0.5", "momentum"),
        ("schedule.warmup: 5%", "schedule is missing"),
        ("batch_size.most: 4", "write the whole"),
    ]:
        write_file("net.yaml", f"include: base.yaml\n{line}")
        trainer.refuses("check", "net.yaml", says=["net.yaml:2", says])


def test_an_error_in_an_include_names_that_file(trainer: Trainer) -> None:
    write_file("base.yaml", TEXT + "epoch: 3\n")
    trainer.refuses("check", write_config(include="base.yaml"), says=["base.yaml:11", "epochs"])


def test_includes_must_exist_and_end(trainer: Trainer) -> None:
    trainer.refuses("check", write_config(include="gone.yaml"), says=["net.yaml:1", "gone.yaml"])
    write_config("other.yaml", include="net.yaml")
    trainer.refuses("check", write_config(include="other.yaml"), says=["itself"])


def test_a_stored_config_repeats_the_run_from_anywhere(
    trainer: Trainer, monkeypatch: pytest.MonkeyPatch
) -> None:
    trainer.run(write_file("net.yaml", TEXT), "seed=5", "schedule=one_cycle", "epochs=2", "--out", "first")
    monkeypatch.chdir("first")
    trainer.run("config.yaml", "--out", "second")
    assert_same_weights(read_weights("second"), read_weights("."))
    assert read_settings("second") == read_settings(".")


@pytest.mark.parametrize(
    ("right", "wrong", "says"),
    [
        ("batch_size", "batchsize", ["net.yaml:10", "batchsize", "batch_size"]),
        ("batch_size", "Batch_Size", ["net.yaml:10", "batch_size"]),
        ("lr: 0.25", "lr: 0.25\n  momentun: 0.9", ["net.yaml:10", "momentun", "momentum"]),
        ("lr: 0.25", "lr: 0.25\n  lr: 0.5", ["net.yaml:10", "lr", "line 9"]),
        ("lr: 0.25", "lr: fast", ["net.yaml:9", "optimizer.lr", "fast", "number"]),
        ("lr: 0.25", "lr: 0,25", ["net.yaml:9", "optimizer.lr", "0,25"]),
        ("lr: 0.25", "betas: [0.9, 0.99]", ["net.yaml:9", "betas", "sgd"]),
        ("lr: 0.25", "nesterov: true", ["net.yaml:", "nesterov", "momentum"]),
        ("type: sgd", "type: adma", ["net.yaml:8", "optimizer.type", "adma", "adam"]),
        ("type: npy", "type: numpy", ["net.yaml:2", "data.type", "npy"]),
        (", labels: y.npy", "", ["net.yaml:2", "labels"]),
        ("16", "16.5", ["net.yaml:10", "batch_size", "16.5"]),
        ("16", "[16]", ["net.yaml:10", "batch_size", "list"]),
        ("16", "99999999999999999999", ["net.yaml:10", "batch_size"]),
        ("16", "16\nepochs: 2\nsteps: 3", ["net.yaml:1", "epochs", "steps"]),
        ("16", "16\nreport: {every: 10}", ["net.yaml:11", "report.every", "10s", "10 steps"]),
        ("16", "16\nreport: {every: 0s}", ["net.yaml:11", "report.every"]),
        ("16", "16\nschedule: {type: cosine, warmup: 5s}", ["net.yaml:11", "schedule.warmup"]),
        ("16", "16\nmonitor: val_rmse", ["net.yaml:11", "monitor", "val_accuracy"]),
        ("16", "*size", ["net.yaml:10", "size"]),
        (
            "0.25",
            "0.25\n  momentum: 0.9\nschedule: {type: one_cycle, momentum: [0.9, 0.8]}",
            ["momentum", "one_cycle"],
        ),
        ("  lr", "\tlr", ["net.yaml:9", "tab"]),
        ("y.npy}", "y.npy", ["net.yaml:", "line 2"]),
        ("- relu", "- rleu", ["net.yaml:5", "rleu", "relu"]),
        ("dense: 8", "dense:8", ["net.yaml:4", "space"]),
        ("dense: 8", "dense: {unit: 8}", ["net.yaml:4", "unit", "units"]),
        ("dense: 8", "dense: 8\n    bias: false", ["net.yaml:4", "dense", "bias"]),
        ("dense: 8", "dense", ["net.yaml:4", "units"]),
        ("café", "../up", ["net.yaml:1", "name"]),
        ("café", "[a]", ["net.yaml:1", "expected text"]),
        ("café", '"a\\0b"', ["net.yaml:1", "NUL"]),
        ("16", "16\x01", ["net.yaml:10", "not a text file"]),
        ("16", "16\n```", ["net.yaml:11", "remove the ```"]),
        ("  lr", "\xa0\xa0lr:\xa00.1\n  lr", ["no-break spaces"]),
        ("16", "16\n[a]: 1", ["net.yaml:11", "a key must be a word"]),
        ("lr: 0.25", "<<: 1", ["net.yaml:9", "merges maps"]),
        ("lr: 0.25", "<<: {lr: 1}\n  <<: {lr: 2}", ["net.yaml:10", "<<: [*a, *b]"]),
        ("lr: 0.25", "nesterov: maybe", ["net.yaml:9", "true or false"]),
        ("16", "16\ninclude: {a: b}", ["net.yaml:11", "a list of paths"]),
        ("16", "16\nschedule: {type: cosine, min_lr: 1}", ["net.yaml:11", "above optimizer.lr"]),
        ("16", "16\nvars: [1]", ["net.yaml:11", "{width: 64}"]),
        ("16", "16\nvars: {classes: 2}", ["net.yaml:11", "comes from the data"]),
        ("16", "16\nblocks: [a]", ["net.yaml:11", "names to blocks"]),
        ("16", "16\nblocks: {a: {layers: [], defaults: 1}}", ["net.yaml:11", "expected a map"]),
        ("- relu", "- relu: 2", ["net.yaml:5", "options by name"]),
        ("- relu", "- {}", ["net.yaml:5", "expected a layer"]),
        ("type: npy, ", "", ["net.yaml:2", "'type' is missing"]),
        ("y.npy", "y.npy, normalize: {mean: [0, 1], std: 1}", ["net.yaml:2", "2 values and std 1"]),
        ("y.npy", "y.npy, normalize: imagnet", ["net.yaml:2", "'imagenet'", "{mean, std}"]),
    ],
)
def test_an_error_names_its_line_key_and_fix(
    trainer: Trainer, right: str, wrong: str, says: list[str]
) -> None:
    assert right in TEXT
    trainer.refuses("run", write_file("net.yaml", TEXT.replace(right, wrong)), says=says)
    assert not Path("runs").exists()


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "- relu\n", "words\n", "seed: 1\n"])
def test_a_file_that_is_no_config_says_what_one_holds(trainer: Trainer, content: str) -> None:
    trainer.refuses("check", write_file("net.yaml", content), says=["net.yaml", "data"])


def test_an_array_given_as_the_config_is_refused(trainer: Trainer) -> None:
    trainer.refuses("check", "x.npy", says=["x.npy", "text"])


def test_of_several_merged_maps_the_first_wins(trainer: Trainer) -> None:
    text = TEXT.replace("lr: 0.25", "<<: [{lr: 0.5}, {lr: 1, momentum: 0.75, type: adam}]")
    trainer.run(write_file("net.yaml", text), "--out", "out")
    optimizer = read_settings("out")["optimizer"]
    assert (optimizer["type"], optimizer["lr"], optimizer["momentum"]) == ("sgd", 0.5, 0.75)
