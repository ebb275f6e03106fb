"""onnxfix check: list everything that a TensorRT version refuses or miscomputes."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from onnxfix.errors import ExitCode, InputError
from onnxfix.report.findings import FORMAT_VERSION, Severity
from onnxfix.targets import newest, resolve_targets
from onnxfix.text import printable_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="ONNX files")
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="V",
        help="a version or platform such as 8.2, 10 or jetpack-4.6; may be repeated "
        "(default: show every version from 7.0 on, and let the newest decide the exit code)",
    )
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="OP", help="an operator that you have a plugin for"
    )
    parser.add_argument("--ignore", action="append", default=[], metavar="RULE", help="leave this rule out")
    parser.add_argument(
        "--fail-on",
        choices=[*(severity.value for severity in Severity), "never"],
        default=Severity.WRONG_RESULT.value,
        metavar="SEVERITY",
        help="exit 1 on this or worse: parser, builder, wrong-result (default), unknown, note; or never",
    )
    parser.add_argument(
        "--with-tensorrt", action="store_true", help="also ask the installed tensorrt or tensorrt_rtx package"
    )
    parser.add_argument("--all", action="store_true", help="list every place where a rule fires, not the first three")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each model")


def run(args: argparse.Namespace) -> int:
    targets = resolve_targets(args.target)

    from onnxfix.io import read_model
    from onnxfix.targets.check import check_model
    from onnxfix.targets.checker import ensure_rules_exist
    from onnxfix.targets.display import report_text
    from onnxfix.targets.installed import installed_package

    ensure_rules_exist(args.ignore)
    if args.with_tensorrt:
        installed_package(targets)
    code, separator = ExitCode.DONE, ""
    for name in args.models:
        try:
            report = check_model(
                read_model(Path(name)),
                name,
                args.target,
                plugins=args.plugin,
                ignore=args.ignore,
                with_tensorrt=args.with_tensorrt,
            )
        except InputError as error:
            print(f"onnxfix: {printable_lines(str(error))}", file=sys.stderr)
            if args.json:
                print(_unreadable(name, args.target, error), flush=True)
            code = ExitCode.UNUSABLE
            continue
        print(json.dumps(report.to_dict()) if args.json else separator + report_text(report, args.all), flush=True)
        separator = "\n"
        if args.fail_on != "never" and report.fails(Severity(args.fail_on)):
            code = max(code, ExitCode.ERRORS_REMAIN)
    return code


def _unreadable(name: str, targets: list[str], error: InputError) -> str:
    target = ", ".join(targets) or newest(resolve_targets()).name
    line = {"format": FORMAT_VERSION, "model": name, "target": target, "parses": False, "findings": []}
    return json.dumps(line | {"error": str(error)})
