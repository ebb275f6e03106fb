"""Choose the opset by trying: fork the simplified model for each candidate, lower what is refused, keep the best."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import onnx

from onnxfix.errors import UsageError
from onnxfix.ir.graph import label, opset_of
from onnxfix.manager.catalog import Stage
from onnxfix.manager.plan import errors_on
from onnxfix.manager.runner import Runner
from onnxfix.passes.opset.control_flow import has_invalid_if
from onnxfix.report.findings import blocked_versions
from onnxfix.rewrite import Workspace
from onnxfix.rewrite.driver import foreign_nodes
from onnxfix.targets import Target, resolve_targets
from onnxfix.targets.opsets import opsets_to_try
from onnxfix.targets.versions import generations
from onnxfix.text import listed

LOWERING_STAGES = (Stage.RETYPE, Stage.LOWER, Stage.SIMPLIFY)


class _Cost(NamedTuple):
    """Of one opset's result; the lowest wins."""

    blocked_versions: int
    new_faults: int
    errors: int
    inexact_changes: int
    expensive_forms: int


def legalized(runner: Runner, simplified: Workspace) -> Workspace:
    """A fork that the targets accept, or as nearly as can be. `simplified` itself, if they accept that."""
    plan = runner.plan
    if plan.options.target:
        return _with_older_lowerings(runner, _best_attempt(runner, simplified, plan.targets))

    def all_but(versions: Collection[str]) -> list[Target]:
        """Rewrites made for a version that stays out of reach would only cost the others speed."""
        return sorted({*(target for target in plan.targets if target.name not in versions), *plan.required})

    of_the_model = [finding for finding in simplified.blockers() if finding.node is None]
    aims = all_but(plan.hopeless_versions(of_the_model, simplified))
    best = _best_attempt(runner, simplified, aims)
    left = best.blockers()
    if (reached := all_but(blocked_versions(left))) != aims:
        again = _best_attempt(runner, simplified, reached)
        best = again if len(again.blockers()) <= len(errors_on(reached, left)) else best
    best.aim_at(plan.targets)
    return best


def _best_attempt(runner: Runner, simplified: Workspace, targets: Sequence[Target]) -> Workspace:
    """The first opset that leaves no error and needs no inexact or expensive form, or else the nearest to that."""
    plan, current = runner.plan, opset_of(simplified.model)
    blocked = bool(errors_on(targets, simplified.findings()))
    if plan.options.opset is not None or not plan.passes.of(Stage.OPSET) or current == 0:
        opsets = [plan.options.opset or current]
    else:
        opsets = opsets_to_try(current, targets, blocked, plan.targets)
    if opsets[0] == current and not blocked and not plan.options.lower and tuple(targets) == simplified.targets:
        return simplified
    attempts: list[tuple[_Cost, Workspace]] = []
    for opset in opsets:
        attempt = simplified.fork(targets)
        if opset < current:  # Some types and Q/DQ forms cannot be said in an older opset.
            runner.in_rounds(attempt, Stage.RETYPE)
        if opset != current and not _change_opset(runner, attempt, opset):
            continue
        runner.in_rounds(attempt, *LOWERING_STAGES)
        if len(opsets) > 1 and not runner.stopped_at and _is_invalid(attempt, moved=opset != current):
            continue
        attempts.append((cost := _cost(runner, attempt), attempt))
        hopeless = plan.hopeless_versions(attempt.blockers(), attempt)
        settled = len(hopeless) == cost.blocked_versions and not cost.inexact_changes and not cost.expensive_forms
        if runner.stopped_at or ((settled or len(hopeless) == len(targets)) and not cost.new_faults):
            break
    return min(attempts, key=lambda attempt: attempt[0])[1] if attempts else simplified


def _is_invalid(attempt: Workspace, moved: bool) -> bool:
    """An invalid node that its own opset lets pass may keep the model from loading at all in another."""
    return has_invalid_if(attempt.facts) or (moved and bool(attempt.checker.blockers(["invalid-node"])))


def _cost(runner: Runner, attempt: Workspace) -> _Cost:
    left, journal = attempt.blockers(), attempt.journal
    inexact = sum(change.count for change in journal.changes.values() if change.inexact)
    new_faults = runner.new_faults(attempt)
    return _Cost(len(blocked_versions(left)), len(new_faults), len(left), inexact, journal.expensive_forms)


def _with_older_lowerings(runner: Runner, best: Workspace) -> Workspace:
    """An older release has more nodes lowered, and their simpler forms may do away with what is still refused."""
    asked, left = best.targets, best.blockers()
    if not left or any(not finding.node or runner.plan.is_incurable(finding, best) for finding in left):
        return best
    attempt = best.fork()
    for *_, older in reversed(generations(target for target in resolve_targets(()) if target < min(asked))):
        attempt.aim_at((older, *asked))
        if not runner.once(attempt, Stage.RETYPE, Stage.LOWER):
            continue
        runner.in_rounds(attempt, *LOWERING_STAGES)
        attempt.aim_at(asked)
        runner.in_rounds(attempt, *LOWERING_STAGES)
        if not attempt.blockers() and attempt.journal.retyped == best.journal.retyped:
            return attempt
    return best


def _change_opset(runner: Runner, workspace: Workspace, opset: int) -> bool:
    current, asked = opset_of(workspace.model), runner.plan.options.opset is not None
    if current > onnx.defs.onnx_opset_version():  # Nothing here knows what its operators mean.
        if not asked:
            return False
        raise UsageError(f"The model's opset, {current}, is newer than the installed onnx knows. Upgrade onnx.")
    if not runner.plan.passes.of(Stage.OPSET):
        raise UsageError("--opset needs the pass 'change-opset'. Take it out of --skip.")
    workspace.options = replace(workspace.options, opset=opset)
    runner.once(workspace, Stage.OPSET)
    stuck = foreign_nodes(workspace)
    if stuck and asked:
        reasons = workspace.reasons_against(stuck[0])
        raise UsageError(
            f"The model cannot move from opset {current} to {opset} because of {listed(map(label, stuck), 3)}"
            f"{': ' + reasons[0] if reasons else ''}. Choose another opset, or leave --opset out."
        )
    return not stuck
