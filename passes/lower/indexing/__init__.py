"""Gathering, scattering, slicing and reshaping, written with simpler operators."""

from onnxfix.passes.lower.indexing import gather, masked, masks, ranks, running, scatter, shapes, slicing, top_k
from onnxfix.rewrite import rule_pass, rules_in

LOWERINGS = rules_in(gather, scatter, masks, running, top_k, slicing, ranks, shapes)
# Not a lowering: it starts from a ScatterND that a target may take, to get rid of the NonZero before it.
SIMPLIFY = [rule_pass("simplify-indexing", "Write an assignment through a mask as Where.", rules_in(masked))]
