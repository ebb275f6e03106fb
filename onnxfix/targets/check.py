"""Check one model: the rules' findings, and on request a real TensorRT's verdict."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx_ir as ir

from onnxfix.analysis import Facts
from onnxfix.report.findings import CheckReport
from onnxfix.targets.checker import Checker
from onnxfix.targets.installed import ask_tensorrt
from onnxfix.targets.platforms import resolve_targets
from onnxfix.targets.versions import Target, newest, version_ranges


def check_model(
    model: ir.Model,
    name: str = "model",
    targets: Sequence[str] | Sequence[Target] | str = (),
    *,
    plugins: Iterable[str] = (),
    ignore: Iterable[str] = (),
    with_tensorrt: bool = False,
    path: Path | None = None,
) -> CheckReport:
    """Judge a model as it was read. Without `targets` every release from 7.0 on is judged, and the newest decides.

    A real TensorRT is given the file at `path`, or else the one that the model came from, or else a copy.
    """
    given = [targets] if isinstance(targets, str) else list(targets)
    judged = resolve_targets([str(target) for target in given])
    deciding = tuple(target.name for target in (judged if given else [newest(judged)]))
    as_typed = [target for target in given if isinstance(target, str)]
    findings = Checker(model, Facts(model), judged, plugins, ignore).findings(as_stored=True)
    source = path or getattr(model.meta.get("source"), "path", None)
    return CheckReport(
        model=name,
        target=", ".join(as_typed) or version_ranges(deciding),
        versions=tuple(target.name for target in judged),
        deciding=deciding,
        findings=tuple(findings),
        tensorrt=ask_tensorrt(source or model, judged if given else ()) if with_tensorrt else None,
    )
