"""Progress on standard error, once the work has lasted long enough to wonder about."""

from __future__ import annotations

import shutil
import sys
import time

from onnxfix.text import printable

_QUIET_SECONDS = 1.5
_SECONDS_BETWEEN_LINES = 5


class ProgressLine:
    """One line that rewrites itself on a terminal; elsewhere a plain line every few seconds."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._next = self._start + _QUIET_SECONDS
        self._shown = False

    def __call__(self, message: str) -> None:
        if (now := time.monotonic()) < self._next:
            return
        line = f"[{now - self._start:.0f} s] {printable(message)}"
        if sys.stderr.isatty():
            print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
            self._shown = True
        else:
            print(line, file=sys.stderr, flush=True)
            self._next = now + _SECONDS_BETWEEN_LINES

    def __enter__(self) -> ProgressLine:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
