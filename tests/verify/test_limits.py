"""Stated sizes at which nothing runs, and a machine that is too small."""

import numpy as np
import pytest

import onnxfix
from onnxfix.options.ranges import SizeRanges
from onnxfix.runtime import RuntimeFailure
from onnxfix.verify.pair import Pair
from tests.helpers import parse

HALVES = parse("(float[1, T] x) => (float[2, ?] y) <int64[2] to = {2, -1}> { y = Reshape(x, to) }")


@pytest.mark.parametrize("command", [onnxfix.repair, onnxfix.check])
def test_a_range_in_which_the_graph_accepts_no_size_is_refused(command):
    with pytest.raises(onnxfix.UsageError, match=r"accepts no size .*Reshape.* 'T' is 7"):
        command(HALVES, min_shapes="x:1x7", max_shapes="x:1x7")
    assert command(HALVES, target="8.6", min_shapes="x:1x7", max_shapes="x:1x9").ok


def test_a_range_in_which_only_running_shows_that_nothing_runs_is_refused():
    model = parse(
        """(float[T] x) => (float[?] y) <int64 once = {1}, bool go = {1}, int64[1] at = {5}> {
        y = Loop<body = body (int64 i, bool on, float[?] s) => (bool still, float[?] picked) {
            still = Identity(on) picked = Gather(s, at) }>(once, go, x) }"""
    )
    with pytest.raises(onnxfix.UsageError, match="at no size that was tried within the stated shapes"):
        onnxfix.repair(model, max_shapes="x:4")


def test_largest_shapes_that_are_empty_are_refused_unless_another_input_is_not():
    with pytest.raises(onnxfix.UsageError, match="leaves every input empty"):
        onnxfix.repair(HALVES, max_shapes="x:1x0")
    model = parse("(float[1, P] past, float[1, T] x) => (float[1, ?] y) { y = Concat<axis=1>(past, x) }")
    assert onnxfix.repair(model, target="8.6", max_shapes="past:1x0,x:1x8").report.verified


def test_a_stated_size_that_is_too_large_to_try_stays_in_the_profile_and_is_named():
    model = parse("(float[N, T] x) => (float[N, T] y) { y = Relu(x) }")

    report = onnxfix.repair(model, target="11", max_shapes="x:30000x30000").report

    assert report.profile.max == {"x": [30000, 30000]}
    assert any("--max-shapes" in gap for gap in report.verification.not_covered)


def test_memory_that_runs_out_while_a_difference_is_looked_into_gives_no_verdict(compare, monkeypatch):
    def exhausted(*arguments):
        raise RuntimeFailure("ONNX Runtime ran out of memory", "memory")

    template = "(float[N, 50] x) => (float[N, 50] y) {{ t = Mul(x, w) y = {}(t) }}"
    models = template.format("Floor"), template.format("Ceil")
    options = {"weights": {"w": np.float32(1.7)}, "tolerance": 1e-4}
    assert compare(*models, **options).verdict == "different"
    monkeypatch.setattr(Pair, "run_both", exhausted)

    result = compare(*models, **options)

    assert result.verdict == "unchecked"
    assert "out of memory" in result.reason and "'y' differs" in result.reason
    assert result.outputs[0].max_error == 1


def test_an_edge_that_a_sampled_run_reached_is_not_run_again():
    from tests.helpers import FIRE_MODEL

    verification = onnxfix.repair(FIRE_MODEL, target="7.0").report.verification
    sampled, edges = ([run.shapes["input_6"][1:3] for run in runs] for runs in (verification.runs, verification.edges))

    assert [96, 32] in sampled and [32, 64] in sampled
    assert edges == [[32, 32]]


def test_outputs_too_large_to_compare_are_never_fetched(compare, monkeypatch):
    monkeypatch.setattr("onnxfix.verify.subject.default_memory", lambda: 12 * 2**20)
    outer_product = "(float[N, 1] x) => (float[N, N] y) { t = Transpose(x) y = MatMul(x, t) }"

    result = compare(outer_product, ranges=SizeRanges(max={"x": [600, 1]}))

    assert result.verdict == "same" and all(run.shapes["x"][0] < 600 for run in (*result.runs, *result.edges))
    assert any("--max-shapes" in gap and "out of memory" in gap for gap in result.not_covered)
