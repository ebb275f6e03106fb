"""Replace a file all at once or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import signal
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from onnxfix.errors import OutputError
from onnxfix.text import quoted

if sys.platform != "win32":
    import fcntl

_PREFIX, _SUFFIX = ".onnxfix-", ".tmp"
_ABANDONED_AFTER_SECONDS = 60

_FREE_SPACE = "Free some space, or write to another disk."
_ADVICE = {
    errno.ENOSPC: f"the disk is full. {_FREE_SPACE}",
    errno.EDQUOT: f"the disk quota is used up. {_FREE_SPACE}",
    errno.EFBIG: "the file would be larger than this disk, or `ulimit -f`, allows. Write to another disk.",
    errno.ENOENT: "its folder does not exist. Create the folder, or choose another path.",
    errno.ENOTDIR: "part of that path is a file, not a folder. Choose another path.",
    errno.EISDIR: "it is a folder. Give the name of a file.",
    errno.EACCES: "permission denied. Make it and its folder writable, or choose another path.",
    errno.EROFS: "the disk is read-only. Choose another path.",
}


def ensure_writable(path: str | os.PathLike[str]) -> None:
    """Raise now the OutputError that writing to `path` would raise after the work is done."""
    with writing(path), workspace(destination(path)):
        pass


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    with writing(path):
        target = destination(path)
        with workspace(target) as folder:
            (folder / target.name).write_bytes(data)
            publish(folder / target.name, target)


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the system's errors into an OutputError about `path`."""
    try:
        yield
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0, f"{error.strerror or error}. Choose another path.")
        raise OutputError(f"Cannot write {quoted(os.fspath(path))}: {advice} Nothing was changed.") from None


def destination(path: str | os.PathLike[str], *, follow_link: bool = True) -> Path:
    """The file that writing to `path` replaces."""
    spelled = os.fspath(path)
    if "\0" in spelled:
        raise OSError(errno.EINVAL, "a path cannot hold a NUL")
    target = Path(spelled).absolute()
    if target.is_dir() or spelled.endswith(("/", os.sep)):
        raise OSError(errno.EISDIR, spelled)
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, spelled)
    return Path(os.path.realpath(target)) if follow_link and not is_stream(target) else target


def is_stream(path: Path) -> bool:
    """A device, pipe or open descriptor, which must be written to and never replaced."""
    return str(path).startswith(("/dev/std", "/dev/fd/", "/proc/")) or (path.exists() and not path.is_file())


@contextlib.contextmanager
def workspace(target: Path) -> Iterator[Path]:
    """A hidden folder on the target's disk, removed afterwards with whatever is left in it."""
    parent = Path(tempfile.gettempdir()) if is_stream(target) else target.parent
    _remove_abandoned(parent)
    folder = parent / f"{_PREFIX}{os.urandom(6).hex()}{_SUFFIX}"
    with _unwinding_when_killed():
        try:
            folder.mkdir(0o700)
            with _claim(folder):
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _unwinding_when_killed() -> Iterator[None]:
    """Let `kill` or a closed terminal end the process through its `finally` blocks, unless it has its own handler."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.SIG_DFL)
                    signal.signal(number, lambda received, _: sys.exit(128 + received))
        yield


@contextlib.contextmanager
def _claim(folder: Path) -> Iterator[bool]:
    """Lock a workspace, if nobody has and the system can. A lock ends with its process, however that ends."""
    with contextlib.ExitStack() as stack:
        claimed = False
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                claimed = True
        yield claimed


def _remove_abandoned(parent: Path) -> None:
    """Clear away what a killed run left. The age covers the moment between making a workspace and locking it."""
    with contextlib.suppress(OSError):
        for folder in parent.glob(f"{_PREFIX}{'[0-9a-f]' * 12}{_SUFFIX}"):
            if time.time() - folder.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                with _claim(folder) as claimed:
                    if claimed:
                        shutil.rmtree(folder, ignore_errors=True)


def publish(finished: Path, target: Path, like: Path | None = None) -> None:
    """Move a finished file into place, with the mode and owner of the file that it replaces, or of `like`."""
    if is_stream(target):
        with open(finished, "rb") as source, open(target, "ab") as stream:
            shutil.copyfileobj(source, stream)
        return
    with open(finished, "rb+") as file:
        os.fsync(file.fileno())  # Some disks report being full only now, and a power cut must not leave a stub.
    with contextlib.suppress(OSError):
        replaced = (like or target).stat()
        finished.chmod(stat.S_IMODE(replaced.st_mode) & 0o777)
        if sys.platform != "win32":
            os.chown(finished, replaced.st_uid, replaced.st_gid)
    os.replace(finished, target)
