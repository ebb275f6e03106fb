"""The program that hosts ONNX Runtime. It is run as a script and imports nothing from onnxfix or onnx.

It reads pickled `(method, arguments, seconds, memory)` requests from standard input, and answers each with
`(True, result)` or `(False, message)`. Tensors of types that NumPy lacks travel as tuples.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import pickle
import queue
import signal
import sys
import threading
from typing import Any, BinaryIO

_TYPES_NUMPY_LACKS = ("bfloat16", "float8", "float4", "int4", "int2")


class _Host:
    """Holds one inference session at a time."""

    def __init__(self) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(4)
        self.ort = onnxruntime
        self.session: Any = None

    def version(self) -> str:
        return str(self.ort.__version__)

    def load(self, model: bytes, folder: str | None, threads: int) -> list[str]:
        self.unload()
        options = self.ort.SessionOptions()
        options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.intra_op_num_threads = threads
        options.enable_cpu_mem_arena = False
        options.enable_mem_pattern = False
        options.enable_mem_reuse = False  # Reuse trusts the dim names in value_info, which are often stale.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.disable_prepacking", "1")  # Prepacking copies the weights.
        if folder is not None:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        self.session = self.ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
        return [output.name for output in self.session.get_outputs()]

    def unload(self) -> None:
        self.session = None

    def run(self, feed: dict[str, Any], names: list[str], most_bytes: float) -> list[Any]:
        results = self._run(feed, names)
        if sum(getattr(result, "nbytes", 0) for result in results) > most_bytes:
            raise MemoryError
        return results

    def _run(self, feed: dict[str, Any], names: list[str]) -> list[Any]:
        for name, value in feed.items():
            if isinstance(value, tuple):
                feed[name] = self.ort.OrtValue.ortvalue_from_numpy_with_onnx_type(*value)
        wanted = set(names)
        types = [output.type for output in self.session.get_outputs() if output.name in wanted]
        if not any(lacking in name for name in set(types) for lacking in _TYPES_NUMPY_LACKS):
            return list(self.session.run(names, feed))
        wrap = self.ort.OrtValue.ortvalue_from_numpy
        values = {name: value if isinstance(value, self.ort.OrtValue) else wrap(value) for name, value in feed.items()}
        return [_export(value) for value in self.session.run_with_ort_values(names, values)]


def _export(value: Any) -> Any:
    if not any(lacking in value.data_type() for lacking in _TYPES_NUMPY_LACKS):
        return value.numpy().copy()
    return value.element_type(), value.shape(), ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())


def _limit(seconds: float, memory: int) -> None:
    """The parent enforces the time limit. The alarm is for an orphan stuck in code that holds the interpreter."""
    if sys.platform == "win32":
        return
    import resource

    signal.alarm(min(math.ceil(seconds) + 5, 10**8))
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        allowed = memory if ceiling == resource.RLIM_INFINITY else min(memory, ceiling)
        resource.setrlimit(resource.RLIMIT_DATA, (allowed, ceiling))


def _listen(source: BinaryIO, requests: queue.SimpleQueue[Any]) -> None:
    """Pass requests on. The pipe closes when the parent ends, however it ends, and that ends this process."""
    try:
        while True:
            requests.put(pickle.load(source))
    finally:
        os._exit(0)


def _answer(host: _Host, method: str, arguments: tuple[Any, ...], seconds: float, memory: int) -> tuple[bool, Any]:
    _limit(seconds, memory)
    try:
        return True, getattr(host, method)(*arguments)
    except Exception as error:
        return False, str(error) or type(error).__name__
    finally:
        if sys.platform != "win32":
            signal.alarm(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    host = _Host()
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(0, "rb"), requests), daemon=True).start()
    while True:
        # The request outlives its reply: older releases return an input that is also an output as a bare view of it.
        request = requests.get()
        pickle.dump(_answer(host, *request), replies, protocol=5)
        replies.flush()
        del request


if __name__ == "__main__":
    main()
