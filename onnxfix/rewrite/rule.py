"""Rewrites are plain functions `(node, facts, build)`, indexed by operator. Their docstring says when they hold.

One returns the values that replace the node's outputs, returns None when it has nothing to do, or raises
`Decline` with a reason for the report. It never edits the graph.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Literal, TypeAlias

from onnx_ir import Node, Value

from onnxfix.analysis import Facts
from onnxfix.rewrite.builder import Builder
from onnxfix.targets.checker import ensure_rules_exist

Replacement: TypeAlias = Value | Sequence[Value | None] | None  # A None in the list: that output is unused.
RuleFunction: TypeAlias = Callable[[Node, Facts, Builder], Replacement]
Kind: TypeAlias = Literal["rule", "lowering", "adapter"]


@dataclass(frozen=True)
class Rule:
    name: str
    on: tuple[str, ...]  # "Relu", "com.microsoft::FusedConv", or "*" for every operator.
    function: RuleFunction
    kind: Kind = "rule"
    inexact: bool = False
    cures: tuple[str, ...] = ()  # Names of target rules. A lowering that names none may cure any.
    only_for: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        ensure_rules_exist(self.cures)

    @functools.cached_property
    def summary(self) -> str:
        return " ".join((self.function.__doc__ or "").split("\n\n")[0].split())


def rule(name: str, on: Iterable[str]) -> Callable[[RuleFunction], Rule]:
    """A simplification. It is dropped where it would make a target refuse what it took before."""
    return lambda function: Rule(name, tuple(on), function)


def lowering(
    name: str, on: Iterable[str], inexact: bool = False, cures: Iterable[str] = (), only_for: Iterable[str] = ()
) -> Callable[[RuleFunction], Rule]:
    """Tried only on a node that a target refuses or the opset lacks; kept only if its result can be made legal.

    `cures` names the target rules that it is written for; an unknown name fails at import. `only_for` names
    them too, and the lowering is then tried only where one of those fired.
    An inexact one needs `--allow` with its name, or with that of the target rule that fired.
    """
    return lambda function: Rule(name, tuple(on), function, "lowering", inexact, (*cures, *only_for), tuple(only_for))


def adapter(name: str, on: Iterable[str]) -> Callable[[RuleFunction], Rule]:
    """Rewrites a node written for opset `facts.opset_of(node)` in the terms of `facts.opset`."""
    return lambda function: Rule(name, tuple(on), function, "adapter")


def rules_in(*modules: ModuleType) -> list[Rule]:
    """The rules that these modules define, in the order they are written."""
    found = (item for module in modules for item in vars(module).values() if isinstance(item, Rule))
    return list(dict.fromkeys(found))


class RuleTable:
    """`rules` is read when the first is needed."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._unread = rules
        self._by_operator: dict[tuple[str, str], list[Rule]] = {}

    @functools.cached_property
    def _rules(self) -> list[Rule]:
        return list(self._unread)

    @property
    def op_types(self) -> set[str] | None:
        """In whatever domain. None: all."""
        names = {name.rpartition("::")[2] for rule in self._rules for name in rule.on}
        return None if "*" in names else names

    def matching(self, node: Node) -> list[Rule]:
        """The rules for this operator, in the order given."""
        key = (node.domain, node.op_type)
        if key not in self._by_operator:
            name = f"{node.domain}::{node.op_type}" if node.domain else node.op_type
            self._by_operator[key] = [rule for rule in self._rules if name in rule.on or "*" in rule.on]
        return self._by_operator[key]
