import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxfix
from tests.helpers import op_types, parse, random_floats, run
from tests.types.repairs import errors_left, repaired


def counting(start, step):
    return parse(
        """(float[N] x) => (float[?] y) {
            shape = Shape(x)  n = Gather(shape, zero)  length = Cast <to = 1> (n)
            limit = Mul(length, sign)  y = Range(start, limit, step)
        }""",
        11,
        {"zero": np.array(0), "start": np.float32(start), "step": np.float32(step), "sign": np.sign(np.float32(step))},
    )


@given(
    st.sampled_from([0, 1, -3, 0.5, -0.25]),
    st.sampled_from([1, 2, 7, -1, -3, 0.5, 1.5, -0.75]),
    st.sampled_from(["7.0", "7.2", "8.0", "8.2"]),
)
def test_a_float_range_is_counted_in_integers(start, step, target):
    repaired(counting(start, step), target, dims={"N": [4, 5, 6, 7, 21, 100]})


def test_a_range_whose_length_hangs_on_float_rounding_is_left():
    result = onnxfix.repair(counting(0.3, 0.1), target="8.2", verify=False)

    assert "range-type" in errors_left(result)
    assert "integer arithmetic" in result.declined["range-in-integers"]


@pytest.mark.parametrize(
    ("body", "weights", "target"),
    [
        ("Clip(x, low, high)", {"low": -0.25, "high": 0.5}, "8.4"),
        ("InstanceNormalization <epsilon = 1e-3> (x, gain, bias)", {"gain": [2, 3], "bias": [-1, 1]}, "8.5"),
        ("Pad(x, pads, fill)", {"fill": 1.5}, "8.2"),
    ],
)
def test_float16_parameters_that_would_be_misread_become_float(body, weights, target):
    weights = {name: np.array(values, np.float16) for name, values in weights.items()}
    weights |= {"pads": np.array([0, 0, 1, 1, 0, 0, 2, 0])} if "pads" in body else {}
    model = parse(f"(float16[N, 2, H, 4] x) => (float16[N, 2, ?, ?] y) {{ y = {body} }}", 13, weights)

    result = repaired(model, target, dims={"N": [1, 2], "H": [3, 5]}, tolerance=2e-3)

    assert "float16-in-float" in result.applied


@given(st.integers(1, 4))
def test_a_scalar_is_made_without_an_empty_shape(rank):
    model = parse(
        f"(float{[1] * rank} x) => (float y) {{ y = Reshape(x, shape) }}", 11, {"shape": np.zeros(0, np.int64)}
    )

    assert op_types(repaired(model, "7.1").model) == ["Squeeze"]


def test_mixed_operands_are_promoted_as_pytorch_would():
    model = parse(
        """(int64[N] count, float[N] x, int32[N] small) => (float[N] y, int32[N] z) {
            scaled = Mul(count, x)  shifted = Add(scaled, small)  y = Cast <to = 1> (shifted)  z = Add(small, one)
        }""",
        11,
        {"one": np.array(1, np.int64)},
    )
    feed = {"count": np.arange(5), "x": random_floats(5), "small": np.arange(5, dtype=np.int32)}

    result = onnxfix.repair(model, target="7.2", verify=False)

    assert result.ok
    onnx.checker.check_model(result.model, full_check=True)
    outputs = run(result.model, feed)
    np.testing.assert_allclose(outputs["y"], feed["count"] * feed["x"] + feed["small"], rtol=1e-6)
    np.testing.assert_array_equal(outputs["z"], feed["small"] + 1, strict=True)


@given(st.integers(-9, 9), st.sampled_from([1, 3, -2]))
def test_a_range_with_a_computed_start_counts_from_zero(start, step):
    model = parse(
        "(int32 start, int32 limit) => (int32[?] y) { y = Range(start, limit, step) }", 11, {"step": np.int32(step)}
    )

    repaired(model, "7.0", feeds=[{"start": np.array(start), "limit": np.array(limit)} for limit in (-11, 0, 10)])
