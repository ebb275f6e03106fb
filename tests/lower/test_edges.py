"""Faults that the edge trials stand for, each with the right value, and proof that the trials can fail."""

import numpy as np
import pytest

import onnxfix
from onnxfix.passes.lower.math.activations import lower_hardswish
from onnxfix.rewrite import lowering
from tests import edges
from tests.helpers import op_types, parse, random_floats, repaired, run


@pytest.mark.parametrize("target", ["7.0", "7.2", "8.2"])
def test_a_shift_by_pad_holds_for_one_token(target):
    weights = {"pads": [0, 1, 0, -1], "fill": 2}
    model = parse("(int64[N, T] x) => (int64[N, T] y) { y = Pad(x, pads, fill) }", 14, weights)
    assert run(repaired(model, target, compare=False).model, {"x": [[7]]})["y"].tolist() == [[2]]


@pytest.mark.parametrize("target", ["7.0", "8.2"])
def test_integers_are_shrunk_as_in_onnx_runtime(target):
    model = parse("(int32[N] x) => (int32[N] y) { y = Shrink<lambd = 1.5, bias = 0.25>(x) }", 11)
    feed = {"x": np.int32([-7, -2, -1, 0, 1, 2, 7, 2**24 + 3])}

    result = repaired(model, target, rule="lower-shrink")

    assert run(result.model, feed)["y"].tolist() == run(model, feed)["y"].tolist()
    assert run(result.model, feed)["y"].tolist()[:-1] == [-6, -1, 0, 0, 0, 1, 6]


@pytest.mark.parametrize(("length", "assumed"), [("N", True), ("5", False)])
def test_a_crop_before_a_mirror_says_that_something_must_be_left(length, assumed):
    text = f'(float[2, {length}] x) => (float[2, ?] y) {{ y = Pad<mode = "reflect">(x, pads) }}'

    result = onnxfix.repair(parse(text, 13, {"pads": [0, -1, 0, 1]}), target="8.6")

    assert any("mirrors" in assumption for assumption in result.report.assumptions) == assumed


def test_hardmax_marks_no_nan():
    model = parse("(float[N, 3] x) => (float[N, 3] y) { y = Hardmax(x) }", 13)
    feed = {"x": np.float32([[np.nan, 1, 2], [1, np.nan, 2], [-np.inf] * 3])}

    result = repaired(model, "8.2", rule="lower-hardmax")

    assert run(result.model, feed)["y"].tolist() == run(model, feed)["y"].tolist() == [[0, 0, 0], [0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(("op_type", "assumed"), [("ReduceMax", True), ("ReduceMean", False)])
def test_an_extreme_in_another_layout_says_that_it_reads_no_nan(op_type, assumed):
    text = f"""(float[2, 3, 4] x) => (float[2, 1, 4] y) {{
        a = Transpose<perm = [0, 2, 1]>(x) b = {op_type}<axes = [2]>(a) y = Transpose<perm = [0, 2, 1]>(b)
    }}"""

    result = onnxfix.repair(parse(text, 13), target="8.6")

    assert op_types(result.model) == [op_type]
    assert any("NaN" in assumption for assumption in result.report.assumptions) == assumed


def test_a_float_remainder_is_exact_for_a_large_quotient():
    model = parse("(float[N] x) => (float[N] y) <float k = {6.2831855}> { y = Mod<fmod = 1>(x, k) }")
    x = np.float32([41211.4140625, 42254.421875, *random_floats(5000) * 1e8])
    np.testing.assert_array_equal(run(repaired(model, "8.2").model, {"x": x})["y"], np.fmod(x, np.float32(6.2831855)))


def test_einsum_broadcasts_a_summed_dim_of_one():
    model = parse('(float[N, K] x, float[M, L] w) => (float y) { y = Einsum<equation = "ij,ij->">(x, w) }')
    assert run(repaired(model, "8.0").model, {"x": [[0], [1], [2]], "w": [[0, 1, 2]]})["y"] == 9


def test_a_norm_of_integers_is_not_squared_in_integers():
    model = parse("(int32[N, 2] x) => (int32[N, 1] y) <int64[1] axes = {1}> { y = ReduceL2(x, axes) }", 18)
    result = onnxfix.repair(model, target="8.6", verify=False)
    assert op_types(result.model) == ["ReduceL2"]
    allowed = repaired(model, "8.6", compare=False, allow=["round-integers-to-float"]).model
    assert run(allowed, {"x": [[30_000, 40_000]]})["y"].item() == 50_000


def test_a_sum_of_whole_floats_stays_whole():
    model = parse("(float[N, T] x) => (float[N, 1] y) <int64[1] axes = {1}> { y = ReduceSum(x, axes) }")
    result, x = repaired(model, "7.2", rule="lower-reduce-sum", opset=13).model, np.tri(49, dtype=np.float32)
    np.testing.assert_array_equal(run(result, {"x": x})["y"].ravel(), np.arange(1, 50))


@pytest.mark.parametrize(
    ("node", "shape", "fill", "expected"),
    [
        ("LRN<size = 4>(x)", [1, 8, 1, 1], 300, 53.35),
        ("GlobalLpPool(x)", [1, 1, 64, 64], 5, 320),
        ("LpPool<kernel_shape = [2, 2]>(x)", [1, 1, 2, 2], 300, 600),
        ("ReduceSum(x, axes)", [1, 1, 256, 256], 0.001, 65.56),
    ],
)
def test_float16_does_not_overflow_on_the_way(node, shape, fill, expected):
    model = parse(f"(float16{shape} x) => (float16[?, ?, ?, ?] y) {{ y = {node} }}", weights={"axes": [2, 3]})
    result = repaired(model, "7.0", compare=False, opset=13).model
    found = run(edges.overflowing(result), {"x": np.full(shape, fill)})["y"]
    np.testing.assert_allclose(found.flat[3 % found.size], expected, rtol=1e-2)


def test_a_resize_whose_lengths_all_stay_copies_its_input():
    weights = {"scales": np.float32([1, 1, 1.05, 1.05])}
    model = parse(
        '(float[1, 1, H, W] x) => (float[1, 1, ?, ?] y) { y = Resize<mode = "cubic">(x, , scales) }', 13, weights
    )
    repaired(model, "8.2", rule="resize-as-gathers", dims={"H": [13, 13, 40], "W": [18, 25, 30]})


@pytest.mark.parametrize(
    ("trial", "formula"),
    [
        ("inf", lambda op, x: op("Add", x, op("Mul", op("ReduceMax", x), 0))),
        ("empty", lambda op, x: op("Add", x, op("Mul", op("Gather", x, [0], axis=0), 0))),
        ("half", lambda op, x: op("Div", op("Mul", x, 1024), 1024)),
    ],
)
def test_the_trials_find_a_planted_fault(trial, formula, monkeypatch):
    @lowering("planted", on=["HardSwish"], cures=["unsupported-operator"])
    def planted(node, facts, build):
        return formula(build.op, lower_hardswish.function(node, facts, build))

    monkeypatch.setattr(edges, "RARELY", 1)
    model = parse("(float[N] x) => (float[N] y) { y = HardSwish(x) }", 14)
    options = {"target": "8.2", "passes": [planted], "skip": "lower-hardswish"}
    result = repaired(model, rule="planted", **options)
    with pytest.raises(Exception, match="out of data bounds" if trial == "empty" else trial):
        edges.assert_holds_at_the_edges(model, result, {"x": np.float32([1, 2, 3])}, 1e-4, **options)


def test_a_number_that_its_type_cannot_hold_is_declined():
    model = parse("(float16[N] x) => (float16[N] y) { y = Shrink<lambd = 1.0, bias = 100000.0>(x) }")
    assert (
        "float16 cannot hold"
        in onnxfix.repair(model, target="8.2", verify=False, skip="expand-function").declined["lower-shrink"]
    )


@pytest.mark.parametrize("target", ["7.0", "7.2"])
@pytest.mark.parametrize(("start", "end"), [(-2, 0), (-2, -(2**40)), (50, 0), (50, -4)])
def test_a_backwards_slice_of_an_empty_axis_is_empty(start, end, target):
    weights = {"one": [1], "far": [2**31 - 1], "start": [start], "end": [end], "back": [-1]}
    model = parse(
        "(float[2, T] x) => (float[2, ?] y) { rest = Slice(x, one, far, one)  y = Slice(rest, start, end, one, back) }",
        weights=weights,
    )
    result = repaired(model, target, may_stay=True, dims={"T": [3, 9]}).model
    assert run(result, {"x": np.ones((2, 1))})["y"].shape == (2, 0)


@pytest.mark.parametrize("place", range(13))
def test_hardmax_marks_what_onnx_runtime_marks_beside_a_nan(place):
    model = parse("(float[N, 13] x) => (float[N, 13] y) { y = Hardmax(x) }", 13)
    feed = {"x": np.float32([np.roll(np.arange(13), shift) for shift in range(13)])}
    feed["x"][:, place] = np.nan

    assert np.array_equal(run(repaired(model, "8.2", rule="lower-hardmax").model, feed)["y"], run(model, feed)["y"])


@pytest.mark.parametrize(("length", "assumed"), [("K", False), ("M", True), (1, True)])
def test_an_einsum_that_may_sum_over_a_broadcast_says_that_its_operands_are_finite(length, assumed):
    model = parse(
        f'(float[2, K] a, float[{length}, 3] b) => (float[2, 3] y) {{ y = Einsum<equation="ik,kj->ij">(a, b) }}'
    )

    assumptions = repaired(model, "7.0").report.assumptions

    assert any("finite operands" in assumption for assumption in assumptions) == assumed
