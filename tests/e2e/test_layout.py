"""Includes run one way, in the order that docs/architecture.md lists the folders."""

import re

from support import ROOT

CORE = re.findall(r"^  (\w+)/", (ROOT / "docs/architecture.md").read_text().split("\ndatasets/")[0], re.M)


def may_include(source, header):
    if source[0] == "core":
        return header[0] == "core" and CORE.index(header[1]) <= CORE.index(source[1])
    return source[0] == "cmd" or header[0] in ("core", source[0])


def test_includes_run_one_way():
    assert sorted(CORE) == sorted(path.name for path in (ROOT / "core").iterdir())
    sources = [
        path for top in ("cmd", "core", "datasets", "kernels") for path in (ROOT / top).rglob("*.[ch]*")
    ]
    wrong = [
        (path.name, header)
        for path in sources
        for header in re.findall(r'^#include "(?!generated)(.*)"', path.read_text(), re.M)
        if not may_include(path.relative_to(ROOT).parts, header.split("/"))
    ]
    assert sources
    assert not wrong
