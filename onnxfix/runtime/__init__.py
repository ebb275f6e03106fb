"""ONNX Runtime, in a child process: its crashes and hangs are messages, and this process never imports it."""

from onnxfix.runtime.process import RuntimeFailure, warm_up
from onnxfix.runtime.session import Session, evaluate

__all__ = ["RuntimeFailure", "Session", "evaluate", "warm_up"]
