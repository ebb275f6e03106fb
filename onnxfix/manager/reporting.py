"""The report of a repair, from its journal and from the file that was staged."""

from __future__ import annotations

from collections import Counter

from onnx_ir import Value

from onnxfix import io
from onnxfix.analysis.cost import estimate_cost, stated_shapes
from onnxfix.analysis.profile import suggest_profile
from onnxfix.ir.graph import fed_inputs, opset_of
from onnxfix.ir.traversal import walk
from onnxfix.manager.dry_run import cured
from onnxfix.manager.memory import growth_notes, memory_error
from onnxfix.manager.pass_manager import PassManager
from onnxfix.manager.plan import errors_on
from onnxfix.manager.verifier import Verified
from onnxfix.passes.types import int64_groups
from onnxfix.report.findings import Finding, blocked_versions
from onnxfix.report.repair import Port, Report, Snapshot
from onnxfix.rewrite import Workspace
from onnxfix.targets.rules import validity


def snapshot(workspace: Workspace, error: Finding | None = None) -> Snapshot:
    """`error` takes the place of what its rule found."""
    model, findings = workspace.model, [*workspace.checker.file_findings(), *workspace.findings()]
    if error is not None:
        findings = [*(finding for finding in findings if finding.rule != error.rule), error]
    operators = Counter(node.op_type for node in walk(model.graph))
    blocked = blocked_versions(findings)
    accepted = [target.name for target in workspace.targets if target.name not in blocked]
    counts = dict(sorted(operators.items()))
    sides = {"input": fed_inputs(model.graph), "output": model.graph.outputs}
    ports = [_port(role, value) for role, values in sides.items() for value in values]
    return Snapshot(opset_of(model), model.ir_version, operators.total(), counts, accepted, findings, ports)


def _port(role: str, value: Value) -> Port:
    dims = None if value.shape is None else [dim if isinstance(dim, int) and dim >= 0 else None for dim in value.shape]
    return Port(role, value.name or "", value.dtype.name.lower() if value.dtype else "unknown", dims)


def make_report(
    manager: PassManager, before: Snapshot, result: Workspace, verified: Verified, staged: io.Staged
) -> Report:
    journal, options, simplified = result.journal, manager.options, manager.simplified or result
    written = result
    if staged.data_name:  # Some releases read no external data, and only the file shows that it has any.
        model = io.read_model(staged.path)
        written = Workspace(model, manager.targets, (), options, result.facts.anew(model))
    error = memory_error(simplified, result)
    if error is None and verified.failure:
        from onnxfix.manager.invalid import runtime_error

        was_invalid = any(map(validity.shows_invalid, before.findings))
        error = runtime_error(result, verified.failure, was_invalid)
    after = snapshot(written, error)
    left = [finding for finding in after.findings if finding.blocks]
    if not options.only and not options.skip:
        before.findings = cured(before.findings, left, manager.passes)
        after.findings = cured(after.findings, left, manager.passes)
    stuck = {finding.node for finding in left}
    profile = (verified.exact and verified.exact.profile) or suggest_profile(result.facts)
    largest = stated_shapes(result.facts) or (profile.max if profile else {})
    file_bytes = sum(path.stat().st_size for path in staged.path.parent.iterdir())
    return Report(
        model=None,
        output=None,
        versions=[target.name for target in manager.targets],
        required=[target.name for target in manager.required],
        before=before,
        after=after,
        verification=verified.exact,
        inexact=verified.inexact,
        changes=list(journal.changes.values()),
        retyped=list(journal.retyped),
        declined=[declined for declined in journal.declined.values() if declined.node in stuck],
        assumptions=list(result.facts.assumptions | journal.assumptions) if journal.changes else [],
        notes=[*journal.notes, *([] if errors_on(manager.required, left) else growth_notes(simplified, result))],
        int64=int64_groups.remaining(result),
        fp16=journal.fp16,
        profile=profile,
        cost=estimate_cost(result.facts, largest, file_bytes),
        require_verified=options.require_verified,
    )
