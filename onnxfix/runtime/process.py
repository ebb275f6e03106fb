"""Start, talk to and reuse the child processes that host ONNX Runtime."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import pickle
import re
from pathlib import Path
from typing import Any, Literal

from onnxfix.errors import OnnxfixError
from onnxfix.runtime.children import ChildProcess, Exit
from onnxfix.text import printable

Kind = Literal["refused", "failed", "memory", "crash", "timeout", "unavailable"]

_MAX_IDLE = 2
_KILLED = -9
_OUT_OF_MEMORY = re.compile(r"bad.alloc|(Failed to|Unable to|Cannot) allocate|MemoryError|out of memory")
_FAILING_NODE = re.compile(r"while running (\w+) node\. Name:'(.*?)' Status Message")
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|\S+\.(?:cc|cpp|h):\d+ (?:[^()]*?onnxruntime::\S+?\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with .*?\])? )?"
)


class RuntimeFailure(OnnxfixError):
    """ONNX Runtime refused a model, failed on an input, ran out of memory, crashed or hung.

    `kind` says which; `detail` is ONNX Runtime's own text, unabridged.
    """

    def __init__(self, message: str, kind: Kind = "failed", detail: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.detail = detail

    @property
    def node(self) -> tuple[str, str] | None:
        """The operator and name of the innermost node that ONNX Runtime blames for a failed run."""
        blamed: list[tuple[str, str]] = _FAILING_NODE.findall(self.detail)
        return blamed[-1] if blamed else None

    def told_of(self, model: str) -> str:
        """The message, with this name for a model that was refused."""
        return _refusal(model, self.detail) if self.kind == "refused" and self.detail else str(self)


class Child(ChildProcess):
    """One process, which holds one model at a time."""

    def __init__(self, forked: bool = False) -> None:
        try:
            super().__init__(Path(__file__).with_name("child.py"), piped=True, forked=forked)
        except OSError as error:
            raise RuntimeFailure(f"ONNX Runtime could not be started: {error}", "unavailable") from error

    def call(self, method: str, *arguments: Any, timeout: float, memory: int | None = None) -> Any:
        try:
            with self.time_limit(timeout):
                pickle.dump((method, arguments, timeout, memory or default_memory()), self.requests, protocol=5)
                self.requests.flush()
                succeeded, result = pickle.load(self.replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise _crash(self.finish(5), timeout) from None
        except BaseException:  # Interrupted in mid-conversation: the next reply would answer the wrong question.
            self.stop()
            raise
        if not succeeded:
            raise _failure(method, result)
        return result


def _crash(ended: Exit, timeout: float) -> RuntimeFailure:
    if ended.timed_out:
        return RuntimeFailure(f"ONNX Runtime did not finish in {timeout:g} seconds", "timeout")
    if _OUT_OF_MEMORY.search(ended.log):
        return RuntimeFailure("ONNX Runtime ran out of memory", "memory", ended.log)
    if ended.status == _KILLED:
        return RuntimeFailure("ONNX Runtime was killed, most likely as the machine ran out of memory", "memory")
    if ended.status == 1 and ended.log:  # An uncaught Python error: the import failed.
        return RuntimeFailure(f"ONNX Runtime could not be started: {_tidy(ended.last_line)}", "unavailable")
    return RuntimeFailure(f"ONNX Runtime crashed ({ended.cause})", "crash", ended.log)


def _failure(method: str, detail: str) -> RuntimeFailure:
    if _OUT_OF_MEMORY.search(detail):
        return RuntimeFailure("ONNX Runtime ran out of memory", "memory", detail)
    if method == "load":
        return RuntimeFailure(_refusal("the model", detail), "refused", detail)
    return RuntimeFailure(f"ONNX Runtime failed: {_tidy(detail)}", "failed", detail)


def _refusal(model: str, detail: str) -> str:
    return f"ONNX Runtime refuses {model}: {_tidy(detail)}"


def _tidy(detail: str, limit: int = 400) -> str:
    """One line, without status codes and C++ signatures."""
    text = _NOISE.sub("", " ".join(detail[:4000].split())).rstrip(". ")
    return printable(text if len(text) <= limit else f"{text[:limit]}...")


@functools.cache
def default_memory() -> int:
    """Three quarters of what the machine or the container has."""
    sizes = [1 << 46]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with contextlib.suppress(ValueError, OSError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(min(sizes) * 3 // 4, 1 << 30)


_idle: list[Child] = []


def acquire() -> Child:
    """A warm child if there is one. Starting one costs more than running most models."""
    with contextlib.suppress(IndexError):
        while not (child := _idle.pop()).alive:
            child.stop()
        return child
    return Child()


def release(child: Child) -> None:
    if child.alive and len(_idle) < _MAX_IDLE:
        with contextlib.suppress(RuntimeFailure):
            child.call("unload", timeout=60)
            _idle.append(child)
            return
    child.stop()


def warm_up(forked: bool = False) -> None:
    """Start a child now, so that it loads ONNX Runtime while this process does other work."""
    if not _idle:
        with contextlib.suppress(RuntimeFailure):
            _idle.append(Child(forked))


@functools.cache
def version() -> str:
    """Asked of the module itself, which comes in distributions of many names."""
    child = acquire()
    try:
        return str(child.call("version", timeout=60))
    finally:
        release(child)


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # A fork must not share its parent's conversation.
