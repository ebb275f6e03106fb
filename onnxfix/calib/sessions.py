"""Run as much of a model as ONNX Runtime can: all that does not depend on a plugin."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx_ir as ir

from onnxfix import io
from onnxfix.analysis import Facts
from onnxfix.analysis.parts import part_before, past_plugins
from onnxfix.runtime.session import Session


@contextlib.contextmanager
def session_before_plugins(model: ir.Model, tensors: Iterable[str], path: Path | None = None) -> Iterator[Session]:
    """It also gives these inner tensors. `path` is the model as a file, if it is one."""
    with tempfile.TemporaryDirectory(prefix="onnxfix-") as folder:
        if (later := past_plugins(model)) or path is None:
            path = Path(folder, "part.onnx")
            io.write_model(part_before(Facts(model), later) if later else model, path)
        with Session(path, tensors) as session:
            yield session
