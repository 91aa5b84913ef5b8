"""What must hold after a fault, and the sweep that tries a fault at every call of a command."""

import json
import os
import re
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path

import pytest
from faulty import Fault, Faulty, Outcome

from event_files import shown_points
from support import read_safetensors, write_file

Files = dict[str, bytes | None]  # None is a folder

CACHES = ("kept/data/", "kept/hub/")
CAUSE = re.compile("memory|temporarily unavailable|No space left|Input/output error|standard output")
MOST_SHOWN = 5


def read_files(folder: str = "kept") -> Files:
    files: Files = {}
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            files |= {entry.path: None, **read_files(entry.path)}
        elif entry.is_file():
            with open(entry, "rb", buffering=0) as file:
                files[entry.path] = file.read()
    return files


def restore(files: Files) -> None:
    shutil.rmtree("kept")
    os.mkdir("kept")
    for path, content in files.items():
        if content is None:
            os.mkdir(path)
        else:
            write_file(path, content)


def without_log_length(checkpoint: bytes) -> bytes:
    """TensorBoard's log also holds what was dropped from it, so its length depends on the kills."""
    start = 8 + int.from_bytes(checkpoint[:8], "little")
    begin, end = json.loads(checkpoint[8:start])["state.tensorboard.bytes"]["data_offsets"]
    header = re.sub(rb"xxh3:[0-9a-f]{16}", b"", checkpoint[:start])
    return header + checkpoint[start : start + begin] + checkpoint[start + end :]


def results_in(files: Files) -> Files:
    """A run's page depends on where it was resumed, and a cache may lack what it can make again."""
    results: Files = {}
    logs: dict[str, list[bytes]] = {}
    for path, content in sorted(files.items()):
        if content is None or path.startswith(CACHES) or path.endswith("/report.html"):
            continue
        if "/events.out.tfevents." in path:
            logs.setdefault(path.rstrip(".0123456789"), []).append(content)
        else:
            results[path] = without_log_length(content) if path.endswith("/last.safetensors") else content
    return results | {path: repr(shown_points(parts)).encode() for path, parts in logs.items()}


def differing(found: Files, expected: Files) -> list[str]:
    return sorted(path for path in found.keys() | expected.keys() if found.get(path) != expected.get(path))


class Case:
    """A command, the files that it starts from, and what it makes of them undisturbed."""

    def __init__(self, faulty: Faulty, arguments: Sequence[str], status: int = 0) -> None:
        self.faulty, self.arguments = faulty, arguments
        self.again = (
            [*arguments, "--resume"] if arguments[0] == "run" and "--resume" not in arguments else arguments
        )
        self.before = read_files()
        self.clean = faulty.ends(*arguments, status=status)
        self.after = read_files()
        self._whole: set[bytes] = set()
        self._recovered: set[frozenset[tuple[str, bytes | None]]] = set()

    def check_ending(self, outcome: Outcome, files: Files) -> None:
        assert outcome.status in (self.clean.status, 1), "it crashed, or blamed the input"
        assert not outcome.leaked_blocks, "it leaked memory"
        assert not outcome.leaked_descriptors, "it left a file open"
        assert not [path for path in files if path.endswith(".partial") and files[path] is not None], "litter"
        if outcome.status == 1:
            assert CAUSE.search(outcome.stderr.partition("error: ")[2]), "the error does not give the cause"
            return
        assert outcome.stdout == self.clean.stdout
        assert not differing(results_in(files), results_in(self.after))
        if outcome.call in (
            "pwrite",
            "write",
            "ftruncate",
            "fsync",
            "fdatasync",
            "syncfs",
            "close",
            "rename",
        ):
            assert CAUSE.search(outcome.stderr) or "/.no_exist/" in outcome.target, "the failure was hidden"

    def check_checkpoint(self, path: str, content: bytes) -> None:
        """The format's own rules, and the checksum, which `export` reads without needing the data."""
        if content not in self._whole:
            read_safetensors(path)
            self.faulty.ends("export", path, "whole.onnx")
            self._whole.add(content)

    def check_files(self, files: Files) -> None:
        """Only a log may be seen half written."""
        for path, content in files.items():
            if (
                content is None
                or ".partial" in path
                or content in (self.before.get(path), self.after.get(path))
            ):
                continue
            if path.endswith(".html"):
                assert content.endswith(b"</html>\n"), f"{path} is cut short"
            elif path.endswith(".safetensors") and not path.startswith(CACHES):
                self.check_checkpoint(path, content)
            else:
                assert re.search(r"/(metrics\.csv|events\.out\..*)$", path), f"{path} is wrong"

    def check_recovery(self) -> None:
        """With the fault gone, the same command, or its resume, ends in the same bits."""
        outcome = self.faulty.ends(*self.again, status=self.clean.status)
        files = read_files()
        self.check_files(files)
        assert not differing(results_in(files), results_in(self.after)), "the next run ended otherwise"
        assert not [path for path in files if ".partial" in path], "the next run left litter"
        assert self.arguments[0] == "run" or outcome.stdout == self.clean.stdout

    def check(self, fault: Fault, outcome: Outcome, files: Files) -> None:
        if fault.effect == "kill":
            assert outcome.status == -signal.SIGKILL
        else:
            self.check_ending(outcome, files)
        state = frozenset(files.items())
        if state not in self._recovered:  # most faults leave the very bytes that an earlier one left
            self.check_files(files)
            self.check_recovery()
            self._recovered.add(state)

    def new_allocations(self, known: set[int]) -> list[int]:
        """The first allocation from each chain of callers that is not `known`, which gains them."""
        restore(self.before)
        callers = self.faulty(*self.arguments, fault=Fault(effect="trace")).callers
        firsts = {chain: at for at, chain in reversed(list(enumerate(callers, 1))) if chain not in known}
        known.update(firsts)
        return sorted(firsts.values())

    def sweep(self, kind: str, effect: str, only: Sequence[int] | None = None) -> set[tuple[str, str]]:
        """Tries the fault at each call of its kind. Gives the calls that met it, with their files' names."""
        met, problems = set(), []
        for at in range(1, self.clean.counts[kind] + 1) if only is None else only:
            restore(self.before)
            fault = Fault(kind, effect, at)
            outcome = self.faulty(*self.arguments, fault=fault)
            met.add((outcome.call, Path(outcome.target).name))
            try:
                # How far a loader's thread gets ahead, and so what it allocates, may vary.
                assert outcome.call or kind == "allocation", "the run never made that call"
                self.check(fault, outcome, read_files())
            except AssertionError as problem:
                problems.append((fault, outcome, problem))
        if problems:
            shown = [f"{fault}: {why}\n{outcome.explain()}" for fault, outcome, why in problems[:MOST_SHOWN]]
            pytest.fail("\n".join([f"{len(problems)} faults went wrong", *shown]), pytrace=False)
        return met
