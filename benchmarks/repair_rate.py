"""Of the probes that a version refuses or miscomputes, the share that `repair` makes acceptable by onnxfix's rules.

Each result is compared with its original in ONNX Runtime. Usage: python -m benchmarks.repair_rate [VERSION...]
"""

from __future__ import annotations

import sys
from collections import Counter

import onnx.parser

import onnxfix
from tests.helpers import probe_feed, probes

VERSIONS = ["7.0", "7.1", "7.2", "8.0", "8.2", "8.4", "8.5", "8.6", "10.1", "rtx"]


def main() -> None:
    print("| Version | Refused or miscomputed | Repaired | Share | Most frequent rules left |\n|---|---|---|---|---|")
    for version in sys.argv[1:] or VERSIONS:
        faulty = repaired = 0
        left: Counter[str] = Counter()
        for probe in probes():
            verdict = probe["verdicts"].get(version)
            if verdict is None or (verdict["ok"] and not verdict.get("wrong")):
                continue
            model = onnx.parser.parse_model(probe["model"])
            result = onnxfix.repair(model, target=version, sample=probe_feed(probe, model))
            faulty, repaired = faulty + 1, repaired + result.ok
            left.update({finding.rule for finding in result.report.after.findings if finding.blocks})
        commonest = ", ".join(f"{rule} ({count})" for rule, count in left.most_common(3))
        print(f"| {version} | {faulty} | {repaired} | {repaired / faulty:.1%} | {commonest} |", flush=True)


if __name__ == "__main__":
    main()
