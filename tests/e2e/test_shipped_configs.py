"""The configs that come with the program, used by name."""

import math
import shutil
from pathlib import Path

import pytest

import families
from detectors import write_rectangles
from photos import encoded, noise, write_classes
from sequences import prose, sentences
from support import (
    ROOT,
    Event,
    Trainer,
    assert_same_weights,
    fake_pets,
    fake_set,
    read_weights,
    write_config,
    write_file,
)

pytestmark = pytest.mark.many_runs

SHIPPED = {
    "cifar10_vgg16": ("cifar10", 33_646_666),
    "cifar10_94": ("cifar10", 1_971_616),
    "cifar10_fast": ("cifar10", 1_159_712),
    "cifar10_resnet18": ("cifar10", 11_173_962),
    "fashion_mnist_cnn": ("fashion_mnist", 1_619_594),
    "mnist_mlp": ("mnist", 25_450),
    "quickstart": ("fashion_mnist", 458_730),
}

# timm's counts, with 37 classes
PRETRAINED = {
    "pets_resnet18": 11_195_493,
    "pets_resnet34": 21_303_653,
    "pets_resnet50": 23_583_845,
    "pets_resnet101": 42_575_973,
    "pets_mobilenet_v3": 4_249_429,
    "pets_efficientnet_b0": 4_054_945,
    "pets_xception": 20_882_765,
    "pets_convnext": 27_848_581,
}

# The paper's counts, in millions
DETECTORS = {f"efficientdet_d{i}": size for i, size in enumerate([3.9, 6.6, 8.1, 12, 20.7, 33.7, 51.9, 51.9])}

SMALL = ["vars.size=8", "vars.units=12"]
FOR_OWN_DATA = {
    "tabular": ["data.path=numbers.csv", "data.target=label"],
    "tabular_mlp": ["data.path=numbers.csv", "data.target=label"],
    "series_lstm": ["data.path=numbers.csv", "data.target=level", "data.val={last: 0.5}"],
    "images_cnn": ["data.path=photos", "data.size=32"],
    "pets_unet": ["data.path=photos/red", "data.masks=masks", "data.val=0.25"],
    "detect_resnet18": [
        "data.size=64",
        "data.val=0.25",
        "data.boxes=boxes",
        "data.path=photos",
        "weights=none",
    ],
    "shakespeare_gpt": ["data.path=corpus.txt"],
    "ptb_awd_lstm": ["data.path=corpus.txt", *SMALL],
    "ptb_transformer_xl": ["data.path=corpus.txt", "vars.width=8", "vars.inner=12"],
    "sst2_lstm": ["data.path=texts.csv"],
    "sst2_ulmfit": ["data.path=texts.csv", "weights=none", *SMALL],
}
BY_FAMILY = {"sst2_distilbert": "distilbert", "shakespeare_distilgpt2": "gpt2", "pets_vit": "vit"}


@pytest.mark.parametrize("name", BY_FAMILY)
def test_a_config_for_a_transformer_takes_another_of_its_family(trainer: Trainer, name: str) -> None:
    data = families.data_for(BY_FAMILY[name]) | ({"label": "none"} if "pets" in name else {})
    overrides = [f"data.{key}={value}" for key, value in data.items()]
    trainer.run(name, *overrides, f"weights={families.save(BY_FAMILY[name])}", "steps=3", "--out", "out")
    assert math.isfinite(trainer.eval("out")["loss"])


def test_every_shipped_config_is_tested_here() -> None:
    assert {path.stem for path in (ROOT / "configs").glob("*.yaml")} == {
        *SHIPPED,
        *PRETRAINED,
        *DETECTORS,
        *FOR_OWN_DATA,
        *BY_FAMILY,
    }


def assert_own_convolutions(check: Event) -> None:
    """The library's are a last resort, and slower."""
    assert not [
        layer for layer in check["layers"] if layer["type"] == "conv" and "oneDNN" in layer["algorithm"]
    ]


@pytest.mark.parametrize("name", SHIPPED)
def test_check_counts_parameters_without_the_data(trainer: Trainer, data_home: Path, name: str) -> None:
    check = trainer.check(name, "device=cpu")
    assert check["parameters"] == SHIPPED[name][1] == sum(layer["parameters"] for layer in check["layers"])
    assert check["train_samples"] + check["val_samples"] == (50_000 if "cifar" in name else 60_000)
    assert not (data_home / SHIPPED[name][0]).exists()
    assert all(layer["algorithm"] for layer in check["layers"] if layer["flops"])
    assert_own_convolutions(check)


def by_size(parameters: dict[str, int], most: int) -> list:
    """The larger models run no code that the smaller ones do not."""
    marks = [pytest.mark.release, pytest.mark.optimized(reason="it is large")]
    return [pytest.param(name, marks=marks if count > most else []) for name, count in parameters.items()]


@pytest.mark.parametrize("name", by_size({name: count for name, (_, count) in SHIPPED.items()}, 10_000_000))
def test_a_shipped_config_trains_and_is_scored(trainer: Trainer, data_home: Path, name: str) -> None:
    kind = SHIPPED[name][0]
    fake_set(kind, train=10, test=3).write(data_home / kind)
    slowly = ["optimizer.lr=1e-4", *["optimizer.rest.lr=1e-4"] * (name == "cifar10_94")]
    result = trainer.run(name, "batch_size=4", "steps=2", "data.val=0", *slowly, "threads=2")
    assert result.event("done")["out"] == f"runs/{name}-1"
    assert result.event("epoch")["train_loss"] == pytest.approx(math.log(10), abs=1.5)
    assert trainer.eval(f"runs/{name}-1")["samples"] == 3
    shutil.rmtree("runs")


@pytest.mark.parametrize("name", PRETRAINED)
def test_check_plans_fine_tuning_without_data_or_weights(
    trainer: Trainer, data_home: Path, name: str
) -> None:
    check = trainer.check(name, "device=cpu")
    assert check["parameters"] == PRETRAINED[name]
    assert check["train_samples"] + check["val_samples"] == 7390
    assert not data_home.exists()
    assert_own_convolutions(check)


@pytest.mark.parametrize("name", by_size(PRETRAINED, PRETRAINED["pets_resnet18"]))
def test_a_pets_config_reads_the_official_folder(trainer: Trainer, data_home: Path, name: str) -> None:
    for path, content in fake_pets().items():
        write_file(data_home / "pets" / path, content)
    result = trainer.run(name, "weights=none", "data.size=32", "data.val=0", "freeze.epochs=1", "epochs=2")
    assert result.event("start")["train_samples"] == 6
    assert "great_pyrenees_4.jpg" in result.stderr
    assert result.column("epoch", "train_loss")[0] == pytest.approx(math.log(2), abs=0.5)
    shutil.rmtree("runs")


@pytest.mark.parametrize("name", DETECTORS)
def test_check_plans_a_detector_for_coco_on_a_16_gb_card(
    trainer: Trainer, data_home: Path, name: str
) -> None:
    check = trainer.check(name, "device=cpu", "batch_size=1", "memory_limit=15GB")
    assert check["parameters"] / 1e6 == pytest.approx(DETECTORS[name], rel=0.01)
    assert check["memory_bytes"] <= 15 << 30
    assert not data_home.exists()


def test_efficientdet_keeps_its_bits_through_a_resume_and_recomputation(trainer: Trainer) -> None:
    for number in range(5):
        write_file(f"photos/{number}.png", encoded(noise(20 + number, 30)))
        write_file(f"photos/{number}.txt", f"{number % 2} 0.5 0.4 0.{number + 3} 0.6")
    job = ["efficientdet_d0", "data.path=photos", "data.boxes=photos", "data.size=128", "data.val=0.2"]
    job += ["weights=none", "vars.channels=8", "vars.cells=2", "vars.tower=1", "threads=1"]
    job += [f"vars.widths={[4] * 8}", f"vars.depths={[1] * 7}", "batch_size=4", "micro_batch=2", "steps=2"]
    trainer.run(*job, "--out", "whole")
    trainer.run(*job, "recompute=all", "--out", "parts", "--stop-after", "1steps")
    trainer.run(*job, "--out", "parts", "--resume")
    assert_same_weights(read_weights("parts"), read_weights("whole"))


@pytest.mark.parametrize("name", FOR_OWN_DATA)
def test_a_config_for_own_data_is_checked_trained_and_scored(trainer: Trainer, name: str) -> None:
    write_file("numbers.csv", "level,label\n" + "".join(f"{n % 7}.5,{n % 2}\n" for n in range(100)))
    write_file(
        "texts.csv", "sentence,sentiment\n" + "".join(f"{s},{n % 2}\n" for n, s in enumerate(sentences(20)))
    )
    write_file("corpus.txt", prose(60))
    write_rectangles() if "detect" in name else write_classes("photos", each=6)
    for number in range(6):
        write_file(f"masks/{number}.png", encoded(noise(12 + number, 10)[..., 0] % 3))
    job = (name, *FOR_OWN_DATA[name], "batch_size=3", "steps=3")
    check, run = trainer.check(*job, "--data"), trainer.run(*job, "--out", "out")
    assert (check["parameters"], 3) == (run.event("start")["parameters"], run.event("done")["step"])
    best = min(event["val_loss"] for event in run.events("epoch", "validation"))
    assert trainer.eval("out")["loss"] == pytest.approx(best, rel=1e-4)


def test_a_file_in_the_working_directory_wins(trainer: Trainer, net: str) -> None:
    Path(net).rename("mnist_mlp.yaml")
    assert trainer.check("mnist_mlp.yaml")["parameters"] == 75
    assert trainer.check("mnist_mlp")["parameters"] == 25_450


def test_a_config_can_start_from_a_shipped_one(trainer: Trainer) -> None:
    check = trainer.check(write_config(include="mnist_mlp", batch_size=7))
    assert (check["parameters"], check["batch_size"]) == (25_450, 7)
