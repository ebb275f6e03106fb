"""Element types, shape tensors and quantization forms that a target lacks."""

from onnxfix.rewrite import Pass, Rule

PASSES: list[Pass] = []
LOWERINGS: list[Rule] = []
