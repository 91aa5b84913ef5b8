"""report.html, as a parser sees it."""

import re
import signal
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support import Trainer, read_metrics, write_file

VOID_ELEMENTS = {"meta", "br"}


class Report(HTMLParser):
    """Checks that elements nest, and that none could run or fetch anything."""

    def __init__(self, run: str) -> None:
        super().__init__()
        self.open: list[str] = []
        self.texts: dict[str, list[str]] = {}
        self.lines: dict[str, list[str]] = {}  # each chart's paths, by title
        self.reloads = False
        self.feed(Path(run, "report.html").read_text())
        assert not self.open
        assert not re.search(r"url\(|@import", self.texts["style"][0])

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        assert tag not in ("script", "link", "img", "iframe")
        assert not any(name in ("src", "href") or name.startswith("on") for name in values)
        self.reloads |= values.get("http-equiv") == "refresh"
        if values.get("class") == "line":
            self.lines.setdefault(self.texts["h2"][-1], []).append(values["d"])
        if tag not in VOID_ELEMENTS:
            self.open.append(tag)

    def handle_endtag(self, tag: str) -> None:
        assert self.open.pop() == tag

    def handle_data(self, data: str) -> None:
        if self.open:
            self.texts.setdefault(self.open[-1], []).append(data)

    @property
    def status(self) -> str:
        return self.texts["span"][0]

    def points(self, chart: str) -> list[int]:
        return [len(re.findall("[ML]", line)) for line in self.lines[chart]]


@pytest.mark.parametrize(("loss", "score"), [("cross_entropy", "Accuracy"), ("mse", "RMSE")])
def test_the_page_shows_the_run(trainer: Trainer, net: str, loss: str, score: str) -> None:
    last = trainer.run(net, "epochs=3", "report.every=2 steps", f"loss={loss}", "--out", "run").events(
        "epoch"
    )[-1]
    report = Report("run")
    assert (report.status, report.reloads) == ("completed", False)
    assert report.points("Loss") == report.points(score) == [10, 3, 3]
    assert report.points("Learning rate") == [12]
    assert report.points("Samples a second") == [10, 3]
    figure = f"{last['val_rmse']:#.4g}" if loss == "mse" else f"{last['val_accuracy']:.2%}"
    assert figure in report.texts["b"]
    assert Path("run/config.yaml").read_text().endswith(report.texts["pre"][0])


def test_names_stay_text(trainer: Trainer, net: str) -> None:
    name = "<script>&amp;\"é'<!-- completed at step 7 -->"
    trainer.run(net, f"name={name}", "--out", "run")
    report = Report("run")
    assert report.texts["h1"] == report.texts["title"] == [f"run ({name})"]


def test_after_a_kill_and_a_pause_the_curves_are_whole(trainer: Trainer, net: str) -> None:
    arguments = (net, "epochs=10", "checkpoint.every=4 steps", "report.every=1 step")
    trainer.run(*arguments, "--out", "whole")
    with trainer.live_run(*arguments, "--out", "parts") as live:
        live.reach(10)
        report = Report("parts")
        assert (report.status, report.reloads) == ("running", True)
        live.finish(signal.SIGKILL)
    trainer.run(*arguments, "--out", "parts", "--resume", "--stop-after", "60 steps")
    assert (Report("parts").status, Report("parts").reloads) == ("paused", False)
    trainer.run(*arguments, "--out", "parts", "--resume")
    for chart in ("Loss", "Accuracy", "Learning rate"):
        assert Report("parts").lines[chart] == Report("whole").lines[chart]


def test_a_lost_page_comes_back_from_the_table(trainer: Trainer, net: str) -> None:
    arguments = (net, "epochs=3", "--out", "run", "--resume")
    trainer.run(*arguments)
    before = Report("run")
    write_file("run/report.html", "")
    trainer.run(*arguments)
    assert Report("run").lines["Loss"] == before.lines["Loss"]
    assert Report("run").texts["b"][0] == before.texts["b"][0]


def test_long_curves_are_thinned(trainer: Trainer, net: str) -> None:
    trainer.run(net, "steps=1000", "report.every=1 step", "--out", "run")
    assert Report("run").points("Loss")[0] == 250


def test_a_run_that_diverges_says_so(trainer: Trainer, net: str) -> None:
    trainer.run(net, "loss=mse", "optimizer={type: sgd, lr: 1e6}", "epochs=5", "--out", "run", status=1)
    assert (Report("run").status, Report("run").reloads) == ("diverged", False)


def test_a_page_that_cannot_be_written_does_not_stop_the_run(trainer: Trainer, net: str) -> None:
    Path("run/report.html").mkdir(parents=True)
    result = trainer.run(net, "--out", "run")
    assert result.stderr.count("report.html") == 1
    assert read_metrics("run")[-1]["step"] == "7"
