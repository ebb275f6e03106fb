"""What the options ask of one model: the targets, and the passes that may run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

import onnx
import onnx_ir as ir

from onnxfix import verify
from onnxfix.analysis import Facts
from onnxfix.errors import UsageError
from onnxfix.manager.catalog import catalog
from onnxfix.options import Options
from onnxfix.options.ranges import SizeRanges
from onnxfix.passes.detection import having_plugin
from onnxfix.passes.edits.preprocess import binding_inputs
from onnxfix.passes.simplify import FUSE_PATTERNS
from onnxfix.report.findings import Finding, blocked_versions
from onnxfix.rewrite import Workspace
from onnxfix.targets import Target, newest, resolve_targets
from onnxfix.targets.constraint import CONSTRAINTS
from onnxfix.targets.opsets import LOWEST_OPSET
from onnxfix.text import quoted, suggestion

Progress = Callable[[str], None]


class Plan:
    """`read` gives a fresh copy of the model at each call."""

    def __init__(self, read: Callable[[], ir.Model], options: Options, progress: Progress | None = None) -> None:
        known = catalog(options.passes)
        skipped = [flag for name in options.skip if (step := known.named(name)) for flag in step.flags]
        self.options = options = options.without(skipped)
        self.read, self.progress = read, progress or (lambda message: None)
        self.targets = having_plugin(options, binding_inputs(options, resolve_targets(options.target)))
        self.required = self.targets if options.target else (newest(self.targets),)
        # Fusion would put together again what --lower takes apart.
        self.passes = known.select(options).without([FUSE_PATTERNS.name] if options.lower else [])
        self.round_limits: dict[int, int] = {}  # By the number of a loop that stalled in an earlier run.
        self.incurable: Collection[tuple[str, str | None]] = ()  # As in the journal, but known beforehand.
        self._ranges: SizeRanges | None = None
        for name in options.allow:
            if name not in (excusable := [*CONSTRAINTS, *known.names()]):
                raise UsageError(f"There is no rule {quoted(name)} to allow. {suggestion(name, excusable)}")
        latest = onnx.defs.onnx_opset_version()
        if options.opset is not None and not LOWEST_OPSET <= options.opset <= latest:
            raise UsageError(f"There is no opset {options.opset} to move to. Choose from {LOWEST_OPSET} to {latest}.")

    def open(self) -> Workspace:
        """The model as it was given."""
        model = self.read()
        if self._ranges is None:
            self._ranges = (
                verify.size_ranges(self.options, model) if self.options.sample else SizeRanges.of(self.options)
            )
        return Workspace(model, self.targets, self.passes.lowerings(), self.options, Facts(model, self._ranges))

    def hopeless_versions(self, findings: Iterable[Finding], workspace: Workspace) -> set[str]:
        """Those with an error that no rewrite cures, at whatever opset."""
        return blocked_versions(
            finding
            for finding in findings
            if self.is_incurable(finding, workspace) or not self.passes.may_cure(finding)
        )

    def is_incurable(self, finding: Finding, workspace: Workspace) -> bool:
        return any((finding.rule, finding.node) in known for known in (self.incurable, workspace.journal.incurable))


def errors_on(targets: Iterable[Target], findings: Iterable[Finding]) -> list[Finding]:
    names = {target.name for target in targets}
    return [finding for finding in findings if finding.blocks and not names.isdisjoint(finding.versions)]
