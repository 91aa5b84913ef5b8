"""The PyTorch process of a benchmark. It serves the job in its argument, or without one describes PyTorch."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from workloads import Job


def describe_pytorch() -> dict[str, Any]:
    try:
        import peer  # noqa: F401
        import torch
    except (ImportError, OSError) as error:
        return {"missing": str(error)}
    if not torch.cuda.is_available():
        return {"version": torch.__version__}
    cudnn_version: Callable[[], int | None] = torch.backends.cudnn.version
    return {
        "version": torch.__version__,
        "cuda": f"CUDA {torch.version.cuda}, cuDNN {cudnn_version()}",
    }


def serve(job: Job) -> None:
    """A line of stdin is a JSON list of a method of Model and its arguments, and gets a line in answer."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints is not an answer
    from torch_model import Model

    model = Model(job)
    for method, *arguments in map(json.loads, sys.stdin):
        try:
            answer = {"value": getattr(model, method)(*arguments)}
        except Exception as error:
            # A failed capture raises again as it ends, and only the first error says why.
            causes = filter(None, [error.__context__, error])
            answer = {"error": "; then ".join(f"{type(each).__name__}: {each}"[:300] for each in causes)}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(Job(*json.loads(sys.argv[1])))
    else:
        print(json.dumps(describe_pytorch()))
