"""`onnxfix verify`."""

from __future__ import annotations

import dataclasses
import json
from typing import Annotated

from typer import Argument

from onnxfix.cli import terminal
from onnxfix.cli.flags import Json, Many, option
from onnxfix.cli.repair_flags import with_size_flags
from onnxfix.cli.startup import start_runtime
from onnxfix.errors import ExitCode, UsageError

_EXIT_CODES = {"same": ExitCode.DONE, "different": ExitCode.DIFFERENT, "unchecked": ExitCode.ERRORS_REMAIN}
_FORMAT_VERSION = 1
_SAMPLE = "Real inputs for A: a .npy, .npz or image file, or a folder of them; may be repeated."
_TOLERANCE = "The error allowed in a float output, as a share of its largest value (default 1e-4; 1e-2 if A is FP16)."
_RETYPED = "An input or output whose element type was changed on purpose; may be repeated."
_ENGINE = "A real engine, in place of B"
_EXPORT = "What trtexec or Polygraphy wrote from the inputs of `repair --test-data`; A is the repaired model."
_TEST_DATA = "The folder with those inputs (default: FILE's)."
_PRECISION = "fp32, fp16, bf16, fp8, int8 or int4, if you built with other flags than were printed."


@with_size_flags
def run(
    original: Annotated[str, Argument(metavar="A", help="The model that is right.")],
    candidate: Annotated[str | None, Argument(metavar="B", help="The model that should compute the same.")] = None,
    samples: Annotated[Many, option("--sample", "PATH", _SAMPLE)] = None,
    tolerance: Annotated[float | None, option("--tolerance", "SHARE", _TOLERANCE)] = None,
    retyped: Annotated[Many, option("--retyped", "NAME", _RETYPED)] = None,
    export: Annotated[str | None, option("--engine-output", "FILE", _EXPORT, rich_help_panel=_ENGINE)] = None,
    test_data: Annotated[str | None, option("--test-data", "DIR", _TEST_DATA, rich_help_panel=_ENGINE)] = None,
    precision: Annotated[str | None, option("--precision", "P", _PRECISION, rich_help_panel=_ENGINE)] = None,
    as_json: Json = False,
    **sizes: Many,
) -> int:
    """Compare two models in ONNX Runtime, or a model with its engine.

    Exit codes: 0 same, 1 could not be checked, 2 unusable input, 3 different.
    """
    if candidate is not None:
        start_runtime()

    from onnxfix.options import Options
    from onnxfix.options.ranges import SizeRanges
    from onnxfix.verify import Retyped, compare_files
    from onnxfix.verify.engine import compare_engine

    ranges = SizeRanges.of(Options.from_keywords(sizes))
    if export is not None and candidate is None and not (samples or retyped or ranges):
        result = compare_engine(original, export, test_data, precision, tolerance)
    elif candidate is not None and not (export or test_data or precision):
        mappings = [Retyped(retyped)] if retyped else []
        with terminal.progress() as progress:
            result = compare_files(
                original,
                candidate,
                samples=samples or (),
                mappings=mappings,
                tolerance=tolerance,
                progress=progress,
                ranges=ranges or None,
            )
    else:
        raise UsageError(
            "Give two models, or one with --engine-output, and only their flags. See `onnxfix verify --help`."
        )
    if as_json:
        print(json.dumps({"format": _FORMAT_VERSION, **dataclasses.asdict(result)}))
    else:
        print("\n  ".join(result.lines()))
    return _EXIT_CODES[result.verdict]
