"""Gathering, scattering, slicing and reshaping, written with simpler operators."""

from onnxfix.passes.lower.indexing import implied, masked
from onnxfix.rewrite import rule_pass, rules_in

# Not lowerings: these recognize several nodes together, of which a target may take some and refuse others.
SIMPLIFY = [
    rule_pass("simplify-indexing", "Write selections by a mask as Where or Slice.", rules_in(masked)),
    rule_pass(
        "state-implied-dims", "Write out the fixed dims that a Reshape or Squeeze leaves unsaid.", rules_in(implied)
    ),
]
