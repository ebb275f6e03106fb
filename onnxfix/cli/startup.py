"""Settings for a process that is onnxfix and nothing else. On a small model, start-up is most of the run."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from types import ModuleType
from typing import Any


class _DeferredSympy(ModuleType):
    """onnx-ir imports sympy, which takes longer than onnx itself, for arithmetic that onnxfix never asks of it."""

    def __getattr__(self, name: str) -> Any:
        if "onnx_ir" in sys.modules and not hasattr(sys.modules["onnx_ir"], "Model"):
            if name.startswith("__"):
                raise AttributeError(name)
            return lambda *args, **keywords: getattr(self, name)(*args, **keywords)
        if sys.modules.get("sympy") is self:
            del sys.modules["sympy"]
        return getattr(importlib.import_module("sympy"), name)


def tune_process() -> None:
    sys.modules.setdefault("sympy", _DeferredSympy("sympy"))
    # A graph is millions of objects that all stay alive; the collector would walk them again and again.
    gc.set_threshold(200_000, 20, 50)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # No matrix is multiplied here, but idle threads spin.
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # Names in any script, on a terminal of any encoding.
