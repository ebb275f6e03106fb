"""Check one model: the rules' findings, and on request a real TensorRT's verdict."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx_ir as ir

from onnxfix.analysis import Facts
from onnxfix.analysis.accepted import AcceptedSizes
from onnxfix.analysis.profile import suggest_profile
from onnxfix.errors import UsageError
from onnxfix.ir.graph import fed_inputs
from onnxfix.report.findings import CheckReport
from onnxfix.targets.build_settings import build_settings
from onnxfix.targets.checker import Checker
from onnxfix.targets.installed import ask_tensorrt
from onnxfix.targets.platforms import resolve_targets
from onnxfix.targets.versions import Target, newest, version_ranges


def require_valid_ranges(facts: Facts) -> None:
    """Refuse stated shapes that the model's inputs cannot have, or between which its graph accepts no size."""
    given = fed_inputs(facts.model.graph)
    facts.ranges.validate({value.name or "": None if value.shape is None else list(value.shape) for value in given})
    if (facts.ranges.min or facts.ranges.max) and (reason := AcceptedSizes(facts).refusal_of_ranges()):
        raise UsageError(
            f"The model accepts no size within the stated shapes: {reason}. `onnxfix inspect` lists the sizes it takes."
        )


def check_model(
    model: ir.Model,
    name: str = "model",
    targets: Sequence[str] | Sequence[Target] | str = (),
    *,
    plugins: Iterable[str] = (),
    ignore: Iterable[str] = (),
    with_tensorrt: bool = False,
    path: Path | None = None,
    facts: Facts | None = None,
    python: str | os.PathLike[str] | None = None,
) -> CheckReport:
    """Judge a model as it was read. Without `targets` every release from 7.0 on is judged, and the newest decides.

    A real TensorRT is given the file at `path`, or else the one that the model came from, or else a copy.
    `facts` hold the user's sizes.
    """
    plugins = tuple(plugins)
    given = [targets] if isinstance(targets, str) else list(targets)
    judged = resolve_targets([str(target) for target in given])
    deciding = tuple(target.name for target in (judged if given else [newest(judged)]))
    as_typed = [target for target in given if isinstance(target, str)]
    facts = facts or Facts(model)
    require_valid_ranges(facts)
    findings = Checker(model, facts, judged, plugins, ignore).findings(as_stored=True)
    verdict = None
    if with_tensorrt:
        profile = suggest_profile(facts)
        verdict = ask_tensorrt(
            path or getattr(model.meta.get("source"), "path", None) or model,
            judged if given else (),
            python=python,
            settings=build_settings(model, newest(judged), profile.points if profile else (), plugins=plugins),
            sizes_guessed=not (facts.ranges.min and facts.ranges.max),
        )
    return CheckReport(
        model=name,
        target=", ".join(as_typed) or version_ranges(deciding),
        versions=tuple(target.name for target in judged),
        deciding=deciding,
        findings=tuple(findings),
        tensorrt=verdict,
    )
