"""From a model to its repaired form: run the list of passes, and hold the invariants.

- It ends: rounds that do not lower the cost are undone.
- It makes no model worse: rewrites that bring a blocking finding which the model lacked are left out.
- A target does not fail where the lowerings for an older one would serve it.

A run is deterministic. So a step is undone by running again without it, and looked at by stopping after it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx
import onnx_ir as ir

from onnxfix.analysis.records import INTENDED_SIZES
from onnxfix.errors import UsageError
from onnxfix.ir.graph import label
from onnxfix.ir.traversal import walk
from onnxfix.manager.catalog import Stage
from onnxfix.manager.opset_search import LOWERING_STAGES, legalized
from onnxfix.manager.plan import Plan, Progress
from onnxfix.manager.rounds import Stall
from onnxfix.manager.runner import Fault, Runner, faults_of
from onnxfix.options import Options
from onnxfix.passes.simplify import header
from onnxfix.report.findings import Finding
from onnxfix.rewrite import Workspace
from onnxfix.rewrite.workspace import place_of
from onnxfix.targets.check import require_valid_ranges
from onnxfix.text import listed, quoted, suggestion
from onnxfix.verify.intended_sizes import IntendedSizes
from onnxfix.verify.mapping import Mapping, Renamed, Retyped


def run_stages(runner: Runner, workspace: Workspace) -> Workspace:
    """Once through the list, but for its last stage. `workspace` is edited."""
    runner.excuse_faults(workspace)
    runner.once(workspace, Stage.PREPARE)
    if runner.once(workspace, Stage.EDIT):  # What the user's own edits bring is no fault of ours.
        runner.excuse_faults(workspace)
    if runner.stopped_at is None:
        require_valid_ranges(workspace.facts)
    runner.in_rounds(workspace, Stage.SIMPLIFY)
    if runner.once(workspace, Stage.ONNXSIM):
        runner.in_rounds(workspace, Stage.SIMPLIFY)
    runner.simplified = workspace
    workspace = legalized(runner, workspace)
    if cautious := runner.once(workspace, Stage.PRECAUTION):
        workspace.refresh()
        if runner.new_faults(workspace):
            runner.in_rounds(workspace, *LOWERING_STAGES)
    if runner.once(workspace, Stage.NARROW) or cautious:
        runner.in_rounds(workspace, Stage.SIMPLIFY, Stage.PRECAUTION, Stage.NARROW)
    workspace = runner.stopped_at or workspace
    header.finish(workspace)
    return workspace


class PassManager(Plan):
    """Carries out its plan, and amends it until a run breaks no invariant."""

    def __init__(self, read: Callable[[], ir.Model], options: Options, progress: Progress | None = None) -> None:
        super().__init__(read, options, progress)
        self.simplified: Workspace | None = None  # After `run`: the model before anything was lowered.
        self._notes: list[str] = []

    def run(self, given: Workspace | None = None) -> Workspace:
        """Every stage but the last. `given`, from `open`, is edited."""
        given = given or self.open()
        known = _ways_to_name(given.model) if self.options.lower else set()
        while True:
            runner = Runner(self)
            result = run_stages(runner, given or self.open())
            given = None
            if runner.stall is not None:
                self._undo_stall(runner.loops, runner.stall)
            elif not self._leave_out_harm(runner.new_faults(result), result.blockers()):
                result.journal.notes.update(dict.fromkeys(self._notes))
                self.simplified = runner.simplified
                self._require_lowered(result, known)
                return result

    def run_until(self, step: int) -> Workspace:
        """The model after one of the numbered steps in the journal of `run`."""
        return run_stages(Runner(self, stop_after=step), self.open())

    def run_precision(self, workspace: Workspace) -> bool:
        """The last stage, on the verified result of `run`. Whether it changed the model."""
        revision, workspace.progress = workspace.revision, self.progress
        for step in self.passes.of(Stage.PRECISION):
            step.run(workspace)
        return workspace.revision != revision

    def _require_lowered(self, result: Workspace, known: set[str]) -> None:
        for name in self.options.lower:
            if name in result.journal.lowered_on_request:
                continue
            if stuck := next(
                (node for node in walk(result.model.graph) if name in (node.op_type, place_of(node))), None
            ):
                reason = next(iter(result.reasons_against(stuck)), "onnxfix has no other form of it")
                raise UsageError(f"--lower: {label(stuck)} cannot be lowered: {reason}. Leave it out of the flag.")
            if name not in known and not onnx.defs.has(name):
                raise UsageError(
                    f"--lower: the model has no operator or node {quoted(name)}. {suggestion(name, known)}"
                )

    def _undo_stall(self, loop: int, stall: Stall) -> None:
        self.round_limits[loop] = stall.useful_rounds
        self._notes.append(
            f"Rounds of {listed(stall.rewrites)} were undone: they went on changing the model without making it "
            "smaller or leaving fewer errors. Please report this."
        )

    def _leave_out_harm(self, faults: set[Fault], findings: Sequence[Finding]) -> bool:
        """Skip the rewrites that brought these faults. False if there are none, or the user asked for them."""
        if not faults:
            return False
        blamed = run_stages(Runner(self, watched=faults), self.open()).journal.blamed
        asked = {step.name for step in self.passes.of(Stage.OPSET) if self.options.opset}
        culprits = [name for name in blamed if name in self.passes.names() and name not in asked]
        if culprits:
            self.passes = self.passes.without(culprits)
            new = next(finding for finding in findings if not faults.isdisjoint(faults_of([finding])))
            self._notes.append(
                f"{listed(culprits)} was left out, as it brought a new error: {new.message} [{new.rule}]"
            )
        return bool(culprits)


def mappings_of(workspace: Workspace) -> list[Mapping]:
    """How the result's inputs and outputs correspond to the original's."""
    journal = workspace.journal
    found = [IntendedSizes(), *journal.edits] if INTENDED_SIZES in workspace.facts.assumptions else [*journal.edits]
    if journal.renamed_inputs or journal.renamed_outputs:
        found.append(Renamed(inputs=journal.renamed_inputs, outputs=journal.renamed_outputs))
    if journal.retyped:
        found.append(Retyped([change.name for change in journal.retyped]))
    return found


def _ways_to_name(model: ir.Model) -> set[str]:
    return {name for node in walk(model.graph) for name in (node.op_type, place_of(node))}
