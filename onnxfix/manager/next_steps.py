"""What the user runs after a repair, and the builder's settings in it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from onnxfix.manager.pass_manager import PassManager, mappings_of
from onnxfix.report.profile import Profile
from onnxfix.report.repair import Report
from onnxfix.rewrite import Workspace
from onnxfix.runtime import RuntimeFailure
from onnxfix.targets.build_settings import BuildSettings, build_settings
from onnxfix.targets.trtexec import build_command, command_notes

_ORIGINS = {
    "samples": "the sizes are the samples'",
    "metadata": "the sizes are the exporter's",
    "guess": "the sizes are a guess",
}


def settings_for(
    manager: PassManager, report: Report, result: Workspace, original: Path, staged: Path, cache: Path | None
) -> BuildSettings:
    """For the oldest version that takes the result, which `staged` holds."""
    accepted = [target for target in manager.targets if target.name in report.after.accepted_by]
    profile = report.profile
    settings = build_settings(
        result.model,
        min(accepted or manager.required),
        profile.points if profile else (),
        calibration_cache=cache,
        plugins=manager.options.plugins,
    )
    if profile:
        settings = replace(
            settings, notes=tuple(_profile_notes(profile, report)), shapes_guessed=profile.source != "stated"
        )
    if settings.values and manager.options.verify:
        from onnxfix.verify import engine_data
        from onnxfix.verify.pair import Pair
        from onnxfix.verify.subject import Subject

        with contextlib.suppress(RuntimeFailure):  # The guessed values stay.
            pair = Pair(Subject(original), Subject(staged), mappings_of(result))
            return settings.with_values(engine_data.record(pair, (), manager.options.sample, settings).feed)
    return settings


def add_build_command(report: Report, settings: BuildSettings) -> None:
    report.trtexec = build_command(settings, report.output or "repaired.onnx")
    report.trtexec_for, report.trtexec_notes = settings.target.name, list(command_notes(settings))


def _profile_notes(profile: Profile, report: Report) -> Iterator[str]:
    multiple = report.verification.size_multiple if report.verification else 1
    if origin := _ORIGINS.get(profile.source):
        steps = f", in multiples of {multiple}" if multiple > 1 else ""
        yield f"{origin}: put your own sizes in the profile{steps}, or state them with --min-shapes and --max-shapes"
    if not profile.shown:
        yield "the model has not been shown to run at all of these sizes"
    yield from profile.notes
