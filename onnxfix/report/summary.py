"""The few lines that `repair` prints: what was wrong, what changed, what was verified, what to do next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from onnxfix.report.findings import Finding
from onnxfix.report.repair import Report
from onnxfix.text import counted, listed, printable, quoted, shell_line

Ranges = Callable[[Iterable[str]], str]
_MOST_KINDS = 4


def summary(report: Report, ranges: Ranges) -> str:
    """`ranges` shortens a list of versions."""
    sections = {
        "Interface": [
            f"{item.role} {quoted(item.name)} is now {item.after}, not {item.before}" for item in report.retyped
        ],
        "Found": list(_kinds(report.before.findings, ranges)) or ["nothing that the target refuses"],
        "Changed": list(_changes(report)),
        "Verified": list(_verified(report)),
        "Inexact": list(_inexact(report)),
        "FP16": report.fp16.lines() if report.fp16 else [],
        "Cache": report.calibration.lines() if report.calibration else [],
        "Cost": [report.cost.line()] if report.cost and report.profile and report.profile.source == "stated" else [],
        "Assumed": report.assumptions,
        "Note": [*report.notes, *_remarks(report, ranges)],
        "Left": list(_left(report, ranges)),
        "Way out": [f"{way.description}: {shell_line(way.flags)}" for way in report.ways_out],
        "TensorRT": list(real_builder(report)),
        "Result": list(_verdict(report, ranges)),
        "Next": list(_next_step(report)),
    }
    rows = (
        f"{'' if index else title:<10}{printable(line)}"
        for title, lines in sections.items()
        for index, line in enumerate(lines)
    )
    return "\n".join(rows)


def _by_rule(findings: Iterable[Finding], blocking: bool = True) -> list[list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.blocks == blocking:
            groups.setdefault(finding.rule, []).append(finding)
    return list(groups.values())


def _headline(group: Sequence[Finding], ranges: Ranges) -> str:
    versions = ranges({version for finding in group for version in finding.versions})
    places = len({(finding.node, finding.tensor) for finding in group})
    more = f", and {places - 1:,} more like it" if places > 1 else ""
    return f"{group[0].message} [{versions}: {group[0].rule}{more}]"


def _kinds(findings: Iterable[Finding], ranges: Ranges) -> Iterator[str]:
    groups = _by_rule(findings)
    yield from (_headline(group, ranges) for group in groups[:_MOST_KINDS])
    if len(groups) > _MOST_KINDS:
        yield f"and {listed((group[0].rule for group in groups[_MOST_KINDS:]), 6)}"


def _remarks(report: Report, ranges: Ranges) -> list[str]:
    """What works on the target but needs attention, such as an int64 input that is bound as int32."""
    relevant = (finding for finding in report.after.findings if set(finding.versions) & set(report.required))
    return [_headline(group, ranges) for group in _by_rule(relevant, blocking=False)[:_MOST_KINDS]]


def _changes(report: Report) -> Iterator[str]:
    before, after = report.before, report.after
    if not report.changes:
        yield "nothing"
        return
    opset = f", opset {before.opset} -> {after.opset}" if before.opset != after.opset else ""
    yield f"{before.nodes:,} -> {counted(after.nodes, 'node')}{opset}"
    counts: dict[str, int] = {}
    for change in sorted(report.changes, key=lambda change: change.in_pass != "lower"):
        name = change.name if change.in_pass in ("lower", "edit") else change.in_pass
        if name != "change-opset":
            counts[name] = counts.get(name, 0) + change.count
    if counts:
        yield listed((name if count == 1 else f"{name} ({count:,})" for name, count in counts.items()), 8)
    growth = {op: count - before.operators.get(op, 0) for op, count in after.operators.items()}
    grown = sorted((op for op, added in growth.items() if added > 0), key=lambda op: -growth[op])
    passes = {change.in_pass for change in report.changes}
    asked_for = report.fp16 or "edit" in passes
    if grown and ("lower" in passes or (after.nodes > before.nodes and not asked_for)):
        yield f"what grew, and may cost time: {listed((f'{op} +{growth[op]:,}' for op in grown), 6)}"
    if wide := sum(len(group.tensors) for group in report.int64):
        yield f"int64 stays in {counted(wide, 'tensor')}; --report says why"


def _verified(report: Report) -> Iterator[str]:
    if report.verification is None:
        yield "not at all (--no-verify)"
        return
    headline, *details = report.verification.lines()
    yield f"before the conversion to FP16: {headline}" if report.fp16 else headline
    yield from details


def _inexact(report: Report) -> Iterator[str]:
    if names := [change.name for change in report.changes if change.inexact]:
        measured = report.inexact
        if measured is None or measured.verdict == "unchecked":
            yield f"{listed(names)} changes the results, by an amount that was not measured"
        else:
            worst = max((output.max_error for output in measured.outputs), default=0.0)
            share = f"{measured.relative_error:.2%} of the largest value"
            yield f"{listed(names)} moves outputs by up to {worst:.3g}, {share}"
            yield "the verdict above covers the other rewrites"


def _left(report: Report, ranges: Ranges) -> Iterator[str]:
    groups = _by_rule(report.after.findings)
    for group in groups[: 2 * _MOST_KINDS]:
        yield _headline(group, ranges)
        tried = [declined for declined in report.declined if declined.node in (group[0].node, "")]
        yield from (f"  {declined.name} does not apply: {declined.reason}" for declined in tried[:2])
        if not tried and not group[0].repairable:
            yield f"  {group[0].advice}"
    if len(groups) > 2 * _MOST_KINDS:
        yield f"and {counted(len(groups) - 2 * _MOST_KINDS, 'more kind')}; `onnxfix check` lists them all"


def real_builder(report: Report) -> Iterator[str]:
    if (build := report.tensorrt) is None:
        return
    verdict = build.verdict
    outcomes = {True: "builds it", False: "parses it, but does not build it", None: "parses it"}
    outcome = {True: outcomes[verdict.builds], False: "does not parse it", None: "gave no verdict"}[verdict.parses]
    aside = "" if build.is_target else "; it is not your target, so this changes nothing"
    name = f"{verdict.package} {verdict.version or ''}".rstrip()
    yield f"the installed {name} {outcome}{f'; {verdict.note}' if verdict.note else ''}{aside}"
    yield from (f"> {error}" for error in verdict.errors[:2])
    if build.lowered:
        yield f"it failed until this was added: {shell_line([f'--lower={name}' for name in build.lowered])}"
    if build.at_fault:
        yield f"the nodes at fault: {listed(build.at_fault)}; no lowering of onnxfix's helps"
        yield build.minimal_model or "--minimal-model FILE writes them for a bug report"


def _verdict(report: Report, ranges: Ranges) -> Iterator[str]:
    accepted = report.after.accepted_by
    refused = [version for version in report.versions if version not in accepted]
    written = f"wrote {report.output}" if report.output else "done"
    unverified = "" if report.verified else ", NOT verified"
    if accepted and report.refused:
        yield f"{written}{unverified}: the real TensorRT refuses it, though onnxfix's rules find no error"
    elif accepted and any(finding.rule == "validity-in-doubt" for finding in report.after.findings):
        yield f"{written}{unverified}: onnxfix's rules find no error for TensorRT {ranges(accepted)}, but it never ran"
    elif accepted:
        asked = "" if report.tensorrt else " (no real TensorRT was asked)"
        yield f"{written}{unverified}: fit for TensorRT {ranges(accepted)}, by onnxfix's rules{asked}"
    if refused:
        lead = "warning: " if accepted else f"{written}{unverified}, the best effort: "
        yield f"{lead}errors remain for TensorRT {ranges(refused)}, by onnxfix's rules"
    if report.require_verified and not report.verified:
        yield "exit 1, as --require-verified asks"


def _next_step(report: Report) -> Iterator[str]:
    if not report.trtexec:
        return
    yield report.trtexec
    hints = [f"these flags are for {report.trtexec_for}"] if len(report.versions) > 1 else []
    if hints := [*hints, *report.trtexec_notes]:
        yield f"({'; '.join(hints[:2])})"
        yield from (f"({hint})" for hint in hints[2:])
    if report.test_commands:
        yield "(to check the engine, run the next line on the device, copy its export back, and run the last)"
        yield from report.test_commands
