"""`predict - --follow` on the simulated GPU."""

import numpy as np
import pytest

from live_server import following, publish, train_to
from tables import predict


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.03)])
def test_batches_of_any_size_get_the_newest_weights(gpu, precision, tolerance):
    runs = {steps: train_to(gpu, steps, "device=cpu") for steps in (1, 30)}
    publish(runs[1])
    with following(gpu, "device=cuda", f"precision={precision}") as server:
        for steps, run in runs.items():
            publish(run)
            expected = predict(gpu, f"{run}/last.safetensors", "x.npy", "device=cpu")
            for count in (1, 1, 11, 11, 3):  # the second run of a program is a replay
                found = [answer["probabilities"] for answer in server.ask_until(steps, count)]
                np.testing.assert_allclose(found, expected[:count], atol=tolerance)
