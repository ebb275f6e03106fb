"""Read a TensorRT log and say what went wrong. Without a model, nothing here loads onnx."""

from onnxfix.explain.assemble import explain_log
from onnxfix.explain.explanation import Explanation
from onnxfix.explain.render import render

__all__ = ["Explanation", "explain_log", "render"]
