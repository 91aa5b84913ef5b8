import pytest

pytest.register_assert_rewrite("fixtures", "support")

from fixtures import *  # noqa: E402, F403
