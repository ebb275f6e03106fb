import numpy as np
import onnx
import pytest

from onnxfix import repair
from tests.helpers import assert_equivalent, dtype_of, op_types, parse, random_floats


def weights_of(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def reasons(result):
    return {name: group.reason for group in result.report.int64 for name in group.tensors}


def test_indices_narrow_while_a_shape_that_shares_their_weight_stays():
    model = parse(
        "(float[N, 6] x) => (float[3, 2] a, float[N, 2] b) { a = Reshape(x, both) b = Gather<axis=1>(x, both) }",
        weights={"both": [3, 2]},
    )

    result = repair(model, target="8.2")

    assert sorted(array.dtype.name for array in weights_of(result.model).values()) == ["int32", "int64"]
    assert reasons(result) == {"both": "ONNX requires int64 for the shape input of Reshape"}
    assert_equivalent(model, result.model, {"N": [1]})


def test_bounded_arithmetic_narrows_without_more_casts():
    model = parse(
        """(float[N, 4] x) => (float[N, 4] y) {
            positive = Greater(x, zero)
            flag = Cast<to=7>(positive)
            row = Mul(flag, three)
            y = Gather(table, row)
        }""",
        weights={"zero": np.float32(0), "three": np.int64(3), "table": random_floats(4)},
    )

    result = repair(model, target="8.2")

    assert op_types(result.model) == op_types(model)
    assert result.report.int64 == []
    assert weights_of(result.model)["three"].dtype == np.int32
    assert_equivalent(model, result.model, {"N": [1, 9]})


@pytest.mark.parametrize(("factor", "reason"), [(100_000, "could not be shown to fit"), (2**40, "does not fit")])
def test_what_might_wrap_stays_and_is_reported(factor, reason):
    model = parse(
        "(int32[N] x) => (double[N] y) { wide = Cast<to=7>(x) product = Mul(wide, k) y = Cast<to=11>(product) }",
        weights={"k": np.int64(factor)},
    )

    result = repair(model, target="10.1")

    assert reason in reasons(result)["product"]
    assert_equivalent(model, result.model, {"N": [9]}, ranges={"x": (10**5, 10**6)})


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        (1, 2**63 - 1, 1),
        (-1, -(2**63), -1),
        (2**63 - 1, -(2**63) + 1, -2),
        (3, 2**40, -1),
        (3, 2**63 - 1, -1),
        (-(2**40), 3, 1),
    ],
)
def test_slice_sentinels_come_into_range_with_their_meaning(start, end, step):
    model = parse(
        "(float[N] x) => (float[?] y) { y = Slice(x, start, end, axis, step) }",
        weights={"start": [start], "end": [end], "axis": [0], "step": [step]},
    )

    result = repair(model, target="10.1", verify=False).model

    assert {array.dtype.name for array in weights_of(result).values()} == {"int32"}
    assert_equivalent(model, result, {"N": [1, 2, 7]})


def test_inputs_and_outputs_narrow_only_on_request():
    model = parse(
        """(int64[N] ids) => (int64[N, 1] best, int64[N] squared) {
            rows = Gather(table, ids)
            best = ArgMax<axis=1>(rows)
            squared = Mul(ids, ids)
        }""",
        weights={"table": random_floats(5, 3)},
    )

    plain, narrowed = repair(model, target="10.1"), repair(model, target="10.1", int32_io=True)

    assert dtype_of(plain.model.graph.input[0]) == np.int64
    ports = [*narrowed.model.graph.input, *narrowed.model.graph.output]
    assert [dtype_of(port).name for port in ports] == ["int32", "int32", "int64"]
    assert any("'squared' stays int64" in note for note in narrowed.report.notes)
    assert narrowed.report.verification.verdict == "same"
    assert_equivalent(model, narrowed.model, {"N": [4]}, ranges={"ids": (0, 4)}, same_types=False)


def test_a_large_table_is_stored_narrow():
    model = parse("(int64[N] ids) => (int64[N] y) { y = Gather(table, ids) }", weights={"table": np.arange(5000) * 7})

    result = repair(model, target="10.1").model

    assert result.ByteSize() < model.ByteSize() * 0.6
    assert_equivalent(model, result, {"N": [4]}, ranges={"ids": (0, 4999)})
