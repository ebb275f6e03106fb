"""The range of an integer tensor's values, by interval arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import onnx_ir as ir
from onnx_ir import Node, Value

from onnxfix.analysis import symbolic
from onnxfix.analysis.records import INT32_MAX, Quotient
from onnxfix.analysis.symbolic import UNBOUNDED, Bounds, multiply_bounds
from onnxfix.ir.graph import attr, constant_tensor, input_at, optional_input, produced_by
from onnxfix.ir.operators import RESHAPES

if TYPE_CHECKING:
    from onnxfix.analysis.facts import Facts

_SIZE: Bounds = (0, INT32_MAX)  # Sizes and positions: TensorRT's own limit on a tensor's volume.
_SELECTING = (
    *RESHAPES,
    *("Cast", "CastLike", "Compress", "DepthToSpace", "Expand", "Gather", "GatherElements", "GatherND", "Identity"),
    *("ReverseSequence", "Slice", "SpaceToDepth", "Split", "Tile", "Transpose"),
)


@functools.cache
def type_bounds(dtype: ir.DataType | None) -> Bounds:
    if dtype == ir.DataType.BOOL:
        return 0, 1
    return (int(dtype.min), int(dtype.max)) if dtype is not None and dtype.is_integer() else UNBOUNDED


class Ranges:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._found: dict[Value, Bounds] = {}

    def forget(self, value: Value) -> None:
        self._found.pop(value, None)

    def of(self, value: Value) -> Bounds:
        pending = [value]
        while pending:
            current = pending[-1]
            if current in self._found:
                pending.pop()
            elif missing := [source for source in self._sources(current) if source not in self._found]:
                pending.extend(missing)
            else:
                (low, high), (least, most) = self._compute(current), type_bounds(self._facts.dtype(current))
                self._found[current] = (low, high) if least <= low and high <= most else (least, most)  # It may wrap.
        return self._found[value]

    def _sources(self, value: Value) -> list[Value]:
        node = value.producer()
        if node is None or type_bounds(self._facts.dtype(value)) == UNBOUNDED or self._facts.is_constant(value):
            return []
        return [source for source in node.inputs if source is not None]

    def _compute(self, value: Value) -> Bounds:
        facts, node = self._facts, value.producer()
        dtype = facts.dtype(value)
        if type_bounds(dtype) == UNBOUNDED:
            return UNBOUNDED
        if (data := facts.of(value).data) is None and (tensor := constant_tensor(value)) is not None:
            data = tensor.numpy()
        if data is not None and data.dtype != object:
            return (int(data.min()), int(data.max())) if data.size else (0, 0)
        derived = UNBOUNDED if node is None or node.domain != "" else self._from_inputs(node, value)
        if data is None or any(element is None or isinstance(element, Quotient) for element in data.flat):
            return derived
        low, high = _hull([symbolic.bounds(element) for element in data.flat])
        return max(low, derived[0]), min(high, derived[1])

    def _from_inputs(self, node: Node, value: Value) -> Bounds:
        op, facts = node.op_type, self._facts
        given = [UNBOUNDED if source is None else self._found[source] for source in node.inputs]
        if op in ("ReduceMax", "ReduceMin"):  # Of nothing they give the type's own limit.
            shape = facts.shape(input_at(node, 0))
            return given[0] if shape is not None and all(symbolic.at_least(dim, 1) for dim in shape) else UNBOUNDED
        if op in _SELECTING or (op == "TopK" and value.index() == 0):
            return given[0]
        if op in ("ArgMax", "ArgMin", "TopK"):
            return 0, max(self._length(node, attr(node, "axis", -1 if op == "TopK" else 0)) - 1, 0)
        if op in ("NonMaxSuppression", "NonZero", "Shape", "Size"):
            return _SIZE
        if op == "Mod":
            largest = max(map(abs, given[1])) - 1
            sign = given[0] if attr(node, "fmod", 0) else given[1]
            return -largest if sign[0] < 0 else 0, largest if sign[1] > 0 else 0
        if op == "ConstantOfShape":
            fill = int(np.ravel(attr(node, "value").numpy())[0])
            return fill, fill
        if op == "Clip":
            low = _ARITHMETIC["Max"](given[:2]) if optional_input(node, 1) else given[0]
            return _ARITHMETIC["Min"]([low, given[2]]) if optional_input(node, 2) else low
        if op == "Range" and given[2][0] > 0:
            return given[0][0], max(given[1][1] - 1, given[0][0])
        if op == "CumSum" and (axis := facts.ints(node, "axis")):
            return multiply_bounds(given[0], (0, self._length(node, axis[0])))
        if op == "ReduceSum":
            shape = facts.shape(input_at(node, 0))
            count = INT32_MAX if shape is None else math.prod(symbolic.bounds(dim)[1] for dim in shape)
            return multiply_bounds(given[0], (0, count if count < INT32_MAX else INT32_MAX))
        if op == "Where" and (test := produced_by(input_at(node, 0), "Less")) and test.inputs[0] is node.inputs[1]:
            limit = self._found.get(input_at(test, 1), UNBOUNDED)[1] - 1  # As T5 keeps short distances as they are.
            return _hull([(min(given[1][0], limit), min(given[1][1], limit)), given[2]])
        if op == "Pad":
            return _hull([given[0], given[2] if optional_input(node, 2) else (0, 0)])
        if op.startswith("Scatter") and attr(node, "reduction", "none") in ("none", "max", "min"):
            return _hull([given[0], given[2]])
        return _ARITHMETIC[op](given) if op in _ARITHMETIC else UNBOUNDED

    def _length(self, node: Node, axis: int) -> float:
        shape = self._facts.shape(input_at(node, 0)) or ()
        return min(symbolic.bounds(shape[axis])[1], INT32_MAX) if -len(shape) <= axis < len(shape) else INT32_MAX


def _hull(given: Sequence[Bounds]) -> Bounds:
    return min((low for low, _ in given), default=0), max((high for _, high in given), default=0)


def _divide(given: Sequence[Bounds]) -> Bounds:
    (low, high), (least, _) = given
    if least >= 1:
        return -(-min(low, 0) // least), max(high, 0) // least
    largest = max(abs(low), abs(high))
    return (0 if low >= 0 and least >= 0 else -largest), largest


_ARITHMETIC: dict[str, Callable[[Sequence[Bounds]], Bounds]] = {
    "Abs": lambda given: (0, max(map(abs, given[0]))),
    "Add": lambda given: (given[0][0] + given[1][0], given[0][1] + given[1][1]),
    "Concat": _hull,
    "Div": _divide,
    "Max": lambda given: (max(low for low, _ in given), max(high for _, high in given)),
    "Min": lambda given: (min(low for low, _ in given), min(high for _, high in given)),
    "Mul": lambda given: multiply_bounds(given[0], given[1]),
    "Neg": lambda given: (-given[0][1], -given[0][0]),
    "OneHot": lambda given: given[2],
    "Range": lambda given: _hull(given[:2]),
    "Relu": lambda given: (max(given[0][0], 0), max(given[0][1], 0)),
    "Sign": lambda given: (-1, 1),
    "Sub": lambda given: (given[0][0] - given[1][1], given[0][1] - given[1][0]),
    "Trilu": lambda given: _hull([given[0], (0, 0)]),
    "Where": lambda given: _hull(given[1:]),
}
