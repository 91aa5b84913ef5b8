"""Every allocation, write, sync and rename of a command fails in turn, and kills land on each of them."""

import os

import pytest
from faulty import Fault, Faulty
from scenarios import ALL, QUICK
from sweeping import Case, restore

from support import files_under, for_release

LONG = os.environ.get("FAULTS") == "all"
SCENARIOS = ALL if LONG else QUICK
CHECKPOINTS = ["last.safetensors", "best.safetensors"]
LOGS = ["metrics.csv", "events.out.tfevents.trainer"]

# The faults of `run` are each followed by a resume.
each_scenario = pytest.mark.parametrize(
    "name", [for_release(name) if name == "resume" else name for name in SCENARIOS]
)


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize("repeats", [False, for_release(True)])
@each_scenario
def test_each_allocation_fails(faulty: Faulty, name: str, repeats: bool) -> None:
    """Without `repeats`, only the first from each chain of callers does."""
    case = Case(faulty, SCENARIOS[name](faulty))
    met = case.sweep("allocation", "once", None if repeats else case.new_allocations(set()))
    assert {call for call, _ in met} >= {"malloc", "calloc"}


@pytest.fixture(scope="module")
def known_callers() -> set[int]:
    return set()


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize("name", ALL if LONG else ["unpack"])
def test_memory_runs_out_for_good(faulty: Faulty, known_callers: set[int], name: str) -> None:
    """This adds failures on the way out, which depend on where a call is from and not on its number."""
    case = Case(faulty, ALL[name](faulty))
    only = case.new_allocations(known_callers)
    assert known_callers
    case.sweep("allocation", "onward", only)


def assert_every_file_was_reached(met: dict[str, set[tuple[str, str]]]) -> None:
    (entry,) = files_under("kept/data")
    replaced = [*CHECKPOINTS, "config.yaml", entry.name]
    appended = {("pwrite", name) for name in LOGS} | {("write", "report.html.partial")}
    assert met["write"] >= {("pwrite", f"{name}.partial") for name in replaced} | appended
    synced = {("fdatasync", name) for name in LOGS} | {("fsync folder", "out")}
    assert met["sync"] >= {("fsync", f"{name}.partial") for name in replaced} | synced
    assert met["rename"] == {("rename", name) for name in [*replaced, "report.html"]}


@pytest.mark.usefixtures("hub")
@each_scenario
def test_the_disk_fails_or_a_kill_comes(faulty: Faulty, name: str) -> None:
    case = Case(faulty, SCENARIOS[name](faulty))
    for effect in ("once", "onward", "kill"):
        met = {kind: case.sweep(kind, effect) for kind in ("write", "sync", "rename")}
        assert met["write"]
        if name == "run":
            restore(case.after)
            assert_every_file_was_reached(met)


def test_a_leak_is_seen(faulty: Faulty) -> None:
    case = Case(faulty, QUICK["run"](faulty))
    restore(case.before)
    assert faulty(*case.arguments, fault=Fault("free", "once", 1)).leaked_blocks == 1
