"""Gathering, scattering, slicing and reshaping, written with simpler operators."""

from onnxfix.passes.lower.indexing import (
    fed_axes,
    gather,
    implied,
    masked,
    masks,
    ranks,
    running,
    scatter,
    shapes,
    slicing,
    top_k,
)
from onnxfix.rewrite import rule_pass, rules_in

LOWERINGS = rules_in(gather, scatter, masks, running, top_k, slicing, ranks, shapes, fed_axes)
# Not lowerings: these recognize several nodes together, of which a target may take some and refuse others.
SIMPLIFY = [
    rule_pass("simplify-indexing", "Write selections by a mask as Where or Slice.", rules_in(masked)),
    rule_pass(
        "state-implied-dims", "Write out the fixed dims that a Reshape or Squeeze leaves unsaid.", rules_in(implied)
    ),
]
