"""Asks the fault server, server.c, for runs of the program."""

import json
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

from support import BINARY, Where

Place = tuple[str, int] | None  # a program or library, and an offset in it


class Fault(NamedTuple):
    """Call number `at` of `kind` fails "once", or "onward" with all after it, or meets a "kill"."""

    kind: str = "allocation"
    effect: str = "once"
    at: int = 0


UNDISTURBED = Fault()


def source_of(place: Place) -> str:
    if not place:
        return "?"
    command = ["addr2line", "--functions", "--inlines", "--pretty-print", "--basenames", "-e", place[0]]
    found = subprocess.run([*command, hex(place[1])], capture_output=True, text=True).stdout.strip()
    return place[0] if found.endswith(("?", ":0")) else found


@dataclass
class Outcome:
    status: int  # minus the signal, where one ended the run
    stdout: str
    stderr: str
    counts: dict[str, int]  # of the calls of each kind
    call: str  # that met the fault; empty where the run never got that far
    target: str  # its file
    frames: list[Place]
    leaked_blocks: int
    leaked_descriptors: int
    leaker: Place
    callers: list[int]  # with the effect "trace", a hash of the stack at each call

    def explain(self) -> str:
        lines = [f"{self.call} {self.target}", *map(source_of, self.frames), f"status {self.status}"]
        if self.leaked_blocks:
            lines.append(f"the first leaked block is from {source_of(self.leaker)}")
        return "\n".join([*lines, self.stderr])


class Faulty(ExitStack):
    """The server starts with the first run, so until then a test may add to `env`."""

    def __init__(self, env: dict[str, str]) -> None:
        super().__init__()
        self.env = env
        self._server: subprocess.Popen[str] | None = None

    def __call__(self, *arguments: Where, fault: Fault = UNDISTURBED) -> Outcome:
        if not self._server:
            pipe, env = subprocess.PIPE, {**self.env, "LD_BIND_NOW": "1"}
            self._server = subprocess.Popen([BINARY], env=env, stdin=pipe, stdout=pipe, text=True)
            self.enter_context(self._server)
        print(json.dumps([*fault, list(map(str, arguments))]), file=self._server.stdin, flush=True)
        return Outcome(**json.loads(self._server.stdout.readline()))

    def ends(self, *arguments: Where, status: int = 0) -> Outcome:
        """An undisturbed run, which must end with that status and leak nothing."""
        outcome = self(*arguments)
        found = (outcome.status, outcome.leaked_blocks, outcome.leaked_descriptors)
        assert found == (status, 0, 0), outcome.explain()
        return outcome
