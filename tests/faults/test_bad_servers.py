"""Downloads that are cut, corrupt or redirected: either the right bytes are kept, or nothing is."""

import gzip
import re
from pathlib import Path

import pytest
from faulty import Faulty
from scripted_hub import WEIGHTS_PATH, ScriptedHub, reply, run_from_hub
from sweeping import Case, read_files, restore

from support import files_under, for_release, serving


@pytest.fixture
def case(faulty: Faulty, hub: ScriptedHub) -> Case:
    faulty.env["HF_TOKEN"] = "made_up"
    return Case(faulty, run_from_hub())


def refused(case: Case, hub: ScriptedHub, answer: bytes) -> str:
    restore(case.before)
    hub.script[WEIGHTS_PATH] = answer
    error = case.faulty.ends(*case.arguments, status=2).stderr.partition("error: ")[2]
    assert f"cannot download {hub.address}{WEIGHTS_PATH}: " in error
    assert {path.suffix for path in files_under("kept")} == {".lock"}
    return error


def accepted(case: Case, hub: ScriptedHub, answer: bytes) -> None:
    restore(case.before)
    hub.script[WEIGHTS_PATH] = answer
    case.faulty.ends(*case.arguments)
    assert read_files() == case.after


def chunked(*pieces: bytes) -> bytes:
    body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (*pieces, b""))
    return reply(200, body, Content_Length=None, Transfer_Encoding="chunked")


@pytest.mark.parametrize("framing", ["length", *map(for_release, ["reset", "chunks", "none"])])
def test_a_reply_is_cut_at_every_byte(case: Case, hub: ScriptedHub, framing: str) -> None:
    whole = {
        "chunks": chunked(hub.weights[:100], hub.weights[100:]),
        "none": reply(200, hub.weights, Content_Length=None),
    }.get(framing, reply(200, hub.weights))
    accepted(case, hub, whole)
    hub.resets = framing == "reset"
    for length in range(whole.index(hub.weights[100:]) + len(hub.weights[100:])):
        refused(case, hub, whole[:length])
    hub.script, hub.resets = {}, False
    case.check_recovery()


@pytest.mark.parametrize("ranges", [for_release(False), True])
@pytest.mark.parametrize("length", ["stated", for_release(None)])
def test_a_reply_that_is_cut_once_is_resumed(
    case: Case, hub: ScriptedHub, ranges: bool, length: str | None
) -> None:
    whole = reply(200, hub.weights, Content_Length=length and len(hub.weights))
    hub.ranges = ranges
    for cut in [0, *range(whole.index(b"\n") + 1, len(whole))]:
        restore(case.before)
        hub.once = [whole[:cut]]
        case.faulty.ends(*case.arguments)
        assert read_files() == case.after


def test_the_waits_double_unless_the_server_names_one(case: Case, hub: ScriptedHub) -> None:
    """The shim lets no time pass."""
    hub.script[WEIGHTS_PATH] = reply(500)
    for once, waits in [
        ([], ["0.5s", "1.0s", "2.0s", "4.0s", "8.0s"]),
        (
            [
                reply(503, Retry_After=45),
                reply(429, RateLimit='"resolvers";r=0;t=7'),
                reply(408, Retry_After="soon"),
            ],
            ["45.0s", "7.0s", "2.0s", "4.0s", "8.0s"],
        ),
    ]:
        restore(case.before)
        hub.once = once
        stderr = case.faulty.ends(*case.arguments, status=2).stderr
        assert re.findall(r"trying again in (\S+)", stderr) == waits
        assert "it answers 500, after 6 tries" in stderr


def test_a_bit_is_wrong_in_each_byte(case: Case, hub: ScriptedHub) -> None:
    for place in range(len(hub.weights)):
        body = bytearray(hub.weights)
        body[place] ^= 1 << place % 8
        assert "SHA-256" in refused(case, hub, reply(200, bytes(body)))


def test_something_else_is_sent(case: Case, hub: ScriptedHub) -> None:
    for answer, reason in [
        (reply(200, b"<html>Please sign in</html>"), "it sent 27 of"),
        (reply(200, 2 * hub.weights, Content_Length=None), "more than"),
        (reply(200, gzip.compress(hub.weights), Content_Encoding="gzip"), "it sent"),
        (reply(206, hub.weights[50:]), "it sent"),
        (reply(204), "it sent 0 of"),
        (reply(302), "it sent 0 of"),
        (reply(503, hub.weights), "503"),
        (hub.weights, "HTTP/0.9"),
    ]:
        assert reason in refused(case, hub, answer)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_followed_and_its_own_body_dropped(case: Case, hub: ScriptedHub, status: int) -> None:
    hub.script["/own/net/first"] = reply(status, b"moved again", Location="/last/model.safetensors")
    accepted(case, hub, reply(status, b"moved", Location="../../first"))
    hub.script["/last/model.safetensors"] = reply(200, hub.weights[::-1])
    assert "SHA-256" in refused(case, hub, reply(status, Location="/own/net/first"))


def test_a_redirect_to_another_port_does_not_get_the_token(case: Case, hub: ScriptedHub) -> None:
    with serving(ScriptedHub()) as other:
        accepted(case, hub, reply(302, Location=f"{other.address}/model.safetensors"))
    assert (WEIGHTS_PATH, "Bearer made_up") in hub.downloads
    assert other.downloads == [("/model.safetensors", None)]


def test_a_redirect_that_leads_nowhere_or_away_from_http(
    case: Case, hub: ScriptedHub, dead_mirror: str
) -> None:
    for location, reason in [
        (WEIGHTS_PATH, "redirects"),
        (dead_mirror, "connect"),
        (Path("served.safetensors").resolve().as_uri(), 'Protocol "file"'),
        (dead_mirror.replace("http", "ftp"), 'Protocol "ftp"'),
    ]:
        assert reason in refused(case, hub, reply(302, Location=location))
