"""Computed Slice bounds that cross, which give a negative length before 8.4."""

import itertools

import numpy as np
import pytest

from onnxfix import check, repair
from tests.helpers import assert_equivalent, parse, random_floats


def doubts(model):
    return [finding.rule for finding in check(model, "8.2").findings if finding.rule.startswith("slice")]


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize(
    "bounds",
    ["s = Identity(i) e = Identity(j)", "s = Shape(w) e = Identity(j)", "n = Shape(w) s = Neg(n) e = Sub(n, step)"],
)
def test_they_are_cut_one_end_at_a_time(bounds, step):
    text = f"(float[T,2] x, float[S] w, int64[1] i, int64[1] j) => (float[?,2] y) {{ {bounds} y = Slice(x, s, e, axis, step) }}"  # noqa: E501
    model = parse(text, weights={"axis": np.array([0]), "step": np.array([step])})
    feeds = [
        {"x": random_floats(length, 2), "w": random_floats(abs(i) + 1), "i": np.array([i]), "j": np.array([j])}
        for length, i, j in itertools.product((1, 6), (-9, -2, 0, 1, 4, 9), (-9, -1, 0, 3, 9))
    ]

    repaired = repair(model, target="8.2", verify=False).model

    assert doubts(model) == ["slice-short-dim"] and not doubts(repaired)
    assert_equivalent(model, repaired, feeds=feeds)
