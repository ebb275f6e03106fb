"""Lengths that depend on the data, for targets that have none: see docs/bounded.md."""

from __future__ import annotations

from onnx_ir import Graph, Node, Value

from onnxfix.ir.graph import fed_inputs, is_op, reads_values
from onnxfix.ir.traversal import reads, subgraphs, walk
from onnxfix.passes.detection.bounded.carrying import Carrier, PaddedOutput, is_short, size_inputs
from onnxfix.rewrite import Decline, Pass, Workspace
from onnxfix.rewrite.constraint_set import ConstraintSet
from onnxfix.rewrite.legality import Legalizer
from onnxfix.rewrite.workspace import place_of

_NAME = "bound-lengths"
_SUMMARY = "Carry tensors whose length depends on the data as padded ones, where they end in a fixed size."
_SEARCHES = ("Compress", "NonMaxSuppression", "NonZero")
_NO_SEARCH = ("nms-fixed-size", "rtx-missing-kernel", "unsupported-operator")
_SIZES_FROM_DATA = ConstraintSet("shape-tensor-producer", "size-from-data")


def _bound_lengths(workspace: Workspace) -> None:
    if any((_NAME, place) in workspace.journal.declined for _, place in workspace.journal.incurable):
        return
    nodes = list(walk(workspace.model.graph))
    searches = {node for node in nodes if is_op(node, *_SEARCHES)}
    refused = {node for node in searches if workspace.refusals(node)}
    lowered = {node for node in refused if _has_lowering(workspace, node)}
    if refused == lowered and not _SIZES_FROM_DATA.blocked_tensors(workspace):
        return
    # A native NMS is faster, so it stays unless the user names a target that has none.
    if workspace.options.target or not any(is_op(node, "NonMaxSuppression") for node in searches):
        data = _from_data(workspace)
        sized = {node for node in nodes if not data.isdisjoint(size_inputs(node))}
        _bound_in(workspace, workspace.model.graph, searches - lowered | sized)


def _bound_in(workspace: Workspace, graph: Graph, seeds: set[Node]) -> None:
    carrier = Carrier(workspace, seeds)
    inside = {node: place_of(node) for node in walk(graph) if node in seeds}
    try:
        carried = carrier.carry(graph) if inside else ()
    except Decline as reason:
        for node, place in inside.items():
            workspace.decline(_NAME, node, str(reason))
            if isinstance(reason, PaddedOutput):
                rules = _NO_SEARCH if is_op(node, "NonMaxSuppression", "NonZero") else ("size-from-data",)
                workspace.journal.incurable.update((rule, place) for rule in rules)
        return
    for node, place in inside.items():
        if node in carried:
            workspace.record(_NAME, _SUMMARY, place)
    for body in [body for node in graph for body in subgraphs(node)] if inside else ():
        _bound_in(workspace, body, seeds)


def _has_lowering(workspace: Workspace, node: Node) -> bool:
    legalizer = Legalizer(workspace, frozenset(target.name for target in workspace.targets))
    build = workspace.builder(legalizer)
    found = legalizer.lower(node, build, lambda rule, reason: None)
    build.roll_back()
    return found is not None


def _from_data(workspace: Workspace) -> set[Value]:
    """What is computed from the values of the inputs, as `mask.sum()` is. A short list of integers may be a shape."""
    facts, graph = workspace.facts, workspace.model.graph

    def may_be_shape(value: Value) -> bool:
        dtype = facts.dtype(value)
        return dtype is not None and dtype.is_integer() and is_short(value, facts)

    found = {value for value in fed_inputs(graph) if not may_be_shape(value)}
    for node in walk(graph):
        if reads_values(node) and not found.isdisjoint(reads(node)):
            found.update(value for value in node.outputs if not facts.is_constant(value))
    return found


BOUND_LENGTHS = Pass(
    _NAME,
    _SUMMARY,
    _bound_lengths,
    cures=("nms-fixed-size", "nms-not-constant", "rtx-missing-kernel", "size-from-data"),
    supplies=_SEARCHES,
)
