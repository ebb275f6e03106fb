"""Opsets below 7 and operators outside the standard. ONNX Runtime runs few of them, so NumPy is the judge."""

import numpy as np
import onnx
import pytest

from onnxfix import repair
from onnxfix.errors import InputError
from tests.helpers import op_types, opset_of, parse, random_floats, run

X = random_floats(2, 3, 3, 3)
C = np.float32([0.5, 2, 3])
WEIGHTS = {
    "c": C,
    "twice": np.float32([1, 1, 2, 2]),
    "one": np.array([1]),
    "three": np.array([3]),
    "w": random_floats(27, 3),
}
PER_CHANNEL = C[:, None, None]
CENTRED = X - X.mean((0, 2, 3), keepdims=True)


@pytest.mark.parametrize(
    ("nodes", "opset", "expected"),
    [
        ("y = Add<broadcast=1, axis=1>(x, c)", 6, X + PER_CHANNEL),
        ("y = Mul<broadcast=1>(x, c)", 6, X * C),
        ("y = PRelu(x, c)", 6, np.where(X < 0, X * PER_CHANNEL, X)),
        (
            "y = BatchNormalization<is_test=1, epsilon=0.0>(x, c, c, c, c)",
            6,
            (X - PER_CHANNEL) * PER_CHANNEL**0.5 + PER_CHANNEL,
        ),
        ("f = Flatten(x) y = Gemm<broadcast=1>(f, w, c)", 6, X.reshape(2, -1) @ WEIGHTS["w"] + C),
        ("r = Relu<consumed_inputs=[0]>(x) y = Reshape<shape=[0, -1]>(r)", 1, X.clip(0).reshape(2, -1)),
        ("y = Concat(x, x)", 1, np.concatenate([X, X], 1)),
        ("y = Pad<paddings=[0, 0, 1, 0, 0, 0, 0, 2]>(x)", 1, np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)])),
        ("y = Upsample<height_scale=2.0, width_scale=3.0>(x)", 6, X.repeat(2, 2).repeat(3, 3)),
        ("y = Dropout<is_test=1>(x)", 6, X),
        ("y = ImageScaler<scale=2.0, bias=[0.5, 2.0, 3.0]>(x)", 8, 2 * X + PER_CHANNEL),
        ("y = Affine<alpha=2.0, beta=0.5>(x)", 11, 2 * X + 0.5),
        ("y = Scale<scale=3.0>(x)", 8, 3 * X),
        ("y = ScaledTanh<alpha=2.0, beta=0.5>(x)", 8, 2 * np.tanh(X / 2)),
        ("y = ParametricSoftplus<alpha=2.0, beta=0.5>(x)", 8, 2 * np.log1p(np.exp(X / 2))),
        ("y = Crop<border=[1, 0, 0, 1]>(x)", 9, X[:, :, :-1, 1:]),
        ("y = Crop<border=[0, 1, 0, 0], scale=[1, 2]>(x)", 11, X[:, :, 1:2, :2]),
        ("y = DynamicSlice(x, one, three, three)", 9, X[..., 1:]),
        ("y = MeanVarianceNormalization(x)", 8, CENTRED / X.std((0, 2, 3), keepdims=True)),
        ("y = Upsample(x, twice)", 11, X.repeat(2, 2).repeat(2, 3)),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_an_old_form_becomes_a_standard_one(nodes, opset, expected):
    dims = ", ".join("?" * expected.ndim)
    model = parse(f"(float[N, 3, 3, 3] x) => (float[{dims}] y) {{ {nodes} }}", opset, WEIGHTS)

    result = repair(model, target="7.2", verify=False)

    assert result.ok
    assert opset_of(result.model) >= 7
    onnx.checker.check_model(result.model, full_check=True)
    assert all(map(onnx.defs.has, op_types(result.model)))
    np.testing.assert_allclose(run(result.model, {"x": X})["y"], expected, atol=1e-5)


@pytest.mark.parametrize(("node", "plugins"), [("Crop<offset=2>(x)", []), ("Affine<alpha=2.0>(x)", ["Affine"])])
def test_a_plugin_with_an_old_operators_name_stays(node, plugins):
    model = parse(f"(float[N, 3] x) => (float[N, 3] y) {{ y = {node} }}", 11)

    assert op_types(repair(model, target="8.2", plugins=plugins, verify=False).model) == op_types(model)


def test_ranks_are_followed_through_old_broadcasting():
    nodes = "a = Mul<broadcast=1, axis=1>(x, c) b = MaxPool<kernel_shape=[1, 1]>(a) y = Add<broadcast=1, axis=1>(b, c)"
    model = parse(f"(float[2, 3, 4, 5] x) => (float[2, 3, 4, 5] y) {{ {nodes} }}", 6, {"c": C})
    x = random_floats(2, 3, 4, 5)

    result = repair(model, target="8.2", verify=False).model

    np.testing.assert_allclose(run(result, {"x": x})["y"], x * PER_CHANNEL + PER_CHANNEL, atol=1e-6)


def test_an_ancient_node_that_cannot_move_is_named():
    model = parse("(float[] x) => (float[] y) { y = Add<broadcast=1, axis=1>(x, c) }", 6, {"c": C})

    with pytest.raises(InputError, match=r"opset 6, and its Add 'y' cannot be moved"):
        repair(model, verify=False)
