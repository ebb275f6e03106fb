"""TensorRT's INT8 calibration caches: read, check, carry over to a repaired model, create, and turn into Q/DQ."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from onnxfix.calibration.cache import Cache, read_cache

if TYPE_CHECKING:
    from onnxfix.calibration.following import follow

__all__ = ["Cache", "follow", "read_cache"]


def __getattr__(name: str) -> Any:
    """Reading a cache does without onnx."""
    if name != "follow":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from onnxfix.calibration.following import follow

    return follow
