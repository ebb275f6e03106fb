"""What each node demands of the input dims in order to run: equal lengths, whole volumes, windows that fit."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from onnx_ir import DataType, Graph, Node, Value

from onnxfix.analysis import shapes, shapes_spatial
from onnxfix.analysis.facts import Facts
from onnxfix.analysis.records import Shape, static_shape
from onnxfix.analysis.shapes import Unknown, known, setting_dims, shape_at
from onnxfix.analysis.symbolic import Dim, Expr, at_least, bounds, largest_number, product, symbols
from onnxfix.ir.graph import attr, fed_inputs, input_at, inputs, is_op, optional_input, produced_by
from onnxfix.ir.operators import BROADCASTING, RANDOM, RESHAPES
from onnxfix.ir.traversal import downstream, reads, upstream

Relation: TypeAlias = Literal["==", "<=", "broadcasts with"]
_Demand: TypeAlias = tuple[Dim, Relation, Dim]
_Demands: TypeAlias = Iterator[_Demand]
_TOO_LITTLE_KNOWN = (ArithmeticError, LookupError, TypeError, ValueError)  # Or the node is malformed.
_DEEPEST_INDEX = 24  # Nodes between a Range and the Gather that it indexes.


@dataclass(frozen=True)
class Condition:
    left: Dim
    relation: Relation
    right: Dim
    node: Node = field(compare=False)

    @property
    def is_shown(self) -> bool:
        if self.relation == "<=":
            return at_least(self.right, self.left)
        return self.left == self.right or (self.relation != "==" and 1 in (self.left, self.right))

    @property
    def never_equal(self) -> bool:
        low, high = bounds(self.left - self.right)
        return low > 0 or high < 0


def find_conditions(facts: Facts, switched_on: bool | None = None) -> tuple[list[Condition], bool]:
    """The conditions on input dims in the order of the graph, and whether they are all that the model has.

    What lies behind a length that depends on the data is left out: no choice of input sizes settles it.
    `switched_on` is the value to suppose for a boolean input that chooses an If's branch.
    """
    graph = facts.model.graph
    from_values = set(downstream(fed_inputs(graph), lambda node: node.op_type not in ("Shape", "Size")))
    counts = [node.outputs[0] for node in graph if is_op(node, "CumSum")]  # Positions, as RoBERTa numbers them.
    from_values -= set(downstream(counts, lambda node: is_op(node, "Add", "Cast", "Mul")))
    from_data_lengths: set[Value] = set()
    found: dict[Condition, None] = {}
    complete = True
    for node in _nodes_that_run(graph, facts, switched_on):
        origins = {
            symbol.origin for value in reads(node) for dim in facts.shape(value) or () for symbol in symbols(dim)
        }
        if "data" in origins or not from_data_lengths.isdisjoint(reads(node)):
            from_data_lengths.update(node.outputs)
            continue
        try:
            for demand in _demands(node, facts, from_values):
                if demand[0] == demand[2] or (condition := Condition(*demand, node)) in found or condition.is_shown:
                    continue
                origins = {symbol.origin for side in demand[::2] for symbol in symbols(side)}
                complete &= "unknown" not in origins and not _is_huge(condition)
                if origins == {"input"} and not _is_huge(condition):
                    found[condition] = None
        except _TOO_LITTLE_KNOWN:
            complete = False
    return list(found), complete


def agreements(node: Node, facts: Facts) -> Iterator[Condition]:
    """The lengths that a standard node needs to be equal, or to broadcast, and that are not shown to."""
    if node.op_type in _DEMANDS and not node.domain:
        with contextlib.suppress(*_TOO_LITTLE_KNOWN):
            conditions = (Condition(*demand, node) for demand in _DEMANDS[node.op_type](node, facts))
            yield from (condition for condition in conditions if condition.relation != "<=" and not condition.is_shown)


def is_switch(node: Node) -> bool:
    """An If on a boolean input, as a merged decoder has for whether to use its cache."""
    if not is_op(node, "If"):
        return False
    sources = upstream([input_at(node, 0)], lambda source: is_op(source, "Cast", "Identity", *RESHAPES))
    return any(source.is_graph_input() and source.dtype == DataType.BOOL for source in sources)


def _nodes_that_run(graph: Graph, facts: Facts, switched_on: bool | None) -> Iterator[Node]:
    """An If whose branch is known gives way to that branch. A switch stays too, as it may be set otherwise."""
    for node in graph:
        known_truth = facts.small_constant(input_at(node, 0)) if is_op(node, "If") else None
        truth = bool(known_truth.all()) if known_truth is not None else switched_on if is_switch(node) else None
        if truth is not None:
            yield from _nodes_that_run(attr(node, "then_branch" if truth else "else_branch"), facts, switched_on)
        if known_truth is None:
            yield node


def _is_huge(condition: Condition) -> bool:
    """No size, and too large to evaluate in int64."""
    return any(largest_number(side) >= 2**40 for side in (condition.left, condition.right))


def _demands(node: Node, facts: Facts, from_values: set[Value]) -> Iterable[_Demand]:
    op = node.op_type if node.domain == "" else ""
    if op in ("Gather", "GatherND"):
        return _indices_fit(node, facts, input_at(node, 1) in from_values)
    if op in _DEMANDS:
        return _DEMANDS[op](node, facts)
    if op in _WITHOUT_DEMANDS or all(
        isinstance(dim, int) for value in reads(node) for dim in known(facts.shape(value))
    ):
        return ()
    raise Unknown


def _result(node: Node, facts: Facts) -> Shape:
    return known(facts.shape(node.outputs[0]))


def _equal(first: Shape, second: Shape) -> _Demands:
    yield len(first), "==", len(second)
    yield from ((left, "==", right) for left, right in zip(first, second, strict=True))


def _broadcast(*given: Shape) -> _Demands:
    for first, second in itertools.combinations(dict.fromkeys(given), 2):
        yield from ((left, "broadcasts with", right) for left, right in zip(first[::-1], second[::-1], strict=False))


def _elementwise(node: Node, facts: Facts) -> _Demands:
    if not attr(node, "broadcast"):
        yield from _broadcast(*(known(facts.shape(value)) for value in inputs(node)))


def _divide(node: Node, facts: Facts) -> _Demands:
    """A size over 0 is NaN or fails, as in a linspace over one element. The analysis assumes that away."""
    yield from _elementwise(node, facts)
    divisors = facts.elements(input_at(node, 1))
    if divisors is not None and facts.elements(node.outputs[0]) is not None:
        yield from ((1, "<=", size) for size in divisors.flat if isinstance(size, Expr) and at_least(size, 0))


def _same_volume(node: Node, facts: Facts) -> _Demands:
    yield product(shape_at(node, 0, facts)), "==", product(_result(node, facts))


def _squeeze(node: Node, facts: Facts) -> _Demands:
    shape = shape_at(node, 0, facts)
    yield from ((shape[axis], "==", 1) for axis in known(facts.ints(node, "axes", ())))


def _concat(node: Node, facts: Facts) -> _Demands:
    parts = [list(known(facts.shape(value))) for value in inputs(node)]
    rests = [tuple(part) for part in parts if part.pop(attr(node, "axis", 1)) != 0]
    for rest in dict.fromkeys(rests[1:]):
        yield from _equal(rests[0], rest)


def _split(node: Node, facts: Facts) -> _Demands:
    axis = attr(node, "axis", 0)
    yield shape_at(node, 0, facts)[axis], "==", sum(known(facts.shape(part))[axis] for part in node.outputs)


def _not_empty(node: Node, facts: Facts) -> _Demands:
    yield from ((1, "<=", dim) for dim in _result(node, facts)[2:])


def _conv(node: Node, facts: Facts) -> _Demands:
    weights = shape_at(node, 1, facts)
    yield len(shape_at(node, 0, facts)), "==", len(weights)
    channels = weights[0] if node.op_type == "ConvTranspose" else weights[1] * attr(node, "group", 1)
    yield shape_at(node, 0, facts)[1], "==", channels
    yield from _equal(weights[2:], tuple(attr(node, "kernel_shape", weights[2:])))
    if node.op_type != "ConvInteger" and optional_input(node, 2) is not None:
        yield from _equal(shape_at(node, 2, facts), _result(node, facts)[1:2])
    yield from _not_empty(node, facts)


def _per_channel(node: Node, facts: Facts) -> _Demands:
    for index in range(1, len(node.inputs)):
        yield shape_at(node, 0, facts)[1], "==", shape_at(node, index, facts)[0]


def _mat_mul(node: Node, facts: Facts) -> _Demands:
    left, right = shape_at(node, 0, facts), shape_at(node, 1, facts)
    yield left[-1], "==", right[-min(len(right), 2)]
    yield from _broadcast(left[:-2], right[:-2])


def _gemm(node: Node, facts: Facts) -> _Demands:
    left, right = shape_at(node, 0, facts), shape_at(node, 1, facts)
    yield left[-2 if attr(node, "transA") else -1], "==", right[-1 if attr(node, "transB") else -2]
    if optional_input(node, 2) is not None:
        yield from _broadcast(_result(node, facts), shape_at(node, 2, facts))


def _einsum(node: Node, facts: Facts) -> _Demands:
    for parts in shapes.einsum_labels(node, facts).values():
        yield from _broadcast(*parts)


def _recurrent(node: Node, facts: Facts) -> _Demands:
    shape, batch_axis = shape_at(node, 0, facts), 1 - attr(node, "layout", 0)
    weights, recurrence = shape_at(node, 1, facts), shape_at(node, 2, facts)
    yield shape[-1], "==", weights[-1]
    width, gates = attr(node, "hidden_size", recurrence[-1]), {"RNN": 1, "GRU": 3, "LSTM": 4}[node.op_type]
    rows = (1 + (attr(node, "direction") == "bidirectional"), gates * width)
    yield from _equal((len(weights), *weights[:2], *recurrence), (3, *rows, *rows, width))
    for index, axis in ((4, 0), (5, batch_axis), (6, batch_axis)):  # The lengths and the initial states.
        if optional_input(node, index) is not None:
            yield shape_at(node, index, facts)[axis], "==", shape[batch_axis]


def _attention(node: Node, facts: Facts) -> _Demands:
    queries, keys, values = (shape_at(node, index, facts) for index in range(3))
    yield from _equal((queries[0], keys[0], keys[-2]), (keys[0], values[0], values[-2]))
    total = keys[-2]
    if optional_input(node, 4) is not None:
        past = shape_at(node, 4, facts)
        total += past[-2]
        yield from _equal((past[0], *past[:3]), (keys[0], *shape_at(node, 5, facts)[:3]))
    if optional_input(node, 3) is not None:
        *_, rows, columns = shape_at(node, 3, facts)
        yield from _broadcast((rows, columns), (queries[-2], total))


def _top_k(node: Node, facts: Facts) -> _Demands:
    axis = attr(node, "axis", -1)
    yield _result(node, facts)[axis], "<=", shape_at(node, 0, facts)[axis]


def _pad(node: Node, facts: Facts) -> _Demands:
    yield from ((0, "<=", dim) for dim in _result(node, facts))
    if attr(node, "mode") == "reflect":
        shape = shape_at(node, 0, facts)
        axes = known(facts.ints(node, "axes", range(len(shape))))
        for axis, pad in zip(axes * 2, known(setting_dims(node, "pads", facts)), strict=True):
            if pad != 0:
                yield pad + 1, "<=", shape[axis]


def _scatter_nd(node: Node, facts: Facts) -> _Demands:
    data, indices, updates = (shape_at(node, index, facts) for index in range(3))
    return _equal(updates, indices[:-1] + data[known(static_shape(indices[-1:]))[0] :])


def _indices_fit(node: Node, facts: Facts, from_values: bool) -> _Demands:
    """Indices that are computed from sizes set a limit, as positions do in a table of embeddings."""
    shape, indices = shape_at(node, 0, facts), input_at(node, 1)
    if from_values:
        return
    if node.op_type == "Gather":
        columns, lengths = [indices], [shape[attr(node, "axis", 0)]]
    else:
        stack = produced_by(indices, "Concat")
        columns = [indices] if stack is None else inputs(stack)
        lengths = list(shape[attr(node, "batch_dims", 0) :][: len(columns)])
        if known(facts.shape(indices))[-1] != len(columns):
            raise Unknown
    for column, length in zip(columns, lengths, strict=True):
        if (constant := facts.small_constant(column)) is not None and constant.size:
            yield max(int(constant.max()) + 1, -int(constant.min())), "<=", length
        elif not isinstance(length, int) or facts.bounds(column)[1] >= length:
            yield _largest(column, facts, _DEEPEST_INDEX) + 1, "<=", length


def _largest(value: Value, facts: Facts, depth: int) -> Dim:
    """The largest element of a tensor of positions. Those that are added are taken to vary along different axes."""
    if (constant := facts.constant(value)) is not None:
        return int(constant.max())
    if (elements := facts.elements(value)) is not None and elements.size == 1 and isinstance(elements.item(), Dim):
        only: Dim = elements.item()
        return only
    if facts.bounds(value) == (0, 1):
        return 1
    if count := produced_by(value, "CumSum"):
        axis = known(facts.ints(count, "axis"))[0]
        return _largest(input_at(count, 0), facts, depth - 1) * shape_at(count, 0, facts)[axis]
    node = known(
        produced_by(value, *RESHAPES, "Add", "Cast", "Expand", "Identity", "Mul", "Range", "Tile", "Transpose")
    )
    if depth <= 0:
        raise Unknown
    parts = (_largest(source, facts, depth - 1) for source in inputs(node))
    if node.op_type == "Range":
        start, _, step = parts
        return start + (_result(node, facts)[0] - 1) * step if at_least(step, 1) else start
    if node.op_type == "Mul" and any(facts.bounds(source)[0] < 0 for source in inputs(node)):
        raise Unknown
    return sum(parts) if node.op_type == "Add" else product(parts) if node.op_type == "Mul" else next(parts)


_DEMANDS: dict[str, Callable[[Node, Facts], _Demands]] = {
    **dict.fromkeys((*BROADCASTING, "LayerNormalization", "PRelu", "RMSNormalization"), _elementwise),
    **dict.fromkeys(("DepthToSpace", "Reshape", "SpaceToDepth"), _same_volume),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool", "Resize", "Upsample"), _not_empty),
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose"), _conv),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _per_channel),
    **dict.fromkeys(("MatMul", "MatMulInteger"), _mat_mul),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    "Attention": _attention,
    "Concat": _concat,
    "ConstantOfShape": lambda node, facts: ((0, "<=", dim) for dim in _result(node, facts)),
    "Div": _divide,
    "Einsum": _einsum,
    "Expand": lambda node, facts: _broadcast(shape_at(node, 0, facts), tuple(known(facts.dims(input_at(node, 1))))),
    "Gemm": _gemm,
    "GridSample": lambda node, facts: _equal(shape_at(node, 0, facts)[:1], shape_at(node, 1, facts)[:1]),
    "Pad": _pad,
    "ScatterElements": lambda node, facts: _equal(shape_at(node, 1, facts), shape_at(node, 2, facts)),
    "ScatterND": _scatter_nd,
    "STFT": lambda node, facts: iter([(1, "<=", _result(node, facts)[1])]),
    "Split": _split,
    "Squeeze": _squeeze,
    "TopK": _top_k,
}
_WITHOUT_DEMANDS = {*shapes.RULES, *shapes_spatial.RULES, *RANDOM, "Constant", "DynamicQuantizeLinear", "EyeLike"}
