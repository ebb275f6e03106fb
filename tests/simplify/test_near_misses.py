"""Models where an obvious claim about a shape or a value is false for some input."""

import numpy as np
import pytest

from onnxfix import repair
from tests.helpers import assert_equivalent, op_types, parse, random_floats

WEIGHTS = {
    "one": [1],
    "two": [2],
    "zero": [0],
    "end": [2**31 - 1],
    "hash": np.int32(1103515245),
    "wide_hash": np.int64(6364136223846793005),
    "five": np.int64(5),
    "large": np.float32(60001),
    "kernel": np.float32([[2, 2], [3, 3]]),
    "mask": np.float32([1, -3e38]),
}
NEAR_MISSES = {
    "einsum broadcasts its batch": (
        """(float[1, 2, 3] a, float[N, 3, 5] b) => (int64[3] y) {
            e = Einsum<equation="...ij,...jk->...ik">(a, b) y = Shape(e) }""",
        {"a": random_floats(1, 2, 3), "b": random_floats(4, 3, 5)},
    ),
    "a float product rounds": (
        """(float[H] x) => (int64[1] y) {
            s = Shape(x) h = Cast<to=1>(s) m = Mul(h, large) d = Div(m, large) y = Cast<to=7>(d) }""",
        {"x": random_floats(281)},
    ),
    "an int32 product wraps": (
        "(float[H] x) => (int32[1] y) { s = Shape(x) h = Cast<to=6>(s) m = Mul(h, hash) y = Mod(m, hash) }",
        {"x": random_floats(5)},
    ),
    "an int64 product wraps": (
        "(float[H] x) => (int64[1] y) { s = Shape(x) m = Mul(s, wide_hash) y = Mod(m, five) }",
        {"x": random_floats(5)},
    ),
    "a fed size need not fit int32": (
        """(float[N] x, int64[1] e) => (float[?] y, int64[1] z) {
            y = Slice(x, zero, e) a = Cast<to=6>(e) b = Cast<to=7>(a) z = Sub(e, b) }""",
        {"x": random_floats(4), "e": [2**40]},
    ),
    "the maximum of nothing is the type's minimum": (
        """(int32[N] x) => (float y) {
            s = Slice(x, one, end) c = Cast<to=7>(s) m = ReduceMax<keepdims=0>(c) y = Cast<to=1>(m) }""",
        {"x": [3]},
    ),
    "a loop may not run": (
        """(float[N] x, int64 n) => (int64[2] y) {
            r = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[?] o) { d = Identity(c) o = Neg(x) }>
            s = Shape(r) t = Shape(x) y = Sub(s, t) }""",
        {"x": random_floats(4), "n": 0},
    ),
    "an empty part says nothing of the width": (
        """(float[N, 4] x, float[M, K] z) => (int64[1] y) {
            a = Slice(x, one, end) b = Slice(z, one, end) c = Concat<axis=0>(a, b) s = Shape(c) y = Gather(s, one) }""",
        {"x": random_floats(1, 4), "z": random_floats(3, 5)},
    ),
    "a window may be larger than its input": (
        """(float[N, 1, 2] x) => (int64[1] y) {
            p = MaxPool<kernel_shape=[3], strides=[2]>(x) s = Shape(p) y = Gather(s, two) }""",
        {"x": random_floats(1, 1, 2)},
    ),
    "a mask would overflow the weights": (
        "(float[1, 2] x) => (float[1, 2] y) { c = Gemm(x, kernel) y = Mul(c, mask) }",
        {"x": np.float32([[0, 1e-3]])},
    ),
    "an optional differs between branches": (
        """(float[2] a, float[3] b, bool c) => (int64[1] y) {
            r = If(c) <then_branch = t () => (optional(float[?]) o) { o = Optional(a) },
                       else_branch = e () => (optional(float[?]) p) { p = Optional(b) }>
            g = OptionalGetElement(r) y = Shape(g) }""",
        {"a": random_floats(2), "b": random_floats(3), "c": False},
    ),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_the_result_is_kept_although(name):
    text, feed = NEAR_MISSES[name]
    model = parse(text, opset=16, weights=WEIGHTS)

    assert_equivalent(model, repair(model, target="10.3", verify=False).model, feeds=[feed])


def test_a_bias_along_rows_is_not_fused_into_a_batched_gemm():
    pytest.importorskip("onnx", "1.24")
    model = parse(
        "(float[2, 3, 4] x) => (float[2, 3, 3] y) { g = Gemm(x, w) y = Add(g, b) }",
        opset=29,
        weights={"w": random_floats(4, 3), "b": random_floats(3, 1)},
    )

    assert op_types(repair(model, verify=False, only="fuse-linear").model) == ["Gemm", "Add"]
