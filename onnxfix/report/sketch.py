"""The nodes around a finding, before and after the repair, as plain data for a drawing."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from onnxfix.report.findings import Finding

Place = tuple[str | None, str | None]
State = Literal["focus", "changed", "kept"]  # changed: the other model does not have it


def place_of(finding: Finding) -> Place:
    """Findings at one node, or else about one tensor, share a drawing."""
    return (finding.op, finding.node) if finding.node else (None, finding.tensor)


@dataclass(frozen=True)
class Box:
    title: str  # the operator, or "input", "constant" or "output"
    name: str
    detail: str  # the type and shape of what it gives, or a small constant's values
    is_node: bool = True
    state: State = "kept"
    cut_off: bool = False  # it reads from nodes that are not drawn


@dataclass
class Drawing:
    boxes: list[Box] = field(default_factory=list)
    edges: list[tuple[int, int]] = field(default_factory=list)  # (from, to), each box's in the order of its inputs
    attributes: dict[str, str] = field(default_factory=dict)  # of the node in focus


@dataclass(frozen=True)
class Sketch:
    place: Place
    before: Drawing | None  # None for a place that the repair made
    after: Drawing | None  # None if nothing took its place
