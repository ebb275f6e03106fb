"""Slice, in the forms that every parser reads correctly."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx_ir import DataType, Node, Value

from onnxfix.analysis import Facts
from onnxfix.analysis.records import INT32_MAX, INT32_MIN, OPEN_END, SHORT_AXES
from onnxfix.analysis.symbolic import Dim, at_least
from onnxfix.ir.graph import input_at, inputs
from onnxfix.rewrite import Builder, Decline, Replacement, lowering, need
from onnxfix.rewrite.idioms import TO_THE_END, axis_in, cast, rank_of, vector
from onnxfix.rewrite.sizes import Size, dim_of, fixed, size

_INT64_MAX = 2**63 - 1
_DISPUTED_END = "runtimes disagree on whether a backwards Slice to the largest integer is empty"


@lowering("spell-out-slice", on=["Slice"], only_for=["slice-axes-missing", "slice-int32-steps", "slice-steps-missing"])
def spell_out_slice(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Give a Slice the axes and steps that it leaves to their defaults, and all four lists as int64."""
    count = fixed(size(build, input_at(node, 1), 0), "the number of its bounds")
    lists = {"starts": [], "ends": [], "axes": list(range(count)), "steps": [1] * count}
    given = {name: value for name in lists if (value := facts.operand(node, name)) is not None}
    settings: dict[str, Any] = lists | {name: cast(build, value, DataType.INT64) for name, value in given.items()}
    return build.op("Slice", input_at(node, 0), **settings)


@lowering("slice-each-axis", on=["Slice"], only_for=["slice-computed-ends"])
def slice_each_axis(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Write a Slice of several axes with computed bounds as one Slice for each axis."""
    data, *lists = inputs(node)
    for index in range(fixed(size(build, lists[0], 0), "the number of its bounds")):
        data = build.op("Slice", data, *(build.op("Gather", entries, [index], axis=0) for entries in lists))
    return data


@lowering("clamp-slice-bounds", on=["Slice"], only_for=["slice-bounds", "slice-empty"])
def clamp_slice_bounds(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Bring the bounds of a Slice into range, and write a backwards one as a Gather.

    Holds when its bounds are constants.
    """
    starts, ends = facts.ints(node, "starts"), facts.ints(node, "ends")
    if starts is None or ends is None:
        return None
    axes = need(facts.ints(node, "axes", range(len(starts))), "its axes are computed")
    steps = need(facts.ints(node, "steps", [1] * len(starts)), "its steps are computed")
    data, forward = input_at(node, 0), []
    for given_axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        axis = axis_in(rank_of(build, data), given_axis)
        length = size(build, data, axis)
        if step < 0 and end in (INT32_MAX, _INT64_MAX):
            raise Decline(_DISPUTED_END)
        if isinstance(length, int):
            kept = range(length)[max(start, -length) : end : step]
            if step < 0 and kept:
                data = build.op("Gather", data, np.array(kept, np.int64), axis=axis)
            else:
                forward.append((axis, kept[0], kept[-1] + 1, min(step, length)) if kept else (axis, 0, 0, 1))
            continue
        if any(OPEN_END <= abs(bound) < INT32_MAX for bound in (start, end)):
            build.assume(SHORT_AXES)
        if step < 0:
            data = build.op("Gather", data, _backwards(build, length, start, end, step), axis=axis)
        else:
            first, last = (min(bound, TO_THE_END) if bound > -OPEN_END else 0 for bound in (start, end))
            forward.append((axis, first, last, step))
    if not forward:
        return data
    axes, starts, ends, steps = map(list, zip(*forward, strict=True))
    if (axes, starts, ends, steps) == tuple(facts.ints(node, name) for name in ("axes", "starts", "ends", "steps")):
        return None
    return build.op("Slice", data, starts=starts, ends=ends, axes=axes, steps=steps if facts.opset >= 10 else None)


@lowering("clamp-slice-start", on=["Slice"], only_for=["slice-bounds", "slice-short-dim"])
def clamp_slice_start(node: Node, facts: Facts, build: Builder) -> Replacement:
    """Slice one dim at a time, in a form that also holds where the dim is short.

    The start of `x[-n:]` is computed, bounds that can cross cut one end and then the other, and a backwards Slice
    becomes a Gather. Holds when the axes and steps are constants, and the sign of a backwards Slice's bounds is
    known.
    """
    starts, ends = (
        need(facts.ints(node, name) or facts.dims(facts.operand(node, name)), "the number of its bounds is not known")
        for name in ("starts", "ends")
    )
    axes = need(facts.ints(node, "axes", range(len(starts))), "its axes are computed")
    steps = need(facts.ints(node, "steps", [1] * len(starts)), "its steps are computed")

    def bound(name: str, index: int, known: Dim) -> Size:
        if isinstance(known, int):
            return max(known, INT32_MIN)  # No axis is that long, so it means the same, and sums with it fit int32.
        return cast(build, build.op("Gather", facts.operand(node, name), index, axis=0), DataType.INT64)

    def cut(data: Value, axis: int, start: Size, end: Size, step: int) -> Value:
        lists: dict[str, Any] = {"starts": vector(build, [start]), "ends": vector(build, [end]), "axes": [axis]}
        return build.op("Slice", data, **lists, steps=[step] if facts.opset >= 10 else None)

    data = input_at(node, 0)
    for index, (given_axis, first, last, step) in enumerate(zip(axes, starts, ends, steps, strict=True)):
        axis = axis_in(rank_of(build, data), given_axis)
        start, end = bound("starts", index, first), bound("ends", index, last)
        length = size(build, data, axis)
        if isinstance(length, int):
            length = build.constant(length, DataType.INT64)
        if step < 0:
            data = build.op("Gather", data, _backwards(build, length, start, end, step), axis=axis)
        elif "slice-short-dim" in build.refusals and _may_cross(first, last):
            data = cut(cut(data, axis, 0, end, 1), axis, _from_the_front(build, length, start, first), TO_THE_END, step)
        elif first not in (0, -1) and at_least(0, first) and not at_least(dim_of(build, length), -first):
            if at_least(-1, first):
                start = _from_the_front(build, length, start, first)
            else:  # A start of -0 counts from the front.
                start = build.op("Max", build.op("Sub", 0, length), start)
            data = cut(data, axis, start, end, step)
        else:
            data = cut(data, axis, start, end, step)
    return data


def _may_cross(start: Dim, end: Dim) -> bool:
    if isinstance(start, int) and isinstance(end, int):
        return end < 0 < start
    return start != 0 and not at_least(end, OPEN_END)


def _from_the_front(build: Builder, length: Value, start: Size, known: Dim) -> Size:
    """The same start, as one that does not count from the end."""
    if at_least(known, 0):
        return start
    if not at_least(-1, known):  # Without a comparison, which 7.x cannot make between sizes.
        length = build.op("Mul", length, build.op("Sub", 0, build.op("Max", build.op("Min", start, 0), -1)))
    return build.op("Max", build.op("Add", length, start), 0)


def _backwards(build: Builder, length: Value, start: Size, end: Size, step: int) -> Value:
    """The indices that a negative step visits along a dynamic axis."""
    last = build.op("Sub", length, 1)

    def position(bound: Size, lowest: int) -> Size:
        if isinstance(bound, int) and (abs(bound) >= OPEN_END or bound == -1):
            return lowest if bound < -1 else last
        if at_least(-1, dim_of(build, bound)):
            return build.op("Max", build.op("Add", length, bound), lowest)
        if not at_least(dim_of(build, bound), 0):
            raise Decline("it runs backwards, and a bound may count from either end")
        return build.op("Min", last, bound)

    if end in (INT32_MAX, _INT64_MAX):
        raise Decline(_DISPUTED_END)
    first = position(start, 0)
    span = build.op("Sub", first, position(end, -1))
    if not isinstance(end, int) or end > -OPEN_END:
        span = build.op("Max", span, 0)
    if not at_least(dim_of(build, length), 1):  # The start is clamped to 0 even where there is no element.
        span = build.op("Min", span, length)
    return build.op("Sub", first, build.op("Range", 0, span, min(-step, INT32_MAX)))
