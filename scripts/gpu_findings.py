"""What the GPU report has found so far, as Markdown and as JSON."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import gpu_tables
from gpu_timing import Result
from markdown_table import markdown_table
from program import Event, is_simulated

SIMULATOR_WARNING = "**The device is the host simulator. Nothing below ran on a GPU.**"


class Row(NamedTuple):
    part: str
    case: str
    result: str
    details: str


@dataclass
class Findings:
    path: Path
    gpu: Event
    facts: list[str]
    started: float  # on time.monotonic's clock
    rows: list[Row] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    is_finished: bool = False

    @property
    def json_path(self) -> Path:
        return self.path.with_suffix(".json")

    def all_rows(self) -> list[Row]:
        """The checks, and a row for the timings, whose figures have tables of their own."""
        if not self.results:
            return self.rows
        failed = [result.name() for result in self.results if result.has_failed()]
        timed = sum(bool(result.tuned.rates) for result in self.results)
        details = f"{timed} of {len(self.results)} jobs were timed"
        if failed:
            return [*self.rows, Row("speed", "-", "FAILED", f"{details}; see {'; '.join(failed)} below")]
        return [*self.rows, Row("speed", "-", "ok" if timed else "skipped", details)]

    def count(self, word: str) -> int:
        return sum(row.result == word for row in self.all_rows())

    def summary(self) -> str:
        totals = f"{self.count('ok')} ok, {self.count('FAILED')} failed, {self.count('skipped')} skipped"
        ending = "" if self.is_finished else " **The report had not finished when this was saved.**"
        paragraphs = [
            "# GPU report",
            *([SIMULATOR_WARNING] if is_simulated(self.gpu) else []),
            "\n".join(f"- {fact}" for fact in self.facts),
            markdown_table(Row._fields, self.all_rows(), text_columns=len(Row._fields)),
            f"{totals}, in {self.seconds():.0f} s.{ending}",
            *(gpu_tables.summary(self.results) if self.results else []),
        ]
        return "\n\n".join(paragraphs) + "\n"

    def seconds(self) -> float:
        return time.monotonic() - self.started

    def everything(self) -> dict[str, Any]:
        speed = [
            asdict(result) | {"job": result.job._asdict(), "best_form": result.best_form()}
            for result in self.results
        ]
        return {
            "finished": self.is_finished,
            "simulated": is_simulated(self.gpu),
            "seconds": self.seconds(),
            "gpu": self.gpu,
            "facts": self.facts,
            "checks": [row._asdict() for row in self.all_rows()],
            "speed": speed,
        }

    def save(self) -> str:
        """Returns what went wrong, if anything, because the work goes on and its summary is still printed."""
        try:
            self.json_path.write_text(json.dumps(self.everything(), indent=1) + "\n")
            details = (f"\n{text}\n" for result in self.results for text in gpu_tables.details(result))
            self.path.write_text(self.summary() + "".join(details), encoding="utf-8")
        except OSError as error:
            return f"cannot write {error.filename or self.path}: {error.strerror}"
        return ""
