import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxfix
from tests.helpers import op_types, parse, run
from tests.types.repairs import EVERY, OLD, errors_left, integers, repaired, tensor_types

CROWDED = 2**30  # Float cannot tell numbers near this apart.


def crowded(*shape, seed=0):
    return (CROWDED + np.random.default_rng(seed).integers(-4, 4, shape)).astype(np.int32)


@pytest.mark.parametrize("body", ["Abs(x)", "Neg(x)", "Relu(x)", "Sign(x)", "Clip(x, low, high)", "Clip(x, , high)"])
@pytest.mark.parametrize("target", ["7.0", "7.2", "8.2"])
def test_elementwise_integers_never_touch_float(body, target):
    weights = {
        name: np.int32(number) for name, number in (("low", -CROWDED - 1), ("high", CROWDED + 1)) if name in body
    }
    model = parse(f"(int32[N] x) => (int32[N] y) {{ y = {body} }}", 14, weights)
    values = np.concatenate([crowded(20), -crowded(20), [0, 1, -1]])

    result = repaired(model, target, feeds=[{"x": values}])

    assert "float32" not in tensor_types(result.model)


@given(st.sampled_from([[0], [-1], [0, 1]]), st.booleans())
def test_reduce_l1_is_a_sum_of_magnitudes(axes, keepdims):
    rank = 2 if keepdims else 2 - len(axes)
    shape = f"[{', '.join('?' * rank)}]" if rank else ""
    model = parse(
        f"(int32[N, 3] x) => (int32{shape} y) {{ y = ReduceL1 <axes = {axes}, keepdims = {keepdims:d}> (x) }}", 11
    )

    repaired(model, "7.1", dims={"N": [1, 5]}, ranges={"x": (-(2**26), 2**26)})


@given(st.sampled_from(["ArgMax", "ArgMin"]), st.integers(-2, 1), st.booleans(), st.sampled_from(["7.0", "8.0", "8.5"]))
def test_positions_of_extremes_are_exact_beyond_float(op, axis, keepdims, target):
    shape = "?, ?" if keepdims else "?"
    model = parse(
        f"(int32[N, 7] x) => (int64[{shape}] y) {{ y = {op} <axis = {axis}, keepdims = {keepdims:d}> (x) }}", 11
    )

    repaired(model, target, feeds=[{"x": crowded(rows, 7, seed=rows)} for rows in (1, 6)])


@given(st.integers(-2, 1), st.booleans(), st.integers(1, 4), st.sampled_from(["8.2", "8.5"]))
def test_top_k_is_exact_beyond_float(axis, largest, count, target):
    text = f"""(int32[4, N] x) => (int32[?, ?] v, int64[?, ?] i) {{
        v, i = TopK <axis = {axis}, largest = {largest:d}> (x, k)
    }}"""
    model = parse(text, 13, {"k": np.array([count])})

    repaired(model, target, feeds=[{"x": crowded(4, 6, seed=seed)} for seed in range(3)])


def test_top_k_on_a_long_axis_of_unbounded_integers_needs_a_flag():
    model = parse(
        "(int32[2, 9000] x) => (int32[2, 2] v, int64[2, 2] i) { v, i = TopK(x, k) }", 13, {"k": np.array([2])}
    )

    assert errors_left(onnxfix.repair(model, target="8.4", verify=False)) == {"integer-operand"}
    allowed = repaired(model, "8.4", allow=["integer-operand"], ranges={"x": (-999, 999)})
    assert [change.name for change in allowed.report.changes if change.inexact] == ["round-integers-to-float"]


def test_integers_shown_to_be_small_go_through_float():
    model = parse(
        """(bool[N, M] a) => (int32[N, 2] v, int64[N, 2] i) {
            x = Cast <to = 6> (a)  doubled = Add(x, x)  v, i = TopK(doubled, k)
        }""",
        13,
        {"k": np.array([2])},
    )

    assert "integers-through-float" in repaired(model, "8.4", dims={"N": [1, 3], "M": [2, 30]}).applied


@given(
    st.sampled_from([[3], [2, 3], [4, 2, 3], [1, 2, 3]]),
    st.sampled_from([[3], [3, 5], [4, 3, 2], [2, 1, 3, 2]]),
    st.sampled_from(EVERY),
)
def test_integer_matrix_products_are_exact(left, right, target):
    feed = {"a": crowded(*left) >> 16, "b": crowded(*right, seed=1) // 40_001 + 1}
    result = list((feed["a"] @ feed["b"]).shape) or ""
    model = parse(f"(int32{left} a, int32{right} b) => (int32{result} y) {{ y = MatMul(a, b) }}", 11)

    repaired(model, target, feeds=[feed])


@given(st.integers(1, 6), st.sampled_from(["7.1", "8.6"]))
def test_constant_powers_of_integers_are_multiplied_out(exponent, target):
    model = parse("(int32[N] x) => (int32[N] y) { y = Pow(x, e) }", 13, {"e": np.int32(exponent)})

    assert "Pow" not in op_types(repaired(model, target, dims={"N": [30]}, ranges={"x": (-31, 31)}).model)


def test_powers_of_a_constant_come_from_a_table():
    model = parse(
        "(int32[N] x) => (int32[N] y) { e = Clip(x, low, high)  y = Pow(base, e) }",
        13,
        {"low": np.int32(0), "high": np.int32(19), "base": np.int32(3)},
    )

    assert "Gather" in op_types(repaired(model, "8.6", feeds=[{"x": np.arange(-2, 25)}]).model)


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_an_integer_exponent_becomes_a_float(dtype):
    model = parse(f"({dtype}[N] x, int32[N] e) => ({dtype}[N] y) {{ y = Pow(x, e) }}")

    repaired(model, "8.2", feeds=[{"x": np.array([-2, -1, -1, 0.5]), "e": np.array([3, 4097, 4098, -2])}])


@given(st.sampled_from(["Max", "Min"]), st.sampled_from(OLD))
def test_extremes_of_integers_survive_a_move_below_opset_12(op, target):
    model = parse(f"(int32[N, 3] a, int32[3] b, int32 c) => (int32[N, 3] y) {{ y = {op}(a, b, c) }}", 13)
    feed = {"a": integers(np.int32, 5, 3), "b": integers(np.int32, 3, seed=2), "c": np.array(5, np.int32)}

    lowered = onnxfix.repair(model, target=target, opset=11, verify=False).model

    np.testing.assert_array_equal(run(lowered, feed)["y"], run(model, feed)["y"])
