"""Element types, shape tensors and quantization forms that a target lacks."""

from onnxfix.passes.types import booleans, doubles, integers, mixed, operands, quantization, shape_tensors, small_types
from onnxfix.rewrite import Pass, rules_in

PREPARE = [Pass(mixed.NAME, mixed.SUMMARY, mixed.promote_operands)]
PASSES = [
    # Quantization goes first: it leaves small integers behind, for the later passes to carry.
    Pass(quantization.REQUANTIZE, quantization.REQUANTIZE_SUMMARY, quantization.requantize),
    Pass(quantization.NAME, quantization.SUMMARY, quantization.legalize_quantization),
    Pass(doubles.NAME, doubles.SUMMARY, doubles.narrow_double),
    Pass(small_types.NAME, small_types.SUMMARY, small_types.widen_small_types),
    Pass(shape_tensors.NAME, shape_tensors.SUMMARY, shape_tensors.rebuild_shape_tensors),
]
LOWERINGS = rules_in(booleans, integers, operands)
