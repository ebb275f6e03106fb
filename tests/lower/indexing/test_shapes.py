import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import op_types, parse, repaired
from tests.lower.math.single_node import (
    among,
    assert_declined,
    assert_kept,
    assert_lowered,
    assert_repairs,
    floats,
    model_of,
    oldest,
    replaced,
    shape_and_axis,
    shapes,
)

bounds = st.sampled_from([-(2**63), -(2**31), -(10**9), -9, -2, -1, 0, 1, 3, 9, 10**9])


@given(shape_and_axis(1, 3), bounds, bounds, st.sampled_from([-1, -2, -3, 1, 2]), st.sampled_from(["7.1", "7.2"]))
def test_slice(shape_axis, start, end, step, target):
    shape, axis = shape_axis
    settings = [np.array([number]) for number in (start, end, axis, step)]
    assert_repairs(model_of("Slice", floats(*shape), *settings, opset=11), target)


@pytest.mark.parametrize("shape", [(4, 5), ("B", "C")])
def test_a_reversal_becomes_a_gather_only_where_it_is_misread(shape):
    settings = [np.array(pair) for pair in ([-1, -99], [-(2**63), 2], [0, 1], [-1, 1])]
    case = model_of("Slice", floats(*shape), *settings, opset=11)
    assert "Gather" in op_types(assert_repairs(case, "7.0", rule="clamp-slice-bounds").model)
    assert_kept(case, "8.0")


@pytest.mark.parametrize("start", [np.array([1], np.int32), among([0, 1], 1, dtype=np.int32)])
def test_slice_without_axes(start):
    assert_repairs(
        model_of("Slice", floats("C", 3), start, np.array([3], np.int32), opset=13), "8.6", rule="spell-out-slice"
    )


def test_slice_with_int32_bounds():
    one, three = np.array([1], np.int32), np.array([3], np.int32)
    assert_repairs(model_of("Slice", floats(4, 5), one, three, one, opset=13), "rtx", rule="spell-out-slice")
    steps = among([1, 2], 1, dtype=np.int32)
    assert_repairs(model_of("Slice", floats(4, 5), one, three, one, steps, opset=13), "10.1", rule="spell-out-slice")


@pytest.mark.parametrize("steps", [None, np.array([2, 1])])
def test_slice_of_several_axes_with_computed_ends(steps):
    operands = floats("A", 5, 6), np.array([0, 1]), among([2, 4, -1], 2, dtype=np.int64), np.array([2, 1]), steps
    assert_repairs(model_of("Slice", *operands, opset=11), "7.2", rule="slice-each-axis")
    assert_kept(model_of("Slice", *operands, opset=11), "8.4")


@given(shapes(1, 3).flatmap(lambda shape: st.tuples(st.just(shape), st.integers(-len(shape), len(shape)))), oldest)
def test_flatten(shape_axis, target):
    shape, axis = shape_axis
    assert_repairs(model_of("Flatten", floats(*shape), opset=11, axis=axis), target)


def test_squeeze_without_axes():
    assert_repairs(model_of("Squeeze", floats(1, 3, 1, 2), opset=11), "7.0", rule="name-squeezed-axes")
    assert_declined(model_of("Squeeze", floats("B", 1), opset=13), "8.6", "depends on whether a dynamic dim is 1")


@given(shape_and_axis(), st.sampled_from(["Squeeze", "Unsqueeze"]))
def test_squeezes_where_the_opset_may_not_move(shape_axis, op_type):
    shape, axis = shape_axis
    shape = (2, *replaced(shape, axis, 1)) if axis < 0 else (*replaced(shape, axis, 1), 2)
    assert_lowered(model_of(op_type, floats(*shape), np.array([axis]), opset=13), "7.2", opset=13)


@given(st.permutations(range(10)), st.sampled_from([0, -1]))
def test_a_transpose_of_more_than_eight_dims(perm, first):
    model = parse(
        f"""(float[N, 384] x) => (float[?, 6] y) {{
            split = Reshape(x, parts)  moved = Transpose<perm = {list(perm)}>(split)  y = Reshape(moved, rows) }}""",
        weights={"parts": [first, 2, 2, 3, 1, 2, 2, 2, 2, 2], "rows": [-1, 6]},
    )
    repaired(model, "8.6", dims={"N": [1, 3]})
