"""Python child processes, for code that can crash, hang or need another environment. Each has a time limit."""

from __future__ import annotations

import contextlib
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, NoReturn

# Keeps both the script's folder and the working directory off sys.path, where their files would shadow modules.
_LAUNCHER = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "import runpy; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
)


class Exit(NamedTuple):
    """How a child ended. `log` is all that it printed, replies aside."""

    status: int
    timed_out: bool
    log: str

    @property
    def last_line(self) -> str:
        return self.log.rpartition("\n")[2]

    @property
    def cause(self) -> str:
        if self.status >= 0:
            return f"exit status {self.status}"
        return (signal.strsignal(-self.status) or f"signal {-self.status}").lower()


def _become(script: str | Path, variables: Mapping[str, str]) -> NoReturn:
    """In a fork whose standard streams are in place: run the script here, where Popen would start a new Python."""
    try:
        os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)  # Popen waits until one of these is closed.
        os.environ.update(variables)
        runpy.run_path(os.fspath(script), run_name="__main__")
    except Exception as error:
        os.write(2, repr(error).encode())
    finally:
        os._exit(1)


class ChildProcess:
    """A running script. Raises OSError if it cannot be started.

    It sees this process's packages, unless `python` names another interpreter. With `piped`, its standard input and
    output are `requests` and `replies`. Wait for it only inside `time_limit`. With `forked` it is a copy of this
    process, and so starts with its imports done. That is safe only on Linux, and while there is one thread.
    """

    def __init__(
        self,
        script: str | Path,
        *arguments: str | Path,
        python: str | None = None,
        cwd: str | Path | None = None,
        environment: Mapping[str, str] | None = None,
        piped: bool = False,
        forked: bool = False,
    ) -> None:
        variables = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1", **(environment or {})}
        variables["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)
        if python:
            variables = {name: text for name, text in variables.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
        self._timed_out = False
        with contextlib.ExitStack() as files:
            self._log = files.enter_context(tempfile.TemporaryFile())
            self._process = subprocess.Popen(
                [python or sys.executable, "-c", _LAUNCHER, script, *arguments],
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else self._log,
                stderr=self._log,
                cwd=cwd,
                env=variables,
                preexec_fn=(lambda: _become(script, variables)) if forked else None,
            )
            files.pop_all()
        self.requests = self._process.stdin or self._log
        self.replies = self._process.stdout or self._log

    @property
    def alive(self) -> bool:
        return not self._log.closed and self._process.poll() is None

    @contextlib.contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Kill the child if the block takes longer, which ends any read from it."""
        watchdog = threading.Timer(seconds, self._time_out)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        finally:
            watchdog.cancel()

    def finish(self, timeout: float) -> Exit:
        """Wait for the child to end by itself, or for the time to pass."""
        try:
            with self.time_limit(timeout):
                status = self._process.wait()
            self._log.seek(0)
            return Exit(status, self._timed_out, self._log.read().decode(errors="replace").strip())
        finally:
            self.stop()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self.requests, self.replies, self._log):
            with contextlib.suppress(OSError):
                stream.close()

    def _time_out(self) -> None:
        self._timed_out = True
        self._process.kill()
