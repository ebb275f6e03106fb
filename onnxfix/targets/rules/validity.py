"""Nodes that break their operator's definition."""

from __future__ import annotations

import math

from onnx_ir import Graph, Node, TensorType

from onnxfix.analysis.records import static_shape
from onnxfix.analysis.symbolic import Dim
from onnxfix.io import SourceNotes
from onnxfix.ir.graph import attr, input_at, optional_input
from onnxfix.ir.schemas import signature
from onnxfix.ir.traversal import named_values, subgraphs
from onnxfix.report.findings import Finding, Severity
from onnxfix.targets.constraint import CONSTRAINTS, Problem, Problems, constraint
from onnxfix.targets.validity import onnx_objection
from onnxfix.targets.view import View, shape_text, type_name
from onnxfix.text import quoted

# onnx's inference fails on every MeanVarianceNormalization in float16, for a float constant in its own definition.
_NOT_ASKED = ("Constant", "MeanVarianceNormalization")
_ACCEPTED: set[tuple[object, ...]] = set()
_MOST_REMEMBERED = 20_000
_MEND_IT = "The model is not valid ONNX. Export it again, or mend the edit that broke it."


def _clash(first: Dim | None, second: Dim) -> bool:
    return isinstance(first, int) and isinstance(second, int) and first != second


@constraint("reshape-count", on=["Reshape"], parser="8.0+", builder="6-7", advice=_MEND_IT, repairable=False)
def reshape_count(node: Node, view: View) -> Problems:
    """The shape asks for another number of elements than the input has."""
    given, wanted = static_shape(view.shape(input_at(node, 0))), view.numbers(optional_input(node, 1))
    if given is not None and wanted and not attr(node, "allowzero"):
        wanted = [size or own for size, own in zip(wanted, (*given, *[0] * len(wanted)), strict=False)]
    if given is not None and wanted and 0 not in (*given, *wanted):
        count, known = math.prod(given), abs(math.prod(wanted))
        if count % known if -1 in wanted else count != known:
            yield Problem(f"reshapes {shape_text(given)} to {wanted}")


@constraint("prelu-slope", on=["PRelu"], parser="8.0+", builder="7", advice="Give the slope the shape [C, 1, 1].")
def prelu_slope(node: Node, view: View) -> Problems:
    """The slope must broadcast to the input. Some converters write one of shape [C], as opset 6 allowed."""
    data, slope = map(view.shape, node.inputs)
    if data is None or slope is None or view.opset(node) < 7:
        return
    if any(own != 1 and _clash(own, dim) for own, dim in zip(slope[::-1], data[::-1], strict=False)):
        text = f"has a slope of shape {shape_text(slope)}, which does not broadcast to {shape_text(data)}"
        yield Problem(text, repairable=slope == data[1:2])


@constraint("index-out-of-range", on=["Gather"], wrong="6.0+", advice=_MEND_IT, repairable=False)
def index_out_of_range(node: Node, view: View) -> Problems:
    """A constant index lies outside its axis. ONNX Runtime refuses that, and TensorRT reads 0."""
    length, indices = view.dim(input_at(node, 0), attr(node, "axis", 0)), input_at(node, 1)
    if isinstance(length, int) and node.graph is view.model.graph:  # A branch may be guarded against it.
        for index in view.numbers(indices) or ():
            if not -length <= index < length:
                yield Problem(f"has the index {index} on an axis of length {length}", tensor=indices)
                return


@constraint("invalid-node", subject="model", parser="6.0+", advice=_MEND_IT)
def invalid_node(view: View) -> Problems:
    """The node's types, shapes or attributes contradict its operator's definition, so that nothing can run it.

    TensorRT refuses most such nodes, and what it makes of the others has no meaning to compare with.
    """
    return _invalid_in(view.model.graph, view, runs=True)


def _invalid_in(graph: Graph, view: View, runs: bool) -> Problems:
    facts = view.facts
    for node in graph:
        fact = facts.of(node.outputs[0])
        if fact.is_valid or node.domain or node.op_type in _NOT_ASKED:
            continue
        if bodies := subgraphs(node):
            decided = view.numbers(input_at(node, 0)) if node.op_type == "If" else None
            dead = decided and attr(node, "else_branch" if decided[0] else "then_branch")
            for body in bodies:
                yield from _invalid_in(body, view, runs and body is not dead)
        question = None if bodies or not runs else _question(node, view)
        if question in _ACCEPTED:
            fact.is_valid = True
        elif objection := onnx_objection(node, facts, runs):
            yield Problem(f"is not valid ONNX: {objection}", node=node)
        elif question is not None:
            fact.is_valid = True
            if len(_ACCEPTED) < _MOST_REMEMBERED:
                _ACCEPTED.add(question)


def _question(node: Node, view: View) -> tuple[object, ...]:
    """All that the answer depends on. Large models repeat few of these, and finding it is slow."""
    schema = signature(node.op_type, view.opset(node))
    found: list[object] = [node.op_type, schema and schema.since, len(node.outputs)]
    found += [(name, str(attribute.value)) for name, attribute in node.attributes.data.items()]
    for value in node.inputs:
        fact = None if value is None else view.facts.of(value)
        found.append(fact and (fact.dtype, fact.container and str(fact.container)))
        if fact is not None:
            found.append(fact.shape and tuple([dim if isinstance(dim, int) else None for dim in fact.shape]))
            if fact.data is not None and fact.data.dtype.kind == "i":
                found.append(fact.data.tobytes())
    return tuple(found)


@constraint("stale-declaration", subject="file", parser="6.0+", note="6.0+", advice="Declare what the nodes compute.")
def stale_declaration(notes: SourceNotes, view: View) -> Problems:
    """The file declares another type or shape than a tensor has, as after an edit, so onnx's checker refuses it.

    A wrong shape is only a note: TensorRT and ONNX Runtime pass over it.
    """
    reshaped = False
    for value in named_values(view.model.graph):
        if not isinstance(value.type, TensorType) or value.const_value is not None:
            continue
        dtype, shape, node = view.dtype(value), view.shape(value), value.producer()
        if dtype is not None and value.dtype and dtype != value.dtype:
            text = f"declares {quoted(value.name)} as {type_name(value.dtype)}, but it is {type_name(dtype)}"
            is_port = value in view.model.graph.outputs  # Either type may be the one that its user expects.
            yield Problem(text, tensor=value, severity=Severity.PARSER, repairable=not is_port)
        elif not reshaped and node and node.graph is view.model.graph and shape is not None and value.shape is not None:
            declared = [dim if isinstance(dim, int) and dim >= 0 else None for dim in value.shape]
            if reshaped := len(declared) != len(shape) or any(map(_clash, declared, shape)):
                text = f"declares a shape for {quoted(value.name)} that is not its own, {shape_text(shape)}"
                yield Problem(text, tensor=value, severity=Severity.NOTE)


@constraint(
    "validity-in-doubt",
    subject="model",
    unknown="6.0+",
    advice="Run `onnxfix repair` with a real input as --sample.",
    repairable=False,
)
def validity_in_doubt(view: View) -> Problems:
    """onnx's checker refuses the file for what need not stop TensorRT, such as the order of its nodes. Or ONNX Runtime
    runs it on none of the generated inputs, and their sizes or values may be why.
    """
    return iter(())  # They are asked in manager/invalid.py.


RULES = tuple(name for name, rule in CONSTRAINTS.items() if rule.judge.__module__ == __name__)


def shows_invalid(finding: Finding) -> bool:
    return finding.blocks and finding.rule in RULES
