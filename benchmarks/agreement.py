"""Print how often the target rules agree with the real parsers' verdicts on the probes.

Usage: python benchmarks/agreement.py [PROBES.jsonl] [--list]
Exits 1 if a version falls below 99%, or a probe that parses into another network goes unflagged.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx.parser

from onnxfix.io import from_proto
from onnxfix.report.findings import Severity
from onnxfix.targets import check_model

PROBES = Path(__file__).resolve().parents[1] / "tests" / "data" / "probes.jsonl"


@dataclass
class Tally:
    verdicts: int = 0
    refusals: int = 0
    wrong: int = 0
    missed_refusals: list[str] = field(default_factory=list)
    false_refusals: list[str] = field(default_factory=list)
    missed_wrong: list[str] = field(default_factory=list)

    @property
    def agreement(self) -> float:
        return 1 - (len(self.missed_refusals) + len(self.false_refusals)) / self.verdicts


def compare(probes: Iterable[dict[str, Any]]) -> dict[str, Tally]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    for probe in probes:
        model = from_proto(onnx.parser.parse_model(probe["model"]))
        report = check_model(model, probe["name"], list(probe["verdicts"]))
        for version, verdict in probe["verdicts"].items():
            tally, findings = tallies[version], report.findings_for(version)
            refusing = sorted({finding.rule for finding in findings if finding.severity is Severity.PARSER})
            tally.verdicts += 1
            tally.refusals += not verdict["ok"]
            tally.wrong += "wrong" in verdict
            if verdict["ok"] and refusing:
                tally.false_refusals.append(f"{probe['name']} ({', '.join(refusing)})")
            elif not verdict["ok"] and not refusing:
                tally.missed_refusals.append(probe["name"])
            if "wrong" in verdict and not any(finding.severity is Severity.WRONG_RESULT for finding in findings):
                tally.missed_wrong.append(probe["name"])
    return dict(sorted(tallies.items(), key=lambda item: (len(item[0].split(".")[0]), item[0])))


def table(tallies: dict[str, Tally]) -> str:
    lines = ["| Version | Verdicts | Agreement | Refusals found | False refusals | Wrong results flagged |"]
    lines.append("|---|---|---|---|---|---|")
    for version, tally in tallies.items():
        found, flagged = tally.refusals - len(tally.missed_refusals), tally.wrong - len(tally.missed_wrong)
        cells = [version, f"{tally.verdicts:,}", f"{tally.agreement:.1%}", f"{found} of {tally.refusals}"]
        cells += [str(len(tally.false_refusals)), f"{flagged} of {tally.wrong}"]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("probes", nargs="?", type=Path, default=PROBES)
    parser.add_argument("--list", action="store_true", help="also name each disagreement")
    args = parser.parse_args()
    tallies = compare(json.loads(line) for line in args.probes.read_text(encoding="utf-8").splitlines())
    print(table(tallies))
    for version, tally in tallies.items() if args.list else ():
        for kind in ("missed_refusals", "false_refusals", "missed_wrong"):
            for name in getattr(tally, kind):
                print(f"{version}: {kind.replace('_', ' ')}: {name}")
    return int(any(tally.agreement < 0.99 or tally.missed_wrong for tally in tallies.values()))


if __name__ == "__main__":
    sys.exit(main())
