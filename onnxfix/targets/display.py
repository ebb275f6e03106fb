"""A check's report as text."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Iterable, Iterator, Sequence

from onnxfix.report.findings import CheckReport, Finding, Severity, TensorRTVerdict
from onnxfix.targets.versions import BY_NAME, version_ranges
from onnxfix.text import counted, listed, printable

_SHOWN_PER_RULE = 3
_INVALID = {"invalid-node": "is not", "stale-declaration": "is not", "validity-in-doubt": "may not be"}
_COUNT_NOUNS = {
    Severity.PARSER: "parser error",
    Severity.BUILDER: "builder error",
    Severity.WRONG_RESULT: "wrong result",
    Severity.UNKNOWN: "unknown",
}


def report_text(report: CheckReport, everything: bool = False) -> str:
    """The findings by rule, then a line for each version. `everything` lists each place that a rule fired at."""
    blocks = [[printable(report.model)]]
    blocks += [list(_indented(_rule_lines(group, everything))) for group in _by_rule(report.findings)]
    blocks.append(list(_indented(_verdict_lines(report))))
    if report.tensorrt is not None:
        blocks.append(list(_indented(_tensorrt_lines(report.tensorrt))))
    if command := _repair_command(report):
        blocks.append([f"  Next: {command}"])
    return "\n\n".join("\n".join(block) for block in blocks)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _by_rule(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.rule, finding.severity, finding.versions), []).append(finding)
    return sorted(groups.values(), key=lambda group: (list(Severity).index(group[0].severity), group[0].rule))


def _rule_lines(group: Sequence[Finding], everything: bool) -> Iterator[str]:
    first = group[0]
    yield f"{first.rule} [{version_ranges(first.versions)}]: {first.severity.meaning}"
    shown = group if everything else group[:_SHOWN_PER_RULE]
    for finding in shown:
        yield f"  {finding.message}" + (f" (from {finding.source})" if finding.source else "")
    if rest := group[len(shown) :]:
        ops = sorted({printable(finding.op) for finding in rest if finding.op})
        yield f"  ... and {len(rest):,} more{f' ({listed(ops, 12)})' if ops else ''}; --all lists them."
    yield " ".join(["  Fix:", first.advice, *_cures(group)])


def _cures(group: Sequence[Finding]) -> Iterator[str]:
    for cure, verb in (("yes", "can"), ("may", "may")):
        if count := sum(finding.cure == cure for finding in group):
            yield f"`onnxfix repair` {verb} cure {'this' if count == len(group) else f'{count:,}'}."


def _verdict_lines(report: CheckReport) -> Iterator[str]:
    """A line for each version. The many minor releases of 10 and 11 share theirs while they agree."""
    yield "Verdict of onnxfix's rules:"
    rows = []
    for _, run in itertools.groupby(
        report.versions, key=lambda name: (BY_NAME[name].generation, _verdict(report, name))
    ):
        names = list(run)
        rows.append((version_ranges(names), _verdict(report, names[0])))
    width = max(len(name) for name, _ in rows)
    yield from (f"  {name:<{width}}  {verdict}" for name, verdict in rows)


def _verdict(report: CheckReport, version: str) -> str:
    findings = report.findings_for(version)
    severities = [finding.severity for finding in findings]
    invalid = [finding for finding in findings if finding.rule in _INVALID]
    counts = [counted(severities.count(kind), noun) for kind, noun in _COUNT_NOUNS.items() if kind in severities]
    if any(finding.blocks for finding in invalid):
        return "not valid ONNX"
    if Severity.PARSER in severities:
        outcome = "does not parse"
    elif any(kind.blocks for kind in severities):
        outcome = "parses, but is not usable"
    else:
        outcome = f"parses, but {_INVALID[invalid[0].rule]} valid ONNX" if invalid else "ok"
    return f"{outcome} ({', '.join(counts)})" if counts else outcome


def _tensorrt_lines(verdict: TensorRTVerdict) -> Iterator[str]:
    yield f"Verdict of the installed {verdict.package} {printable(verdict.version or '')}".rstrip() + ":"
    if verdict.parses is None:
        outcome = "none"
    elif not verdict.parses:
        outcome = "does not parse"
    else:
        outcome = {True: "parses and builds", False: "parses, but does not build", None: "parses"}[verdict.builds]
    yield f"  {outcome}" + (f"; {verdict.note}" if verdict.note else "")
    yield from (f"  > {error}" for error in verdict.errors[:_SHOWN_PER_RULE])


def _repair_command(report: CheckReport) -> str | None:
    if not any(finding.repairable for finding in report.findings):
        return None
    stem = report.model.removesuffix(".onnx")
    words = ["onnxfix", "repair", report.model, "-o", f"{stem}.fixed.onnx"]
    if report.deciding == report.versions:
        words += [word for name in report.target.split(", ") for word in ("--target", name)]
    return printable(shlex.join(words))
