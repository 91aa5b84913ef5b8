"""`weights: hf:OWNER/MODEL`, from loopback servers that stand in for the hub and for its storage."""

import fcntl
import json
import os
import shutil
import ssl
import subprocess
import time
from collections.abc import Iterator
from email.utils import formatdate
from pathlib import Path

import numpy as np
import pytest

from hub_server import COMMIT, MEAN, STD, TOKEN, WEIGHTS, Hub, digest
from support import (
    Trainer,
    assert_same_weights,
    clusters,
    files_under,
    npy_data,
    read_preprocessing,
    read_settings,
    read_weights,
    serving,
    write_config,
    write_file,
    write_safetensors,
)

MODEL = ["global_avg_pool", {"dense": {"name": "fc", "units": "$classes"}}]


@pytest.fixture
def hub(trainer: Trainer) -> Iterator[Hub]:
    with serving(Hub()) as server, serving(server.storage):
        trainer.env["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}/"
        yield server


@pytest.fixture
def cache(trainer: Trainer) -> Path:
    return Path(trainer.env["HOME"], ".cache/huggingface/hub")


@pytest.fixture
def tuned() -> str:
    """A run that leaves its weights as they came."""
    data = npy_data(*clusters(24, (3, 4, 5)), layout="nchw")
    return write_config(data=data, model=MODEL, weights="hf:own/net", optimizer={"type": "sgd", "lr": 0})


def assert_started_from_the_hub(run: str) -> None:
    assert_same_weights(read_weights(run), WEIGHTS)
    assert read_preprocessing(run)["inputs"] == {"mean": MEAN, "std": STD}


def test_a_model_is_downloaded_into_the_hubs_own_layout(
    trainer: Trainer, hub: Hub, cache: Path, tuned: str
) -> None:
    trainer.run(tuned, "--out", "out")
    assert_started_from_the_hub("out")
    assert read_settings("out")["weights"] == {"from": "hf:own/net"}
    folder = cache / "models--own--net"
    assert (folder / "refs/main").read_text() == COMMIT
    for name, content in hub.files.items():
        link = folder / "snapshots" / COMMIT / name
        assert (os.readlink(link), link.read_bytes()) == (f"../../blobs/{digest(name, content)}", content)
    assert len(files_under(folder)) == 5


@pytest.mark.parametrize(
    ("variable", "inside"),
    [
        ("HF_HUB_CACHE", ""),
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
    ],
)
@pytest.mark.usefixtures("hub")
def test_the_environment_moves_the_cache(
    trainer: Trainer, cache: Path, tuned: str, variable: str, inside: str
) -> None:
    trainer.run(tuned, env={"XDG_CACHE_HOME": "unused", variable: "moved"})
    assert Path("moved", inside, "models--own--net/refs/main").exists()
    assert not cache.exists()


def test_a_cached_model_and_a_resume_ask_nothing(trainer: Trainer, hub: Hub, cache: Path, tuned: str) -> None:
    trainer.run(tuned)
    hub.requests.clear()
    trainer.run(tuned, f"weights=hf:own/net@{COMMIT}", "--out", "pinned")
    assert_started_from_the_hub("pinned")
    trainer.run(tuned, "epochs=2", "--out", "out", "--stop-after", "1 step", env={"HF_HUB_OFFLINE": "1"})
    shutil.rmtree(cache)
    assert trainer.run(tuned, "epochs=2", "--out", "out", "--resume").event("done")["step"] == 2
    assert_started_from_the_hub("out")
    trainer.eval("out")
    assert hub.requests == []


def test_weights_that_another_program_cached_alone_work_offline(
    trainer: Trainer, hub: Hub, cache: Path, tuned: str, dead_mirror: str
) -> None:
    write_file(cache / "models--own--net/refs/main", COMMIT)
    write_file(
        cache / f"models--own--net/snapshots/{COMMIT}/model.safetensors", hub.files["model.safetensors"]
    )
    assert "set data.normalize" in trainer.run(tuned, env={"HF_HUB_OFFLINE": "1"}).stderr
    unreachable = {"HF_ENDPOINT": dead_mirror}
    result = trainer.refuses(
        "run", tuned, env=unreachable, says=["cannot reach", "data.normalize", "HF_HUB_OFFLINE"]
    )
    assert "trying again" not in result.stderr
    assert "normalisation" not in trainer.run(tuned, "data.normalize=imagenet", env=unreachable).stderr
    trainer.run(tuned, "--out", "out")
    assert_started_from_the_hub("out")
    assert {path for _, path, _ in hub.requests} == {f"/own/net/resolve/{COMMIT}/config.json"}


def test_check_compares_only_cached_weights(trainer: Trainer, hub: Hub, cache: Path, tuned: str) -> None:
    for flags in [], ["--data"]:
        assert "could not be compared" in trainer("check", tuned, *flags).stderr
    assert (hub.requests, cache.exists()) == ([], False)
    trainer.run(tuned)
    assert "compared" not in trainer("check", tuned).stderr
    trainer.refuses("check", tuned, "model.1.dense.name=head", says=["no tensor 'head.weight'"])


@pytest.mark.usefixtures("hub")
def test_a_revision_with_skip_and_several_ranks(trainer: Trainer, cache: Path, tuned: str) -> None:
    weights = "weights={from: hf:renamed/net@refs/pr/1, skip: [fc.bias]}"
    loss = trainer.run(tuned, weights, "--out", "out").event("epoch")["train_loss"]
    assert (cache / "models--renamed--net/refs/refs/pr/1").read_text() == COMMIT
    assert (read_weights("out")["fc.weight"] == WEIGHTS["fc.weight"]).all()
    assert (read_weights("out")["fc.bias"] != 1).all()
    together = trainer.run(tuned, weights, "device=[cpu, cpu]")
    assert together.event("epoch")["train_loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("bits", ["fp16", "bf16"])
def test_sixteen_bit_weights_load(trainer: Trainer, hub: Hub, tuned: str, bits: str) -> None:
    short = {
        name: values.astype(np.float16)
        if bits == "fp16"
        else (values.view(np.uint32) >> 16).astype(np.uint16)
        for name, values in WEIGHTS.items()
    }
    hub.files["model.safetensors"] = Path(write_safetensors("short.safetensors", short)).read_bytes()
    trainer.run(tuned, "--out", "out")
    assert_started_from_the_hub("out")


@pytest.mark.parametrize(
    ("keys", "mean", "std"),
    [
        ({"rescale_factor": 1 / 255}, MEAN, STD),
        ({"do_rescale": False}, np.divide(MEAN, 255), np.divide(STD, 255)),
        ({"do_normalize": False}, [0, 0, 0], [1, 1, 1]),
    ],
)
def test_the_normalisation_may_be_a_preprocessors(
    trainer: Trainer, hub: Hub, tuned: str, keys: dict[str, float], mean: list[float], std: list[float]
) -> None:
    hub.files["config.json"] = b"{}"
    hub.files["preprocessor_config.json"] = json.dumps({"image_mean": MEAN, "image_std": STD} | keys).encode()
    trainer.run(tuned, "--out", "out")
    assert read_preprocessing("out")["inputs"] == {"mean": pytest.approx(mean), "std": pytest.approx(std)}


@pytest.mark.parametrize(
    "config", [b"", b"{", b'{"mean": [0, 0, 0], "std": [1, 0, 1]}', b'{"mean": [1], "std": [1]}']
)
def test_without_a_usable_normalisation_it_is_fitted(
    trainer: Trainer, hub: Hub, tuned: str, config: bytes
) -> None:
    hub.files["config.json"] = config
    assert "fitted on the training split" in trainer.run(tuned).stderr
    hub.requests.clear()
    trainer.run(tuned)
    assert hub.requests == []


def test_the_token_goes_only_to_the_hub(trainer: Trainer, hub: Hub, tuned: str) -> None:
    hub.private = True
    trainer.refuses("run", tuned, says=["401", "set HF_TOKEN"])
    trainer.refuses("run", tuned, env={"HF_TOKEN": "wrong"}, says=["401", "HF_TOKEN is valid"])
    trainer.refuses("run", tuned, env={"HF_TOKEN": "a\r\nb: c"}, says=["more than one word"])
    trainer.env["HF_TOKEN"] = f"{TOKEN}\n"
    result = trainer.run(tuned, "weights=hf:renamed/net", "--out", "out")
    assert_started_from_the_hub("out")
    assert TOKEN not in result.stdout + result.stderr
    assert [sent for _, path, sent in hub.requests if path.startswith("/storage")] == [None]
    trainer.refuses("run", tuned, "weights=hf:elsewhere/net", says=["401"])
    assert hub.requests[-1] == ("HEAD", "/own/net/resolve/main/model.safetensors", None)


@pytest.mark.parametrize(("change", "problem"), [(b"", "it sent"), (b"x", "SHA-256"), (b"xx", "more than")])
def test_a_damaged_download_is_not_kept(
    trainer: Trainer, hub: Hub, cache: Path, tuned: str, change: bytes, problem: str
) -> None:
    hub.damaged["model.safetensors"] = hub.files["model.safetensors"][:-1] + change
    trainer.refuses("run", tuned, says=["cannot download", problem])
    assert not files_under(cache / "models--own--net")


def test_a_damaged_description_is_not_used(trainer: Trainer, hub: Hub, tuned: str) -> None:
    hub.damaged["config.json"] = hub.files["config.json"].replace(b"0.25", b"0.35")
    trainer.refuses("run", tuned, says=["its Git hash is"])


@pytest.mark.parametrize("header", ["X-Repo-Commit", "X-Linked-ETag", "X-Linked-Size"])
def test_the_hub_cannot_name_a_path(trainer: Trainer, hub: Hub, cache: Path, tuned: str, header: str) -> None:
    hub.lies[header] = "../" * 13 + "a"
    trainer.refuses("run", tuned, says=["does not state"])
    assert not cache.exists()


def test_what_is_missing_is_named(trainer: Trainer, hub: Hub, tuned: str, dead_mirror: str) -> None:
    trainer.refuses("run", tuned, env={"HF_HUB_OFFLINE": "True"}, says=["net.yaml:", "HF_HUB_OFFLINE"])
    assert hub.requests == []
    trainer.refuses("run", tuned, env={"HF_ENDPOINT": dead_mirror}, says=["cannot reach", dead_mirror])
    trainer.refuses("run", tuned, "weights=hf:own/nett", says=["404", "no model own/nett"])
    trainer.refuses("run", tuned, "weights=hf:own/net@v2", says=["no branch, tag or commit 'v2'"])
    del hub.files["model.safetensors"]
    trainer.refuses("run", tuned, says=["own/net has no model.safetensors"])
    assert not Path("runs").exists()


def test_a_name_cannot_leave_the_cache(trainer: Trainer, hub: Hub, cache: Path, tuned: str) -> None:
    for name in [
        "net",
        "../net",
        "own/..",
        "/net",
        "a/b/c",
        "a--b/c",
        "a/b?c",
        "a/b@",
        "a/b@../c",
        "a/b@/c",
    ]:
        trainer.refuses("run", tuned, f"weights=hf:{name}", says=["hf:OWNER/MODEL"])
    assert (hub.requests, cache.exists()) == ([], False)


def test_it_waits_for_another_download_and_then_uses_that(
    trainer: Trainer, hub: Hub, cache: Path, tuned: str
) -> None:
    content = hub.files["model.safetensors"]
    name = digest("model.safetensors", content)
    with write_file(cache / f".locks/models--own--net/{name}.lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with trainer.spawn("run", tuned, "--out", "out", stderr=subprocess.PIPE) as process:
            assert process.stderr
            assert b"waiting for another" in process.stderr.readline()
            write_file(cache / "models--own--net/blobs" / name, content)
            fcntl.flock(lock, fcntl.LOCK_UN)
            assert process.wait() == 0
    assert_started_from_the_hub("out")
    assert not [path for _, path, _ in hub.requests if path.startswith("/storage")]


# A hub in trouble


AT_ONCE = {"Retry-After": "0"}


@pytest.mark.parametrize("status", [408, 429, 500, 503, 522])
def test_a_passing_error_changes_nothing(trainer: Trainer, hub: Hub, tuned: str, status: int) -> None:
    hub.troubles = {
        (method, name): 5 * [(status, AT_ONCE)] for method in ("HEAD", "GET") for name in hub.files
    }
    stderr = trainer.run(tuned, "--out", "out").stderr
    assert_started_from_the_hub("out")
    assert stderr.count(f"it answers {status}; trying again") == 20


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize(
    ("status", "headers", "tries", "says"),
    [
        (503, AT_ONCE, 6, "503, after 6 tries"),
        (429, {"Retry-After": "7200"}, 1, "try again in 2h00m"),
        # Newer versions of libcurl cut a wait to six hours.
        (429, {"Retry-After": formatdate(time.time() + 5.9 * 3600, usegmt=True)}, 1, "try again in 5h"),
        (403, {}, 1, "403"),
        (404, {"X-Error-Code": "RepoNotFound"}, 1, "404"),
    ],
    ids=["busy", "long wait", "late date", "forbidden", "no model"],
)
def test_a_lasting_error_does_not_change_the_normalisation(
    trainer: Trainer,
    hub: Hub,
    tuned: str,
    method: str,
    status: int,
    headers: dict[str, str],
    tries: int,
    says: str,
) -> None:
    answers = hub.troubles[method, "config.json"] = 10 * [(status, headers)]
    trainer.refuses("run", tuned, "--out", "out", says=["config.json", says, "data.normalize"])
    assert (len(answers), Path("out").exists()) == (10 - tries, False)
    answers.clear()
    trainer.run(tuned, "--out", "out")
    assert_started_from_the_hub("out")


def test_a_cut_download_goes_on_from_the_cut(trainer: Trainer, hub: Hub, tuned: str) -> None:
    hub.most_bytes, hub.private = 16, True
    trainer.run(tuned, "--out", "out", env={"HF_TOKEN": TOKEN})
    assert_started_from_the_hub("out")
    assert hub.ranges == [
        f"bytes={n}-" for content in hub.files.values() for n in range(16, len(content), 16)
    ]
    assert {sent for _, path, sent in hub.requests if path.startswith("/storage")} == {None}


# The variables and files of other programs


def test_transformers_offline_counts_unless_the_hubs_own_is_set(
    trainer: Trainer, hub: Hub, tuned: str
) -> None:
    trainer.env["TRANSFORMERS_OFFLINE"] = "1"
    trainer.refuses("run", tuned, env={"HF_HUB_OFFLINE": ""}, says=["TRANSFORMERS_OFFLINE forbids"])
    assert hub.requests == []
    trainer.run(tuned, env={"HF_HUB_OFFLINE": "0"})


@pytest.mark.parametrize(
    ("env", "file"),
    [
        ({}, "../home/.cache/huggingface/token"),
        ({"HF_HUB_CACHE": "moved", "HF_TOKEN": ""}, "../home/.cache/huggingface/token"),
        ({"HF_HOME": "moved"}, "moved/token"),
        ({"XDG_CACHE_HOME": "moved"}, "moved/huggingface/token"),
        ({"HF_TOKEN_PATH": "~/secret", "HF_HOME": "moved"}, "../home/secret"),
    ],
)
def test_the_token_of_a_login_is_used(
    trainer: Trainer, hub: Hub, tuned: str, env: dict[str, str], file: str
) -> None:
    hub.private = True
    trainer.env |= env
    write_file(file, "expired")
    trainer.refuses("run", tuned, says=[f"{Path(file).name} is valid"])
    write_file(file, f"{TOKEN}\n")
    for variable in "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN":
        trainer.refuses("run", tuned, env={variable: "wrong"}, says=[f"{variable} is valid"])
    trainer.refuses("run", tuned, env={"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, says=["hf auth login"])
    assert TOKEN not in trainer.run(tuned, "--out", "out").stderr
    assert_started_from_the_hub("out")
    assert [sent for _, path, sent in hub.requests if path.startswith("/storage")] == [None]


def test_a_proxy_is_used_except_for_no_proxy(
    trainer: Trainer, hub: Hub, tuned: str, dead_mirror: str
) -> None:
    """The hub's own server is the proxy."""
    trainer.env |= {"http_proxy": trainer.env["HF_ENDPOINT"], "HF_ENDPOINT": dead_mirror}
    trainer.refuses("run", tuned, env={"NO_PROXY": "127.0.0.1"}, says=["cannot reach"])
    trainer.run(tuned, "--out", "out")
    assert_started_from_the_hub("out")
    assert hub.requests[0][1] == f"{dead_mirror}own/net/resolve/main/model.safetensors"


@pytest.fixture
def secure_hub(trainer: Trainer) -> Iterator[None]:
    """Its certificate is trusted/own.pem, which vouches for itself."""
    Path("trusted").mkdir()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out trusted/own.pem"
    for command in request, "rehash trusted":
        subprocess.run(["openssl", *command.split()], check=True, capture_output=True)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Hub()
    context.load_cert_chain("trusted/own.pem", "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server), serving(server.storage):
        trainer.env["HF_ENDPOINT"] = f"https://127.0.0.1:{server.server_port}"
        yield


@pytest.mark.parametrize(
    ("variable", "path"),
    [
        ("SSL_CERT_FILE", "trusted/own.pem"),
        ("CURL_CA_BUNDLE", "trusted/own.pem"),
        ("REQUESTS_CA_BUNDLE", "trusted/own.pem"),
        ("REQUESTS_CA_BUNDLE", "trusted"),
        ("SSL_CERT_DIR", "trusted"),
    ],
)
@pytest.mark.usefixtures("secure_hub")
def test_the_environment_names_the_certificates(
    trainer: Trainer, tuned: str, variable: str, path: str
) -> None:
    result = trainer.refuses("run", tuned, env={variable: ""}, says=["certificate", "SSL_CERT_FILE names"])
    assert "trying again" not in result.stderr
    trainer.refuses("run", tuned, env={variable: "gone"}, says=[f"{variable} chose"])
    trainer.run(tuned, "--out", "out", env={variable: path})
    assert_started_from_the_hub("out")
