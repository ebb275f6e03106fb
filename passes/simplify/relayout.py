"""The same node in another layout: given its data transposed by `perm`, it gives its results transposed by `perm`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx_ir import Node, Value

from onnxfix.analysis import Facts
from onnxfix.ir.graph import attr, inputs, optional_input
from onnxfix.ir.operators import BROADCASTING, QUANTIZERS, REDUCTIONS, UNARY
from onnxfix.ir.resize import CROP, Resize
from onnxfix.ir.schemas import input_positions
from onnxfix.rewrite import Builder, Decline, need
from onnxfix.rewrite.idioms import assume_no_nan, inverse

Perm = Sequence[int]
# Gives the changed settings: attributes, or inputs by their formal names.
_Handler = Callable[[Node, Perm, Builder], dict[str, Any]]
_MANY_INPUTS = frozenset((*BROADCASTING, "Concat", "PRelu"))
REDUCING = frozenset((*REDUCTIONS, "ArgMax", "ArgMin"))


def data_inputs(node: Node) -> list[Value]:
    """The inputs that have a layout; they come first."""
    return inputs(node) if node.op_type in _MANY_INPUTS else inputs(node)[:1]


def can_move(node: Node) -> bool:
    return node.domain == "" and node.op_type in _HANDLERS and "broadcast" not in node.attributes


def in_layout(node: Node, data: Sequence[Value], perm: Perm, build: Builder) -> list[Value | None]:
    settings = _HANDLERS[node.op_type](node, perm, build)
    given: list[Any] = [*data, *node.inputs[len(data) :]]
    for name, position in input_positions(node.op_type, build.facts.opset).items():
        if name in settings:
            given += [None] * (position + 1 - len(given))
            given[position] = settings.pop(name)
    return build.copy(node, inputs=given, **settings)


def reduced_axes(node: Node, rank: int, facts: Facts) -> list[int] | None:
    axes = [attr(node, "axis", 0)] if node.op_type.startswith("Arg") else facts.ints(node, "axes", ())
    if axes is None or (not axes and attr(node, "noop_with_empty_axes", 0)):
        return None
    return [axis % rank for axis in axes or range(rank)]


def _moved(axes: Sequence[int] | None, perm: Perm, like: Value | None = None, facts: Facts | None = None) -> Any:
    dtype = facts.dtype(like) if facts is not None and like is not None else None
    return np.array(
        [inverse(perm)[axis] for axis in need(axes, "its axes are computed")], dtype.numpy() if dtype else np.int64
    )


def _axis(default: int) -> _Handler:
    return lambda node, perm, build: {"axis": inverse(perm)[attr(node, "axis", default)]}


def _softmax(node: Node, perm: Perm, build: Builder) -> dict[str, Any]:
    if build.facts.opset < 13:
        raise Decline("it works on all axes from one on")
    return _axis(-1)(node, perm, build)


def _quantizer(node: Node, perm: Perm, build: Builder) -> dict[str, Any]:
    if attr(node, "block_size", 0) or (shape := build.facts.shape(inputs(node)[1])) is None:
        raise Decline("its scales have a layout")
    return {} if shape in ((), (1,)) else _axis(1)(node, perm, build)


def _reduction(node: Node, perm: Perm, build: Builder) -> dict[str, Any]:
    dtype = build.facts.dtype(inputs(node)[0])
    if node.op_type in ("ReduceMax", "ReduceMin") and dtype is not None and dtype.is_floating_point():
        assume_no_nan(build, "a ReduceMax or ReduceMin that runs in another layout")
    axes = np.sort(_moved(reduced_axes(node, len(perm), build.facts), perm))
    return {"axis" if node.op_type.startswith("Arg") else "axes": axes}


def _slice(node: Node, perm: Perm, build: Builder) -> dict[str, Any]:
    facts, starts = build.facts, optional_input(node, 1)
    count = len(need(attr(node, "starts") or facts.dims(starts), "the number of its axes is unknown"))
    return {"axes": _moved(facts.ints(node, "axes", range(count)), perm, starts, facts)}


def _reordered(node: Node, name: str, perm: Perm, build: Builder, halves: int = 1) -> dict[str, Any]:
    """A setting with an entry for each axis, or with one for each axis's start and then one for each end."""
    setting = build.facts.setting(node, name)
    if setting is None or (not isinstance(setting, Value) and np.size(setting) == 0):
        return {}
    order = [half * len(perm) + axis for half in range(halves) for axis in perm]
    if isinstance(setting, Value):
        return {} if build.facts.shape(setting) == (0,) else {name: build.op("Gather", setting, order, axis=0)}
    if np.size(setting) != len(order):
        raise Decline(f"its {name} do not match its rank")
    return {name: np.asarray(setting)[order]}


def _pad(node: Node, perm: Perm, build: Builder) -> dict[str, Any]:
    if (axes := build.facts.operand(node, "axes")) is not None:
        return {"axes": _moved(build.facts.ints(node, "axes"), perm, axes, build.facts)}
    return need(_reordered(node, "pads", perm, build, halves=2) or None, "it has no pads")


def _resize(node: Node, perm: Perm, build: Builder) -> dict[str, Any]:
    resize = Resize.read(node, build.facts)
    shape, result = build.facts.shape(resize.data), build.facts.shape(node.outputs[0])
    # Interpolation is implemented, in ONNX Runtime as in TensorRT, for the last axes; do not move away from them.
    leading = perm[: 2 if len(perm) > 3 else len(perm) - 2]
    resized = shape is None or result is None or any(shape[axis] != result[axis] for axis in leading)
    if resized and resize.mode != "nearest":
        raise Decline("it would interpolate along leading axes")
    if resize.axes:
        return {"axes": _moved(resize.axes, perm)}
    region = _reordered(node, "roi", perm, build, halves=2) if resize.transformation == CROP else {}
    return region | _reordered(node, "scales", perm, build) | _reordered(node, "sizes", perm, build)


_HANDLERS: dict[str, _Handler] = {
    **dict.fromkeys((*UNARY, *BROADCASTING, "Clip", "PRelu", "Shape"), lambda node, perm, build: {}),
    **dict.fromkeys(REDUCING, _reduction),
    **dict.fromkeys(QUANTIZERS, _quantizer),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), _softmax),
    "Concat": _axis(1),
    "Pad": _pad,
    "Resize": _resize,
    "Slice": _slice,
    "Split": _axis(0),
    "Tile": lambda node, perm, build: _reordered(node, "repeats", perm, build),
    "Upsample": _resize,
}
