"""Every lowering of this family. For one operator the order is that of preference."""

from onnxfix.passes.lower import foreign, indexing, math, spatial, workarounds
from onnxfix.rewrite import rules_in

LOWERINGS = [*spatial.LOWERINGS, *indexing.LOWERINGS, *math.LOWERINGS, *foreign.LOWERINGS, *rules_in(workarounds)]
