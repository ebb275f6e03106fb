"""Recognize index tensors that only repeat a vector, as exporters build them for `x[:, 1:3] = y`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from onnx_ir import DataType, Node, Value

from onnxfix.analysis import Facts
from onnxfix.analysis.records import Array, Shape
from onnxfix.analysis.shapes import Unknown, known, setting_dims, slice_extent
from onnxfix.analysis.symbolic import Dim, at_least, product
from onnxfix.ir.graph import attr, input_at, inputs, produced_by
from onnxfix.ir.operators import RESHAPES

_LONGEST_CHAIN = 16
_INDEX_TYPES = (DataType.INT32, DataType.INT64)


class Line(NamedTuple):
    """A tensor whose elements vary along one axis at most."""

    axis: int | None  # Counted from the end. None: they are all the same.
    elements: Value | Array  # Each once and in order, in a tensor whose other dims are 1.


class Progression(NamedTuple):
    """start, start + step, ...; none of them negative, and no two the same."""

    start: Dim
    step: int


def columns_of(indices: Value, facts: Facts) -> list[Line] | None:
    """Each column of ScatterND's indices, as a tensor whose last dim is 1, if all of them are lines."""
    while (cast := produced_by(indices, "Cast")) is not None and facts.dtype(input_at(cast, 0)) in _INDEX_TYPES:
        indices = input_at(cast, 0)
    concat, rank = produced_by(indices, "Concat"), facts.rank(indices) or 0
    columns: list[Line | None] = []
    for part in inputs(concat) if concat and attr(concat, "axis") in (-1, rank - 1) else [indices]:
        if (constant := facts.constant(part)) is not None:
            columns += [_constant_line(constant[..., column, None]) for column in range(constant.shape[-1])]
        else:
            columns.append(line_of(part, facts) if (facts.shape(part) or ())[-1:] == (1,) else None)
    lines = [line for line in columns if line is not None]
    return lines if len(lines) == len(columns) else None


def line_of(value: Value, facts: Facts, reach: int = _LONGEST_CHAIN) -> Line | None:
    if (constant := facts.constant(value)) is not None:
        return _constant_line(constant)
    if (shape := facts.shape(value)) is None:
        return None
    node = produced_by(value, "Cast", "Expand", "Identity", "Tile", "Transpose", *RESHAPES) if reach else None
    if node is not None and facts.dtype(source := input_at(node, 0)) in _INDEX_TYPES:
        inner = line_of(source, facts, reach - 1)
        if inner is not None and inner.axis is None:
            return inner
        if inner is not None and inner.axis is not None:
            axis = _axis_after(node, inner.axis, facts.shape(source) or (), shape)
            if axis is not None:
                return Line(axis, inner.elements)
    long_axes = [axis for axis in range(-len(shape), 0) if shape[axis] != 1]
    return None if len(long_axes) > 1 else Line(long_axes[0] if long_axes else None, value)


def _constant_line(constant: Array) -> Line | None:
    if constant.size == 0:
        return None
    varying = [axis for axis in range(-constant.ndim, 0) if (constant != constant.take([0], axis)).any()]
    if len(varying) > 1:
        return None
    corner = tuple(slice(None) if axis in varying else slice(1) for axis in range(-constant.ndim, 0))
    return Line(varying[0] if varying else None, np.ravel(constant[corner]).astype(np.int64))


def _axis_after(node: Node, axis: int, before: Shape, after: Shape) -> int | None:
    if node.op_type == "Transpose":
        order = attr(node, "perm", range(len(before))[::-1])
        return list(order).index(axis + len(before)) - len(before)
    if node.op_type not in RESHAPES:
        return axis if after[axis] == before[axis] else None
    stride = product(before[axis:][1:])
    found = (new for new in range(-len(after), 0) if after[new] == before[axis] and product(after[new:][1:]) == stride)
    return next(found, None)


def progression_of(elements: Value | Array, facts: Facts) -> Progression | None:
    """What a line's elements are, if they rise in equal steps: a Range, a slice of one, or such a constant."""
    if not isinstance(elements, Value):
        steps = set(np.diff(elements).tolist()) or {1}
        return _rising(int(elements[0]), steps.pop()) if len(steps) == 1 else None
    if (node := produced_by(elements, "Range")) is not None:
        start, step = facts.dims(input_at(node, 0)), facts.ints(node, "delta")
        return _rising(start[0], step[0]) if start and step else None
    if (node := produced_by(elements, "Slice")) is not None and facts.rank(elements) == 1:
        return _sliced(node, facts)
    only = facts.elements(elements)
    return _rising(only.item(), 1) if only is not None and only.size == 1 and only.item() is not None else None


def _sliced(node: Node, facts: Facts) -> Progression | None:
    source = input_at(node, 0)
    line, steps, shape = line_of(source, facts), facts.ints(node, "steps", [1]), facts.shape(source)
    if line is None or line.axis is None or not steps or not shape:
        return None
    if (whole := progression_of(line.elements, facts)) is None:
        return None
    try:
        start, end = (known(setting_dims(node, name, facts))[0] for name in ("starts", "ends"))
        first, _ = slice_extent(shape[0], start, end, steps[0], facts)
    except Unknown:
        return None
    return _rising(whole.start + first * whole.step, whole.step * steps[0])


def _rising(start: Dim, step: int) -> Progression | None:
    return Progression(start, step) if step > 0 and at_least(start, 0) else None
