"""A sample that breaks what a rewrite assumes withdraws the rewrite. It is not reported as a fault of onnxfix."""

import numpy as np
import pytest

import onnxfix
from tests.helpers import op_types, parse, run
from tests.runtime_limits import skip_without


def test_a_sample_with_a_nan_is_not_spread():
    model = parse(
        """(float[1, 1, 4, 4] x) => (float[1, 1, 8, 8] y) <float[4] s = {1, 1, 2, 2}> {
        y = Resize<mode="cubic">(x, , s) }"""
    )
    assert any("NaN" in assumption for assumption in onnxfix.repair(model, target="7.0").report.assumptions)
    sample = np.ones((1, 1, 4, 4), np.float32)
    sample[0, 0, 0, 0] = np.nan

    report = onnxfix.repair(model, target="7.0", sample=sample).report

    assert report.verification.verdict == "same"
    assert not any("NaN" in assumption for assumption in report.assumptions)


def test_a_resize_whose_matrices_would_spread_a_nan_is_written_as_gathers():
    model = parse(
        """(float[1, 1, 8, 8] x) => (float[1, 1, 3, 3] y) <int64[4] s = {1, 1, 3, 3}> {
        y = Resize<mode="cubic">(x, , , s) }"""
    )
    sample = np.ones((1, 1, 8, 8), np.float32)
    sample[0, 0, 0, 0] = np.nan

    result = onnxfix.repair(model, target="7.0", sample=sample)

    assert result.ok and result.report.verified and "resize-as-gathers" in result.applied


def test_generated_integers_that_overflow_are_no_fault_of_a_rewrite():
    skip_without("overflow in an integer MatMul")
    model = parse(
        "(int32[4, 64] x, int32[64, 4] w) => (int32[4, 4] y) <int32 k = {30011}> "
        "{ a = Mul(x, k) b = Mul(w, k) y = MatMul(a, b) }"
    )

    result = onnxfix.repair(model, target="8.6")

    assert result.report.verified and "fit int32" in result.declined["integer-matmul-as-sum"]


def test_generated_sizes_that_leave_nothing_are_no_fault_of_a_rewrite():
    model = parse(
        """(float[N, L] x) => (float[?, ?] y)
        <int64[1] start = {10}, int64[1] end = {99}, int64[1] axis = {1}, int64[2] order = {1, 0}> {
        tail = Slice(x, start, end, axis)
        shape = Shape(tail)
        swapped = Gather(shape, order)
        y = Reshape<allowzero=1>(tail, swapped) }""",
        16,
    )

    with pytest.raises(onnxfix.UsageError, match="assumes that a tensor that is reshaped"):
        onnxfix.repair(model, opset=13)


def test_a_pool_over_negative_infinity_is_written_out_where_it_would_only_lose_its_indices():
    skip_without("MaxPool over negative infinity")
    model = parse("(float[1, 1, 4] x) => (float[1, 1, 2] y) { y, unused = MaxPool<kernel_shape=[2], strides=[2]>(x) }")
    feed = {"x": np.float32([[[-np.inf, -np.inf, 1, 2]]])}
    assert "MaxPool" in op_types(onnxfix.repair(model, target="8.6").model)

    result = onnxfix.repair(model, target="8.6", sample=feed)

    assert result.ok and run(result.model, feed)["y"].tolist() == [[[-np.inf, 2]]]


def test_a_reshape_that_leaves_a_size_open_beside_a_0_keeps_allowzero():
    model = parse(
        """(float[N, 2, 3] x) => (float[N, 6] y) <int64[1] first = {0}, int64[1] rest = {-1}> {
        shape = Shape(x)  rows = Gather(shape, first)  target = Concat<axis=0>(rows, rest)
        y = Reshape<allowzero=1>(x, target) }""",
        14,
    )
    settings = {"opset": 13, "min_shapes": {"x": [0, 2, 3]}, "skip": ["fold-shapes", "state-implied-dims"]}

    report = onnxfix.repair(model, verify=False, **settings).report

    assert any("allowzero" in assumption for assumption in report.assumptions)
