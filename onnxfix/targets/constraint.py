"""What a target rule is, and the table of all of them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from onnxfix.report.findings import Severity
from onnxfix.targets.versions import ALL, Versions, span

if TYPE_CHECKING:
    from onnx_ir import DataType, Node, Value


class Problem(NamedTuple):
    """What a rule saw. About a node, `text` continues a sentence that begins with the node's name."""

    text: str
    only: Versions = ALL  # narrows the rule's releases
    tensor: Value | None = None
    node: Node | None = None  # for rules that are given the whole model
    severity: Severity | None = None  # for rules whose severity varies by more than the release
    repairable: bool | None = None  # overrides the rule's answer


Problems = Iterator[Problem]
Subject = Literal["node", "operator", "weights", "model", "file"]
_Judge = TypeVar("_Judge", bound=Callable[..., Problems])


@dataclass(frozen=True)
class Constraint:
    name: str
    subject: Subject
    ops: tuple[str, ...]
    types: tuple[DataType, ...]
    versions: dict[Severity, Versions]
    advice: str
    repairable: bool
    precaution: bool
    judge: Callable[..., Problems]

    @functools.cached_property
    def everywhere(self) -> Versions:
        combined = 0
        for versions in self.versions.values():
            combined |= versions
        return combined

    @functools.cached_property
    def can_block(self) -> bool:
        return any(severity.blocks for severity in self.versions)

    @property
    def description(self) -> str:
        return inspect.getdoc(self.judge) or ""


CONSTRAINTS: dict[str, Constraint] = {}


def constraint(
    name: str,
    *,
    on: Iterable[str] = (),
    types: Iterable[DataType] = (),
    subject: Subject = "node",
    parser: str = "",
    builder: str = "",
    wrong: str = "",
    unknown: str = "",
    note: str = "",
    advice: str,
    repairable: bool = True,
    precaution: bool = False,
) -> Callable[[_Judge], _Judge]:
    """Register a generator of problems; its docstring is the rule's entry in the manual.

    `repairable` says that a repair may exist; `check` finds out by a dry run.
    With `precaution`, repair also rewrites what is merely `unknown`, where it has an exact form.
    Each severity takes the span of releases in which the problem has it. By `subject`, the function is given:
    - node: `(node, view)` for each standard node of the operators `on`, or for every node if there are none;
      with `types`, only for nodes that have an input or output of one of them;
    - operator: `(node, view)` for each node that is not a standard operator known to every target;
    - weights: `(value, reader, view)` for each stored constant that is not plain, and its reader, if any;
    - model: `(view)` once;
    - file: `(notes, view)` once, for faults of storage that writing the model anew removes.
    """
    spans = dict(zip(Severity, (parser, builder, wrong, unknown, note), strict=True))

    def register(judge: _Judge) -> _Judge:
        assert name not in CONSTRAINTS, name
        versions = {severity: span(text) for severity, text in spans.items() if text}
        CONSTRAINTS[name] = Constraint(
            name, subject, tuple(on), tuple(types), versions, advice, repairable, precaution, judge
        )
        return judge

    return register


def graded(
    text: str, tensor: Value | None = None, *, parser: Versions = 0, builder: Versions = 0, wrong: Versions = 0
) -> Problems:
    """One problem whose severity differs by release. A release has the first severity that names it."""
    taken = 0
    for severity, versions in zip(Severity, (parser, builder, wrong), strict=False):
        yield Problem(text, versions & ~taken, tensor, severity=severity)
        taken |= versions


def setting(name: str, value: Any) -> str:
    """An attribute as it stands in a message: mode='cubic', pads=[0, 1]."""
    shown = list(value[:16]) if isinstance(value, tuple | list) else value
    return f"{name}={ascii(shown)[:120]}"
