"""Adapters between opsets, one for each operator whose definition changed."""

from onnxfix.passes.opset import arithmetic, control_flow, layers, layout, move, operand_types, quantization, resize
from onnxfix.rewrite import rules_in

# Types go first: they hand the node back, in a type that the opset has, to the adapter for its other changes.
ADAPTERS = rules_in(operand_types, layout, arithmetic, resize, layers, quantization, control_flow, move)
