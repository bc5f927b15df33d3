import json

import numpy as np
import pytest

from matmul_lab.results.timings import Untimed
from matmul_lab.results.verdict import Status, Verdict


@pytest.mark.parametrize("word", [*Status, *Untimed])
def test_an_enum_is_a_plain_string_to_a_user(word):
    plain = word.value
    assert word == plain and {plain: 1}[word] == 1
    for write in (str, repr, format, json.dumps):
        assert write(word) == write(plain)


def test_caveats_follow_the_details():
    verdict = Verdict(Status.FAILED, "Failed.", "Why.", np.array([0, 1, 2]), caveats=("a < b", "c"))
    assert repr(verdict).split("\n")[:5] == ["Failed.", "Why.", "a < b", "c", ".X?"]
    markup = verdict._repr_mimebundle_()["text/html"]
    assert markup.index("Why.") < markup.index("a &lt; b") < markup.index("<!--varies-->")
