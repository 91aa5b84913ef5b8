"""Data for the pages on photos, masks, boxes, arrays and live training."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

from box_files import SCENES, Box, coco_of, write_coco, write_photos, write_voc
from manual.shell import Setup, prepares
from photos import encoded, noise
from support import ROOT, clusters, fake_set, read_weights, write_file, write_safetensors

BREEDS = ("Abyssinian", "Bengal", "american_bulldog")
NEW_PETS = ("Abyssinian_121", "american_bulldog_120")
TINY = "data.size=32 epochs=1 validate_every=100%"


def write_photo(path: str, seed: int = 0) -> None:
    write_file(path, encoded(noise(40, 32, seed), "JPEG"))


def cache_resnet18(setup: Setup) -> None:
    """Puts random weights in the hub's cache, under the name of the published ones."""
    data = "data={type: images, path: photos, size: 32, label: '(.)', val: 0}"
    setup.trainer.run("pets_resnet18", data, "weights=none", "freeze=null", "steps=0", "--out", "random")
    commit, model = "0" * 40, Path("hub/models--timm--resnet18.a1_in1k")
    write_file(model / "refs/main", commit)
    statistics = {"pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    snapshot = write_file(model / "snapshots" / commit / "config.json", json.dumps(statistics)).parent
    write_safetensors(snapshot / "model.safetensors", read_weights("random"))
    setup.trainer.env["HF_HUB_CACHE"] = str(Path("hub").resolve())


def use_this_python(setup: Setup) -> None:
    """The first python3 on the path may lack NumPy."""
    setup.trainer.env["PATH"] = f"{Path(sys.executable).parent}:{setup.trainer.env['PATH']}"


@prepares("docs/photos.md", "docs/augmentation.md", "docs/segmentation.md")
def pets(setup: Setup) -> None:
    rows = ["image,breed"]
    for breed in BREEDS:
        for number in range(1, 8):
            stem, seed = f"{breed}_{number}", len(rows)
            write_photo(f"photos/{breed}/{stem}.jpg", seed)
            write_file(f"masks/{breed}/{stem}.png", encoded(noise(5, 4, seed)[..., 0] % 3 + 1))
            rows.append(f"{stem}.jpg,{breed}")
    write_file("train.csv", "\n".join(rows) + "\n")
    for stem in NEW_PETS:
        write_photo(f"new-photos/{stem}.jpg")
    setup.overrides = {"run *": TINY}
    setup.varying = [rf"(?<=\.jpg,)({'|'.join(BREEDS)})"]


@prepares("docs/fine-tuning.md")
def pets_and_weights(setup: Setup) -> None:
    pets(setup)
    cache_resnet18(setup)
    setup.overrides = {"run breeds.yaml": TINY, "run *": f"{TINY} epochs=3"}  # two of them are frozen


@prepares("docs/detection.md")
def blood_cells(setup: Setup) -> None:
    cells = [Box("Platelets", 4, 2, 20, 14), Box("RBC", 22, 4, 40, 28), Box("WBC", 42, 10, 60, 30)]
    scenes = dict.fromkeys("abcdefgh", cells)
    write_photos("photos", dict.fromkeys(scenes, SCENES["d"]))
    write_voc("annotations", scenes)
    write_photos("more", SCENES)
    write_coco(coco_of(), "more.json")
    write_photo("new-photos/BloodImage_00007.jpg")
    cache_resnet18(setup)
    short = "data.size=64 epochs=1 validate_every=100%"
    # A detector that has hardly trained gives every box a low score.
    setup.overrides = {"run *more*": f"{short} data.val=0", "run *": short, "predict *": "--min-score 0"}
    setup.varying = [r"(?<=\.jpg,)(Platelets|RBC|WBC)"]


@prepares("docs/arrays.md")
def arrays(setup: Setup) -> None:
    x, classes = clusters()
    y = np.array(["Iris-setosa", "Iris-versicolor", "Iris-virginica"])[classes]
    for name, array in {"x": x, "y": y, "new": x[:2]}.items():
        np.save(name, array)
    np.savez("flowers.npz", x=x, y=y)
    fake_set("cifar10", train=100).write(Path(setup.trainer.env["TRAINER_DATA"], "cifar10"))
    setup.overrides = {"run cifar10_fast *": "vars.width=64 data.limit=40 epochs=1"}
    setup.varying = [r"Iris-\w+"]


@prepares("docs/live.md")
def live(setup: Setup) -> None:
    use_this_python(setup)


@prepares("docs/self-play.md")
def self_play(setup: Setup) -> None:
    """The page's command starts the real example with few games, shallow searches and little time."""
    use_this_python(setup)
    shutil.copytree(ROOT / "scripts/examples", "examples")
    write_file(
        "scripts/examples/connect_four.py",
        "import sys\n"
        "sys.path.insert(0, 'examples')\n"
        "sys.argv += ['--minutes', '0.005', '--trainer', 'trainer']\n"
        "import connect_four\n"
        "connect_four.GAMES, connect_four.SIMULATIONS = 4, 2\n"
        "connect_four.main()\n",
    )
