"""`onnxfix explain`: read a TensorRT log and say what went wrong."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from onnxfix.errors import ExitCode, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log",
        metavar="LOG",
        nargs="?",
        help="what trtexec, onnx2trt, DeepStream or a Python script printed, or part of it; - reads standard input",
    )
    parser.add_argument("--model", type=Path, help="find the failing node in this model, and list what else will fail")
    parser.add_argument(
        "--target", action="append", default=[], metavar="V", help="the TensorRT version, if the log does not show it"
    )
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    parser.epilog = "Exit code: 0 explained, or no error; 1 an error that onnxfix does not know; 2 unusable input."


def run(args: argparse.Namespace) -> int:
    from onnxfix.explain import explain_log, render
    from onnxfix.explain.saved import read_log, read_stream

    if args.log not in (None, "-"):
        name, data = args.log, read_log(Path(args.log))
    elif sys.stdin is None:
        raise UsageError("Standard input is closed. Name a log file.")
    else:
        if sys.stdin.isatty():
            print("Paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter).", file=sys.stderr)
        name, data = "standard input", read_stream(sys.stdin.buffer, "standard input")
    explanation = explain_log(data, name, args.model, args.target)
    print(json.dumps(explanation.to_dict()) if args.json else render(explanation))
    return ExitCode.DONE if explanation.outcome in ("explained", "no-error") else ExitCode.ERRORS_REMAIN
