"""The text of an RTF document, in one pass whatever the input."""

import codecs
import re

_TOKEN = re.compile(
    r"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?"
    r"|(?P<bytes>(?:\\'[0-9a-fA-F]{2}){1,4096})"
    r"|\\(?P<symbol>.)"
    r"|(?P<brace>[{}])"
    r"|(?P<text>[^\\{}\n]+)",
    re.DOTALL,
)
_HIDDEN_GROUPS = {"colortbl", "fldinst", "fonttbl", "footer", "header", "info", "listtext", "pict", "stylesheet"}
_WORDS = {
    **dict.fromkeys(["par", "line", "row", "page", "sect"], "\n"),
    **dict.fromkeys(["tab", "cell"], " "),
    **dict.fromkeys(["ldblquote", "rdblquote"], '"'),
    **dict.fromkeys(["lquote", "rquote"], "'"),
    "endash": "\N{EN DASH}",
    "emdash": "\N{EM DASH}",
}
_SYMBOLS = {"\n": "\n", "\\": "\\", "{": "{", "}": "}", "~": " ", "_": "-"}


def rtf_to_text(document: str) -> str:
    parts: list[str] = []
    encoding = _code_page(document)
    depth = 0
    hidden_at: int | None = None  # the depth of the group being skipped
    fallback_length, to_skip = 1, 0  # \uN is followed by a stand-in for readers without Unicode
    for token in _TOKEN.finditer(document):
        word, number = token["word"], int(token["number"] or 0)
        if token["brace"]:
            depth += 1 if token["brace"] == "{" else -1
            to_skip = 0
            if hidden_at is not None and depth < hidden_at:
                hidden_at = None
        elif hidden_at is not None:
            continue
        elif word in _HIDDEN_GROUPS or token["symbol"] == "*":
            hidden_at = depth
        elif word == "uc":
            fallback_length = max(number, 0)
        elif word == "u":
            parts.append(chr(number % 0x10000))
            to_skip = fallback_length
        elif word or token["symbol"]:
            parts.append(_WORDS.get(word, "") if word else _SYMBOLS.get(token["symbol"], ""))
        elif token["bytes"]:
            data = bytes.fromhex(token["bytes"].replace("\\'", ""))
            parts.append(data[to_skip:].decode(encoding, "replace"))
            to_skip = max(to_skip - len(data), 0)
        else:
            parts.append(token["text"][to_skip:])
            to_skip = max(to_skip - len(token["text"]), 0)
    # Characters beyond the basic plane were written as two surrogates.
    return "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _code_page(document: str) -> str:
    declared = re.search(r"\\ansicpg(\d{3,5})", document[:200])
    try:
        return codecs.lookup(f"cp{declared[1]}").name if declared else "cp1252"
    except LookupError:
        return "cp1252"
