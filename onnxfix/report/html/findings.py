"""The findings of a report, rule by rule, each with its drawings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from onnxfix.report.findings import Finding, Severity
from onnxfix.report.html.drawing import svg
from onnxfix.report.html.markup import Content, Html, bullets, code, tag
from onnxfix.report.repair import Declined, Report
from onnxfix.report.sketch import Drawing, Place, Sketch, place_of
from onnxfix.report.summary import Ranges
from onnxfix.text import counted

_MOST_PLACES = 200  # of one rule


class Findings:
    def __init__(self, report: Report, ranges: Ranges) -> None:
        self._ranges = ranges
        self._sketches: dict[Place, Sketch] = {sketch.place: sketch for sketch in report.sketches}
        self._declined: dict[str | None, list[Declined]] = {}
        for declined in report.declined:
            self._declined.setdefault(declined.node, []).append(declined)
        after = report.after.findings
        # A finding whose node was renamed or retyped is still about the same tensor.
        remaining = {(f.rule, name) for f in after for name in (f.node, f.tensor) if name or not (f.node or f.tensor)}
        self.left = [finding for finding in after if finding.blocks]
        self.remarks = [finding for finding in after if not finding.blocks]
        self.mended = [
            finding
            for finding in report.before.findings
            if finding.blocks and (finding.rule, finding.node or finding.tensor) not in remaining
        ]

    def cards(self, findings: Iterable[Finding], mended: bool = False) -> list[Html]:
        by_rule: dict[str, dict[Place, list[Finding]]] = {}
        for finding in findings:
            by_rule.setdefault(finding.rule, {}).setdefault(place_of(finding), []).append(finding)
        return [self._card(rule, list(places.values()), mended) for rule, places in by_rule.items()]

    def _card(self, rule: str, places: Sequence[Sequence[Finding]], mended: bool) -> Html:
        versions: dict[Severity, set[str]] = {}
        for finding in (finding for place in places for finding in place):
            versions.setdefault(finding.severity, set()).update(finding.versions)
        effects = "; ".join(f"On {self._ranges(names)} {severity.meaning}" for severity, names in versions.items())
        first = places[0][0]
        unlisted = len(places) - _MOST_PLACES
        return tag(
            "article.card",
            tag("h3", code(rule), tag("span.muted", counted(len(places), "place"))),
            tag("p.muted", effects.replace("; On", "; on"), "."),
            None if mended else tag("p", tag("b", "What to do: "), first.advice),
            (self._place(place[0], mended, opened=at == 0) for at, place in enumerate(places[:_MOST_PLACES])),
            tag("p.muted", f"The JSON report lists {unlisted:,} more.") if unlisted > 0 else None,
        )

    def _place(self, finding: Finding, mended: bool, opened: bool) -> Html:
        declined = [] if mended else self._declined.get(finding.node, [])
        sketch = self._sketches.get(place_of(finding))
        details: list[Content] = [
            tag("p.muted", "Exported from ", code(finding.source)) if finding.source else None,
            bullets([code(item.name), f" does not apply: {item.reason}"] for item in declined),
            _pair(sketch, mended, finding.blocks) if sketch else None,
        ]
        if not any(details):
            return tag("p.place", finding.message)
        return tag("details.place", tag("summary", finding.message), details, **({"open": ""} if opened else {}))


def _pair(sketch: Sketch, mended: bool, blocks: bool) -> Html:
    unmended = "faulty" if blocks else "noted"
    return tag(
        "div.pair",
        _figure(f"before.{unmended}", "Before", sketch.before, "The original has no such node."),
        _figure(f"after.{'mended' if mended else unmended}", "After", sketch.after, "Nothing needs it any more."),
    )


def _figure(classes: str, caption: str, drawing: Drawing | None, absent: str) -> Html:
    if drawing is None:
        return tag(f"figure.{classes}", tag("figcaption", caption), tag("p.muted", absent))
    operators = ", ".join(box.title for box in reversed(drawing.boxes))
    focus = next(box.title for box in drawing.boxes if box.state == "focus")
    attributes = [code(f"{name}={value}") for name, value in drawing.attributes.items()]
    return tag(
        f"figure.{classes}",
        tag("figcaption", caption),
        tag("div.scrolls", svg(drawing, f"{caption}: {operators}")),
        tag("p.attributes", code(f"{focus}:"), attributes) if attributes else None,
    )


def legend() -> Html:
    def entries() -> Iterator[Html]:
        for style, meaning in [
            ("at-fault", "at fault"),
            ("removed", "removed"),
            ("replacement", "takes its place"),
            ("added", "added"),
            ("unchanged", "unchanged"),
        ]:
            yield tag("span", tag(f"i.{style}"), meaning)

    return tag("p.legend", entries())
