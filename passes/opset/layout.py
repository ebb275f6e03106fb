"""Adapters for the operators that cut, join, index and reshape."""

from __future__ import annotations

import itertools

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from onnxfix.analysis import symbolic
from onnxfix.ir.graph import attr, constant_tensor, input_at, optional_input
from onnxfix.passes.opset.conversion import NEGATIVE_AXES, Conversion, adapts
from onnxfix.rewrite import Decline, Replacement, idioms, need
from onnxfix.rewrite.emptiness import may_be_empty

_NO_NEGATIVE_INDICES = "indices that are computed at run time are not negative (opsets below 11 leave that undefined)"
_NOT_EMPTY = "a tensor that is reshaped with allowzero=1 is not empty"


@adapts("adapt-constant", on=["Constant"])
def adapt_constant(change: Conversion) -> Replacement:
    """Make a Constant an initializer, which every opset has in every type."""
    tensor = constant_tensor(change.node.outputs[0])
    if (text := attr(change.node, "value_string", attr(change.node, "value_strings"))) is not None:
        tensor = ir.StringTensor(np.char.encode(np.array(text, str)))
    return change.write() if tensor is None else change.build.weight(tensor)


def shape_by_slice(change: Conversion) -> Replacement:
    """Write Shape's start and end as a Slice of the whole shape."""
    start, end = attr(change.node, "start", 0), attr(change.node, "end")
    if start == 0 and end is None:
        return change.write(start=None)
    if (rank := change.facts.rank(change.data)) is not None:
        start, end, _ = slice(start, end).indices(rank)
    whole = change.build.op("Shape", change.data)
    return idioms.slice_axis(change.build, whole, 0, start, idioms.TO_THE_END if end is None else end)


adapt_shape = adapts("adapt-shape", on=["Shape"])(shape_by_slice)


@adapts("adapt-reshape", on=["Reshape"])
def adapt_reshape(change: Conversion) -> Replacement:
    """Write Reshape's allowzero out, or drop it where no size of the result can be 0."""
    shape = change.facts.operand(change.node, "shape") or change.ints("shape")
    if attr(change.node, "allowzero", 0):
        _require_no_zero(change)
    # TensorRT 8.0 to 8.4 know no default for it.
    return change.write(change.data, shape=shape, allowzero=0 if change.target >= 14 else None)


def _require_no_zero(change: Conversion) -> None:
    source, sizes = change.facts.shape(change.data), change.facts.dims(input_at(change.node, 1))
    if not may_be_empty(change.data, change.facts):
        return
    may_be_zero = [axis for axis, size in enumerate(sizes or ()) if size != -1 and not symbolic.at_least(size, 1)]
    if sizes is not None and all((sizes[axis],) == (source or ())[axis : axis + 1] for axis in may_be_zero):
        if may_be_zero and -1 in sizes:
            change.build.assume(_NOT_EMPTY)  # Beside a 0, ONNX Runtime takes -1 only with allowzero.
        return
    origins = {symbol.origin for dim in source or () for symbol in symbolic.symbols(dim)}
    if 0 in (*(source or ()), *(sizes or ())) or "data" in origins:
        raise Decline("its result may be empty, and a size of 0 copies a dim below opset 14")
    change.build.assume(_NOT_EMPTY)


@adapts("adapt-squeeze", on=["Squeeze", "Unsqueeze"])
def adapt_squeeze(change: Conversion) -> Replacement:
    """Move the axes of Squeeze and Unsqueeze between an attribute and an input."""
    if change.facts.setting(change.node, "axes") is None:
        return change.write(change.data)
    if axes := change.ints("axes"):
        return change.write(change.data, axes=axes)
    shape = change.facts.shape(change.data)
    if change.node.op_type == "Squeeze" and (shape is None or not all(symbolic.at_least(dim, 2) for dim in shape)):
        raise Decline("runtimes disagree on whether empty axes mean none or all")
    return change.data


@adapts("adapt-concat", on=["Concat"])
def adapt_concat(change: Conversion) -> Replacement:
    """Write out the axis that Concat had by default."""
    return change.write(axis=attr(change.node, "axis", 1))


@adapts("adapt-tile", on=["Tile"])
def adapt_tile(change: Conversion) -> Replacement:
    """Write the count and axis of the first Tile as a count for each axis."""
    repeats = [1] * idioms.rank_of(change.build, change.data)
    repeats[change.ints("axis")[0]] = change.ints("tiles")[0]
    return change.write(change.data, repeats)


@adapts("adapt-split", on=["Split"])
def adapt_split(change: Conversion) -> Replacement:
    """Give Split its sizes as the opset wants them, or use Slices where they are computed at run time."""
    node, build, count = change.node, change.build, len(change.node.outputs)
    sizes = change.facts.setting(node, "split")
    if sizes is not None and not isinstance(sizes, Value):
        sizes = change.ints("split") or None
    if sizes is None and attr(node, "num_outputs") is not None:
        sizes = uneven_parts(change)
    if sizes is None:
        return change.write(change.data, split=None, num_outputs=count if change.target >= 18 else None)
    if not isinstance(sizes, Value):
        return change.write(change.data, split=sizes, num_outputs=None)
    return build.first(
        lambda: change.write(change.data, split=sizes, num_outputs=None), lambda: split_by_slices(change, sizes)
    )


def split_by_slices(change: Conversion, sizes: Value) -> list[Value | None]:
    build, axis = change.build, attr(change.node, "axis", 0)
    parts = [build.op("Gather", sizes, [index], axis=0) for index in range(len(change.node.outputs))]
    ends = list(itertools.accumulate(parts, lambda total, part: build.op("Add", total, part)))
    starts: list[int | Value] = [0, *ends[:-1]]
    return [idioms.slice_axis(build, change.data, axis, *bounds) for bounds in zip(starts, ends, strict=True)]


def uneven_parts(change: Conversion) -> list[int] | Value | None:
    """The sizes that `num_outputs` stands for: rounded up, and the last one smaller. None if they are equal."""
    build, axis, count = change.build, attr(change.node, "axis", 0), len(change.node.outputs)
    dim = idioms.shape_of(build, change.data)[axis]
    if dim % count == 0:
        return None
    if isinstance(dim, int):
        size = -(-dim // count)
        return [min(size, max(dim - index * size, 0)) for index in range(count)]
    length = idioms.dims(build, change.data, [axis])
    part = build.op("Div", build.op("Add", length, count - 1), count)
    return idioms.vector(build, [*[part] * (count - 1), build.op("Sub", length, build.op("Mul", part, count - 1))])


@adapts("adapt-slice", on=["Slice"])
def adapt_slice(change: Conversion) -> Replacement:
    """Move Slice's bounds between attributes and inputs; below opset 10, steps become a Gather."""
    node, build = change.node, change.build
    if change.rises_to(10):
        starts = change.ints("starts")
        axes = change.ints("axes", range(len(starts)))
        return change.write(change.data, starts=starts, ends=change.ints("ends"), axes=axes, steps=[1] * len(axes))
    if change.target >= 10:
        if (
            change.target >= NEGATIVE_AXES
            or optional_input(node, 3) is None
            or min(change.ints("axes"), default=0) >= 0
        ):
            return change.write()
        return change.write(*node.inputs[:3], None, optional_input(node, 4), axes=change.ints("axes"))
    starts, ends = change.ints("starts"), change.ints("ends")
    axes, steps = change.ints("axes", range(len(starts))), change.ints("steps", [1] * len(starts))
    if set(steps) <= {1}:
        return change.write(change.data, starts=starts, ends=ends, axes=axes)
    result, shape = change.data, idioms.shape_of(build, change.data)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        if step == 1:
            result = idioms.slice_axis(build, result, axis, start, end)
        elif isinstance(dim := shape[axis], int) and (step > 0 or end < idioms.TO_THE_END):
            # Unlike Python, ONNX clamps a start before the first element to that element.
            picked = np.arange(*slice(max(start, -dim), end, step).indices(dim), dtype=np.int64)
            result = build.op("Gather", result, picked, axis=axis % len(shape))
        else:
            raise Decline("Slice has no steps below opset 10")
    return result


@adapts("adapt-pad", on=["Pad"])
def adapt_pad(change: Conversion) -> Replacement:
    """Move Pad's pads and value between attributes and inputs, and spread `axes` over all dims."""
    node, facts = change.node, change.facts
    pads = facts.operand(node, "pads") or attr(node, "pads", attr(node, "paddings"))
    fill = facts.operand(node, "constant_value") or attr(node, "value") or None
    if attr(node, "mode", "constant") != "constant":
        fill = None
    if isinstance(pads, Value) and facts.operand(node, "axes") is not None:
        pads = _pads_of_all_axes(change, pads)
    if change.target < 11 and any(isinstance(item, Value) and not facts.is_constant(item) for item in (pads, fill)):
        raise Decline(f"its pads and value must be constant in opset {change.target}")
    if change.target < 11 and isinstance(fill, Value):
        require_float32(need(facts.constant(fill), "its value is unknown").item(), "value")
    return change.write(change.data, pads=pads, constant_value=fill, value=None, paddings=None)


def require_float32(number: float, name: str) -> None:
    with np.errstate(over="ignore"):
        if float(np.float32(number)) != number and not np.isnan(number):
            raise Decline(f"its {name} has more digits than an attribute holds")


def _pads_of_all_axes(change: Conversion, pads: Value) -> Value:
    rank, axes = idioms.rank_of(change.build, change.data), change.ints("axes")
    places = np.full((2, rank), 2 * len(axes), np.int64)
    places[:, axes] = np.arange(2 * len(axes)).reshape(2, -1)
    return change.build.op("Gather", idioms.vector(change.build, [pads, 0]), places.ravel(), axis=0)


@adapts("adapt-gather", on=["Gather"])
def adapt_gather(change: Conversion) -> Replacement:
    """Count Gather's indices from the front below opset 11."""
    return change.write(change.data, _from_the_front(change)) if change.sinks_below(11) else change.write()


@adapts("adapt-scatter", on=["Scatter"])
def adapt_scatter(change: Conversion) -> Replacement:
    """Call Scatter by its later name, ScatterElements."""
    return change.write(op_type="ScatterElements" if change.target >= 11 else "Scatter")


@adapts("adapt-scatter-elements", on=["ScatterElements"])
def adapt_scatter_elements(change: Conversion) -> Replacement:
    """Call ScatterElements by its earlier name, Scatter."""
    return change.write(change.data, _from_the_front(change), input_at(change.node, 2), op_type="Scatter")


def _from_the_front(change: Conversion) -> Value:
    build, indices = change.build, input_at(change.node, 1)
    if change.facts.bounds(indices)[0] >= 0:
        return indices
    if (known := change.facts.constant(indices)) is None:
        build.assume(_NO_NEGATIVE_INDICES)
        return indices
    if not (known < 0).any():
        return indices
    axis = attr(change.node, "axis", 0)
    if isinstance(dim := idioms.shape_of(build, change.data)[axis], int):
        return build.constant(np.where(known < 0, known + dim, known).astype(known.dtype))
    wraps = build.op("Mul", idioms.length(build, change.data, axis), np.asarray(known < 0, np.int64))
    return build.op("Add", wraps, known.astype(np.int64))


@adapts("adapt-one-hot", on=["OneHot"])
def adapt_one_hot(change: Conversion) -> Replacement:
    """Keep OneHot where no index is negative: only from opset 11 do those count from the end."""
    if (known := change.facts.constant(change.data)) is not None and (known < 0).any():
        raise Decline("negative indices mean something else below opset 11")
    if known is None and change.facts.bounds(change.data)[0] < 0:
        change.build.assume(_NO_NEGATIVE_INDICES)
    return change.write()
