"""One view of Resize and Upsample, whatever their opset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from onnx_ir import Node, Value

from onnxfix.ir.graph import attr, input_at, optional_input

MODES = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear", "cubic": "cubic"}
CROP = "tf_crop_and_resize"


class Context(Protocol):
    """What reading a node takes from the analysis. `Facts` is one."""

    def opset_of(self, node: Node) -> int: ...

    def shape(self, value: Value) -> Sequence[object] | None: ...


class Resize(NamedTuple):
    """A Resize or Upsample in the terms of the newest opset. Inputs that are empty placeholders read as None."""

    data: Value
    roi: Value | None
    scales: Value | None
    sizes: Value | None
    scales_attribute: tuple[float, ...] | None  # In place of `scales`, below opset 9.
    mode: str  # A value of `MODES`, or as written if ONNX has no such mode.
    transformation: str
    rounding: str  # Opset 10 says "floor" too, though it rounds up along an axis that shrinks.
    axes: tuple[int, ...] | None
    policy: str  # `keep_aspect_ratio_policy`, which is "stretch" without sizes.
    modern: bool  # Whether it has the inputs and attributes of opset 11.

    @classmethod
    def read(cls, node: Node, context: Context) -> Resize:
        def given(index: int) -> Value | None:
            value = optional_input(node, index)
            return None if value is None or context.shape(value) == (0,) else value

        modern = node.op_type == "Resize" and context.opset_of(node) >= 11
        mode, sizes = attr(node, "mode", "nearest"), given(3)
        listed = attr(node, "scales")
        if "height_scale" in node.attributes:
            listed = (1.0, 1.0, attr(node, "height_scale"), attr(node, "width_scale"))
        return cls(
            data=input_at(node, 0),
            roi=given(1) if modern else None,
            scales=given(2 if modern else 1),
            sizes=sizes,
            scales_attribute=listed,
            mode=MODES.get(mode, mode),
            transformation=attr(node, "coordinate_transformation_mode", "half_pixel" if modern else "asymmetric"),
            rounding=attr(node, "nearest_mode", "round_prefer_floor" if modern else "floor"),
            axes=attr(node, "axes") or None,
            policy="stretch" if sizes is None else attr(node, "keep_aspect_ratio_policy", "stretch"),
            modern=modern,
        )

    @property
    def by(self) -> str:
        """The name of the input that sets the result's size."""
        return "scales" if self.sizes is None else "sizes"

    def listed_axes(self, rank: int) -> list[int]:
        """The axis that each element of the scales or sizes is for."""
        return [axis % rank for axis in self.axes or range(rank)]
