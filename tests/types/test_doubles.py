import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxfix
from tests.helpers import parse
from tests.types.repairs import OLD, errors_left, port_types, repaired, tensor_types


def scaled_by(factor):
    text = "(float[N] x) => (float[N] y) { wide = Cast <to = 11> (x)  z = Mul(wide, c)  y = Cast <to = 1> (z) }"
    return parse(text, 11, {"c": np.array(factor, np.float64)})


@given(st.floats(1e-3, 1e30), st.sampled_from(OLD))
def test_doubles_inside_become_floats(factor, target):
    result = repaired(scaled_by(factor), target, dims={"N": [1, 9]})

    assert tensor_types(result.model) == {"float32"}
    assert result.report.retyped == []


def test_inputs_outputs_fills_and_loop_bodies_change_together():
    model = parse(
        """(double[N] x, int64 trips) => (double[N] y) {
            shape = Shape(x)
            start = ConstantOfShape <value = double[1] {0.5}> (shape)
            y = Loop(trips, , start) <body = step (int64 i, bool go, double[N] total) => (bool again, double[N] next) {
                again = Identity(go)  next = Add(total, x)
            }>
        }""",
        11,
    )

    result = onnxfix.repair(model, target="7.2")

    assert result.report.verification.verdict == "same"
    assert port_types(result.model) == {"x": "float32", "trips": "int64", "y": "float32"}
    assert [(change.name, change.role, change.before, change.after) for change in result.report.retyped] == [
        ("x", "input", "double", "float"),
        ("y", "output", "double", "float"),
    ]


def test_a_version_that_reads_doubles_keeps_them():
    model = parse("(double[N] x) => (double[N] y) { y = Add(x, x) }")

    assert port_types(onnxfix.repair(model, target="8.0", verify=False).model) == {"x": "float64", "y": "float64"}


@pytest.mark.parametrize("factor", [1e39, -1e300, 1e-60])
def test_a_constant_outside_the_range_of_float_blocks_narrowing(factor):
    result = onnxfix.repair(scaled_by(factor), target="7.2", verify=False)

    assert "weights-type" in errors_left(result)
    assert any("outside the range of float" in note for note in result.report.notes)


def test_narrowing_that_loses_the_result_happens_only_when_allowed():
    model = parse(
        "(double[N] x) => (double[N] y) { far = Add(x, c)  y = Sub(far, d) }",
        11,
        {"c": np.array([1e7]), "d": np.array([1e7 + 1])},
    )

    refused = onnxfix.repair(model, target="7.2")
    allowed = onnxfix.repair(model, target="7.2", allow="narrow-double")

    assert not refused.ok
    assert port_types(refused.model)["y"] == "float64"
    assert allowed.ok
    assert allowed.report.inexact.relative_error > 1e-3
