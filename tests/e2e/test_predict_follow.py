"""`predict - --follow` takes up each newer `last`, and only one that it can trust."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from live_server import LAST, PIPES, following, publish, train_to
from support import Array, Event, Trainer
from tables import predict

pytestmark = pytest.mark.many_runs


def expected_of(trainer: Trainer, run: str, which: str = "last") -> Array:
    return predict(trainer, f"{run}/{which}.safetensors", "x.npy")


def assert_answers(answers: list[Event], step: int, expected: Array) -> None:
    assert {answer["step"] for answer in answers} == {step}
    found = [answer["probabilities"] for answer in answers]
    np.testing.assert_allclose(found, expected[: len(answers)], atol=1e-5)


def test_each_answer_is_that_of_its_step(trainer: Trainer) -> None:
    expected = {steps: expected_of(trainer, train_to(trainer, steps)) for steps in (1, 5, 9, 20)}
    publish("at1")
    shutil.copy("at20/best.safetensors", "live")
    with following(trainer) as server:
        assert_answers(server.ask(), 1, expected[1])
        for steps, count in [(5, 1), (9, 11), (20, 3)]:
            publish(f"at{steps}")
            step = 0
            while step != steps:
                answers = server.ask(count)
                step = answers[0]["step"]
                assert_answers(answers, step, expected[step])


def test_a_run_is_followed_from_before_its_start_to_its_end(trainer: Trainer) -> None:
    train_to(trainer, 1)
    command = ["run", "net.yaml", "steps=200", "checkpoint.every=3steps", "--out", "live"]
    with following(trainer) as server:
        assert server.next_note() == f"note: waiting for {LAST}\n"
        with trainer.spawn(*command, stdout=subprocess.DEVNULL) as run:
            answers = server.ask_until(200, 5)
            assert run.wait() == 0
        assert_answers(answers, 200, expected_of(trainer, "live"))


def test_waiting_ends_when_nobody_is_left_to_ask(trainer: Trainer) -> None:
    with following(trainer) as server:
        assert "waiting" in server.next_note()


def test_the_average_answers_where_there_is_one(trainer: Trainer) -> None:
    publish(train_to(trainer, 3, "ema=0.5"))
    averaged = expected_of(trainer, "at3", "best")
    assert not np.allclose(averaged, expected_of(trainer, "at3"), atol=1e-3)
    with following(trainer) as server:
        assert_answers(server.ask(4), 3, averaged)


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        (
            ["model=[dense: 8, batch_norm, tanh, batch_norm, dense: 3]"],
            "another model: it differs in model[2]",
        ),
        (["model=[dense: 3]"], "another model"),
        (["data.normalize=none"], "other inputs, classes or normalisation"),
    ],
)
def test_another_model_is_passed_over(trainer: Trainer, overrides: list[str], says: str) -> None:
    publish(train_to(trainer, 1))
    with following(trainer) as server:
        server.ask()
        publish(train_to(trainer, 2, *overrides))
        note = server.next_note()
        assert note.startswith("note: keeping the weights of step 1: ")
        assert says in note
        assert_answers(server.ask(), 1, expected_of(trainer, "at1"))
        publish(train_to(trainer, 3, "optimizer.lr=0.2", "batch_size=8"))
        assert_answers(server.ask_until(3), 3, expected_of(trainer, "at3"))


def test_a_damaged_or_deleted_checkpoint_changes_no_answer(trainer: Trainer) -> None:
    publish(train_to(trainer, 5))
    expected = expected_of(trainer, "at5")
    whole = Path(train_to(trainer, 2), LAST.name).read_bytes()
    with following(trainer) as server:
        server.ask()
        for content, says in [(whole[:-9], "cut short"), (b"", "empty"), (whole[:-4] + b"oops", "checksum")]:
            Path("partial").write_bytes(content)
            Path("partial").rename(LAST)
            assert says in server.next_note()
            assert_answers(server.ask(), 5, expected)
        shutil.rmtree("live")
        assert "No such file" in server.next_note()
        assert_answers(server.ask(), 5, expected)
        publish("at2")
        assert "went back from step 5 to step 2" in server.next_note()
        assert_answers(server.ask_until(2), 2, expected_of(trainer, "at2"))


def test_what_cannot_be_followed_is_refused(trainer: Trainer) -> None:
    run = train_to(trainer, 1)
    trainer.refuses("predict", run, "x.npy", "--follow", says=["--follow", "must be '-'"])
    for file in (f"{run}/best.safetensors", "later/last.safetensors", "x.npy"):
        trainer.refuses("predict", file, "-", "--follow", says=["--follow takes a run's folder"])
    with trainer.spawn("predict", run, "-", "--json", **PIPES) as process:
        assert b'"step"' not in process.communicate(b"1,2,3,4,5\n")[0]
