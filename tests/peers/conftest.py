import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))
pytest.register_assert_rewrite("pairing")


@pytest.fixture
def lab(tmp_path):
    from pairing import Lab

    return Lab(tmp_path)
