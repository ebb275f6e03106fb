"""Adapters between opsets, one for each operator whose definition changed."""

from onnxfix.passes.opset import (
    arithmetic,
    control_flow,
    layers,
    layout,
    misread,
    move,
    operand_types,
    quantization,
    resize,
    retired,
)
from onnxfix.rewrite import Pass, rules_in

PREPARE = [
    Pass("raise-ancient-opset", "Move a model from below opset 7 to opset 7.", retired.raise_ancient_opset),
    Pass("replace-retired", "Replace operators that the model's opset does not have.", retired.replace_retired),
]
# Types go first: they hand the node back, in a type that the opset has, to the adapter for its other changes.
ADAPTERS = rules_in(operand_types, layout, arithmetic, resize, layers, quantization, control_flow, move)
LOWERINGS = [*rules_in(misread), retired.lower_dynamic_slice]
