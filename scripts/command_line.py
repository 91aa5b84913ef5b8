"""What the scripts' command lines share."""

import argparse
import shutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from program import Failure

ROOT = Path(__file__).resolve().parent.parent


def runnable(binary: str) -> str:
    """Its whole path, which holds in any working directory."""
    if found := shutil.which(binary):
        return str(Path(found).absolute())
    raise argparse.ArgumentTypeError(f"cannot run {binary}; run make, or give --trainer PATH")


def add_trainer_option(parser: argparse.ArgumentParser, usual: str = "build/trainer") -> None:
    parser.add_argument(
        "--trainer", metavar="PATH", type=runnable, default=str(ROOT / usual), help=f"the binary ({usual})"
    )


def run_script(main: Callable[[], int | None]) -> NoReturn:
    """A signal unwinds `main`, which ends its processes and removes its folders. A Failure is one line."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"{Path(sys.argv[0]).name}: {failure}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
