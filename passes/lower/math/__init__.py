"""Arithmetic, normalization, reductions and matrix products, written with simpler operators."""

from onnxfix.passes.lower.math import activations, logic, rounding
from onnxfix.rewrite import rules_in

LOWERINGS = rules_in(logic, activations, rounding)
