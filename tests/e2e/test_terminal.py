"""What a person sees: the bar, the table and colour."""

import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pytest

from support import Trainer, clusters, parse_event, write_arrays

BAR = r"\repoch [\d,]+/[\d,]+ \[[= ]+\] +\d+% +[\d,]+/s +[^\r]+ left"
ENDLESS = ("epochs=5000", "batch_size=1", "model.0.dense={units: 300, repeat: 2}")


class Terminal:
    def __init__(self, screen: int, process: "subprocess.Popen[bytes]") -> None:
        self._screen, self.process, self.text = screen, process, ""

    def read(self, until: str | None = None) -> str:
        """Reads up to a match of the pattern, or else until the program has closed the terminal."""
        with suppress(OSError):
            while not (until and re.search(until, self.text)) and (chunk := os.read(self._screen, 1 << 16)):
                self.text += chunk.decode()
        assert until is None or re.search(until, self.text), self.text[-2000:]
        return self.text

    def lines(self) -> list[str]:
        """What stays on the screen, without colour."""
        lines = (line.rpartition("\r")[2] for line in self.read().split("\r\n"))
        return [re.sub(r"\x1b\[[\d;]*[mK]", "", line) for line in lines]


@contextmanager
def on_terminal(trainer: Trainer, *arguments: str, columns: int = 80, **options: Any) -> Iterator[Terminal]:
    screen, program_side = pty.openpty()
    fcntl.ioctl(program_side, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with trainer.spawn(*arguments, **{"stdout": program_side, "stderr": program_side, **options}) as process:
        os.close(program_side)
        try:
            yield Terminal(screen, process)
        finally:
            os.close(screen)


def test_the_bar_shows_rate_and_time_left_and_is_cleared_on_an_interrupt(trainer: Trainer, net: str) -> None:
    with on_terminal(trainer, "run", net, *ENDLESS) as terminal:
        terminal.read(until=BAR)
        terminal.process.send_signal(signal.SIGINT)
        left = "\n".join(terminal.lines())
        assert terminal.process.wait() == 130
    assert "interrupted" in left
    assert "--resume" in left
    assert not re.search(r"\[[= ]+\]", left)


def test_the_bar_fits_a_narrow_terminal(trainer: Trainer, net: str) -> None:
    with on_terminal(trainer, "run", net, *ENDLESS, columns=40) as terminal:
        text = terminal.read(until=r"% +[\d,]+[^\r]*\x1b\[K")
    assert max(map(len, re.findall(r"\r(epoch [^\x1b]*)\x1b\[K", text))) < 40


def test_the_table_has_an_aligned_row_for_each_epoch(trainer: Trainer, net: str) -> None:
    epochs = trainer.run(net, "epochs=3").events("epoch")
    with on_terminal(trainer, "run", net, "epochs=3", "report.every=2 steps") as terminal:
        lines = terminal.lines()
        assert terminal.process.wait() == 0
    (header,) = [line for line in lines if line.startswith("epoch")]
    rows = [line.removesuffix(" *") for line in lines if re.match(r" +\d", line)]
    assert max(map(len, lines)) <= 80
    for row, event in zip(rows, epochs, strict=True):
        assert len(row) == len(header)
        assert row.split()[:2] == [str(event["epoch"]), str(event["step"])]
        assert row.split()[4:8] == [
            f"{event['train_loss']:.4f}",
            f"{event['train_accuracy']:.2%}",
            f"{event['val_loss']:.4f}",
            f"{event['val_accuracy']:.2%}",
        ]


@pytest.mark.parametrize("unit", [1e-6, 30, 1e4])
def test_the_table_stays_aligned_for_targets_of_any_size(trainer: Trainer, net: str, unit: float) -> None:
    inputs, _ = clusters()
    write_arrays(inputs, unit * inputs[:, 0])
    lines = trainer("run", net, "loss=mse").stdout.splitlines()
    header, row = (line.removesuffix(" *") for line in lines if re.match(r"epoch| +\d", line))
    assert len(row) == len(header)


def test_piped_output_has_progress_rows_and_no_bar_or_colour(trainer: Trainer, net: str) -> None:
    result = trainer("run", net, "report.every=3 steps")
    assert [line.split()[0] for line in result.stdout.splitlines() if re.match(r" +\d", line)] == [
        "3",
        "6",
        "1",
    ]
    assert not re.search("[\r\x1b]", result.stdout)
    assert result.stderr == ""


def test_results_stay_clean_when_only_errors_go_to_a_terminal(trainer: Trainer, net: str) -> None:
    with on_terminal(trainer, "run", net, stdout=subprocess.PIPE) as terminal:
        assert "\repoch 1/1 [" in terminal.read()
        results = terminal.process.communicate()[0].decode()
    assert "completed" in results
    assert not re.search("[\r\x1b]", results)


def test_json_on_a_terminal_is_only_json(trainer: Trainer, net: str) -> None:
    with on_terminal(trainer, "run", net, "--json") as terminal:
        assert [parse_event(line)["event"] for line in terminal.read().splitlines()] == [
            "start",
            "epoch",
            "done",
        ]


@pytest.mark.parametrize(
    ("env", "colour", "bar"),
    [({}, True, True), ({"NO_COLOR": "1"}, False, True), ({"TERM": "dumb"}, False, False)],
)
def test_colour_and_bar_follow_the_environment(
    trainer: Trainer, net: str, env: dict[str, str], colour: bool, bar: bool
) -> None:
    with on_terminal(trainer, "run", net, env=trainer.env | env) as terminal:
        text = terminal.read()
    assert (bool(re.search(r"\x1b\[[\d;]+m", text)), "\repoch 1/1 [" in text) == (colour, bar)


def test_control_characters_from_a_file_do_not_reach_the_terminal(trainer: Trainer, net: str) -> None:
    result = trainer.refuses("check", net, 'model=["\\e[2Jrelu"]', says=["relu"])
    assert "\x1b" not in result.stderr
