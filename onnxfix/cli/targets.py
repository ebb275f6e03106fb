"""onnxfix targets: list the names that --target takes."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence

from onnxfix.errors import ExitCode
from onnxfix.report.findings import FORMAT_VERSION
from onnxfix.targets import resolve_targets, version_ranges
from onnxfix.targets.operators import IMPORTERS
from onnxfix.targets.platforms import PLATFORMS, Platform
from onnxfix.targets.versions import RELEASES, Target
from onnxfix.text import listed, printable

_FOOTER = """\
A family (7, 8, 10, 11) means all of its releases. Build numbers (8.2.1.8, v8401) and image names
(nvcr.io/nvidia/tensorrt:21.03-py3) work too. A plain 8.4 is 8.4.1, and a plain 8.5 is 8.5.2."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only say which releases these names stand for")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if args.names:
        meanings = {name: [target.name for target in resolve_targets(name)] for name in args.names}
        lines = [f"{printable(name)}: {version_ranges(versions)}" for name, versions in meanings.items()]
        print(json.dumps({"format": FORMAT_VERSION, "names": meanings}) if args.json else "\n".join(lines))
    elif args.json:
        releases = [{"name": target.name, "best_opsets": target.best_opsets} for target in RELEASES]
        print(json.dumps({"format": FORMAT_VERSION, "targets": releases, "platforms": list(map(vars, PLATFORMS))}))
    else:
        releases_table = _table([("TensorRT", "Best opset", "Operators", "New operators"), *map(_release, RELEASES)])
        print(releases_table, _table([("Platform", "TensorRT"), *map(_platform, PLATFORMS)]), _FOOTER, sep="\n\n")
    return ExitCode.DONE


def _release(target: Target) -> tuple[str, ...]:
    present = sorted(op for op, versions in IMPORTERS.items() if versions & target.bit)
    new = [op for op in present if not IMPORTERS[op] & (target.bit - 1)] if target != RELEASES[0] else []
    return target.name, str(target.best_opsets[0]), str(len(present)), listed(new, 4)


def _platform(platform: Platform) -> tuple[str, ...]:
    name = platform.name if platform.last == platform.first else f"{platform.name} to {platform.last}"
    return name, " or ".join(platform.tensorrt) + ("" if platform.confirmed else " (unconfirmed)")


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
