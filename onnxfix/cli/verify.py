"""`onnxfix verify A B`: compare two models in ONNX Runtime."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys

from onnxfix.errors import ExitCode

_EXIT_CODES = {"same": ExitCode.DONE, "different": ExitCode.DIFFERENT, "unchecked": ExitCode.ERRORS_REMAIN}
_FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 same, 1 could not be checked, 2 unusable input, 3 different."
    parser.add_argument("original", metavar="A", help="the model that is right")
    parser.add_argument("candidate", metavar="B", help="the model that should compute the same")
    parser.add_argument(
        "--sample",
        action="append",
        default=[],
        metavar="PATH",
        help="real inputs for A: a .npy, .npz or image file, or a folder of them; may be repeated",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="SHARE",
        help="error allowed in a float output, as a share of its largest value (default 1e-4; 1e-2 if A is FP16)",
    )
    parser.add_argument(
        "--retyped",
        action="append",
        default=[],
        metavar="NAME",
        help="an input or output whose element type was changed on purpose; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: argparse.Namespace) -> int:
    from onnxfix.verify import Retyped, compare_files

    result = compare_files(
        args.original,
        args.candidate,
        samples=args.sample,
        mappings=[Retyped(args.retyped)] if args.retyped else [],
        tolerance=args.tolerance,
        progress=(lambda step: print(f"{step}...", file=sys.stderr)) if sys.stderr.isatty() else None,
    )
    if args.json:
        print(json.dumps({"format": _FORMAT_VERSION, **dataclasses.asdict(result)}))
    else:
        print("\n  ".join(result.lines()))
    return _EXIT_CODES[result.verdict]
