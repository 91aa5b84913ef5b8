"""A detector on the simulated GPU."""

import numpy as np
import pytest

from detectors import detector_config, write_rectangles
from support import assert_same_weights, read_weights


@pytest.mark.parametrize(
    ("overrides", "tolerance"),
    [(["precision=fp32", "device=[cuda:0,cuda:1]"], 2e-5), (["precision=fp16", "micro_batch=2"], 0.005)],
)
def test_training_and_answers_match_the_cpu(gpu, overrides, tolerance):
    write_rectangles(5)
    config = detector_config(loss={"type": "detection", "max_boxes": 4}, tune="off", validate_every="100%")
    on_gpu = gpu.run(config, "device=cuda", *overrides, "--out", "gpu", env={"CUDASIM_DEVICES": "2"})
    on_cpu = gpu.run(config, "--out", "cpu")
    for name in ("train_loss", "val_loss", "val_box_loss"):
        assert on_gpu.events("epoch")[-1][name] == pytest.approx(
            on_cpu.events("epoch")[-1][name], rel=tolerance
        )
    assert_same_weights(read_weights("gpu"), read_weights("cpu"), tolerance)

    found, expected = (
        gpu("predict", "cpu", "photos/02.bmp", "--json", "--min-score", "0", *where).event("prediction")[
            "boxes"
        ]
        for where in (["device=cuda", "precision=fp32"], [])
    )
    assert len(found) == 4
    assert [box["label"] for box in found] == [box["label"] for box in expected]
    np.testing.assert_allclose([box["box"] for box in found], [box["box"] for box in expected], atol=1e-3)
