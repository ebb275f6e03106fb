"""Computing on padded tensors. Wherever elements are combined, the padding is first set to what changes nothing."""

from __future__ import annotations

import math

from onnx_ir import DataType, Node, Value

from onnxfix.ir.graph import attr, input_at, inputs, optional_input
from onnxfix.ir.operators import BROADCASTING, QUANTIZERS, REDUCTIONS, UNARY
from onnxfix.passes.detection import counts
from onnxfix.passes.detection.bounded.padded import Length, Padded, capacity_of, count_of
from onnxfix.passes.detection.bounded.padder import Handler, Padder
from onnxfix.rewrite import Decline, need
from onnxfix.rewrite.idioms import axis_in, cast, dtype_of, squeezed, unsqueezed, vector
from onnxfix.rewrite.sizes import product

_NEUTRAL = {"ReduceMax": -math.inf, "ReduceLogSumExp": -math.inf, "ReduceMin": math.inf, "ReduceProd": 1}
# Each item of their first axis is computed from the same item of their first input alone.
_BY_ITEM = (
    *("AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace", "GlobalAveragePool"),
    *("GlobalMaxPool", "GroupNormalization", "InstanceNormalization", "LRN", "MaxPool", "SpaceToDepth"),
)


def _unary(pad: Padder, node: Node) -> Padded:
    keeps_slots = node.op_type == "Cast" and attr(node, "to") in (DataType.INT32, DataType.INT64)
    data = pad.input(node) if keeps_slots else pad.operand(node)
    if (
        node.op_type in QUANTIZERS
        and pad.facts.rank(input_at(node, 1))
        and attr(node, "axis", 1) % pad.rank(data) in data.lengths
    ):
        raise Decline("it has a scale for each element of a length that depends on the data")
    return data.holding(pad.copy(node, data.value)[0])


def _broadcasting(pad: Padder, node: Node) -> Padded:
    build = pad.build
    operands, lengths = pad.aligned([pad.numbers(pad.form(value)) for value in inputs(node)])
    values = [operand.value for operand in operands]
    if node.op_type in ("Div", "Mod") and dtype_of(build, values[0]).is_integer():
        low, high = pad.facts.bounds(values[1])
        if low < 0:  # The lowest integer over -1 traps as well.
            values[0] = pad.filled(operands[0], 0)
        if low <= 0 <= high:
            values[1] = build.op("Where", build.op("Equal", values[1], 0), 1, values[1])
    return Padded(pad.copy(node, *values)[0], lengths)


def _reduce(pad: Padder, node: Node) -> Padded:
    build, data = pad.build, pad.operand(node)
    rank, listed = pad.rank(data), need(pad.facts.ints(node, "axes", ()), "its axes are not stored")
    axes = [axis_in(rank, axis) for axis in listed or (() if attr(node, "noop_with_empty_axes") else range(rank))]
    neutral, dtype = _NEUTRAL.get(node.op_type, 0), dtype_of(build, data.value)
    if node.op_type == "ReduceMax" and dtype == DataType.INT32:  # The maximum of nothing, and one below a sort key.
        neutral = int(dtype.min)
    source, keep = pad.filled(data, neutral, axes), attr(node, "keepdims", 1)
    counted = not data.lengths.keys().isdisjoint(axes)
    if counted and node.op_type in ("ReduceMax", "ReduceMin") and dtype_of(build, source).is_integer():
        build.assume("a selection of integers whose largest or smallest is taken is not empty")
    if counted and node.op_type == "ReduceLogSumExp" and dtype_of(build, source).is_integer():
        raise Decline("its integers have no -inf to fill the unused slots with")
    if counted and node.op_type == "ReduceMean":
        count = counts.greater(build, product(build, (count_of(pad.extent(data, axis)) for axis in axes)), 1)
        total = build.op("ReduceSum", source, axes=axes, keepdims=keep)
        value = build.op("Div", total, cast(build, counts.tensor(build, count), dtype_of(build, total)))
    else:
        value = pad.copy(node, source)[0]
    return data.moved(value, [None if axis in axes else axis for axis in range(rank) if keep or axis not in axes])


def sort_keys(pad: Padder, data: Padded, axis: int, largest: bool) -> Value:
    """The elements, with padding that loses even against an infinity."""
    dtype, value = dtype_of(pad.build, data.value), data.value
    if dtype.is_floating_point():
        value = pad.build.op("Max" if largest else "Min", value, float(dtype.min if largest else dtype.max))
    return pad.filled(data.holding(value), -math.inf if largest else math.inf, [axis])


def slots_along(data: Padded, axis: int) -> Length | None:
    """What the positions that an operator finds along this axis are slots of, where they are not its indices too."""
    return length if (length := data.lengths.get(axis)) and length.holes else None


def _arg_extreme(pad: Padder, node: Node) -> Padded:
    data, keep = pad.operand(node), attr(node, "keepdims", 1)
    axis = axis_in(rank := pad.rank(data), attr(node, "axis", 0))
    keys = sort_keys(pad, data, axis, node.op_type == "ArgMax") if axis in data.lengths else data.value
    kept = [None if other == axis else other for other in range(rank) if keep or other != axis]
    result = data.moved(pad.copy(node, keys)[0], kept)
    return Padded(result.value, result.lengths, slots_along(data, axis))


def _softmax(pad: Padder, node: Node) -> Padded:
    data, old = pad.operand(node), pad.facts.opset_of(node) < 13
    axis = axis_in(pad.rank(data), attr(node, "axis", 1 if old else -1))
    axes = range(axis, pad.rank(data) if old else axis + 1)
    return data.holding(pad.copy(node, pad.filled(data, -math.inf, axes))[0])


def _cumsum(pad: Padder, node: Node) -> Padded:
    data = pad.operand(node)
    axis = axis_in(pad.rank(data), need(pad.facts.ints(node, "axis"), "its axis is not stored")[0])
    return data.holding(pad.copy(node, pad.filled(data, 0, [axis]))[0])


def _product(pad: Padder, left: Padded, right: Padded, inner: tuple[int, int]) -> tuple[Value, Value]:
    """The factors, laid out alike and padded with zeros along the axes that are summed over."""
    if inner[0] not in left.lengths and inner[1] not in right.lengths:
        return left.value, right.value
    extent = pad.extent(left, inner[0]) if inner[1] in right.lengths else pad.extent(right, inner[1])
    first, second = (
        pad.filled(pad.fitted(factor, axis, extent), 0, [axis])
        for factor, axis in zip((left, right), inner, strict=True)
    )
    return first, second


def _matmul(pad: Padder, node: Node) -> Padded:
    build, left, right = pad.build, pad.operand(node), pad.operand(node, 1)
    row, column = pad.rank(left) == 1, pad.rank(right) == 1
    left = left.moved(unsqueezed(build, left.value, [0]), [None, 0]) if row else left
    right = right.moved(unsqueezed(build, right.value, [1]), [0, None]) if column else right
    (left, right), lengths = pad.aligned([left, right], skipped=2)
    value = build.op("MatMul", *_product(pad, left, right, (pad.rank(left) - 1, pad.rank(right) - 2)))
    rank = pad.rank(result := Padded(value, lengths))
    result = result.with_axis(rank - 2, pad.extent(left, pad.rank(left) - 2))
    result = result.with_axis(rank - 1, pad.extent(right, pad.rank(right) - 1))
    dropped = [rank - 2] * row + [rank - 1] * column
    return result.moved(squeezed(build, value, dropped), [axis for axis in range(rank) if axis not in dropped])


def _gemm(pad: Padder, node: Node) -> Padded:
    left, right = pad.operand(node), pad.operand(node, 1)
    rows, columns = attr(node, "transA", 0), 1 - attr(node, "transB", 0)
    result = Padded(left.value).with_axis(0, pad.extent(left, rows)).with_axis(1, pad.extent(right, columns))
    if (bias := optional_input(node, 2)) is not None:
        shape = (1, 1, *need(pad.facts.shape(bias), "the rank of its bias is unknown"))[-2:]
        if any(shape[axis] != 1 for axis in result.lengths):
            raise Decline("its bias varies along a length that depends on the data")
    return result.holding(pad.copy(node, *_product(pad, left, right, (1 - rows, 1 - columns)))[0])


def _only_leading(data: Padded, axes: int = 1) -> Padded:
    if any(axis >= axes for axis in data.lengths):
        raise Decline("it works across an axis whose length depends on the data")
    return data


def _by_item(pad: Padder, node: Node) -> Padded:
    if any(value.uses() or value.is_graph_output() for value in node.outputs[1:]) or attr(node, "training_mode"):
        raise Decline("it gives more than its first result")
    data = pad.operand(node)
    first_mixed = axis_in(pad.rank(data), attr(node, "axis", -1)) if node.op_type == "LayerNormalization" else 1
    return data.holding(pad.copy(node, _only_leading(data, first_mixed).value)[0])


def _resize(pad: Padder, node: Node) -> Padded:
    data, wanted = _only_leading(pad.operand(node)), pad.sizes(node, "sizes")
    if not data.lengths or attr(node, "axes") or attr(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Decline("the data decides the size of its result")
    # Between items the weights are 0, but a NaN in the padding would still spread.
    source, length = pad.filled(data, 0), data.lengths[0]
    if not wanted:
        scales = pad.facts.setting(node, "scales")
        if isinstance(scales, Value) or scales[0] != 1:
            raise Decline("it may resize an axis whose length depends on the data")
        return data.holding(pad.copy(node, source)[0])
    if pad.dim(wanted[0]) != pad.dim(length) or any(map(pad.is_counted, wanted[1:])):
        raise Decline("the data decides the size of its result")
    room = vector(pad.build, [capacity_of(length), *map(pad.from_shapes, wanted[1:])])
    return data.holding(pad.copy(node, source, *map(pad.plain, node.inputs[1:3]), room)[0])


def _grid_sample(pad: Padder, node: Node) -> Padded:
    image, grid = pad.agreeing([_only_leading(pad.operand(node)), pad.operand(node, 1)], [0])
    value = pad.copy(node, image.value, pad.filled(grid, 0))[0]
    return grid.moved(value, [0, None, *range(1, pad.rank(grid) - 1)])


def _roi_align(pad: Padder, node: Node) -> Padded:
    regions, images = pad.agreeing([_only_leading(pad.operand(node, 1)), pad.operand(node, 2)], [0])
    features = need(pad.plain(node.inputs[0]), "it has no input")
    return regions.holding(pad.copy(node, features, pad.filled(regions, 0), pad.filled(images, 0))[0])


def _one_hot(pad: Padder, node: Node) -> Padded:
    data = pad.operand(node)
    if any(map(pad.is_counted, pad.sizes(node, "depth") or ())):
        raise Decline("the data decides its depth")
    axes: list[int | None] = list(range(pad.rank(data)))
    axes.insert(axis_in(len(axes) + 1, attr(node, "axis", -1)), None)
    return data.moved(pad.copy(node, data.value)[0], axes)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys((*UNARY, *QUANTIZERS, "Clip"), _unary),
    **dict.fromkeys((*BROADCASTING, "PRelu"), _broadcasting),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin"), _arg_extreme),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _softmax),
    **dict.fromkeys((*_BY_ITEM, "LayerNormalization"), _by_item),
    "CumSum": _cumsum,
    "Gemm": _gemm,
    "GridSample": _grid_sample,
    "MatMul": _matmul,
    "OneHot": _one_hot,
    "Resize": _resize,
    "RoiAlign": _roi_align,
}
