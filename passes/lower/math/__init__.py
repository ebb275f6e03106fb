"""Arithmetic, normalization, reductions and matrix products, written with simpler operators."""

from onnxfix.passes.lower.math import (
    activations,
    attention,
    bits,
    einsum,
    fourier,
    functions,
    fused,
    fused_attention,
    logic,
    matrices,
    normalization,
    recurrent,
    reductions,
    rounding,
)
from onnxfix.rewrite import rules_in

LOWERINGS = rules_in(
    *(logic, activations, rounding, bits, normalization, reductions, matrices, einsum, attention, recurrent, fourier),
    *(fused, fused_attention, functions),
)
