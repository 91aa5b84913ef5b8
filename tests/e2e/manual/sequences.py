"""Data for the pages on writing models, on text and series, and on large models, GPUs and ranks."""

import shutil
from pathlib import Path

import numpy as np

import families
from manual.shell import Setup, prepares
from manual.tables import passengers, publish, write_files_of
from sequences import prose, sentences
from support import clusters, write_file
from tables import as_text

TINY_LSTM = "vars.size=8 vars.units=8"


def write_reviews(*paths: str) -> None:
    for seed, path in enumerate(paths):
        rows = ([text, ("negative", "positive")[n % 2]] for n, text in enumerate(sentences(60, seed)))
        write_file(path, as_text([["sentence", "sentiment"], *rows]))


@prepares("docs/models.md", "docs/ranks.md")
def small_network(setup: Setup) -> None:
    publish(setup, "fashion_mnist", 300)
    write_files_of("docs/models.md")


@prepares("docs/outputs.md")
def several_fields(setup: Setup) -> None:
    write_file("titanic.csv", as_text(passengers()))
    for name, array in zip(("left", "same"), clusters(), strict=True):
        np.save(name, array)
    shutil.copy("left.npy", "right.npy")
    comments = ['"Thank you, I love it!","gratitude,love"', "Go away,anger"] * 20
    write_file("comments.csv", "\n".join(["text,emotions", *comments, ""]))
    setup.overrides = {"run emotions*": "steps=30 validate_every=100%"}


@prepares("docs/language-models.md")
def corpora(setup: Setup) -> None:
    write_file("shakespeare.txt", "ROMEO:\nTo be, or not to be\n" * 80)
    write_file("corpus.txt", prose(300))
    tiny = "vars.width=16 vars.inner=16 vars.depth=1"
    # It learns enough of its one line to end the prompt's line, and to finish the word "be".
    setup.overrides = {"run *gpt*": f"{tiny} steps=200 optimizer.lr=0.03", "run *": f"{tiny} steps=2"}


@prepares("docs/text-classification.md")
def reviews(setup: Setup) -> None:
    write_reviews("train.csv", "dev.csv", "test.csv")
    write_file("corpus.txt", prose(300))
    setup.overrides = {"run *awd_lstm*": f"{TINY_LSTM} steps=2", "run *ulmfit*": f"{TINY_LSTM} epochs=2"}
    setup.varying = ["positive|negative"]


@prepares("docs/forecasting.md")
def hourly_readings(setup: Setup) -> None:
    header = "No,year,month,day,hour,pm2.5,DEWP,TEMP,PRES,cbwd,Iws,Is,Ir"
    rows = (
        f"{n + 1},2010,1,{n // 24 + 1},{n % 24},{50 + n % 13 * 7.5},{n % 5},{n % 11},{1000 + n % 7},"
        f"{('NW', 'SE')[n // 9 % 2]},{n % 3},{n % 2},{n % 4}"
        for n in range(600)
    )
    write_file("pollution.csv", "\n".join([header, *rows, ""]))
    setup.overrides = {"run *": "vars.units=4 steps=4"}


@prepares("docs/transformers.md")
def cached_distilbert(setup: Setup) -> None:
    """Puts a tiny model into the hub's cache, under the real model's name."""
    write_reviews("train.csv")
    commit, cached = "c0" * 20, Path("hub/models--distilbert--distilbert-base-uncased")
    write_file(cached / "refs/main", commit)
    for absent in ("tokenizer", "added_tokens", "special_tokens_map", "preprocessor_config"):
        write_file(cached / ".no_exist" / commit / f"{absent}.json", "")
    shutil.move(families.save("distilbert"), cached / "snapshots" / commit)
    setup.trainer.env.update(HF_HUB_CACHE=str(Path("hub").resolve()), HF_HUB_OFFLINE="1")
    setup.overrides = {"run *": f"data.context={families.POSITIONS}"}
    setup.varying = ["positive|negative"]


@prepares("docs/large-models.md")
def cifar(setup: Setup) -> None:
    publish(setup, "cifar10", 600)


@prepares("docs/gpu.md")
def no_gpu(setup: Setup) -> None:
    """The tests hide any GPU, but the reason that trainer gives depends on the machine."""
    setup.varying = [r"(?<=cpu: ).*(?=, oneDNN)", r"(?<=no GPU: ).*"]
