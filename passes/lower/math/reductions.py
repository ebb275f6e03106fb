"""Softmax, ArgMax and the Reduce operators."""

from __future__ import annotations

from onnx_ir import DataType, Node, Value

from onnxfix.analysis import Facts
from onnxfix.graph import attr, input_at
from onnxfix.operators import REDUCTIONS
from onnxfix.passes.lower.axes import (
    axis_in,
    moved,
    positions,
    regrouped,
    reshaped,
    reversed_along,
    size,
    sizes,
    squeezed,
    unsqueezed,
)
from onnxfix.rewrite import Builder, Replacement, lowering, need
from onnxfix.rewrite.idioms import cast, dtype_of, inverse, rank_of, shape_of, transpose
from onnxfix.symbolic import at_least

_ARG = ("ArgMax", "ArgMin")
# What is applied to each element before the sum, and to the sum after it.
_AROUND_A_SUM = {
    "ReduceL1": ("Abs", None),
    "ReduceL2": ("Square", "Sqrt"),
    "ReduceLogSum": (None, "Log"),
    "ReduceSumSquare": ("Square", None),
}


@lowering("lower-hardmax", on=["Hardmax"])
def lower_hardmax(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write Hardmax as a comparison of each position with ArgMax."""
    rows = x = input_at(node, 0)
    rank, flattens = rank_of(build, x), facts.opset_of(node) < 13
    axis = axis_in(rank, attr(node, "axis", 1 if flattens else -1))
    if flattens:
        rows = regrouped(build, x, *[1] * axis, rank - axis)
    hot = build.op("Equal", build.op("ArgMax", rows, axis=axis, keepdims=1), positions(build, rows, axis))
    return reshaped(build, cast(build, hot, dtype_of(build, x)), sizes(build, x, range(rank)))


@lowering("softmax-on-last-axis", on=["Softmax", "LogSoftmax"])
def softmax_on_last_axis(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Run Softmax along the last axis of at least two, named explicitly: there all its definitions agree."""
    x = input_at(node, 0)
    rank = rank_of(build, x)
    if rank == 1:
        return squeezed(build, build.op(node.op_type, unsqueezed(build, x, [0]), axis=1), [0])
    axis = axis_in(rank, attr(node, "axis", -1))
    if facts.opset_of(node) < 13 or (axis == rank - 1 and attr(node, "axis") is not None):
        return None
    order = moved(rank, axis, rank - 1)
    return transpose(build, build.op(node.op_type, transpose(build, x, order), axis=rank - 1), inverse(order))


@lowering("lower-arg-reduction", on=_ARG)
def lower_arg_reduction(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write ArgMax or ArgMin for a layer that needs floats, two dims, and the first of equal values.

    The last index is found by reversing the axis. Integers of any size are compared with their maximum first.
    """
    x, op_type, keep = input_at(node, 0), node.op_type, attr(node, "keepdims", 1)
    rank = rank_of(build, x)
    axis = axis_in(rank, attr(node, "axis", 0))
    if attr(node, "select_last_index"):
        from_the_end = build.op(op_type, reversed_along(build, x, axis), axis=axis, keepdims=keep)
        return build.op("Sub", build.op("Sub", size(build, x, axis), 1), from_the_end)
    if dtype_of(build, x).is_integer():
        extreme = build.op(op_type.replace("Arg", "Reduce"), x, axes=[axis], keepdims=1)
        return build.op("ArgMax", cast(build, build.op("Equal", x, extreme), DataType.FLOAT), axis=axis, keepdims=keep)
    if rank == 1:
        return squeezed(build, build.op(op_type, unsqueezed(build, x, [0]), axis=1, keepdims=keep), [0])
    return None


@lowering("lower-empty-axes", on=REDUCTIONS)
def lower_empty_axes(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Say what a reduction without axes means: every axis, or none under `noop_with_empty_axes`."""
    x = input_at(node, 0)
    if facts.ints(node, "axes", ()) != []:
        return None
    if attr(node, "noop_with_empty_axes") or facts.rank(x) == 0:
        before, after = _AROUND_A_SUM.get(node.op_type, (None, None))
        return build.op("Abs", x) if after == "Sqrt" else _applied(build, after, _applied(build, before, x))
    return None if len(node.inputs) == 1 else build.op(node.op_type, x, keepdims=attr(node, "keepdims", 1))


@lowering("lower-to-reduce-sum", on=[*_AROUND_A_SUM, "ReduceLogSumExp"])
def lower_to_reduce_sum(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write a norm or a logarithm of a sum with ReduceSum. ReduceLogSumExp subtracts the maximum, so cannot overflow."""
    x, axes, keep = input_at(node, 0), _axes(build, node), attr(node, "keepdims", 1)
    if not axes:
        return None
    if node.op_type in _AROUND_A_SUM:
        before, after = _AROUND_A_SUM[node.op_type]
        return _applied(build, after, build.op("ReduceSum", _applied(build, before, x), axes=axes, keepdims=keep))
    if not (dtype := dtype_of(build, x)).is_floating_point():
        return None
    peak = build.op("ReduceMax", x, axes=axes, keepdims=1)
    peak = build.op("Min", build.op("Max", peak, float(dtype.min)), float(dtype.max))  # inf - inf would be NaN.
    total = build.op("ReduceSum", build.op("Exp", build.op("Sub", x, peak)), axes=axes, keepdims=1)
    return squeezed(build, build.op("Add", build.op("Log", total), peak), [] if keep else axes)


@lowering("lower-reduce-sum", on=["ReduceSum"])
def lower_reduce_sum(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write ReduceSum as ReduceMean times the count, where the model needs an opset whose axes a target ignores.

    Holds for floats, along axes that are never empty.
    """
    x, axes = input_at(node, 0), _axes(build, node)
    shape, dtype = shape_of(build, x), dtype_of(build, x)
    if "reduce-axes-ignored" not in build.refusals or not dtype.is_floating_point():
        return None
    if not axes or not all(at_least(shape[axis], 1) for axis in axes):
        return None
    count = size(build, x, *axes)
    mean = build.op("ReduceMean", x, axes=axes, keepdims=attr(node, "keepdims", 1))
    return build.op("Mul", mean, count if isinstance(count, int) else cast(build, count, dtype))


def _axes(build: Builder, node: Node) -> list[int]:
    rank = rank_of(build, input_at(node, 0))
    given = need(build.facts.ints(node, "axes", ()), "its axes are computed at run time")
    if not given and not attr(node, "noop_with_empty_axes"):
        return list(range(rank))
    return sorted({axis_in(rank, axis) for axis in given})


def _applied(build: Builder, function: str | None, x: Value) -> Value:
    return x if function is None else build.op("Mul", x, x) if function == "Square" else build.op(function, x)
