"""Known bugs of older ONNX Runtime releases that give wrong results without an error.

Each release named here is the oldest that was seen to agree with the newest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import onnx
from onnx import ModelProto, NodeProto

from onnxfix.io.protos import STANDARD_DOMAINS, opset_of
from onnxfix.runtime import process


class Fault(NamedTuple):
    form: str
    mended_in: tuple[int, int]
    applies: Callable[[NodeProto, ModelProto], bool]

    def __str__(self) -> str:
        major, minor = self.mended_in
        return (
            f"ONNX Runtime {process.version()} computes {self.form} wrongly. "
            f"Upgrade it to {major}.{minor} or later, which needs Python 3.11 or later"
        )


def fault_at(node: NodeProto, model: ModelProto) -> Fault | None:
    """Why the installed ONNX Runtime cannot be trusted with this node, if it cannot."""
    return next((fault for fault in _FAULTS if fault.applies(node, model) and _release() < fault.mended_in), None)


def _release() -> tuple[int, ...]:
    return tuple(map(int, process.version().split(".")[:2]))


def _is(node: NodeProto, *op_types: str) -> bool:
    return node.op_type in op_types and node.domain in STANDARD_DOMAINS


def _setting(node: NodeProto, name: str) -> Any:
    """Unlike `protos.attribute`, this passes over a function's references to its own attributes."""
    given = (attribute for attribute in node.attribute if attribute.name == name and not attribute.ref_attr_name)
    return next(map(onnx.helper.get_attribute_value, given), None)


def _masks_attention(node: NodeProto, model: ModelProto) -> bool:
    """It caps the scores after masking them, and gives NaN or a mean for a query that may see no key."""
    if not _is(node, "Attention"):
        return False
    return any(node.input[3:4]) or any(node.input[6:7]) or all(_setting(node, n) for n in ("is_causal", "softcap"))


def _counts_overhang(node: NodeProto, model: ModelProto) -> bool:
    """The kernel of the opsets below 19 counts the part of a last window that lies beyond the padding."""
    return (
        _is(node, "AveragePool")
        and all(_setting(node, name) for name in ("ceil_mode", "count_include_pad"))
        and opset_of(model) < 19
    )


def _miscounts_padding(node: NodeProto, model: ModelProto) -> bool:
    """The kernel of opset 19 takes one axis's padding for another's."""
    if not (_is(node, "AveragePool") and _setting(node, "count_include_pad") and opset_of(model) >= 19):
        return False
    padded = any(_setting(node, "pads") or ()) or _setting(node, "auto_pad") in (b"SAME_UPPER", b"SAME_LOWER")
    return padded and len(_setting(node, "kernel_shape") or ()) > 1


def _reduces_no_axis(node: NodeProto, model: ModelProto) -> bool:
    """It returns the input, without taking the magnitude, square or logarithm."""
    if not _is(node, "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare"):
        return False
    if not _setting(node, "noop_with_empty_axes"):
        return False
    return not any(tensor.name in node.input[1:] and all(tensor.dims) for tensor in model.graph.initializer)


def _resizes_negative_axes(node: NodeProto, model: ModelProto) -> bool:
    """It writes outside its arrays, which mostly ends in an error."""
    return _is(node, "Resize") and min(_setting(node, "axes") or [0]) < 0


_FAULTS = (
    Fault("Attention with a mask", (1, 28), _masks_attention),
    Fault("AveragePool with ceil_mode and count_include_pad", (1, 29), _counts_overhang),
    Fault("AveragePool with padding and count_include_pad", (1, 25), _miscounts_padding),
    Fault("a reduction over no axis", (1, 24), _reduces_no_axis),
    Fault("Resize with negative axes", (1, 27), _resizes_negative_axes),
    Fault("calls of overloaded functions", (1, 27), lambda node, model: bool(node.overload)),
)
