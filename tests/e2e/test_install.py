"""An installed tree and the Debian package, used from elsewhere, with the man page and the completion."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from families import job, save
from manual.pages import PAGES, links
from support import BINARY, HANG_SECONDS, ROOT, files_under, write_file

pytestmark = pytest.mark.optimized(reason="these test the scripts")
PLUGINS = sorted(BINARY.parent.glob("trainer-mpi.so"))


def execute(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(root):
    execute("scripts/install.sh", "add", root, BINARY, *PLUGINS, cwd=ROOT)
    return root


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space")
    return install(folder / "staged").rename(folder / "moved")


def assert_trains_by_name(root, trainer):
    write_file("t.csv", "x,y\n" + "".join(f"{n},{'low' if n < 20 else 'high'}\n" for n in range(40)))
    program = root / "bin" / "trainer"
    execute(program, "run", "tabular_mlp", "data.path=t.csv", "data.target=y", "epochs=1", env=trainer.env)
    assert len(execute(program, "predict", "runs/tabular_mlp-1", "t.csv", env=trainer.env).splitlines()) == 41
    assert "layer4" in execute(program, "check", "pets_resnet18", "data.size=32", env=trainer.env)


def test_an_installed_tree_can_be_moved_and_used(installed, trainer):
    assert_trains_by_name(installed, trainer)
    assert [path.name for path in installed.glob("lib/trainer/*")] == [path.name for path in PLUGINS]
    assert json.loads((installed / "share/trainer/schema.json").read_text())["properties"]["batch_size"]
    version = trainer("--version").stdout.split()[1]
    assert f"\n## {version}\n" in (installed / "share/doc/trainer/CHANGELOG.md").read_text()
    assert all(path.stat().st_mode & 0o004 for path in installed.rglob("*"))


def test_the_name_of_an_installed_tree_is_no_pattern(trainer):
    program = install(Path("build [1]").resolve()) / "bin/trainer"
    save("distilbert")
    assert "parameters" in execute(program, "check", job("distilbert"), env=trainer.env)


def test_a_shipped_part_is_included_from_any_folder(installed, trainer):
    def check(config):
        return execute(installed / "bin/trainer", "check", config, "data.size=32", "--json", env=trainer.env)

    copy = write_file("mine/pets_resnet18.yaml", (ROOT / "configs/pets_resnet18.yaml").read_text())
    assert json.loads(check(copy))["layers"] == json.loads(check("pets_resnet18"))["layers"]
    write_file("mine/parts/resnet.yaml", "own_key: 1")
    trainer.refuses("check", copy, says=["own_key"])
    for path in "./parts/pets.yaml", "../configs/parts/pets.yaml", "/parts/pets.yaml", "parts/gone.yaml":
        trainer.refuses("check", write_file("mine/net.yaml", f"include: {path}"), says=["there is no file"])


@pytest.mark.parametrize("has_header", [False, True])
def test_make_builds_the_mpi_plugin_only_with_its_header(has_header):
    mpicc = write_file("mpicc", f'#!/bin/sh\nexec cc -nostdinc -I"{Path.cwd()}" "$@"\n').resolve()
    mpicc.chmod(0o755)
    if has_header:
        write_file("mpi.h", "")
    # With -q and a goal that has no recipe, make only prints its rules.
    command = ["make", "-pq", "-C", ROOT, f"MPICC={mpicc}", "BUILD=unbuilt", "LICENSE"]
    rules = execute(*command, env={"PATH": os.environ["PATH"]})
    for goal in "all", r"unbuilt/trainer_\S+\.deb":
        assert ("trainer-mpi.so" in re.search(f"^{goal}: .*", rules, re.M)[0]) == has_header


def test_uninstalling_leaves_only_what_is_not_ours():
    root = Path("prefix").resolve()
    theirs = {write_file(root / "bin/other", ""), write_file(root / "share/trainer/configs/mine.yaml", "")}
    install(install(root))
    execute("scripts/install.sh", "remove", root, cwd=ROOT)
    assert files_under(root) == theirs
    assert not (root / "share/doc/trainer").exists()


def test_the_man_page_has_every_command_and_key(installed, trainer):
    page = installed / "share/man/man1/trainer.1"
    execute("mandoc", "-T", "lint", "-W", "warning", page)
    text = page.read_text().replace("\\-", "-")
    for line in trainer("--help").stdout.splitlines():
        if line.startswith("  trainer "):
            assert f".SS {line.split()[1]}\n" in text
    for name in ("--stop-after SPAN", "weight_decay", "TRAINER_DATA", "128 + N"):
        assert f".B {name}\n" in text
    pages = re.findall(r"docs/[\w./-]+\.md", text)
    assert pages
    assert all((installed / "share/doc/trainer" / page).is_file() for page in pages)


def test_the_installed_manual_has_every_page_and_all_that_they_link_to(installed):
    linked = {str(path.relative_to(ROOT)) for page in PAGES for path, _ in links(page)}
    assert [name for name in {*PAGES, *linked} if not (installed / "share/doc/trainer" / name).exists()] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("lr", ["lr-find"]),
        ("run --st", ["--stop-after"]),
        ("run tab", ["tabular", "tabular_mlp", "table.yaml"]),
        ("eval tab", []),
        ("eval out --split t", ["test", "train"]),
        ("run net --out ", []),
        ("run net batch", ["batch_size="]),
        ("run net optimizer.l", ["optimizer.lr="]),
        ("run net data.tar", ["data.target="]),
        ("run net data.augment.shift.m", ["data.augment.shift.mode="]),
        ("run net data.path = tab", []),
        ("help conf", ["config", "configs"]),
        ("help config layer_n", ["layer_norm"]),
        ("nonsense --j", []),
    ],
)
def test_completion(installed, typed, offered):
    """Where nothing is offered, bash completes a path."""
    write_file("table.yaml", "")
    script = """source "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _trainer trainer "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s ' "${COMPREPLY[@]}" """
    completion = installed / "share/bash-completion/completions/trainer"
    env = {**os.environ, "PATH": f"{installed}/bin:{os.environ['PATH']}"}
    assert (
        execute("bash", "-c", script, "-", completion, "trainer", *typed.split(" "), env=env).split()
        == offered
    )


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is not Debian")
@pytest.mark.release
def test_the_package_names_its_libraries_and_works(trainer):
    onednn = re.search(r"libdnnl\S* => (\S+)", execute("ldd", BINARY))[1]
    if not os.path.realpath(onednn).startswith("/usr/lib/"):
        pytest.skip("oneDNN is not the system's")
    package = Path("trainer.deb").resolve()
    execute("scripts/deb.sh", package, BINARY, *PLUGINS, cwd=ROOT)
    depends = execute("dpkg-deb", "--field", package, "Depends")
    assert "libdnnl" in depends
    assert "mpi" not in depends
    execute("dpkg-deb", "--extract", package, "root")
    assert_trains_by_name(Path("root/usr").resolve(), trainer)
