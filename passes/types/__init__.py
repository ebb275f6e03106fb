"""Element types, shape tensors and quantization forms that a target lacks."""

from onnxfix.passes.types import booleans, integers, operands
from onnxfix.rewrite import Pass, rules_in

PASSES: list[Pass] = []
LOWERINGS = rules_in(booleans, integers, operands)
