"""Functions, control flow, sequences and names."""

from onnxfix.rewrite import Pass, Rule

PREPARE: list[Pass] = []
SIMPLIFY: list[Pass] = []
LOWERINGS: list[Rule] = []
