"""Lay out a few nodes in rows, top to bottom, and draw them as SVG."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import mean

from onnxfix.report.html.markup import Html, tag
from onnxfix.report.sketch import Box, Drawing
from onnxfix.text import printable

_WIDTH, _HEIGHT = 170, 50
_COLUMN_GAP, _ROW_GAP, _MARGIN = 14, 22, 14
_TITLE_CELLS, _DETAIL_CELLS = 21, 26  # how many characters fit across a box


@dataclass(eq=False)
class _Slot:
    """A place in a row: a box, or the gap through which a longer edge passes."""

    row: int  # counted from the bottom
    box: Box | None = None
    x: float = 0
    above: list[_Slot] = field(default_factory=list)
    below: list[_Slot] = field(default_factory=list)

    @property
    def width(self) -> int:
        return _WIDTH if self.box else 4


def svg(drawing: Drawing, description: str) -> Html:
    rows, paths = _rows(drawing)
    _spread(rows)
    slots = list(itertools.chain(*rows))
    left = min(slot.x - slot.width / 2 for slot in slots) - _MARGIN
    for slot in slots:
        slot.x = round(slot.x - left)
    width = round(max(slot.x + slot.width / 2 for slot in slots) + _MARGIN)
    height = len(rows) * (_HEIGHT + _ROW_GAP) - _ROW_GAP + 2 * _MARGIN
    return tag(
        "svg.graph",
        (_edge(path, len(rows)) for path in paths),
        (_box(slot.box, slot, len(rows)) for slot in slots if slot.box),
        viewBox=f"0 0 {width} {height}",
        width=width,
        height=height,
        role="img",
        aria_label=description,
    )


def _rows(drawing: Drawing) -> tuple[list[list[_Slot]], list[list[_Slot]]]:
    """Each box one row above its highest reader; and for each edge, the slots that it runs through."""
    boxes = [_Slot(0, box) for box in drawing.boxes]
    for _ in boxes:
        for source, reader in drawing.edges:
            boxes[source].row = max(boxes[source].row, boxes[reader].row + 1)
    paths = []
    for source, reader in drawing.edges:
        gaps = [_Slot(row) for row in range(boxes[source].row - 1, boxes[reader].row, -1)]
        paths.append([boxes[source], *gaps, boxes[reader]])
        for upper, lower in itertools.pairwise(paths[-1]):
            upper.below.append(lower)
            lower.above.append(upper)
    rows = [[slot for slot in boxes if slot.row == 0]]
    while upper_row := list(dict.fromkeys(upper for slot in rows[-1] for upper in slot.above)):
        rows.append(upper_row)
    return rows, paths


def _spread(rows: list[list[_Slot]]) -> None:
    """From the bottom up, put each slot over those that read it, as near as its neighbours allow."""
    for row in rows:
        wishes = {slot: mean(lower.x for lower in slot.below) if slot.below else 0 for slot in row}
        row.sort(key=wishes.__getitem__)
        free_from = -float("inf")
        for slot in row:
            slot.x = max(wishes[slot], free_from + slot.width / 2)
            free_from = slot.x + slot.width / 2 + _COLUMN_GAP
        drift = mean(slot.x - wishes[slot] for slot in row)
        for slot in row:
            slot.x -= drift


def _top(slot: _Slot, row_count: int) -> int:
    return _MARGIN + (row_count - 1 - slot.row) * (_HEIGHT + _ROW_GAP)


def _edge(path: list[_Slot], row_count: int) -> Iterator[Html]:
    reader = path[-1]
    entries = sorted(reader.above, key=lambda slot: slot.x)
    entry = reader.x + round((entries.index(path[-2]) - (len(entries) - 1) / 2) * min(36, _WIDTH / len(entries)))
    x, y = path[0].x, _top(path[0], row_count) + _HEIGHT
    steps = [f"M{x} {y}"]
    for slot in path[1:]:
        next_x = entry if slot is reader else slot.x
        end = y + _ROW_GAP - (5 if slot is reader else 0)
        steps.append(f"C{x} {y + 12} {next_x} {end - 12} {next_x} {end}")
        if slot is not reader:
            steps.append(f"v{_HEIGHT}")
        x, y = next_x, y + _ROW_GAP + _HEIGHT
    yield tag("path.edge", d="".join(steps))
    yield tag("path.arrow", d=f"M{entry} {_top(reader, row_count)}l-4 -6h8z")


def _box(box: Box, slot: _Slot, row_count: int) -> Html:
    left, top = slot.x - _WIDTH // 2, _top(slot, row_count)
    return tag(
        f"g.{box.state}",
        tag("title", f"{box.title} {box.name}: {box.detail}"),
        tag("path.edge.cut", d=f"M{left + 14} {top}v-11") if box.cut_off else None,
        tag("rect", x=left, y=top, width=_WIDTH, height=_HEIGHT, rx=5 if box.is_node else 18),
        tag("text.op", _fitted(box.title, _TITLE_CELLS), x=slot.x, y=top + 17),
        tag("text", _fitted(box.name, _DETAIL_CELLS), x=slot.x, y=top + 30),
        tag("text", _fitted(box.detail, _DETAIL_CELLS), x=slot.x, y=top + 42),
    )


def _fitted(text: str, cells: int) -> str:
    """Shortened in the middle: names begin with their module and end with what tells them apart."""
    text = printable(text if len(text) <= 4 * cells else text[: 2 * cells] + text[-2 * cells :])
    if any(unicodedata.east_asian_width(char) in "WF" for char in text):
        cells //= 2
    head = cells // 3
    return text if len(text) <= cells else f"{text[:head]}\N{HORIZONTAL ELLIPSIS}{text[head + 1 - cells :]}"
