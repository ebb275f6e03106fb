"""Gathering, scattering, slicing and reshaping, written with simpler operators."""

from onnxfix.passes.lower.indexing import gather, masked, masks, ranks, running, scatter, shapes, slicing, top_k
from onnxfix.rewrite import rule_pass, rules_in

LOWERINGS = rules_in(gather, scatter, masks, running, top_k, slicing, shapes)
# These start from a node that every target takes, to get rid of one before it that some do not.
SIMPLIFY = [
    rule_pass(
        "simplify-indexing",
        "Replace assignments through a mask, and transposes of more than 8 dims.",
        rules_in(masked, ranks),
    )
]
