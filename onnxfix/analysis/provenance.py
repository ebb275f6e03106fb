"""Where one element of a tensor comes from: back through the nodes that only move it, to the one that computes it.

It follows a single element, in the first row of every list, so what it finds is evidence about a column of a
detector's output and no proof. Nothing that must hold for every input may rest on it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnx_ir import Node, Value

from onnxfix.analysis.facts import Facts
from onnxfix.ir.graph import attr, fed_inputs, input_at, inputs, is_op, produced_by, reads_values
from onnxfix.ir.operators import QUANTIZERS, RESHAPES
from onnxfix.ir.traversal import subgraphs, walk

Index = tuple[int, ...]

# The element keeps its place, counted from the last axis.
_IN_PLACE = (
    *QUANTIZERS, "Compress", "ConcatFromSequence", "Expand", "GatherElements", "GatherND", "Identity", "Pad", "Tile",
)  # fmt: skip


class Element(NamedTuple):
    """The index is counted from the last axis, with zeros before it, so that it serves where the rank is unknown."""

    value: Value
    place: Index = ()


class Tracer:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        graph = facts.model.graph
        images = [value for value in fed_inputs(graph) if (facts.rank(value) or 0) > 2] or fed_inputs(graph)
        self._varying = set(images)
        self._initial: dict[Value, Value | None] = {}
        for node in walk(graph):
            for body in subgraphs(node):
                self._varying.update(body.inputs, node.outputs)
                self._initial.update(zip(body.inputs[2:], node.inputs[2:], strict=False))
            if reads_values(node) and not self._varying.isdisjoint(node.inputs):
                self._varying.update(node.outputs)

    def varies(self, value: Value) -> bool:
        """Whether it depends on an image's content. Weights, anchors and sizes do not."""
        return value in self._varying

    def at(self, value: Value, place: Sequence[int] = ()) -> Element:
        """The element of `value` that broadcasts to this place."""
        if (shape := self.facts.shape(value)) is None:
            return Element(value, tuple(place))
        padded = [*[0] * len(shape), *place][len(place) :]
        return Element(
            value, tuple(i % dim if isinstance(dim, int) and dim else i for i, dim in zip(padded, shape, strict=True))
        )

    def origin(self, element: Element) -> Element:
        while (earlier := self._step(element)) is not None:
            element = earlier
        return element

    def operands(self, element: Element) -> list[Element]:
        """The origins of what an elementwise node computes this element from."""
        node = element.value.producer()
        return [self.origin(self.at(value, element.place)) for value in (inputs(node) if node else ())]

    def number(self, element: Element) -> float | None:
        value, place = self.origin(element)
        if (node := produced_by(value, "Range")) and not any(place):
            return self.number(Element(input_at(node, 0)))
        data = self.facts.small_constant(value)
        return None if data is None or not data.size or data.dtype.kind not in "biuf" else float(data[place])

    def _step(self, element: Element) -> Element | None:
        value, place = element
        if (node := value.producer()) is None:
            initial = self._initial.get(value)
            return None if initial is None else self.at(initial, place)
        if node.domain or self.facts.small_constant(value) is not None:
            return None
        if is_op(node, *_IN_PLACE) or (is_op(node, "TopK") and value is node.outputs[0]):
            return self.at(input_at(node, 0), place)
        step = _STEPS.get("Reshape" if node.op_type in RESHAPES else node.op_type)
        return None if step is None else step(self, node, element)

    def _cast(self, node: Node, element: Element) -> Element | None:
        before, after = self.facts.dtype(input_at(node, 0)), self.facts.dtype(element.value)
        rounds = before is not None and after is not None and before.is_floating_point() > after.is_floating_point()
        return None if rounds else self.at(input_at(node, 0), element.place)

    def _reshape(self, node: Node, element: Element) -> Element | None:
        source = input_at(node, 0)
        before, after = self.facts.shape(source), self.facts.shape(element.value)
        if before is None or after is None:
            return self.at(source, element.place)
        # The element lies at the start of every dynamic axis, so those can count as 1.
        sizes = [[dim if isinstance(dim, int) and dim else 1 for dim in shape] for shape in (before, after)]
        offset = sum(i * math.prod(sizes[1][axis + 1 :]) for axis, i in enumerate(element.place))
        place = [0] * len(before)
        for axis in reversed(range(len(before))):
            offset, place[axis] = divmod(offset, sizes[0][axis])
        if offset and (dynamic := [axis for axis, dim in enumerate(before) if not isinstance(dim, int)]):
            place[dynamic[-1]] = offset
        return self.at(source, place)

    def _transpose(self, node: Node, element: Element) -> Element | None:
        perm = attr(node, "perm") or range(len(element.place))[::-1]
        place = [*[0] * len(perm), *element.place][len(element.place) :]
        return self.at(input_at(node, 0), [i for _, i in sorted(zip(perm, place, strict=True))])

    def _concat(self, node: Node, element: Element) -> Element | None:
        place, axis = list(element.place), attr(node, "axis", 0)
        if not -len(place) <= axis < len(place):
            return None
        for part in inputs(node):
            size = self._size(part, axis)
            if place[axis] < (1 if size is None else size):
                return self.at(part, place)
            if size is None:
                break
            place[axis] -= size
        return None

    def _split(self, node: Node, element: Element) -> Element | None:
        place, axis = list(element.place), attr(node, "axis", 0)
        sizes = [self._size(part, axis) for part in node.outputs[: element.value.index()]]
        if not -len(place) <= axis < len(place):
            return None
        place[axis] += sum(size or 0 for size in sizes)
        return self.at(input_at(node, 0), place)

    def _slice(self, node: Node, element: Element) -> Element | None:
        source, place = input_at(node, 0), list(element.place)
        starts = self.facts.ints(node, "starts") or []
        axes = self.facts.ints(node, "axes", range(len(starts))) or []
        steps = self.facts.ints(node, "steps") or [1] * len(starts)
        for start, axis, step in zip(starts, axes, steps, strict=False):
            if not -len(place) <= axis < len(place):
                return None
            place[axis] = start + place[axis] * step
        return self.at(source, place)

    def _gather(self, node: Node, element: Element) -> Element | None:
        source, indices = inputs(node)
        if not (rank := self.facts.rank(source)):
            return self.at(source, element.place)
        place, axis = (*[0] * rank, *element.place), attr(node, "axis", 0) % rank
        end = len(place) - (rank - axis - 1)
        chosen = None if self.varies(indices) else self.number(self.at(indices, place[:end]))
        return self.at(source, (*element.place[:axis], int(chosen or 0), *place[end:]))

    def _scatter(self, node: Node, element: Element) -> Element | None:
        """An assignment to a slice: its first index is the slice's corner."""
        data, indices, updates = inputs(node)
        if self.varies(indices) or not self.varies(data):
            return self.at(updates, element.place)
        depth, shape = self._size(indices, -1), self.facts.shape(updates)
        if depth is None or shape is None:
            return None
        corner = [int(self.number(self.at(indices, [axis])) or 0) for axis in range(depth)]
        place = [i - start for i, start in zip(element.place, corner + [0] * len(element.place), strict=False)]
        beyond = any(isinstance(dim, int) and i >= dim for i, dim in zip(place[::-1], shape[::-1], strict=False))
        return self.at(data, element.place) if beyond or min(place, default=0) < 0 else self.at(updates, place)

    def _either(self, node: Node, element: Element) -> Element | None:
        """Of the branches of an If or a Where, the one that is more than padding."""
        position = element.value.index() or 0
        branches = [body.outputs[position] for body in subgraphs(node)] or inputs(node)[1:]
        return self.at(max(branches, key=self.varies), element.place)

    def _loop(self, node: Node, element: Element) -> Element | None:
        return self.at(subgraphs(node)[0].outputs[1 + (element.value.index() or 0)], element.place)

    def _inserted(self, node: Node, element: Element) -> Element | None:
        return self.at(input_at(node, 1), element.place)

    def _best(self, node: Node, element: Element) -> Element | None:
        return None if any(element.place) else self.at(input_at(node, 0))

    def _size(self, value: Value, axis: int) -> int | None:
        shape = self.facts.shape(value) or ()
        return dim if -len(shape) <= axis < len(shape) and isinstance(dim := shape[axis], int) else None


_STEPS: dict[str, Callable[[Tracer, Node, Element], Element | None]] = {
    "Cast": Tracer._cast,
    "CastLike": Tracer._cast,
    "Concat": Tracer._concat,
    "Gather": Tracer._gather,
    "If": Tracer._either,
    "Loop": Tracer._loop,
    "ReduceMax": Tracer._best,
    "Reshape": Tracer._reshape,
    "ScatterND": Tracer._scatter,
    "SequenceInsert": Tracer._inserted,
    "Slice": Tracer._slice,
    "Split": Tracer._split,
    "Transpose": Tracer._transpose,
    "Where": Tracer._either,
}
