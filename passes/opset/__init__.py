"""Adapters between opsets, one for each operator whose definition changed."""

from onnxfix.rewrite import Rule

ADAPTERS: list[Rule] = []
