"""TensorRT releases, and the rules for what each refuses or miscomputes."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from onnxfix.targets.platforms import resolve_targets
from onnxfix.targets.versions import Target, newest, version_ranges

if TYPE_CHECKING:
    from onnxfix.targets.check import check_model
    from onnxfix.targets.checker import Checker
    from onnxfix.targets.installed import ask_tensorrt
    from onnxfix.targets.trtexec import trtexec_command

__all__ = [
    "Checker",
    "Target",
    "ask_tensorrt",
    "check_model",
    "newest",
    "resolve_targets",
    "trtexec_command",
    "version_ranges",
]

# Loaded on demand, so that commands which only name versions do not load onnx.
_MODULES = {"Checker": "checker", "ask_tensorrt": "installed", "check_model": "check", "trtexec_command": "trtexec"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
