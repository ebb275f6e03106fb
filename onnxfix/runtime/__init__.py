"""ONNX Runtime, in a child process: its crashes and hangs are messages, and this process never imports it.

`session` runs models. It is left out here, so that a child can be forked before onnx is loaded.
"""

from onnxfix.runtime.process import RuntimeFailure, warm_up

__all__ = ["RuntimeFailure", "warm_up"]
