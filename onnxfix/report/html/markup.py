"""Build HTML so that a string is always text: only what `tag` made passes through unescaped."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from onnxfix.text import printable

_LONGEST_TEXT = 2000


@dataclass(frozen=True)
class Html:
    source: str


Content = Html | str | None | Iterable["Content"]
Rows = Iterable[Sequence[Content]]


def _escaped(text: str) -> str:
    return html.escape(printable(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."))


def _source(content: Content) -> str:
    if isinstance(content, Html):
        return content.source
    return _escaped(content) if isinstance(content, str) else "".join(map(_source, content or ()))


def tag(element: str, *content: Content, **attributes: object) -> Html:
    """`tag("p.note.wide", "text", aria_label="x")`: classes follow the name, and `_` stands for `-`."""
    name, *classes = element.split(".")
    settings = ({"class": " ".join(classes)} if classes else {}) | attributes
    written = "".join(f' {key.replace("_", "-")}="{html.escape(printable(str(v)))}"' for key, v in settings.items())
    return Html(f"<{name}{written}>{_source(content)}</{name}>")


def code(text: str) -> Html:
    return tag("code", text)


def command(text: str) -> Html:
    """Never shortened, since it is there to be copied; lines break between words rather than after a dash."""
    words = (tag("span", Html(html.escape(printable(word)))).source for word in text.split(" "))
    return tag("pre", Html(" ".join(words)))


def bullets(items: Iterable[Content]) -> Html | None:
    rows = [tag("li", item) for item in items]
    return tag("ul", rows) if rows else None


def table(headings: Sequence[str], rows: Rows, numeric: Sequence[int] = ()) -> Html | None:
    """`numeric` lists the columns to align on the right. None if there are no rows."""

    def row(cell: str, cells: Sequence[Content]) -> Html:
        return tag("tr", (tag(f"{cell}.number" if at in numeric else cell, item) for at, item in enumerate(cells)))

    body = [row("td", cells) for cells in rows]
    return tag("div.scrolls", tag("table", tag("thead", row("th", headings)), tag("tbody", body))) if body else None
