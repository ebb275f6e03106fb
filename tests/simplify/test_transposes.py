import numpy as np
import pytest

from onnxfix import repair
from tests.helpers import assert_equivalent, op_types, parse, random_floats

SIZES = {"N": [1, 2], "H": [4, 7], "W": [6, 5]}
WEIGHTS = {
    "bias": random_floats(4),
    "low": np.float32(-0.5),
    "pads": [0, 1, 2, 0, 0, 0, 1, 3],
    "scales": np.float32([1, 2, 3, 1]),
    "starts": [1, 0],
    "ends": [3, -1],
    "axes": [-1, 1],
    "repeats": [1, 2, 1, 3],
    "step": np.float32(0.01),
    "origin": np.int8(0),
}


def between_transposes(nodes, outputs=""):
    return parse(
        f"""(float[N, 4, H, W] x) => (float[?, ?, ?, ?] y {outputs}) {{
            t = Transpose<perm=[0, 2, 3, 1]>(x)
            {nodes}
            y = Transpose<perm=[0, 3, 1, 2]>(u)
        }}""",
        weights=WEIGHTS,
    )


def transposes_left(model):
    result = repair(model, target="8.6", verify=False).model
    assert_equivalent(model, result, SIZES)
    return op_types(result).count("Transpose")


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Add(t, bias) b = Sigmoid(a) u = Mul(a, b)",
        "a = Clip(t, low) u = PRelu(a, bias)",
        "u = Pad(t, pads)",
        "a = Relu(t) u = Concat<axis=-1>(t, a)",
        "a, b = Split<axis=3>(t) u = Sub(a, b)",
        "u = Slice(t, starts, ends, axes)",
        'u = Resize<mode="linear">(t, , scales)',
        "m = ReduceMean<axes=[1, 2]>(t) u = Sub(t, m)",
        "u = Softmax<axis=3>(t)",
        "u = Tile(t, repeats)",
        "q = QuantizeLinear(t, step, origin) u = DequantizeLinear(q, step, origin)",
        "s = Shape(t) z = Mul(s, repeats) u = Resize(t, , , z)",
    ],
)
def test_transposes_cancel_across(nodes):
    assert transposes_left(between_transposes(nodes)) == 0


@pytest.mark.parametrize(("axes", "left"), [("[1, 2]", 0), ("[0, 1]", 1)])
def test_a_reduction_without_keepdims_absorbs_a_transpose_if_the_other_axes_keep_their_order(axes, left):
    model = parse(
        f"""(float[N, 4, H, W] x) => (float[?, 4] y) {{
            t = Transpose<perm=[0, 2, 3, 1]>(x)
            y = ReduceMax<axes={axes}, keepdims=0>(t)
        }}"""
    )

    assert transposes_left(model) == left


def test_a_transpose_stays_for_a_reader_that_needs_it():
    assert transposes_left(between_transposes("u = Relu(t) z = LRN<size=3>(t)", ", float[?, ?, ?, ?] z")) == 1


def test_no_move_is_made_that_would_add_transposes():
    outputs = ", float[?, ?, ?, ?] a, float[?, ?, ?, ?] b, float[?, ?, ?, ?] c"

    assert transposes_left(between_transposes("a = Relu(t) b = Neg(a) c = Exp(b) u = Abs(c)", outputs)) == 2


def test_a_tensor_in_another_layout_gets_another_name():
    model = between_transposes("a = Relu(t) u = Neg(a)")

    result = repair(model, target="8.6", verify=False).model

    assert {name for node in result.graph.node for name in node.output}.isdisjoint({"t", "a", "u"})
