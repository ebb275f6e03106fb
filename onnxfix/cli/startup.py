"""Settings for a process that is onnxfix and nothing else. On a small model, start-up is most of the run."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import os
import sys
from types import ModuleType
from typing import Any

from onnxfix.errors import OutputError

_tuned = False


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


class _StandardOutput(io.FileIO):
    """Tells its own failure from that of any other file."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            discard_standard_output()
            raise OutputError(
                f"Standard output cannot be written: {error.strerror}. What was to be printed is lost; any file "
                "named with -o has been written."
            ) from None


def discard_standard_output() -> None:
    """Or else Python fails once more, when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def start_runtime() -> None:
    """Fork ONNX Runtime's process, which spares it Python's start and NumPy's import. Call it before onnx is loaded."""
    if _tuned and sys.platform == "linux":
        import numpy  # noqa: F401

        from onnxfix.runtime import warm_up

        warm_up(forked=True)


def tune_graphs() -> None:
    """The part of `tune_process` that has to wait until onnx is needed."""
    if _tuned:
        from onnxfix.ir.internals import bypass_properties

        bypass_properties()


def tune_process() -> None:
    global _tuned
    _tuned = True
    sys.modules.setdefault("sympy", _DeferredSympy("sympy"))
    # A graph is millions of objects that all stay alive; the collector would walk them again and again.
    gc.set_threshold(1_000_000, 20, 50)
    atexit.register(gc.freeze)  # Nor need it free them one by one at the end.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # No matrix is multiplied here, but idle threads spin.
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is sys.__stdout__ and sys.stdout is not None and not sys.stdout.isatty():
        raw = _StandardOutput(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), sys.stdout.encoding)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # Names in any script, on a terminal of any encoding.
