"""Includes run one way, in the order that docs/architecture.md lists the folders."""

import graphlib
import re
from pathlib import Path

from support import ROOT


def listed_folders(top):
    listing = re.search(rf"^{top}/.*\n((?:  .*\n)+)", (ROOT / "docs/architecture.md").read_text(), re.M)[1]
    return re.findall(r"^  (\w+)/", listing, re.M)


FOLDERS = {top: listed_folders(top) for top in ("core", "datasets")}
INCLUDES = [
    (path.relative_to(ROOT), Path(header))
    for top in ("cmd", "core", "datasets", "kernels")
    for path in (ROOT / top).rglob("*.[ch]*")
    for header in re.findall(r'^#include "(?!generated)(.*)"', path.read_text(), re.M)
]


def may_include(source, header):
    if source[0] == header[0] and source[0] in FOLDERS:
        return FOLDERS[source[0]].index(header[1]) <= FOLDERS[source[0]].index(source[1])
    return source[0] == "cmd" or header[0] in ("core", source[0])


def test_includes_run_one_way():
    for top, folders in FOLDERS.items():
        assert sorted(folders) == sorted(path.name for path in (ROOT / top).iterdir())
    assert INCLUDES
    assert not [pair for pair in INCLUDES if not may_include(pair[0].parts, pair[1].parts)]


def test_no_files_make_a_circle():
    """A source file and its header count as one."""
    order = graphlib.TopologicalSorter()
    for source, header in INCLUDES:
        order.add(source.with_suffix(""), *{header.with_suffix("")} - {source.with_suffix("")})
    files = list(order.static_order())  # which names any circle in an error
    assert files.index(Path("core/base/error")) < files.index(Path("cmd/main"))
