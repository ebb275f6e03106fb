"""int64 to int32, wherever ONNX allows it and the values are shown to fit."""

from onnxfix.passes.int32.groups import remaining
from onnxfix.passes.int32.narrow import narrow, narrow_interface
from onnxfix.rewrite import Pass

__all__ = ["INTERFACE", "PASS", "remaining"]

PASS = Pass("narrow-int64", "Use int32 for int64 weights and arithmetic whose values are shown to fit.", narrow)
INTERFACE = Pass("int32-io", "Make int64 inputs and outputs int32.", narrow_interface)
