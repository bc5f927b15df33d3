import json

import numpy as np
import pytest

from matmul_lab.results.timings import Timing, Timings, Untimed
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


def test_versus_says_what_the_times_say():
    def row(name, n, seconds, is_predicted=False):
        spread = () if is_predicted or not seconds else (seconds, seconds)
        return Timing(name, (n, n), "", 1, seconds, *spread)

    rows = (row("a", 8, 1.0), row("a", 16, 6.0), row("b", 8, 4.0), row("b", 16, 2.0))
    timings = Timings((*rows, row("wrong", 16, None)), "GB/s", "")
    assert timings.versus("a", "b") == "“a” takes 3.0 times as long as “b” at 16"
    assert timings.versus("b", "a") == "“b” is 3.0 times as fast as “a” at 16"
    assert "no times" in timings.versus("a", "wrong")
    assert timings.versus("a", "b", 8) == "“a” is 4.0 times as fast as “b” at 8"
    assert timings.versus("a", "c") == timings.versus("a", "b", 32) == ""
    mixed = Timings((rows[0], row("b", 8, 4.0, True)), "GB/s", "", beside=(row("a", 8, 2.0, True),))
    assert mixed.versus("b", "a") == "“b” takes ≈ 2.0 times as long as “a”"
