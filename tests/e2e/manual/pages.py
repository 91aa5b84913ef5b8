"""Reads the manual's Markdown: its pages, code blocks, commands, links and anchors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from support import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


@dataclass
class Command:
    text: str
    shown: list[str] = field(default_factory=list)


@dataclass
class File:
    name: str
    content: str


def commands(block: str) -> list[Command]:
    assert block.startswith("$ "), f"a console block must start with a command:\n{block}"
    found: list[Command] = []
    for line in block.splitlines():
        if line.startswith("$ "):
            found.append(Command(line[2:]))
        elif found[-1].text.endswith("\\"):
            found[-1].text += f"\n{line}"
        else:
            found[-1].shown.append(line)
    return found


def steps(page: str) -> Iterator[Command | File]:
    for language, block in FENCE.findall((ROOT / page).read_text()):
        if language == "console":
            yield from commands(block)
        elif named := re.match(r"# ([\w./-]+\.(?:yaml|py))\n", block):
            yield File(named[1], block)


def prose(path: Path) -> str:
    return FENCE.sub("", path.read_text())


def links(page: str) -> list[tuple[Path, str]]:
    """The file and the anchor of each relative link."""
    path = ROOT / page
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(path)))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((path.parent / name).resolve() if name else path, anchor) for name, _, anchor in parts]


def anchors(path: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
