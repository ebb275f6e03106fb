"""Small pieces of graph that the spatial lowerings share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
from onnx_ir import Value

from onnxfix.passes.lower.spatial.terms import Term, joined
from onnxfix.rewrite import Builder
from onnxfix.rewrite.idioms import TO_THE_END, dtype_of, reshape, shape_of
from onnxfix.rewrite.legality import harmless_gate

Margins = dict[int, tuple[int | Term, int | Term]]  # By axis: how much to add at its start and at its end.

FINITE_DATA = "tensors that a rewritten Resize, Col2Im or convolution reads hold no NaN or infinity"
FLOAT32_COORDINATES = (
    "Pixel coordinates are now computed in the graph. In an FP16 engine keep those layers in FP32, "
    "or positions lose their precision."
)


@contextlib.contextmanager
def as_written(build: Builder) -> Iterator[None]:
    """Nodes drafted inside are declined, not lowered, unless the targets take them as they are."""
    gate, build.gate = build.gate, harmless_gate([])
    try:
        yield
    finally:
        build.gate = gate


def trimmed(build: Builder, data: Value, cuts: dict[int, tuple[int, int]], step: int = 1) -> Value:
    """`data` less so many elements at the start and at the end of each axis, keeping every `step`th."""
    cuts = {axis: cut for axis, cut in cuts.items() if any(cut) or step > 1}
    if not cuts:
        return data
    starts, ends = [start for start, _ in cuts.values()], [-end or TO_THE_END for _, end in cuts.values()]
    steps = [step] * len(cuts) if step > 1 or build.facts.opset >= 10 else None
    return build.op("Slice", data, starts=starts, ends=ends, axes=list(cuts), steps=steps)


def padded(build: Builder, data: Value, margins: Margins, mode: str = "constant", fill: float | Value = 0) -> Value:
    sides = [margins.get(axis, (0, 0)) for axis in range(len(shape_of(build, data)))]
    pads = joined(build, [side[end] for end in (0, 1) for side in sides])
    if (known := build.facts.small_constant(pads)) is not None and not known.any():
        return data
    value = fill if isinstance(fill, Value) else np.array(fill, dtype_of(build, data).numpy()) if fill else None
    return build.op("Pad", data, pads=pads, constant_value=value, mode=mode, since=19 if mode == "wrap" else 0)


def filled_like(build: Builder, data: Value, fill: float | Value) -> Value:
    """One value in the shape of `data`, whatever `data` holds.

    Expand would do, but the parsers of 7.x lose every dim behind a computed shape, the channels too.
    """
    value = fill if isinstance(fill, Value) else np.array(fill, dtype_of(build, data).numpy())
    return build.op("Where", np.array([True]), value, data)


def reshaped(build: Builder, data: Value, shape: Sequence[int | Term]) -> Value:
    return reshape(build, data, joined(build, shape))
