"""Get a log out of the document or string that holds it. Each form is one call to its parser."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from typing import Any

from striprtf.striprtf import rtf_to_text

_HTML_PAGE = re.compile(r"<(?:!doctype html|html|pre\b|div\b|\?xml)", re.IGNORECASE)
# A written-out line break, told from a Windows path such as C:\new by the start of a log line after it.
_ESCAPED_BREAK = re.compile(r"\\n(?:\[|ERROR|While |In node |&&&&|--- |terminate | {1,2}what\(\))")


def text_in(passage: str, opening: str) -> str:
    """`opening` is how the whole file starts. Raises ValueError, and its like, for damaged rich text."""
    if opening.startswith("{\\rtf"):
        text: str = rtf_to_text(passage, errors="replace")
    elif _HTML_PAGE.match(opening):
        text = "".join(_Page(passage).parts)
    elif (strings := _from_json(passage, _outputs)) is not None:
        text = strings
    else:
        text = "\n".join(map(_from_line, passage.split("\n")))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # RTF and JSON hold half characters.


class _Page(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.feed(page.replace("<![", "&lt;!["))  # The parser asserts on a marked section that it does not know.
        self.close()

    def handle_data(self, data: str) -> None:
        self.parts.append(data)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("br", "p", "div", "tr", "li", "pre"):
            self.parts.append("\n")


def _from_line(line: str) -> str:
    """Open a record of a JSON-lines log, or a string literal cut from a notebook or a Python repr."""
    if line.lstrip().startswith(("{", '"')) and (text := _from_json(line.rstrip(", "), _message)) is not None:
        return text
    if not _ESCAPED_BREAK.search(line):
        return line
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about a backslash that starts no escape, which is kept
        return line.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")


def _from_json(text: str, pick: Callable[[dict[str, Any]], Any]) -> str | None:
    try:
        return "\n".join(_strings(json.loads(text, object_hook=pick)))
    except (ValueError, RecursionError):
        return None


def _outputs(record: dict[str, Any]) -> Any:
    """A notebook's code may quote any error message, so only what its cells printed counts."""
    is_cell = "cell_type" in record or {"source", "outputs"} <= record.keys()
    return record.get("outputs", "") if is_cell else [value for key, value in record.items() if "image/" not in key]


def _message(record: dict[str, Any]) -> Any:
    return next((record[key] for key in ("log", "message", "msg", "MESSAGE") if key in record), [*record.values()])


def _strings(item: Any) -> Iterator[str]:
    if isinstance(item, str):
        yield item.removesuffix("\n")
    elif isinstance(item, list):
        for part in item:
            yield from _strings(part)
