"""Models that are not valid ONNX: those that only ONNX Runtime shows to be so, and repairs that fail for it."""

from __future__ import annotations

import re

from onnx_ir import Node

from onnxfix.analysis import Facts
from onnxfix.analysis.accepted import AcceptedSizes
from onnxfix.analysis.symbolic import symbols
from onnxfix.errors import InputError
from onnxfix.ir.graph import fed_inputs, inputs, is_op
from onnxfix.ir.traversal import walk
from onnxfix.report.findings import Finding, Severity
from onnxfix.rewrite import Workspace
from onnxfix.runtime import RuntimeFailure
from onnxfix.targets.constraint import CONSTRAINTS
from onnxfix.targets.rules import validity
from onnxfix.verify.partial import operator_behind

RULE = "invalid-node"
_RUNTIME_LACKS = re.compile(r"support|implement", re.IGNORECASE)
_ABOUT_RANKS = re.compile(r"axis -?\d+ is not in valid range|num_dims")  # No size that is guessed changes a rank.


def runtime_error(result: Workspace, failure: RuntimeFailure) -> Finding | None:
    """ONNX Runtime's refusal of a result, unless a lack or a guess may be behind it."""
    lacks = not failure.detail or _RUNTIME_LACKS.search(failure.detail) or operator_behind(failure)
    invalid = failure.kind == "refused" or (failure.kind == "failed" and _fails_on_any_input(failure, result.facts))
    if lacks or not invalid or RULE in result.options.ignore:
        return None
    return Finding(
        rule=RULE,
        severity=Severity.PARSER,
        versions=tuple(target.name for target in result.targets),
        message=f"The model is not valid ONNX: {failure}.",
        advice=CONSTRAINTS[RULE].advice,
    )


def _fails_on_any_input(failure: RuntimeFailure, facts: Facts) -> bool:
    """Whether neither the sizes nor the values that were generated can be why the node fails."""
    if _ABOUT_RANKS.search(failure.detail) and None not in map(facts.rank, fed_inputs(facts.model.graph)):
        return True
    if failure.node is None:
        return False
    op, name = failure.node
    suspects = [node for node in walk(facts.model.graph) if is_op(node, op) and (node.name or "") == name]
    accepted = AcceptedSizes(facts)
    sizes_fit = accepted.complete and accepted.nearest({}) is not None

    def is_settled(node: Node) -> bool:
        given = [facts.of(value) for value in inputs(node)]
        origins = {symbol.origin for fact in given for dim in fact.shape or () for symbol in symbols(dim)}
        indices = [fact for fact in given[1:] if fact.dtype is None or fact.dtype.is_integer()]
        return (
            all(fact.shape is not None for fact in given)
            and origins <= ({"input"} if sizes_fit else set())
            and all(fact.data is not None and fact.data.dtype != object for fact in indices)
        )

    return bool(suspects) and all(map(is_settled, suspects))


def require_valid(given: Workspace) -> None:
    """For a repair that went wrong: raise the fault of the model, if it has one that the rewrites do not expect."""
    rules = [name for name, rule in CONSTRAINTS.items() if rule.judge.__module__ == validity.__name__]
    for finding in [*given.checker.blockers(rules), *given.checker.file_findings()]:
        if finding.blocks and finding.rule in rules:
            raise InputError(f"{finding.message} It cannot be repaired as it is. {finding.advice}") from None
