"""Make chosen nodes compute in FP16, with a Cast wherever the two precisions meet."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir
from onnx_ir import Node, Value

from onnxfix.ir.graph import constant_tensor, input_at, reads_values
from onnxfix.passes.types.fp16.candidates import half_inputs, is_float
from onnxfix.rewrite import Workspace
from onnxfix.rewrite.retype import converted, retype

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT


def convert(workspace: Workspace, nodes: Iterable[Node]) -> None:
    """A tensor that is needed in both precisions keeps its name in FP32, so inputs and outputs keep their types."""
    facts, graph = workspace.facts, workspace.model.graph
    positions = {node: half_inputs(node, facts) or [] for node in nodes}
    results = [value for node in positions for value in node.outputs if is_float(value, facts)]
    reads = {(node, at): input_at(node, at) for node, places in positions.items() for at in places}
    halves = {value: value for value in results}
    for value in results:
        _retype_result(workspace, value, reads)
    for (node, at), value in reads.items():
        if value not in halves:
            halves[value] = _narrowed(workspace, value, before=node)
        node.replace_input_with(at, halves[value])
    for value, half in halves.items():
        workspace.prune([value])
        if half.is_initializer() and value.name not in graph.initializers and value.producer() is None:
            half.name = value.name
    workspace.reset()


def _cast(workspace: Workspace, value: Value, to: ir.DataType, name: str | None) -> Node:
    node = Node("", "Cast", [value], [ir.AttrInt64("to", to)], name=workspace.fresh_name(f"{name}/Cast"))
    node.outputs[0].name = name
    workspace.journal.same_numbers.append((value.name or "", name or ""))
    return node


def _retype_result(workspace: Workspace, value: Value, half_reads: dict[tuple[Node, int], Value]) -> None:
    node, name, declared = value.producer(), value.name, value.type
    assert node is not None
    uses = [use for use in value.uses() if use not in half_reads and reads_values(use.node)]
    retype([value], _FLOAT, _HALF)
    if not uses and not value.is_graph_output():
        return
    value.name = workspace.fresh_name(f"{name}/fp16")
    cast = _cast(workspace, value, _FLOAT, name)
    (wide,) = cast.outputs
    wide.type, wide.shape, wide.doc_string = declared, value.shape, value.doc_string
    wide.metadata_props.update(value.metadata_props)
    graph = workspace.model.graph
    graph.insert_after(node, cast)
    for reader, at in uses:
        reader.replace_input_with(at, wide)
    for at in [at for at, output in enumerate(graph.outputs) if output is value] if value.is_graph_output() else []:
        graph.outputs[at] = wide


def _narrowed(workspace: Workspace, value: Value, before: Node) -> Value:
    graph, name = workspace.model.graph, workspace.fresh_name(f"{value.name}/fp16")
    if (tensor := constant_tensor(value)) is not None:
        graph.register_initializer(weight := Value(name=name, const_value=converted(tensor, _HALF)))
        return weight
    cast = _cast(workspace, value, _HALF, name)
    graph.insert_before(before, cast)
    return cast.outputs[0]
