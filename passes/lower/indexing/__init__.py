"""Gathering, scattering, slicing and reshaping, written with simpler operators."""

from onnxfix.passes.lower.indexing import gather, masks, ranks, running, scatter, shapes, slicing, top_k
from onnxfix.rewrite import rules_in

LOWERINGS = rules_in(gather, scatter, masks, running, top_k, slicing, ranks, shapes)
