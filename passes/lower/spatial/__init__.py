"""Lowerings."""

from onnxfix.rewrite import Rule

LOWERINGS: list[Rule] = []
