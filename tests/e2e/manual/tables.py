"""Data for the README, and for the pages on tables, judging, predicting, long runs and sweeps."""

from pathlib import Path

import numpy as np

from manual.pages import File, steps
from manual.shell import Setup, prepares
from support import ROOT, fake_set, write_file
from tables import Table, as_text, columns

SHORT = "steps=10 ema=off early_stop=null validate_every=100%"


def write_files_of(page: str) -> None:
    for step in steps(page):
        if isinstance(step, File):
            write_file(step.name, step.content)


def publish(setup: Setup, kind: str, samples: int) -> None:
    fake_set(kind, train=samples).write(Path(setup.trainer.env["TRAINER_DATA"], kind))


def passengers(count: int = 200) -> Table:
    """With the Titanic list's columns. Women survive, apart from one passenger in seven."""
    header = "PassengerId,Survived,Pclass,Name,Sex,Age,SibSp,Parch,Ticket,Fare,Cabin,Embarked"
    rows = (
        f"{n + 1},{(n + (n % 7 == 0)) % 2},{n % 3 + 1},Passenger {n},{('male', 'female')[n % 2]},"
        f"{n % 61 if n % 5 else ''},{n % 4},{n // 3 % 3},T{n},{7.25 + n % 37},,{'SCQ'[n // 2 % 3]}"
        for n in range(count)
    )
    return [line.split(",") for line in (header, *rows)]


@prepares("README.md")
def published_sets(setup: Setup) -> None:
    Path("configs").symlink_to(ROOT / "configs")
    publish(setup, "cifar10", 200)
    publish(setup, "mnist", 100)
    setup.overrides = {"run *vgg16*": "epochs=1 'report.every=1 step'"}


@prepares("docs/tables.md")
def titanic(setup: Setup) -> None:
    write_file("train.csv", as_text(passengers()))
    write_file("test.csv", as_text(columns(passengers(10), 0, *range(2, 12))))
    wine = np.random.default_rng(0).normal(size=(100, 3)).round(2).astype(str)
    write_file("wine.csv", as_text([["alcohol", "pH", "quality"], *wine.tolist()]))
    write_file("iris.csv", as_text([["petal", "species"], *([f"{n}.5", "abc"[n % 3]] for n in range(60))]))
    setup.overrides = {"run *": SHORT}


@prepares("docs/judging.md", "docs/predicting.md")
def trained_titanic(setup: Setup) -> None:
    titanic(setup)
    write_files_of("docs/tables.md")
    setup.trainer.run("titanic.yaml", *SHORT.split(), "--out", "titanic")


@prepares("docs/long-runs.md", "docs/sweeps.md")
def fashion(setup: Setup) -> None:
    publish(setup, "fashion_mnist", 300)
    write_files_of("docs/long-runs.md")
    # The labels are random, so any setting may win, and by a small lead.
    setup.varying = [r"it is the [^,]*", r"\d seeds.*", r"\b(fast|slow)(?= has the best)"]
