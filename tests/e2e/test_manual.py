"""The manual's commands work and print what it shows, and its links lead somewhere.

Each page runs from top to bottom in one bash, in an empty folder, so variables and files carry over.

- In a `console` block, a line that starts with `$ ` is a command, which a backslash continues. The lines
  after it are its output, from stdout and stderr together.
- A command must succeed, unless a line of its shown output starts with `error: `. Then it must fail.
- Each line that is shown must occur in the real output, as whole words. The comparison ignores the order of
  lines, spacing and line breaks, numbers with their units, plural endings, the `*` that marks a best
  score, the working folder's path, and whatever the page's `Setup.varying` matches.
- `...` stands for lines, or for a part of a line, that the page leaves out.
- A block whose first line is `# NAME.yaml` or `# NAME.py` is written to that file.
- No other block is run. `sh` is for commands that need root, a build, a GPU or a cluster.

A function in manual/ that is marked `@prepares("docs/PAGE.md")` first writes small data into the folder, and
chooses the `Setup.overrides` that keep the page's runs short. Nothing is downloaded.
"""

import importlib
import pkgutil
from contextlib import ExitStack

import pytest

import manual
from manual import pages, shell
from support import ROOT

pytestmark = pytest.mark.optimized(reason="other tests run the same commands under the sanitizers")

for module in pkgutil.iter_modules(manual.__path__):
    importlib.import_module(f"manual.{module.name}")


@pytest.mark.parametrize("page", [page for page in pages.PAGES if list(pages.steps(page))])
def test_commands_print_what_the_page_shows(trainer, tmp_path, page):
    steps = list(pages.steps(page))
    with ExitStack() as stack:
        setup = shell.Setup(trainer, stack)
        if prepare := shell.PREPARERS.get(page):
            prepare(setup)
        outputs = shell.run(steps, setup, tmp_path)
    faults = [
        "\n".join([f"$ {step.text}", "did not print:", *missing, "but:", printed])
        for step, printed in zip(steps, outputs, strict=True)
        if isinstance(step, pages.Command)
        and (missing := shell.unmatched(step.shown, printed, setup.varying))
    ]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize(
    ("line", "matches"),
    [
        ("1 step took 1m03s, in 1.2 GB *", True),
        ("accuracy 5.00%, loss -3e-04", True),
        ("12 steps ... in 3 KB", True),
        ("steps took 5s,", True),
        ("12 epochs took 0.2s,", False),
        ("accuracy 5.00%, error 0.5", False),
        ("curacy 5.00%,", False),
    ],
)
def test_the_comparison_ignores_numbers_but_not_words(line, matches):
    printed = "1,200 steps took  0.2s, in 10.5 MB\naccuracy 61.80%,\nloss 0.67\n"
    assert shell.unmatched([line], printed) == ([] if matches else [line])


@pytest.mark.parametrize("page", pages.PAGES)
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in pages.links(page)
        if not path.exists() or (anchor and anchor not in pages.anchors(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {path for path, _ in pages.links("README.md")}
    assert [page for page in pages.PAGES[1:] if ROOT / page not in listed] == []
