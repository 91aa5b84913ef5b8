"""Samples that differ from the training ones in their number type, or that do not differ at all."""

import numpy as np
import pytest

from support import MLP, clusters, npy_data, write_arrays, write_config
from tables import predict

WHOLE = np.random.default_rng(0).integers(256, size=(80, 4))


@pytest.mark.parametrize("trained", ["u1", "i8", "f4"])
def test_the_same_numbers_get_the_same_answers_in_any_type(trainer, trained):
    trainer.run(
        write_config(data=npy_data(WHOLE.astype(trained), WHOLE[:, 0] // 128), model=MLP), "--out", "out"
    )
    expected, loss = (
        predict(trainer, "out", "x.npy"),
        trainer.eval("out", "x.npy", "data.labels=y.npy")["loss"],
    )
    for other in ["u1", "i2", "i8", "f8"]:
        np.save("new.npy", WHOLE.astype(other))
        np.testing.assert_allclose(predict(trainer, "out", "new.npy"), expected, atol=1e-5, err_msg=other)
        assert trainer.eval("out", "new.npy", "data.labels=y.npy")["loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize(
    ("trained", "other"), [(WHOLE.astype("u1"), WHOLE / 255), (WHOLE / 255, WHOLE.astype("u1"))]
)
def test_bytes_still_stand_for_fractions(trainer, trained, other):
    trainer.run(write_config(data=npy_data(trained, WHOLE[:, 0] // 128), model=MLP), "--out", "out")
    np.save("new.npy", other)
    np.testing.assert_allclose(
        predict(trainer, "out", "new.npy"), predict(trainer, "out", "x.npy"), atol=1e-5
    )


@pytest.mark.parametrize(("shared", "says"), [(0, None), (25, "about 25%"), (100, "about 100%")])
def test_validation_that_overlaps_training_gets_a_note(trainer, shared, says):
    inputs, labels = clusters(400)
    val = write_arrays(inputs[300 - shared : 400 - shared], labels[300 - shared : 400 - shared], "val_")
    notes = trainer.run(write_config(data=npy_data(inputs[:300], labels[:300], val=val), model=MLP)).stderr
    assert says in notes if says else notes == ""


def test_samples_that_repeat_by_nature_get_no_note(trainer):
    val = write_arrays(WHOLE[60:, :2] // 128, WHOLE[60:, 3] // 128, "val_")
    data = npy_data(WHOLE[:60, :2] // 128, WHOLE[:60, 3] // 128, val=val)
    assert trainer.run(write_config(data=data, model=MLP)).stderr == ""


@pytest.mark.parametrize("change", ["seed=1", "data.val=0.3", "data.limit=60"])
def test_another_split_of_the_weights_own_data_gets_a_note(trainer, net, change):
    trainer.run(net, "--out", "first")
    assert "trained on" not in trainer.run(net, "weights=first").stderr
    assert f"keep {change.partition('=')[0]} as it was" in trainer.run(net, "weights=first", change).stderr
