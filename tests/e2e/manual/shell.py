"""Runs a page's commands in one bash, and compares what they print with what the page shows."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote

from manual.pages import Command, File
from support import BINARY, HANG_SECONDS, Trainer, write_file

# With its sign, separators, exponent and unit: -1,234.5, 3e-04, 61.80%, 0.2s, 1m03s or 10.5 MB.
NUMBER = r"[-+]?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?(?:%|(?:ms|[hms])(?:\d+[ms])?\b| (?:[KMGT]?B|bytes)\b)?"


@dataclass
class Setup:
    """What a page needs besides its files. The commands get `trainer.env` as their environment."""

    trainer: Trainer
    stack: ExitStack  # holds a server open until the page ends
    # A shell pattern for trainer's arguments, and overrides to add to them: {"run *": "steps=2"}.
    # Only the first pattern that matches counts.
    overrides: dict[str, str] = field(default_factory=dict)
    # Regular expressions for text that depends on the data, such as the names of classes.
    varying: list[str] = field(default_factory=list)


Preparer = Callable[[Setup], None]
PREPARERS: dict[str, Preparer] = {}


def prepares(*pages: str) -> Callable[[Preparer], Preparer]:
    """Marks the function that makes the data for these pages, such as "docs/tables.md"."""

    def register(function: Preparer) -> Preparer:
        PREPARERS.update(dict.fromkeys(pages, function))
        return function

    return register


def wrapper(overrides: dict[str, str]) -> str:
    lines = ["#!/bin/bash"]
    for pattern, added in overrides.items():
        lines += [f"pattern={quote(pattern)}", f'[[ $* != $pattern ]] || exec "$TRAINER" "$@" {added}']
    return "\n".join([*lines, 'exec "$TRAINER" "$@"\n'])


def should_fail(command: Command) -> bool:
    return any(line.startswith("error: ") for line in command.shown)


def script(steps: Sequence[Command | File], logs: Path) -> str:
    """Step N prints to logs/N. The script stops at the first step that ends otherwise than shown."""
    lines = []
    for number, step in enumerate(steps):
        if isinstance(step, File):
            name = quote(step.name)
            text = f'mkdir -p "$(dirname {name})" && printf %s {quote(step.content)} >{name}'
        else:
            text = step.text
        stop = "&&" if isinstance(step, Command) and should_fail(step) else "||"
        lines.append(f"{{ {text}\n}} >{quote(str(logs / str(number)))} 2>&1 {stop} exit 1")
    return "\n".join([*lines, "exit 0\n"])


def run(steps: Sequence[Command | File], setup: Setup, scratch: Path) -> list[str]:
    """Gives what each step printed. Background jobs end with the page."""
    write_file(scratch / "bin/trainer", wrapper(setup.overrides)).chmod(0o755)
    (logs := scratch / "logs").mkdir()
    path = f"{scratch / 'bin'}:{setup.trainer.env['PATH']}"
    with subprocess.Popen(
        ["bash", write_file(scratch / "page.sh", script(steps, logs))],
        env={**setup.trainer.env, "PATH": path, "TRAINER": str(BINARY)},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as bash:
        try:
            status = bash.wait(HANG_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)
    printed = [(logs / str(number)).read_text(errors="replace") for number in range(len(os.listdir(logs)))]
    assert printed, "bash cannot parse the page's first command"
    assert status == 0, f"wrong exit status from {steps[len(printed) - 1]}, which printed:\n{printed[-1]}"
    return printed


def masked(text: str, varying: Sequence[str]) -> str:
    text = text.replace(f"{Path.cwd()}/", "")
    for pattern in [*varying, NUMBER]:
        text = re.sub(pattern, "#", text)
    text = re.sub(r"#(,#)+", "#", text)  # a thousands separator looks like CSV's comma
    text = " ".join(word for word in text.split() if word != "*")
    return re.sub(r"(?<=[a-z])[es]+\b", "", text)  # 1 class, 2 classes


def unmatched(shown: Sequence[str], printed: str, varying: Sequence[str] = ()) -> list[str]:
    """The lines that are shown but were not printed."""
    output = masked(printed, varying)

    def found(line: str) -> bool:
        pieces = (re.escape(piece.strip()) for piece in masked(line, varying).split("..."))
        return bool(re.search(rf"(?<!\S){'.*'.join(pieces)}(?!\S)", output))

    return [line for line in shown if line.strip() not in ("", "...") and not found(line)]
