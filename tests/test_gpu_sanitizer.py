"""compute-sanitizer on the float32 kernels. The others are with their own GPU tests."""

import pytest

import sanitized

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("tool", sanitized.TOOLS)
@pytest.mark.parametrize("group", ["single_launches", "split_sums"])
def test_compute_sanitizer_finds_nothing(group, tool):
    sanitized.assert_clean(group, tool)
