"""When errors remain: other flags with which the repair is tried again, cheapest first, and found to succeed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnxfix.analysis.conditions import is_switch
from onnxfix.analysis.records import static_shape
from onnxfix.ir.graph import fed_inputs, input_at, reads_values
from onnxfix.ir.traversal import named_values, upstream
from onnxfix.manager.catalog import Stage
from onnxfix.manager.cuts import find_cut
from onnxfix.manager.pass_manager import PassManager
from onnxfix.manager.plan import errors_on
from onnxfix.manager.trial import leaves_no_error
from onnxfix.options import Options
from onnxfix.options.ranges import Shapes
from onnxfix.report.repair import Report, WayOut
from onnxfix.rewrite import Workspace
from onnxfix.rewrite.workspace import place_of
from onnxfix.targets import Checker, newest, resolve_targets
from onnxfix.text import listed, quoted

_LONGEST_FROZEN = 8  # Elements; a longer input is data and no setting.


@dataclass(frozen=True)
class _Trial:
    description: str
    added: dict[str, Any]  # To the user's options.

    def flags(self) -> list[str]:
        words: list[str] = []
        for name, value in self.added.items():
            flag = f"--{name.replace('_', '-')}"
            if isinstance(value, Mapping):
                mark, between = ("=", ",") if name == "freeze" else (":", "x")
                value = [f"{key}{mark}{between.join(map(str, numbers))}" for key, numbers in value.items()]
            words += [flag] if value is True else [word for item in value for word in (flag, item)]
        return words

    def applied_to(self, options: Options) -> Options:
        changed = dict(self.added)
        for name in changed.keys() & {"shape", "freeze"}:
            changed[name] = {**getattr(options, name), **changed[name]}
        if allowed := changed.get("allow"):
            changed |= {
                "allow": (*options.allow, *allowed),
                "skip": [one for one in options.skip if one not in allowed],
            }
        return replace(options, **changed)


def find_ways_out(manager: PassManager, report: Report, result: Workspace) -> list[WayOut]:
    """The first that works of each kind."""
    return _Search(manager, report, result).ways()


class _Search:
    def __init__(self, manager: PassManager, report: Report, result: Workspace) -> None:
        self._manager, self._report, self._result = manager, report, result
        self._smallest, self._usual, self._largest = report.profile.points if report.profile else ({}, {}, {})
        self._options = replace(manager.options, target=tuple(report.required), simplify=False)
        self._errors = errors_on(manager.required, report.after.findings)
        self._inputs = {value.name or "": result.facts.shape(value) for value in fed_inputs(result.model.graph)}
        self._tried: dict[tuple[str, ...], bool] = {}
        at_fault = {found.tensor for found in self._errors if found.node is None}
        self._settings = {
            name: [1] * math.prod(shape)
            for name, dims in self._inputs.items()
            if name in at_fault and (shape := static_shape(dims)) is not None and math.prod(shape) <= _LONGEST_FROZEN
        }

    def ways(self) -> list[WayOut]:
        kinds = (
            self._allowing,
            self._freezing,
            self._bounding,
            self._fixing,
            self._detecting,
            self._upgrading,
            self._cutting,
        )
        found = (next(filter(self._works, kind()), None) for kind in kinds)
        return [WayOut(trial.description, trial.flags()) for trial in found if trial is not None]

    def _works(self, trial: _Trial) -> bool:
        if (key := tuple(trial.flags())) not in self._tried:
            self._tried[key] = self._try(trial)
        return self._tried[key]

    def _try(self, trial: _Trial) -> bool:
        manager = self._manager
        # Reading and simplifying are most of a repair. They are done again only where an edit depends on them.
        anew = manager.passes.of(Stage.EDIT) or trial.added.keys() & {"nms", "detections"}
        options = trial.applied_to(self._options)
        return leaves_no_error(manager.read, options, None if anew else manager.simplified, self._errors)

    def _allowing(self) -> Iterator[_Trial]:
        if names := sorted({declined.name for declined in self._report.declined if declined.needs_allow}):
            yield _Trial("accept different results, and see by how much", {"allow": names})

    def _freezing(self) -> Iterator[_Trial]:
        if self._settings:
            names = listed(map(quoted, self._settings))
            yield _Trial(f"make {names} constant, with your own values in place of these", {"freeze": self._settings})
        stuck = {found.node for found in self._errors}
        graph = self._result.model.graph
        conditions = [input_at(node, 0) for node in graph if is_switch(node) and place_of(node) in stuck]
        behind = set(upstream(conditions))
        if switches := {value.name or "": [1] for value in fed_inputs(graph) if value in behind}:
            description = f"make {listed(map(quoted, switches))} constant, and so keep one branch of the If"
            yield _Trial(description, {"freeze": switches})

    def _sizes_matter(self) -> bool:
        """Fixed sizes cure all that a bound or a free batch does, so if they fail those need not be tried."""
        if self._settings or not self._usual or self._length_follows_values():
            return False
        return self._works(self._fixed(self._usual, "the input shapes"))

    def _length_follows_values(self) -> bool:
        """Whether an output's length depends on what the inputs hold, and so varies at any size."""
        graph, incurable = self._result.model.graph, self._result.journal.incurable
        places = {found.node for found in self._errors if (found.rule, found.node) in incurable}
        results = [value for node in graph if place_of(node) in places for value in node.outputs]
        return not set(fed_inputs(graph)).isdisjoint(upstream(results, reads_values))

    def _bounding(self) -> Iterator[_Trial]:
        if not self._sizes_matter():
            return
        if not self._options.min_shapes and any(dim.may_be_empty for dim in self._result.facts.input_dims().values()):
            yield _Trial("state that no input is empty", {"min_shapes": _not_empty(self._smallest)})
        if not self._options.max_shapes:
            yield _Trial("state the largest sizes, these or your own", {"max_shapes": self._largest})

    def _fixing(self) -> Iterator[_Trial]:
        if not self._sizes_matter():
            return
        batch = next((dims[0] for dims in self._inputs.values() if dims and not isinstance(dims[0], int)), None)
        batch_size = next((shape[0] for name, shape in self._largest.items() if self._dims(name)[0] == batch), None)
        batched = {}
        for name, shape in self._usual.items():
            # A state may have its batch in second place, under a name of its own. The profile gives it the same size.
            dims = self._dims(name)
            free = [at for at, dim in enumerate(dims) if not isinstance(dim, int)]
            at_batch = [at for at in free if dims[at] == batch or at == 0 or self._largest[name][at] == batch_size]
            if free != at_batch:
                batched[name] = [-1 if at in at_batch else size for at, size in enumerate(shape)]
        if batched and batch is not None:
            yield self._fixed(batched, "every dim but the batch")
        yield self._fixed(self._usual, "the input shapes")

    def _dims(self, name: str) -> Sequence[object]:
        return self._inputs[name] or ()

    def _fixed(self, shapes: Shapes, what: str) -> _Trial:
        return _Trial(f"fix {what}, at these sizes or your own", {"shape": shapes})

    def _detecting(self) -> Iterator[_Trial]:
        unedited = not self._options.has("nms") and not self._options.has("detections")
        if unedited and "NonMaxSuppression" in self._report.after.operators:
            yield _Trial("give the detections padded to a fixed length, with their count", {"detections": True})
            yield _Trial("use an NMS plugin, whose outputs are padded to a fixed length", {"nms": True})

    def _upgrading(self) -> Iterator[_Trial]:
        options, result = self._options, self._result
        current = newest(self._manager.required)
        later = [target for target in resolve_targets(()) if target > current and target.name != "rtx"]
        findings = Checker(result.model, result.facts, later, options.plugins, options.ignore).blockers()
        hopeless = self._manager.hopeless_versions(findings, result)
        # Releases that say the same of the best effort would say the same of a new one.
        tried = set()
        for target in later:
            verdict = (target.best_opsets, *(id(finding) for finding in findings if target.name in finding.versions))
            if target.name not in hopeless and verdict not in tried:
                tried.add(verdict)
                yield _Trial(f"use TensorRT {target.name}", {"target": [target.name]})

    def _cutting(self) -> Iterator[_Trial]:
        stuck = {found.node for found in self._errors}
        if self._settings:
            return
        known = self._result.given_names
        if self._manager.simplified is not None:
            known &= {value.name for value in named_values(self._manager.simplified.model.graph)}
        if (cut := find_cut(self._result, stuck, known)) is None:
            return
        rest = "and do the rest outside TensorRT"
        ending = {"outputs": cut.ends} if cut.ends else {}
        if cut.ends:
            yield _Trial(f"end the model at {_names(cut.ends)}, {rest}", ending)
        if cut.ends and cut.starts and self._usual:
            description = f"fix the input shapes, end the model at {_names(cut.ends)}, {rest}"
            yield _Trial(description, {"shape": self._usual} | ending)
        if cut.starts:
            end = f", end it at {_names(cut.ends)}" if cut.ends else ""
            yield _Trial(f"start the model at {_names(cut.starts)}{end}, {rest}", {"inputs": cut.starts} | ending)


def _not_empty(shapes: Shapes) -> Shapes:
    return {name: [max(size, 1) for size in shape] for name, shape in shapes.items()}


def _names(names: Iterable[str]) -> str:
    return listed(map(quoted, names), 3)
