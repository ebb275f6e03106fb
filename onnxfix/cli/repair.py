"""`onnxfix repair`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from onnxfix.cli import terminal
from onnxfix.cli.repair_flags import keywords, with_repair_flags
from onnxfix.cli.startup import start_runtime, tune_graphs
from onnxfix.errors import ExitCode

if TYPE_CHECKING:
    from onnxfix.io.source import AskTensorFlow


@with_repair_flags
def run(model: Annotated[str, Argument(metavar="MODEL", help="The ONNX file to repair.")], **flags: Any) -> int:
    """Rewrite a model so that your TensorRT accepts it, and verify the result."""
    if not flags["no_verify"]:
        start_runtime()
    return repair_file(model, model, **flags)


def repair_file(
    model: str | os.PathLike[str],
    name: str,
    output: str,
    report: list[str] | None,
    tensorflow: AskTensorFlow | None = None,
    **flags: Any,
) -> int:
    """`name` is what the user calls the model."""
    asked = keywords(flags)

    from onnxfix.api import repair_source
    from onnxfix.io.source import Source
    from onnxfix.options import Options
    from onnxfix.report.summary import summary
    from onnxfix.targets import version_ranges

    tune_graphs()
    piped = _is_standard_output(output)
    with terminal.progress() as progress:
        result = repair_source(
            Source(model, name, tensorflow), Options.from_keywords(asked), output, report or [], progress
        )
    print(summary(result.report, version_ranges), file=sys.stderr if piped else sys.stdout)
    return ExitCode.DONE if result.ok else ExitCode.ERRORS_REMAIN


def _is_standard_output(path: str) -> bool:
    try:
        return path != os.devnull and os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError):
        return False
