"""Wording helpers, and the guard that keeps text from a model inert in a terminal."""

import difflib
from collections.abc import Iterable


def printable(text: str) -> str:
    """Spell out control and invisible characters, line breaks included."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def quoted(name: str | None, limit: int = 160) -> str:
    """A name from a model, fit to stand in a message."""
    name = name or ""
    if len(name) > limit:
        name = f"{name[: limit // 2]}...{name[-limit // 2 :]}"
    return f"'{printable(name)}'"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], limit: int = 5) -> str:
    """'a, b, c and 4 more'."""
    items = list(items)
    if len(items) > limit:
        return f"{', '.join(items[:limit])} and {len(items) - limit:,} more"
    return ", ".join(items)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to a mistyped one."""
    known = list(known)
    if nearest := difflib.get_close_matches(name, known, n=3, cutoff=0.5):
        return f"Did you mean {' or '.join(map(quoted, nearest))}?"
    return f"Choose from {listed(map(quoted, known), 12)}." if known else "There are none to choose from."
