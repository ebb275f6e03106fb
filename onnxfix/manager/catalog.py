"""The one ordered list of every pass, with those that callers add, and the choice made by the options."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from importlib import metadata

import onnx.defs

from onnxfix.errors import UsageError
from onnxfix.ir.schemas import schema_of
from onnxfix.options import Options
from onnxfix.passes import detection, edits, opset, simplify, structure, types
from onnxfix.passes.lower import foreign, indexing, precautions
from onnxfix.report.findings import Finding
from onnxfix.rewrite import Pass, Rule, rule_pass
from onnxfix.rewrite.driver import LOWER, lower_refused
from onnxfix.targets.constraint import CONSTRAINTS
from onnxfix.text import quoted, suggestion

ENTRY_POINT_GROUP = "onnxfix.passes"


class Stage(Enum):
    PREPARE = auto()  # Once.
    EDIT = auto()  # Once.
    SIMPLIFY = auto()  # In rounds, before the opset is chosen and again beside each later stage.
    ONNXSIM = auto()  # Once.
    OPSET = auto()  # Once for each opset that is tried.
    RETYPE = auto()  # In rounds with LOWER, and first: a lowering drafts nodes in its inputs' types.
    LOWER = auto()
    PRECAUTION = auto()  # Once, and beside NARROW. What it brings to light is lowered too.
    NARROW = auto()  # Last, because folding and lowering write int64, as ONNX does.
    PRECISION = auto()  # After verification, which is about the exact rewrites.


def _passes(stage: Stage, added: Sequence[Pass], added_lowerings: Sequence[Rule]) -> list[Pass]:
    """The largest families are imported with their stage, which a model that its targets accept never reaches."""
    match stage:
        case Stage.PREPARE:
            return [
                simplify.FORGET_DECLARATIONS,
                types.PROMOTE_OPERANDS,
                structure.UNIQUE_NAMES,
                structure.INLINE_FUNCTIONS,
                opset.RAISE_ANCIENT_OPSET,
                opset.REPLACE_RETIRED,
                foreign.MMCV_NMS,
                simplify.FREEZE_WEIGHTS,
                simplify.REMOVE_DEAD,
            ]
        case Stage.EDIT:
            return [
                edits.CUT,  # First, since the others work on the new inputs and outputs.
                edits.FREEZE,
                edits.FIX_SHAPE,
                detection.NMS,  # Before the batch is freed: the tail that it removes seldom takes more than one image.
                edits.DYNAMIC_BATCH,
                detection.DETECTIONS,  # After it, so that its NMS is built for any batch.
                edits.PREPROCESS,
                edits.BGR,  # Outside --normalize, whose numbers so stay in the original's order.
                edits.NHWC,
                edits.NCHW,
                edits.RENAME,  # Last, since every flag takes the original's names.
            ]
        case Stage.SIMPLIFY:
            return [
                simplify.FOLD_SHAPES,  # First, while each shape is still tied to the tensor that it was read from.
                simplify.FOLD_CONSTANTS,
                simplify.SHARE_SHAPES,
                structure.MEND_INTERFACE,  # After the edits, which speak of the interface as the file has it.
                structure.TIDY_SLOTS,
                structure.SIMPLIFY_CONTROL_FLOW,
                structure.RESOLVE_SEQUENCES,
                simplify.REMOVE_NO_OPS,
                simplify.MERGE_DUPLICATES,
                simplify.MERGE_CHAINS,
                *indexing.SIMPLIFY,
                foreign.GATHER_ROWS,
                simplify.CANCEL_TRANSPOSES,  # After the Shape nodes that would hold them in place are gone.
                simplify.FUSE_LINEAR,  # Last, when its neighbours have met.
                simplify.FUSE_PATTERNS,
                *added,
            ]
        case Stage.ONNXSIM:
            return [simplify.ONNXSIM]
        case Stage.OPSET:
            return [opset.CHANGE_OPSET]
        case Stage.RETYPE:
            from onnxfix.passes import quantization
            from onnxfix.passes.detection.bounded import BOUND_LENGTHS
            from onnxfix.passes.types.lowerings import NARROW_DOUBLE, REBUILD_SHAPE_TENSORS, WIDEN_SMALL_TYPES

            return [
                BOUND_LENGTHS,  # While the nodes that it carries are still as they were exported.
                quantization.REQUANTIZE,  # First: it leaves small integers behind, for the later passes to carry.
                quantization.LEGALIZE,
                NARROW_DOUBLE,
                WIDEN_SMALL_TYPES,
                REBUILD_SHAPE_TENSORS,
            ]
        case Stage.LOWER:
            from onnxfix.passes.lower.lowerings import LOWERINGS
            from onnxfix.passes.types.lowerings import LOWERINGS as TYPE_LOWERINGS

            rules = (
                *simplify.LOWERINGS,  # First: a node that is refused only for a computed weight needs nothing else.
                *added_lowerings,
                *structure.LOWERINGS,
                *opset.LOWERINGS,
                *TYPE_LOWERINGS,
                *LOWERINGS,
            )
            return [Pass(LOWER, "Rewrite each node that a target refuses into ones it accepts.", lower_refused, rules)]
        case Stage.PRECAUTION:
            return [precautions.AVOID_DOUBTS]
        case Stage.NARROW:
            return [types.INT32_IO, types.NARROW_INT64]
        case Stage.PRECISION:
            return [types.FP16]


class Catalog:
    def __init__(self, passes_of: Callable[[Stage], list[Pass]]) -> None:
        self._passes_of = functools.cache(passes_of)

    def __iter__(self) -> Iterator[Pass]:
        return iter(self.of(*Stage))

    def of(self, *stages: Stage) -> list[Pass]:
        return [step for stage in stages for step in self._passes_of(stage)]

    def named(self, name: str | None) -> Pass | None:
        return next((step for step in self if step.name == name), None)

    def names(self) -> list[str]:
        """What --only and --skip take: the names of passes, and of the rewrites in them."""
        return list(dict.fromkeys(name for step in self for name in (step.name, *(rule.name for rule in step.rules))))

    def lowerings(self) -> Iterator[Rule]:
        for step in self:
            yield from (rule for rule in step.rules if rule.kind != "rule")

    def may_cure(self, finding: Finding) -> bool:
        """By what is declared. A missing operator takes a rewrite of it; other faults may be simplified away."""
        if CONSTRAINTS[finding.rule].subject != "operator" and finding.repairable:
            return True
        schema = schema_of(finding.op or "", onnx.defs.onnx_opset_version())
        if schema is not None and (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
            return True  # ONNX itself defines it by other operators.
        return any(finding.rule in step.cures or finding.op in step.supplies for step in self) or any(
            (finding.rule in rule.cures or not rule.cures)
            and any(name.rpartition("::")[2] == finding.op for name in rule.on)
            for step in self
            for rule in step.rules
            if not rule.inexact
        )

    def without(self, names: Collection[str]) -> Catalog:
        return Catalog(lambda stage: [step.without(names) for step in self.of(stage) if step.name not in names])

    def select(self, options: Options) -> Catalog:
        """A pass that a flag turns on runs whatever --only says."""
        for name in (*options.only, *options.skip):
            if name not in (names := self.names()):
                raise UsageError(
                    f"There is no pass {quoted(name)}. {suggestion(name, names)} `onnxfix passes` lists them."
                )
        only = {*options.only, simplify.FORGET_DECLARATIONS.name, *([opset.CHANGE_OPSET.name] if options.opset else [])}

        def chosen(step: Pass) -> Pass | None:
            if step.flags and not any(map(options.has, step.flags)):
                return None
            if not options.only or step.flags or step.name in only:
                return step
            rules = tuple(rule for rule in step.rules if rule.name in only)
            return replace(step, rules=rules) if rules else None

        allowed = self.without(options.skip)
        return Catalog(lambda stage: list(filter(None, map(chosen, allowed.of(stage)))))


def catalog(added: Iterable[Pass | Rule] = ()) -> Catalog:
    """Our passes, those of other packages' entry points, and those that the caller hands in."""
    passes: list[Pass] = []
    lowerings: list[Rule] = []
    for item in (*_from_other_packages(), *added):
        if isinstance(item, Pass):
            passes.append(item)
        elif not isinstance(item, Rule):
            raise UsageError(
                f"A pass to add must be a Pass, or a function under @rule or @lowering, not a {type(item).__name__}."
            )
        elif item.kind == "rule":
            passes.append(rule_pass(item.name, item.summary, [item]))
        else:
            lowerings.append(item)
    return Catalog(lambda stage: _passes(stage, passes, lowerings))


@functools.cache
def _from_other_packages() -> list[Pass | Rule]:
    found: list[Pass | Rule] = []
    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            loaded = entry.load()
        except Exception as error:
            raise UsageError(
                f"The pass {quoted(entry.name)} of another package cannot be loaded ({error}). "
                f"Mend or uninstall the package that provides {quoted(entry.value)}."
            ) from error
        found += loaded if isinstance(loaded, list | tuple) else [loaded]
        if not all(isinstance(item, Pass | Rule) for item in found):
            raise UsageError(f"The entry point {quoted(entry.value)} must give a Pass, a rule, or a list of them.")
    return found
