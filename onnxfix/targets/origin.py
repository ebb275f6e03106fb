"""Where a node came from in the user's code, as far as the exporter recorded it."""

from __future__ import annotations

import re

from onnx_ir import Node

from onnxfix.text import printable

_FRAMES = (
    (re.compile(r'^\s*File "([^"\n]+)", line (\d+)', re.MULTILINE), -1),  # a Python traceback, innermost last
    (re.compile(r"^([^\n(]+\.py)\((\d+)\)", re.MULTILINE), 0),  # TorchScript, innermost first
)
_LIBRARY = re.compile(r"[/\\]torch[/\\]|^<")
_LONGEST_TRACE = 20_000


def origin_of(node: Node) -> str | None:
    """`model.py:12, in module backbone.layer1`, or whichever part is known."""
    module = _module(node)
    parts = [_line(node.metadata_props.get("pkg.torch.onnx.stack_trace") or node.doc_string or "")]
    parts.append(module and f"module {module}")
    return printable(", ".join(filter(None, parts))[:300]) or None


def _line(trace: str) -> str | None:
    for pattern, innermost in _FRAMES:
        frames = [frame for frame in pattern.findall(trace[:_LONGEST_TRACE]) if not _LIBRARY.search(frame[0])]
        if frames:
            return ":".join(frames[innermost])
    return None


def _module(node: Node) -> str | None:
    scopes = re.findall(r"'([^']*)'", node.metadata_props.get("pkg.torch.onnx.name_scopes", ""))
    if len(scopes) > 1:  # The last entry names the operation itself.
        return str(scopes[-2]) or None
    name = node.name or ""
    return ".".join(name.split("/")[1:-1]) or None if name.startswith("/") else None
