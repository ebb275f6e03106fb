"""What is known about a model's tensors for every input size: types, shapes, values and ranges."""

from onnxfix.analysis.fact import Quotient
from onnxfix.analysis.facts import Facts

__all__ = ["Facts", "Quotient"]
