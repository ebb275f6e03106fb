import numpy as np
import onnx
import pytest

from onnxfix import repair
from tests.helpers import assert_equivalent, op_types, parse, random_floats

SIZES = {"N": [1, 3], "H": [5, 8]}
WEIGHTS = {
    "zero": np.float32(0),
    "one": np.float32(1),
    "wide_zero": np.zeros((2, 1, 1, 1), np.float32),
    "first": [0],
    "second": [1],
    "last": [-1],
    "end": [2**63 - 1],
    "start": [-(2**63)],
    "flat": [0, -1],
    "index": np.int64(1),
}


def simplified(model, target="8.6", **options):
    return repair(model, target=target, verify=False, **options).model


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("a = Identity(x) b = Cast<to=1>(a) c = Add(zero, b) d = Mul(c, one) y = Relu(d)", ["Relu"]),
        ("a = Sub(zero, x) y = Relu(a)", ["Sub", "Relu"]),
        ("a = Add(x, wide_zero) y = Relu(a)", ["Add", "Relu"]),
        ("a = Slice(x, first, end, second) y = Relu(a)", ["Relu"]),
        ("a = Slice(x, last, start, second, last) y = Relu(a)", ["Slice", "Relu"]),
        ("a = Relu(x) b = Relu(x) dead = Exp(x) y = Add(a, b)", ["Relu", "Add"]),
        ("a = LeakyRelu<alpha=0.1>(x) b = LeakyRelu<alpha=0.2>(x) y = Add(a, b)", ["LeakyRelu", "LeakyRelu", "Add"]),
        ("a = Unsqueeze(x, second) b = Squeeze(a, second) y = Relu(b)", ["Relu"]),
        ("a = Unsqueeze(x, first) y = Unsqueeze(a, last)", ["Unsqueeze"]),
        ("a = Unsqueeze(x, second) y = Reshape(a, flat)", ["Reshape"]),
        ("a = Cast<to=11>(x) b = Cast<to=1>(a) y = Relu(b)", ["Relu"]),
        ("a = Cast<to=6>(x) y = Cast<to=1>(a)", ["Cast", "Cast"]),
        ("a = Slice(x, second, end, second) y = Slice(a, first, last, last)", ["Slice"]),
        ("a = Slice(x, second, end, second) y = Slice(a, first, last, second)", ["Slice", "Slice"]),
        ("a = Concat<axis=1>(x, x) y = Concat<axis=-2>(a, x)", ["Concat"]),
        ("a = Gather<axis=2>(x, index) y = Unsqueeze(a, last)", ["Gather"]),
        ("a = Slice(x, first, second, last) y = Squeeze(a, last)", ["Gather"]),
        ("c = Less(x, zero) n = Not(c) y = Where(n, x, one)", ["Less", "Where"]),
        ("s = Shape(x) e = Expand(one, s) y = Sub(e, x)", ["Sub"]),
        ("y = Identity(x)", ["Identity"]),
    ],
)
def test_what_is_left_of(nodes, left):
    model = parse(f"(float[N, H, 4] x) => (float y) {{ {nodes} }}", weights=WEIGHTS)
    model.graph.output[0].type.tensor_type.ClearField("shape")

    result = simplified(model)

    assert op_types(result) == left
    assert_equivalent(model, result, SIZES, ranges={"x": (-3, 3)})


def test_random_operators_are_neither_folded_nor_merged():
    model = parse("() => (float[4] y) { a = RandomUniform<shape=[4]>() b = RandomUniform<shape=[4]>() y = Sub(a, b) }")

    assert op_types(simplified(model)) == ["RandomUniform", "RandomUniform", "Sub"]


def test_two_outputs_with_equal_values_both_keep_their_names():
    model = parse("(float[N] x) => (float[N] a, float[N] b) { a = Relu(x) b = Relu(x) }")

    result = simplified(model)

    assert op_types(result) == ["Relu", "Identity"]
    assert_equivalent(model, result, SIZES)


def test_weights_are_folded_through_numpy_and_through_the_runtime():
    model = parse(
        "(float[N, 80] x) => (float[N, 70] y) { t = Transpose(w) s = Softmax(t) y = MatMul(x, s) }",
        weights={"w": random_floats(70, 80)},
    )

    result = simplified(model)

    assert op_types(result) == ["MatMul"]
    assert_equivalent(model, result, SIZES)


@pytest.mark.parametrize("side", [4096, 100_000])
def test_a_huge_filled_tensor_is_not_stored(side):
    model = parse(
        f"(float[1, {side}] x) => (float[1, {side}] y) {{ w = ConstantOfShape(shape) y = MatMul(x, w) }}",
        weights={"shape": [side, side]},
    )

    assert simplified(model).ByteSize() < 1000


def test_a_tied_weight_is_not_stored_twice():
    model = parse(
        "(float[N, 300] x) => (float[N, 300] y) { h = MatMul(x, w) t = Transpose(w) y = MatMul(h, t) }",
        weights={"w": random_floats(300, 100)},
    )

    assert simplified(model).ByteSize() < model.ByteSize() + 1000


def test_a_weight_that_the_target_needs_is_stored_although_the_file_grows():
    model = parse(
        "(float[N, 64, H, H] x) => (float[N, 128, ?, ?] y) { w = Cast<to=1>(half) y = Conv(x, w) }",
        opset=11,
        weights={"half": random_floats(128, 64, 3, 3).astype(np.float16)},
    )

    result = simplified(model, "7.2")

    assert op_types(result) == ["Conv"]
    assert_equivalent(model, result, SIZES)


def test_integer_division_by_zero_is_left_for_run_time():
    model = parse(
        "(int32[1] x) => (int32[1] y) { q = Div(a, b) y = Add(x, q) }", weights={"a": np.int32([1]), "b": np.int32([0])}
    )

    assert op_types(simplified(model)) == ["Div", "Add"]


@pytest.mark.parametrize(("fill", "left"), [(0, 1), (1, 5)])
def test_an_initial_state_is_left_out_only_if_it_is_zero(fill, left):
    model = parse(
        f"""(float[H, N, 2] x) => (float[H, 1, N, 3] y) {{
            shape = Shape(x)
            batch = Gather(shape, one)
            state_shape = Concat<axis=0>(one, batch, three)
            state = ConstantOfShape<value=float[1] {{{fill}}}>(state_shape)
            y = GRU<hidden_size=3>(x, w, r, , , state)
        }}""",
        weights={"one": [1], "three": [3], "w": random_floats(1, 9, 2), "r": random_floats(1, 9, 3)},
    )

    result = simplified(model)

    assert len(result.graph.node) == left
    assert_equivalent(model, result, SIZES)


def normalized(linear, weights, channels):
    statistics = {name: random_floats(channels, seed=seed) for seed, name in enumerate(("gain", "shift", "mean"))}
    return parse(
        f"""(float[N, 4, H, H] x) => (float[N, {channels}, ?, ?] y) {{
            {linear}
            y = BatchNormalization(c, gain, shift, mean, var)
        }}""",
        weights={**weights, **statistics, "var": random_floats(channels) + np.float32(1.5)},
    )


@pytest.mark.parametrize(
    ("linear", "weights", "channels"),
    [
        ("c = Conv(x, w)", {"w": random_floats(600, 4, 3, 3)}, 600),
        ("c = Conv<group=2>(x, w, b)", {"w": random_floats(6, 2, 3, 3), "b": random_floats(6)}, 6),
        ("c = ConvTranspose<group=2, strides=[2, 2]>(x, w)", {"w": random_floats(4, 3, 2, 2)}, 6),
        ("p = Pad(x, pads) c = Conv(p, w)", {"w": random_floats(2, 4, 3, 3), "pads": [0, 0, 1, 0, 0, 0, 2, 1]}, 2),
        (
            "a = Conv(x, w) m = Mul(k, a) c = Sub(m, k)",
            {"w": random_floats(5, 4, 1, 1), "k": random_floats(5, 1, 1)},
            5,
        ),
    ],
)
def test_normalization_scale_and_padding_fuse_into_the_convolution(linear, weights, channels):
    model = normalized(linear, weights, channels)

    result = simplified(model)

    assert len(result.graph.node) == 1
    assert_equivalent(model, result, SIZES)


def test_a_convolution_that_is_also_an_output_is_not_fused():
    model = normalized("c = Conv(x, w)", {"w": random_floats(2, 4, 3, 3)}, 2)
    model.graph.output.append(onnx.helper.make_tensor_value_info("c", 1, ["N", 2, None, None]))

    result = simplified(model)

    assert op_types(result) == ["Conv", "BatchNormalization"]
    assert_equivalent(model, result, SIZES)


def test_a_constant_along_the_width_is_no_bias():
    model = parse(
        "(float[N, 3, 3, 3] x) => (float[N, 3, 3, 3] y) { c = Conv(x, w) y = Add(c, k) }",
        weights={"w": random_floats(3, 3, 1, 1), "k": random_floats(3)},
    )

    assert op_types(simplified(model)) == ["Conv", "Add"]


def test_matmul_bias_and_scale_become_one_gemm():
    model = parse(
        "(float[N, 4] x) => (float[N, 3] y) { p = MatMul(x, w) s = Add(b, p) y = Div(s, b) }",
        weights={"w": random_floats(4, 3), "b": random_floats(3) + np.float32(2)},
    )

    result = simplified(model)

    assert op_types(result) == ["Gemm"]
    assert_equivalent(model, result, SIZES)


@pytest.mark.parametrize(("target", "axis", "fused"), [("8.6", -1, True), ("8.5", -1, False), ("8.6", 1, False)])
def test_layer_normalization_is_put_together_only_over_last_axes_and_where_the_target_has_it(target, axis, fused):
    model = parse(
        f"""(float[N, H, 4] x) => (float[N, H, 4] y) {{
            mean = ReduceMean<axes=[{axis}]>(x)
            centred = Sub(x, mean)
            squares = Pow(centred, two)
            variance = ReduceMean<axes=[{axis}]>(squares)
            padded = Add(variance, epsilon)
            deviation = Sqrt(padded)
            unit = Div(centred, deviation)
            scaled = Mul(unit, gain)
            y = Add(scaled, bias)
        }}""",
        opset=17,
        weights={
            "two": np.float32(2),
            "epsilon": np.float32(1e-2),
            "gain": random_floats(4),
            "bias": random_floats(4, seed=1),
        },
    )

    result = simplified(model, target)

    assert (op_types(result) == ["LayerNormalization"]) is fused
    assert_equivalent(model, result, SIZES)
