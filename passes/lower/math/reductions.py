"""Softmax, ArgMax and the Reduce operators."""

from __future__ import annotations

from onnx_ir import DataType, Node, Value

from onnxfix.analysis import Facts
from onnxfix.analysis.symbolic import at_least
from onnxfix.ir.graph import attr, attrs, input_at
from onnxfix.rewrite import Builder, Replacement, lowering, need
from onnxfix.rewrite.idioms import (
    assume_no_nan,
    axis_in,
    cast,
    concat,
    dtype_of,
    rank_of,
    shape_of,
    squeezed,
    unsqueezed,
    widened,
)
from onnxfix.rewrite.sizes import positions, regrouped, reshaped, reversed_along, size, sizes, slab

_ARG = ("ArgMax", "ArgMin")
# What is applied to each element before the sum, and to the sum after it.
_AROUND_A_SUM = {
    "ReduceL1": ("Abs", None),
    "ReduceL2": ("Square", "Sqrt"),
    "ReduceLogSum": (None, "Log"),
    "ReduceSumSquare": ("Square", None),
}


@lowering("lower-hardmax", on=["Hardmax"], cures=["hardmax-dynamic", "unsupported-operator"])
def lower_hardmax(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write Hardmax as a mark on the first element that equals the largest."""
    rows = x = input_at(node, 0)
    rank, flattens = rank_of(build, x), facts.opset_of(node) < 13
    axis = axis_in(rank, attr(node, "axis", 1 if flattens else -1))
    assume_no_nan(build, "a Hardmax")
    if flattens:
        rows = regrouped(build, x, *[1] * axis, rank - axis)
    top = build.op("Equal", rows, build.op("ReduceMax", rows, axes=[axis], keepdims=1))
    searched = cast(build, top, DataType.FLOAT)
    if not at_least(shape_of(build, rows)[axis], 1):  # ArgMax fails on an empty axis.
        searched = concat(build, [searched, slab(build, searched, axis, 0)], axis)
    first = build.op("Equal", build.op("ArgMax", searched, axis=axis, keepdims=1), positions(build, rows, axis))
    marked = cast(build, build.op("And", first, top), dtype_of(build, x))
    return reshaped(build, marked, sizes(build, x, range(rank)))


@lowering("arg-first-index", on=_ARG, cures=["arg-last-index"])
def arg_first_index(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Find the last of equal values, for ArgMax or ArgMin, as the first one of the reversed axis."""
    x = input_at(node, 0)
    if not attr(node, "select_last_index"):
        return None
    axis = axis_in(rank_of(build, x), attr(node, "axis", 0))
    if dtype_of(build, x).is_floating_point():
        assume_no_nan(build, "an ArgMax or ArgMin that selects the last index")
    from_the_end = build.op(node.op_type, reversed_along(build, x, axis), axis=axis, keepdims=attr(node, "keepdims", 1))
    return build.op("Sub", build.op("Sub", size(build, x, axis), 1), from_the_end)


@lowering("reduce-vector-as-row", on=[*_ARG, "LogSoftmax", "Softmax"], cures=["vector-reduction"])
def reduce_vector_as_row(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Give Softmax, ArgMax and their like a matrix of one row in place of a vector."""
    x = input_at(node, 0)
    if facts.rank(x) != 1:
        return None
    return squeezed(build, build.op(node.op_type, unsqueezed(build, x, [0]), **attrs(node) | {"axis": 1}), [0])


@lowering("lower-to-reduce-sum", on=[*_AROUND_A_SUM, "ReduceLogSumExp"], cures=["reduce-axes-ignored"])
def lower_to_reduce_sum(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write a norm or a logarithm of a sum with ReduceSum. ReduceLogSumExp subtracts the maximum first."""
    x, axes, keep = widened(build, input_at(node, 0)), _axes(build, node), attr(node, "keepdims", 1)
    dtype, (before, after) = dtype_of(build, x), _AROUND_A_SUM.get(node.op_type, ("Exp", "Log"))
    if not axes or (after and not dtype.is_floating_point()):  # A sum of integers may overflow where its root does not.
        return None
    build.mark_expensive()
    if node.op_type in _AROUND_A_SUM:
        result = _applied(build, after, build.op("ReduceSum", _applied(build, before, x), axes=axes, keepdims=keep))
    else:
        peak = build.op("ReduceMax", x, axes=axes, keepdims=1)
        peak = build.op("Min", build.op("Max", peak, float(dtype.min)), float(dtype.max))  # inf - inf would be NaN.
        total = build.op("ReduceSum", build.op("Exp", build.op("Sub", x, peak)), axes=axes, keepdims=1)
        result = squeezed(build, build.op("Add", build.op("Log", total), peak), [] if keep else axes)
    return cast(build, result, dtype_of(build, input_at(node, 0)))


@lowering("lower-reduce-sum", on=["ReduceSum"], only_for=["reduce-axes-ignored"])
def lower_reduce_sum(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write ReduceSum as the ReduceL1 of its positive terms less that of the others, where a target ignores its axes.

    Holds for floats. A mean times the count would not do: a sum of whole numbers has to come out whole.
    """
    x, axes = widened(build, input_at(node, 0)), _axes(build, node)
    if not axes or not dtype_of(build, x).is_floating_point():
        return None
    build.mark_expensive()
    negative = build.op("Less", x, 0)
    parts = build.op("Where", negative, 0, x), build.op("Where", negative, x, 0)
    sums = (build.op("ReduceL1", part, axes=axes, keepdims=attr(node, "keepdims", 1)) for part in parts)
    return cast(build, build.op("Sub", *sums), dtype_of(build, input_at(node, 0)))


def _axes(build: Builder, node: Node) -> list[int]:
    rank = rank_of(build, input_at(node, 0))
    given = need(build.facts.ints(node, "axes", ()), "its axes are computed at run time")
    if not given and not attr(node, "noop_with_empty_axes"):
        return list(range(rank))
    return sorted({axis_in(rank, axis) for axis in given})


def _applied(build: Builder, function: str | None, x: Value) -> Value:
    return x if function is None else build.op("Mul", x, x) if function == "Square" else build.op(function, x)
