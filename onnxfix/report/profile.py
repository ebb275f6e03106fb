"""Input shapes to suggest for TensorRT's optimization profile."""

from __future__ import annotations

import math
from collections.abc import Callable

from onnxfix.report.verification import Verification

_USUAL_SIDE, _LARGE_SIDE = 416, 640


def profile_shapes(checked: Verification | None) -> list[dict[str, list[int]]]:
    """The shapes that were verified. Generated images are small, so for those two usual sizes stand in."""
    if checked is None or not checked.runs:
        return []
    runs = sorted((run.shapes for run in checked.runs), key=lambda shapes: sum(map(math.prod, shapes.values())))
    if len(runs[0]) != 1 or any(run.sample is not None for run in checked.runs):
        return runs
    (name,) = runs[0]
    columns = [set(sizes) for sizes in zip(*(shapes[name] for shapes in runs), strict=False)]
    if len(columns) != 4 or sum(len(sizes) > 1 for sizes in columns[1:]) != 2:
        return runs

    def image(pick: Callable[[set[int]], int], side: int) -> dict[str, list[int]]:
        side += -side % checked.size_multiple
        return {name: [pick(columns[0]), *(side if len(sizes) > 1 else min(sizes) for sizes in columns[1:])]}

    return [{name: list(map(min, columns))}, image(min, _USUAL_SIDE), image(max, _LARGE_SIDE)]
