"""What make finds, compiles for and advises, given toolkits made of empty files."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import HANG_SECONDS, ROOT, write_file

GPU_CODES = {11: "35 60 70 75 80", 12: "50 60 61 70 75 80 86 90", 13: "75 80 86 90 100 110 120"}
CONDA = "targets/x86_64-linux"


def write_program(path, script):
    program = write_file(path, f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return program.resolve()


def write_nvcc(root, major):
    codes = " ".join(f"sm_{code}" for code in GPU_CODES[major].split())
    version = f"Cuda compilation tools, release {major}.2, V{major}.2.91"
    return write_program(
        f"{root}/bin/nvcc", f'[ "$1" = --version ] && echo "{version}" || printf "%s\\n" {codes}'
    )


def install(root, major, *packages, lib="lib"):
    """Returns the files that it made."""
    contents = {
        "cudart": ["include/cuda_runtime_api.h", f"{lib}/libcudart.so.{major}"],
        "cublas": ["include/cublas_v2.h", f"{lib}/libcublas.so.{major}"],
        "cublasLt": ["include/cublasLt.h", f"{lib}/libcublasLt.so.{major}"],
        "cudnn": ["include/cudnn.h", f"{lib}/libcudnn.so.9"],
    }
    names = [name for package in packages or contents for name in contents[package]]
    return {str(write_file(f"{root}/{name}", "").resolve()) for name in names}


def make(*arguments, **variables):
    """This machine's own libraries are out of sight, and the only wheels are those under site."""
    python = write_program("path/python3", f'exec "{sys.executable}" -S "$@"')
    env = {"PATH": f"{python.parent}:{os.defpath}", "PYTHONPATH": str(Path("site").resolve()), **variables}
    settings = [f"BUILD={Path('build').resolve()}", "CUDA_SYSTEM_ROOTS=", "MPICC="]
    command = ["make", "-s", "-C", ROOT, *settings, *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def found(*arguments, **variables):
    rule = "--eval=found: ; @echo $(if $(HAVE_CUDA),$(CUDA_HEADERS) $(CUDA_LIBRARIES))"
    return set(make(rule, "found", *arguments, **variables).split())


def advice(nvcc):
    return make(f"--assume-old={Path('build/trainer').resolve()}", f"NVCC={nvcc}")


@pytest.mark.parametrize(("major", "codes"), [(12, "60 70 75 80 90"), (13, "75 80 90 100 120")])
def test_it_compiles_for_the_oldest_gpus_that_the_toolkit_knows(major, codes):
    nvcc, files = write_nvcc("cuda", major), install("cuda", major, lib="lib64")
    commands = make("--dry-run", f"NVCC={nvcc}").splitlines()
    compiling = next(line for line in commands if line.startswith(str(nvcc)))
    expected = [*(f"sm_{code}" for code in codes.split()), f"compute_{codes.split()[0]}"]
    assert re.findall(r"code=(\w+)", compiling) == expected
    (linking,) = (line for line in commands if "-z,defs" in line)
    assert {file for file in files if ".so" in file} <= set(linking.split())


def test_it_finds_a_conda_toolkit():
    files = install(f"env/{CONDA}", 12, "cudart", "cublas", "cublasLt") | install("env", 12, "cudnn")
    assert found(f"NVCC={write_nvcc('env', 12)}") == files


def test_it_finds_libraries_in_the_active_conda_environment():
    nvcc, files = write_nvcc("cuda", 13), install("cuda", 13, "cudart")
    files |= install(f"env/{CONDA}", 13, "cublas", "cublasLt") | install("env", 13, "cudnn")
    assert not found(f"NVCC={nvcc}")
    assert found(f"NVCC={nvcc}", CONDA_PREFIX=str(Path("env").resolve())) == files


def test_wheels_for_another_cuda_do_not_lend_their_headers():
    files = install("cuda", 12, "cudart") | install("site/nvidia/cudnn", 12, "cudnn")
    files |= install("site/nvidia/cublas", 12, "cublas", "cublasLt")
    install("site/nvidia/cu13", 13, "cudart", "cublas", "cublasLt")
    assert found(f"NVCC={write_nvcc('cuda', 12)}") == files


def test_an_old_toolkit_leaves_the_cpu_program_and_advice():
    nvcc = write_nvcc("cuda", 11)
    install("cuda", 11)
    commands = make("--dry-run", f"NVCC={nvcc}")
    assert f"-o {Path('build/trainer').resolve()}\n" in commands
    assert "trainer-cuda.so" not in commands
    text = advice(nvcc)
    assert "is CUDA 11, but GPU support needs CUDA 12 or 13" in text
    assert "cu11" not in text
    (recipe,) = re.findall(r"conda create .*", text)
    assert recipe in (ROOT / "docs/install.md").read_text()


@pytest.mark.parametrize(("major", "wheel"), [(12, "'nvidia-cudnn-cu12<9.11'"), (13, "nvidia-cudnn-cu13")])
def test_it_names_the_missing_files_and_their_packages(major, wheel):
    install("cuda", major, "cudart", "cublas")
    text = advice(write_nvcc("cuda", major))
    assert f"    libcublasLt.so.{major} libcudnn.so.9 cublasLt.h cudnn.h\n" in text
    assert f"pip install {wheel}\n" in text
    assert f"conda install -c conda-forge cuda-version={major} " in text


def test_it_offers_no_wheel_that_would_leave_the_runtime_missing():
    text = advice(write_nvcc("cuda", 12))
    assert "libcudart.so.12" in text
    assert "pip" not in text.split()


def test_it_says_when_nvcc_does_not_run():
    assert "/absent/nvcc does not run" in advice("/absent/nvcc")
