"""Adapters between opsets, one for each operator whose definition changed."""

from onnx_ir import Value

from onnxfix.ir.graph import opset_of
from onnxfix.ir.traversal import walk
from onnxfix.passes.opset import (
    arithmetic,
    control_flow,
    conversion,
    layers,
    layout,
    misread,
    operand_types,
    quantization,
    resize,
    retired,
)
from onnxfix.rewrite import Pass, Workspace, rules_in
from onnxfix.rewrite.driver import foreign_nodes, lower_refused
from onnxfix.rewrite.workspace import place_of


def _change_opset(workspace: Workspace) -> None:
    """Each node is marked with the opset that it is written for, and so handed to its adapter."""
    current = opset_of(workspace.model)
    wanted = workspace.options.opset or current
    for node in walk(workspace.model.graph):
        node.version = (node.version or current) if node.domain == "" else None
    workspace.model.opset_imports[""] = wanted
    workspace.record(CHANGE_OPSET.name, f"Move from opset {current} to {wanted}.")
    _keep_unchanged(workspace)
    lower_refused(workspace)


def _keep_unchanged(workspace: Workspace) -> None:
    """What `adapt_unchanged` would copy stays in place. It is analysed anew, as more may be known by now."""
    rule, build, kept = conversion.adapt_unchanged, workspace.builder(), list[Value]()
    for node in foreign_nodes(workspace):
        change = conversion.Conversion(node, workspace.facts, build)
        if rule in workspace.lowerings.matching(node) and change.is_already_written():
            node.version = None
            kept += node.outputs
            workspace.record(rule.name, rule.summary, place_of(node))
    workspace.refresh(kept)


RAISE_ANCIENT_OPSET = Pass(
    "raise-ancient-opset", "Move a model from below opset 7 to opset 7.", retired.raise_ancient_opset
)
REPLACE_RETIRED = Pass(
    "replace-retired", "Replace operators that the model's opset does not have.", retired.replace_retired
)
# Types go first: they hand the node back, in a type that the opset has, to the adapter for its other changes.
ADAPTERS = rules_in(operand_types, layout, arithmetic, resize, layers, quantization, control_flow, conversion)
CHANGE_OPSET = Pass("change-opset", "Move the model to another opset.", _change_opset, tuple(ADAPTERS))
LOWERINGS = [*rules_in(misread), retired.lower_dynamic_slice]
