"""Where a Resize samples along one axis, and with which weights.

Everything is float32, in the order of the operator's definition: that decides which way a tie falls.
"""

from __future__ import annotations

from typing import NamedTuple

from onnxfix.rewrite import Decline
from onnxfix.rewrite.terms import Term, count_to
from onnxfix.text import quoted

# Positions that depend on the scale alone, and so repeat with its period whatever the length.
PERIODIC = ("asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")
UP_WHEN_SHRINKING = "opset 10"  # A nearest mode that has no name in ONNX.
_TIE = 1e-6  # A position this near the middle of two pixels was meant to be the middle.


class AxisMapping(NamedTuple):
    """One axis of a Resize: integer `length` and `size` before and after, a float `scale`, and the crop's bounds."""

    length: Term
    size: Term
    scale: Term
    region: tuple[Term, Term] | None = None

    @property
    def last(self) -> Term:
        return self.length.as_float() - 1

    def positions(self, transformation: str) -> Term:
        """The coordinate in the input of each output element."""
        steps, size = count_to(self.size).as_float(), self.size.as_float()
        if transformation == "asymmetric":
            return steps / self.scale
        if transformation == "align_corners":
            return steps * self.last / (size - 1).at_least(1)
        if self.region is not None:
            (start, end), several = self.region, (size - 1).at_most(1)
            spread = start * self.last + steps * (end - start) * self.last / (size - 1).at_least(1)
            return spread * several + (start + end) * 0.5 * self.last * (1 - several)
        centres = (steps + 0.5) / self.scale
        if transformation == "tf_half_pixel_for_nn":
            return centres
        if transformation == "half_pixel":
            return centres - 0.5
        if transformation == "pytorch_half_pixel":
            return (centres - 0.5) * (size - 1).at_most(1)
        if transformation == "half_pixel_symmetric":
            length = self.length.as_float()
            return centres - 0.5 + length / 2 * (1 - size / (self.scale * length))
        raise Decline(f"ONNX has no coordinate transformation {quoted(transformation)}")

    def rounded(self, positions: Term, rounding: str) -> Term:
        """The pixel that the nearest mode picks, which may lie outside."""
        if rounding == "ceil":
            return positions.ceil()
        below = positions.floor()
        if rounding == "floor":
            return below
        if rounding == UP_WHEN_SHRINKING:
            return below + (positions.ceil() - below) * (1 - self.scale).at_least(0).ceil()
        if rounding == "round_prefer_floor":
            return below + (positions - below - 0.5 - _TIE).ceil()
        if rounding == "round_prefer_ceil":
            return below + (positions - below - 0.5 + _TIE).floor() + 1
        raise Decline(f"ONNX has no nearest mode {quoted(rounding)}")


class Filter(NamedTuple):
    """Linear interpolation, or cubic with this coefficient."""

    cubic: float | None = None

    @property
    def radius(self) -> int:
        return 1 if self.cubic is None else 2

    def weight(self, offset: Term) -> Term:
        """The weight of a pixel at this offset from the sampled position."""
        distance = abs(offset)
        if self.cubic is None:
            return (1 - distance).at_least(0)
        # Each piece is 0 where its clipped range ends, so the sum needs no comparison.
        near, far = distance.at_most(1), distance.clip(1, 2)
        inner = (near * (self.cubic + 2) - (self.cubic + 3)) * near * near + 1
        return inner + (((far - 5) * far + 8) * far - 4) * self.cubic
