"""Models that are not valid ONNX: what onnx's checker and ONNX Runtime say, and repairs that fail for it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_ir import Node

from onnxfix import io
from onnxfix.analysis import Facts
from onnxfix.analysis.accepted import AcceptedSizes
from onnxfix.analysis.cost import estimate_cost, stored_tensors
from onnxfix.analysis.profile import suggest_profile
from onnxfix.analysis.symbolic import symbols
from onnxfix.errors import InputError
from onnxfix.io.source import Source
from onnxfix.ir.graph import fed_inputs, inputs, is_op
from onnxfix.ir.traversal import walk
from onnxfix.report.findings import CheckReport, Finding, blocked_versions
from onnxfix.targets.constraint import CONSTRAINTS, Constraint
from onnxfix.targets.rules import validity
from onnxfix.text import printable

if TYPE_CHECKING:  # `check` needs neither for a heavy model.
    from onnxfix.rewrite import Workspace
    from onnxfix.runtime import RuntimeFailure

_INVALID, _IN_DOUBT = CONSTRAINTS["invalid-node"], CONSTRAINTS["validity-in-doubt"]
_RUNTIME_LACKS = re.compile(r"support|implement", re.IGNORECASE)
# No size that is guessed changes a rank.
_ABOUT_RANKS = re.compile(r"axis -?\d+ is not in valid range|num_dims|rank of the data")
# A plugin is no fault, and onnx's own definition of MeanVarianceNormalization fails in float16.
_NO_FAULT = re.compile(r"No Op registered|No opset import|op_type:MeanVarianceNormalization")
_MOST_NODES, _MOST_WEIGHT_BYTES, _MOST_TENSOR_BYTES, _MOST_SECONDS = 1000, 2**22, 2**26, 2


def runtime_error(result: Workspace, failure: RuntimeFailure, was_invalid: bool = False) -> Finding | None:
    """For a result that did not run. `was_invalid`: the rules had shown that of the original."""
    found = _judge_failure(failure, result.facts, [target.name for target in result.targets], was_invalid)
    return None if found is None or found.rule in result.options.ignore else found


def _judge_failure(
    failure: RuntimeFailure, facts: Facts, versions: Sequence[str], was_invalid: bool = False
) -> Finding | None:
    """ONNX Runtime's refusal, unless it lacks a kernel. It is only a doubt where a guess may be behind it."""
    from onnxfix.verify.partial import operator_behind

    lacks = not failure.detail or _RUNTIME_LACKS.search(failure.detail) or operator_behind(failure)
    if lacks or failure.kind not in ("refused", "failed"):
        return None
    if was_invalid or failure.kind == "refused" or _fails_on_any_input(failure, facts):
        return _finding(_INVALID, versions, f"The model is not valid ONNX: {failure}.", failure.kind == "refused")
    return _finding(_IN_DOUBT, versions, f"The model ran on none of the generated inputs: {failure}.")


def with_second_opinion(report: CheckReport, source: Source, facts: Facts, ignore: Collection[str]) -> CheckReport:
    """Unless the rules refuse the model already. A doubt is added only where they said nothing of its validity."""
    findings = report.findings
    if any(map(validity.shows_invalid, findings)) or blocked_versions(findings) == set(report.versions):
        return report
    other = _second_opinion(source, facts, report.versions)
    if other is None or other.rule in ignore:
        return report
    is_news = other.blocks or not any(finding.rule in validity.RULES for finding in findings)
    return replace(report, findings=(*findings, other)) if is_news else report


def _second_opinion(source: Source, facts: Facts, versions: Sequence[str]) -> Finding | None:
    """What onnx's full checker has against a model as it is stored, or ONNX Runtime if the model is light."""
    graph = facts.model.graph
    few_weights = sum(tensor.nbytes for tensor in stored_tensors(graph)) <= _MOST_WEIGHT_BYTES
    if source.name is None and not few_weights:  # It would have to be written to a file first.
        return None
    with tempfile.TemporaryDirectory(prefix="onnxfix-") as scratch:
        path, found = source.file(Path(scratch)), None
        if (error := io.checker_error(path)) and not _NO_FAULT.search(error):
            rule = _INVALID if "Bad node spec" in error else _IN_DOUBT  # ONNX Runtime refuses a bad node too.
            found = _finding(rule, versions, f"onnx's checker refuses the model: {error[:300].rstrip('. ')}.", True)
        if few_weights and not (found and found.blocks) and _is_quick_to_run(facts):
            from onnxfix.verify.compare import failure_of

            if failure := failure_of(path, facts.ranges, _MOST_SECONDS):
                return _judge_failure(failure, facts, versions) or found
    return found


def _finding(rule: Constraint, versions: Sequence[str], message: str, repairable: bool = False) -> Finding:
    """What is refused on loading may lie in a part that a repair drops or writes anew."""
    (severity,) = rule.versions
    return Finding(rule.name, severity, tuple(versions), printable(message), rule.advice, repairable=repairable)


def _is_quick_to_run(facts: Facts) -> bool:
    if sum(1 for _ in walk(facts.model.graph)) > _MOST_NODES:
        return False
    profile = suggest_profile(facts)
    return estimate_cost(facts, profile.min if profile else {}).peak_bytes <= _MOST_TENSOR_BYTES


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


def require_valid(given: Workspace, source: Source) -> None:
    """For a repair that went wrong: raise the fault of the model, if it has one that the rewrites do not expect."""
    found = [*given.checker.blockers(validity.RULES), *given.checker.file_findings()]
    known = filter(validity.shows_invalid, found)
    if (fault := next(known, None) or _second_opinion(source, given.facts, ())) and fault.blocks:
        raise InputError(f"{fault.message} It cannot be repaired as it is. {fault.advice}") from None
