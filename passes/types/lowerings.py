"""The rewrites for types and shape tensors that a target refuses."""

from onnxfix.passes.types import booleans, doubles, integers, operands, shape_tensors, small_types
from onnxfix.rewrite import Pass, rules_in

NARROW_DOUBLE = Pass(doubles.NAME, doubles.SUMMARY, doubles.narrow_double, cures=doubles.RULES, approximate=True)
WIDEN_SMALL_TYPES = Pass(small_types.NAME, small_types.SUMMARY, small_types.widen_small_types, cures=small_types.RULES)
REBUILD_SHAPE_TENSORS = Pass(
    shape_tensors.NAME, shape_tensors.SUMMARY, shape_tensors.rebuild_shape_tensors, cures=shape_tensors.RULES
)
LOWERINGS = rules_in(booleans, integers, operands)
