"""Recognise the formula of an LSTM, GRU or RNN cell in a Loop's body, however an exporter arranged its products."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from onnx_ir import Node, Value

from onnxfix.analysis import Facts
from onnxfix.analysis.records import INT32_MAX, Array
from onnxfix.ir.graph import attr, input_at, inputs, is_op, optional_input, produced_by
from onnxfix.passes.structure.bodies import skip_identities
from onnxfix.passes.structure.loop_view import State

_ACTIVATIONS = ("Relu", "Sigmoid", "Softsign", "Tanh")  # Softplus overflows inside ONNX Runtime's layers.
_SLOPE, _OFFSET = 0.2, 0.5  # HardSigmoid's defaults. Runtimes disagree on how a layer lists any others.


@dataclass(frozen=True)
class Linear:
    """`sum(source @ matrix) + bias`."""

    matrices: Mapping[Value, Array]
    bias: Array

    def __add__(self, other: Linear) -> Linear:
        shared = {source: matrix + other.matrices.get(source, 0) for source, matrix in self.matrices.items()}
        return Linear({**other.matrices, **shared}, self.bias + other.bias)

    def scaled(self, factor: float, shift: Array | float = 0) -> Linear:
        return Linear({source: matrix * factor for source, matrix in self.matrices.items()}, self.bias * factor + shift)

    def columns(self, part: slice) -> Linear:
        return Linear({source: matrix[:, part] for source, matrix in self.matrices.items()}, self.bias[part])


class Gate(NamedTuple):
    """`activation(x @ kernel + bias + h @ recurrent + recurrent_bias)`."""

    activation: str
    x: Value
    kernel: Array
    recurrent: Array
    bias: Array
    recurrent_bias: Array


@dataclass(frozen=True)
class Cell:
    op_type: str
    states: Sequence[State]  # h, and for an LSTM c.
    gates: Sequence[Gate]  # In ONNX's order.
    activations: Sequence[str]
    attributes: Mapping[str, int] = field(default_factory=dict)


class CellMatcher:
    def __init__(self, states: Sequence[State], facts: Facts) -> None:
        self._states, self._facts = states, facts
        self._linear: dict[Value, Linear | None] = {}

    def cell(self, h: State) -> Cell | None:
        """The cell whose hidden state this is."""
        for cell in (*self._lstm(h), *self._gru(h), *self._rnn(h)):
            if len({(gate.x, gate.bias.size) for gate in cell.gates}) == 1:
                return cell
        return None

    def _rnn(self, h: State) -> Iterator[Cell]:
        if gate := self._gate(h.after, h.before):
            yield Cell("RNN", [h], [gate], [gate.activation])

    def _lstm(self, h: State) -> Iterator[Cell]:
        """h = o * activation(c), where c = f * c + i * g."""
        for output, squashed in _operands(h.after, "Mul"):
            squash = produced_by(squashed, *_ACTIVATIONS)
            c = next((state for state in self._states if squash and _same(state.after, input_at(squash, 0))), None)
            if squash is None or c is None:
                continue
            for kept, written in _operands(c.after, "Add"):
                for admitted, candidate in _operands(written, "Mul"):
                    parts = (admitted, output, _cofactor(kept, c.before), candidate)
                    gates = [gate for part in parts if part and (gate := self._gate(part, h.before))]
                    if len(gates) == 4 and len({gate.activation for gate in gates[:3]}) == 1:
                        yield Cell("LSTM", [h, c], gates, [gates[0].activation, gates[3].activation, squash.op_type])

    def _gru(self, h: State) -> Iterator[Cell]:
        """h = z * h + (1 - z) * n."""
        for kept, written in _operands(h.after, "Add"):
            if (update := _cofactor(kept, h.before)) is None or (z := self._gate(update, h.before)) is None:
                continue
            for complement, candidate in _operands(written, "Mul"):
                minus = produced_by(complement, "Sub")
                if minus is None or self._number(minus.inputs[0]) != 1 or not _same(input_at(minus, 1), update):
                    continue
                for reset, n, resets_last in self._gru_candidates(candidate, h.before):
                    if (r := self._gate(reset, h.before)) and r.activation == z.activation:
                        attributes = {"linear_before_reset": int(resets_last)}
                        yield Cell("GRU", [h], [z, r, n], [z.activation, n.activation], attributes)

    def _gru_candidates(self, value: Value, h: Value) -> Iterator[tuple[Value, Gate, bool]]:
        """The reset gate multiplies h, or else h's product with the weights (Keras's `reset_after`)."""
        if (node := produced_by(value, *_ACTIVATIONS)) is None:
            return
        whole = self.linear(input_at(node, 0))
        for source in whole.matrices if whole else ():
            if (reset := _cofactor(source, h)) and (gate := self._gate(value, source)):
                yield reset, gate, False
        for direct, product in _operands(input_at(node, 0), "Add"):
            for reset, through_h in _operands(product, "Mul"):
                first, second = self.linear(direct), self.linear(through_h)
                if first and second and len(first.matrices) == 1 and set(second.matrices) == {h}:
                    ((x, kernel),) = first.matrices.items()
                    if first.bias.size == second.bias.size:
                        yield reset, Gate(node.op_type, x, kernel, second.matrices[h], first.bias, second.bias), True

    def _gate(self, value: Value, h: Value) -> Gate | None:
        node = produced_by(skip_identities(value), *_ACTIVATIONS)
        linear = self.linear(input_at(node, 0)) if node else self._inside_hard_sigmoid(skip_identities(value))
        if linear is None or len(linear.matrices) != 2 or h not in linear.matrices:
            return None
        (x,) = linear.matrices.keys() - {h}
        activation = node.op_type if node else "HardSigmoid"
        return Gate(activation, x, linear.matrices[x], linear.matrices[h], linear.bias, np.zeros_like(linear.bias))

    def _inside_hard_sigmoid(self, value: Value) -> Linear | None:
        """Keras 2 writes clip(0.2 x + 0.5, 0, 1) with Min and Max, and Keras 3 writes clip(x + 3, 0, 6) / 6."""
        if (node := produced_by(value, "HardSigmoid")) is not None:
            linear, factor = self.linear(input_at(node, 0)), attr(node, "alpha", _SLOPE)
            return linear and linear.scaled(factor / _SLOPE, (attr(node, "beta", _OFFSET) - _OFFSET) / _SLOPE)
        value, factor = self._scaled(value) or (value, 1.0)
        limits: dict[str, float | None] = {}
        while (node := produced_by(value, "Clip", "Max", "Min")) is not None and len(limits) < 2:
            if node.op_type == "Clip":
                found = {name: self._number(self._facts.setting(node, name)) for name in ("min", "max")}
            else:
                found = {"min" if node.op_type == "Max" else "max": self._number(optional_input(node, 1))}
            if limits.keys() & found.keys() or (node.op_type != "Clip" and len(node.inputs) != 2):
                return None
            limits, value = limits | found, input_at(node, 0)
        top = (limits.get("max") or 0) * factor
        if limits.get("min") != 0 or factor <= 0 or not math.isclose(top, 1, rel_tol=1e-7):
            return None
        return (linear := self.linear(value)) and linear.scaled(factor / _SLOPE, -_OFFSET / _SLOPE)

    def linear(self, value: Value) -> Linear | None:
        if value not in self._linear:
            node = skip_identities(value).producer()
            self._linear[value] = self._read(node, skip_identities(value)) if node and not node.domain else None
        return self._linear[value]

    def _read(self, node: Node, value: Value) -> Linear | None:
        if is_op(node, "Gemm", "MatMul"):
            return self._product(node)
        if (scaled := self._scaled(value)) is not None:
            return (linear := self.linear(scaled[0])) and linear.scaled(scaled[1])
        for left, right in _operands(value, "Add"):
            if (first := self.linear(left)) is not None:
                second = self.linear(right) or self._bias(right, first.bias.size)
                return first + second if second and second.bias.size == first.bias.size else None
        whole = self.linear(input_at(node, 0)) if is_op(node, "Slice", "Split") else None
        return whole and (part := self._columns(node, value)) and whole.columns(part)

    def _product(self, node: Node) -> Linear | None:
        data, matrix = skip_identities(input_at(node, 0)), self._facts.constant(node.inputs[1])
        if matrix is None or matrix.ndim != 2 or self._facts.rank(data) != 2 or attr(node, "transA"):
            return None
        matrix = (matrix.T if attr(node, "transB") else matrix).astype(np.float64) * attr(node, "alpha", 1.0)
        matrices = {data: matrix}
        if (joins := produced_by(data, "Concat")) is not None and attr(joins, "axis") in (1, -1):
            parts = [skip_identities(part) for part in inputs(joins)]
            widths = [width for part in parts if isinstance(width := (self._facts.shape(part) or [None])[-1], int)]
            if len(widths) == len(set(parts)) == len(parts):
                matrices = dict(zip(parts, np.split(matrix, np.cumsum(widths)[:-1]), strict=True))
        product = Linear(matrices, np.zeros(matrix.shape[1]))
        if (addend := optional_input(node, 2)) is None:
            return product
        return (bias := self._bias(addend, matrix.shape[1])) and product + bias.scaled(attr(node, "beta", 1.0))

    def _bias(self, value: Value, width: int) -> Linear | None:
        bias = self._facts.constant(value)
        if bias is None or bias.shape not in ((), (1,), (width,), (1, width)):
            return None
        return Linear({}, np.broadcast_to(bias.astype(np.float64).ravel(), width))

    def _columns(self, node: Node, value: Value) -> slice | None:
        """The columns that this output of a Split or Slice holds, if it holds all their rows."""
        facts = self._facts
        if node.op_type == "Split":
            widths = [width for part in node.outputs if isinstance(width := (facts.shape(part) or [None])[-1], int)]
            if attr(node, "axis", 0) not in (1, -1) or len(widths) < len(node.outputs):
                return None
            return slice(sum(widths[: value.index()]), sum(widths[: (value.index() or 0) + 1]))
        starts, ends = facts.ints(node, "starts"), facts.ints(node, "ends")
        axes = facts.ints(node, "axes", range(len(starts or ())))
        if not starts or not ends or not axes or set(facts.ints(node, "steps", [1]) or ()) != {1}:
            return None
        cuts = {axis % 2: slice(start, end) for axis, start, end in zip(axes, starts, ends, strict=True)}
        return cuts.get(1) if 0 not in cuts or (cuts[0].start == 0 and cuts[0].stop >= INT32_MAX) else None

    def _scaled(self, value: Value) -> tuple[Value, float] | None:
        """A value that is another times a number."""
        if (division := produced_by(value, "Div")) is not None and (divisor := self._number(division.inputs[1])):
            return input_at(division, 0), 1 / divisor
        return next(((source, n) for source, other in _operands(value, "Mul") if (n := self._number(other))), None)

    def _number(self, setting: Value | Array | float | None) -> float | None:
        found = self._facts.small_constant(setting) if isinstance(setting, Value) else setting
        return None if found is None or np.size(found) != 1 or np.ndim(found) > 2 else float(np.ravel(found)[0])


def _same(first: Value, second: Value) -> bool:
    return skip_identities(first) is skip_identities(second)


def _operands(value: Value, op_type: str) -> list[tuple[Value, Value]]:
    """Those of the commutative node behind a value, in both orders."""
    if (node := produced_by(skip_identities(value), op_type)) is None:
        return []
    left, right = map(skip_identities, inputs(node))
    return [(left, right), (right, left)]


def _cofactor(product: Value, factor: Value) -> Value | None:
    return next((other for first, other in _operands(product, "Mul") if first is factor), None)
