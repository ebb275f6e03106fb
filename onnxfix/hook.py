"""Repair what tf2onnx returns and writes, with one more line in a conversion script.

    import onnxfix_hook, tf2onnx
    tf2onnx = onnxfix_hook.wrap(tf2onnx, target="7.0")

    model, _ = tf2onnx.convert.from_keras(keras_model, output_path="model.onnx")

Where onnxfix is installed, this module is `onnxfix.hook`. Where it cannot be, copy the file in with
`onnxfix convert --print-hook > onnxfix_hook.py`: it needs only Python 3.6 and its standard library, and runs
the `onnxfix` command of another environment. That is the one on PATH, or in the variable ONNXFIX_COMMAND.
"""

# Python 3.6 lacks the newer ways to write types.
# ruff: noqa: UP006, UP035, UP045

import functools
import importlib
import inspect
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from types import ModuleType
from typing import Any, Callable, Dict, List, Optional, Tuple

__all__ = ["RepairError", "RepairWarning", "repair", "wrap"]

_DONE, _ERRORS_REMAIN = 0, 1


class RepairError(RuntimeError):
    """The model could not be repaired, and nothing was written."""


class RepairWarning(UserWarning):
    """The model was improved and written, but the target still refuses it."""


def wrap(converter: Any, **options: Any) -> Any:
    """A stand-in for `tf2onnx`, `tf2onnx.convert` or one of its functions, whose conversions come out repaired.

    tf2onnx itself is not changed. The options are those of `repair`.
    """
    if isinstance(converter, _Wrapped):  # A notebook cell that is run again.
        converter = converter.__wrapped__
    if isinstance(converter, ModuleType):
        return _Wrapped(converter, options)
    if not callable(converter):
        raise TypeError("wrap() takes tf2onnx or one of its functions. For a finished model, call repair().")

    @functools.wraps(converter)
    def convert(*args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(converter).bind(*args, **kwargs)
        # tf2onnx gets no path, so that an unrepaired model never replaces a good one.
        output_path = call.arguments.get("output_path")
        if output_path:
            call.arguments["output_path"] = None
        return repair(converter(*call.args, **call.kwargs), output_path, **options)

    return convert


def repair(model: Any, output_path: Any = None, command: Any = None, quiet: bool = False, **flags: Any) -> Any:
    """Repair tf2onnx's (model, storage) pair, a ModelProto or a file, and return the same kind of thing.

    The result is also written to `output_path`. A file is replaced if that is not given.
    `command` is the onnxfix to run, as a path or a list of words. The summary goes to standard error unless `quiet`.
    Other keywords are flags of `onnxfix repair`: target="8.2", target=["7.0", "8.2"], nchw=True, verify=False.
    """
    with tempfile.TemporaryDirectory(prefix="onnxfix-") as folder:
        if isinstance(model, (str, os.PathLike)):
            _run(os.fspath(model), os.fspath(output_path or model), command, quiet, flags)
            return output_path or model
        proto, storage = model if isinstance(model, tuple) else (model, None)
        exported = _save(proto, storage, os.path.join(folder, "exported.onnx"))
        result = os.fspath(output_path or os.path.join(folder, "repaired.onnx"))
        _run(exported, result, command, quiet, flags)
        repaired = _load(type(proto), result)
    if isinstance(model, tuple):
        return repaired, None if storage is None else type(storage)()  # The model now holds its own weights.
    return repaired


class _Wrapped:
    """A tf2onnx module, as `wrap` gives it."""

    def __init__(self, module: ModuleType, options: Dict[str, Any]) -> None:
        self.__wrapped__ = module
        self._options = options

    def __getattr__(self, name: str) -> Any:
        module = self.__wrapped__
        if module.__name__ == "tf2onnx" and name == "convert":
            return _Wrapped(importlib.import_module("tf2onnx.convert"), self._options)
        if name.startswith("from_"):
            return wrap(getattr(module, name), **self._options)
        if name == "main":
            return functools.partial(_run_main, module.main, self._options)
        return getattr(module, name)


def _run_main(main: Callable[[], None], options: Dict[str, Any]) -> None:
    """Run tf2onnx's command line, which reads sys.argv, into a temporary file, and repair that into its --output."""
    argv = sys.argv
    outputs = [word[len("--output=") :] for word in argv if word.startswith("--output=")]
    outputs += [argv[index + 1] for index, word in enumerate(argv[:-1]) if word == "--output"]
    if not outputs:
        main()
        return
    with tempfile.TemporaryDirectory(prefix="onnxfix-") as folder:
        exported = os.path.join(folder, "exported.onnx")
        sys.argv = [*argv, "--output", exported]  # The last one counts.
        try:
            main()
        finally:
            sys.argv = argv
        repair(exported, outputs[-1], **options)


def _save(proto: Any, storage: Any, path: str) -> str:
    if not hasattr(proto, "SerializeToString"):
        raise TypeError(f"repair() takes what tf2onnx returns, a ModelProto or a path, not {type(proto).__name__}.")
    if storage is None:
        with open(path, "wb") as file:
            file.write(proto.SerializeToString())
        return path
    with zipfile.ZipFile(path, "w") as archive:  # The form that large_model=True writes.
        archive.writestr("__MODEL_PROTO.onnx", proto.SerializeToString())
        for name, data in storage.name_to_tensor_data.items():
            archive.writestr(name, data)
    return path


def _load(proto_class: Any, path: str) -> Any:
    with open(path, "rb") as file:
        proto = proto_class.FromString(file.read())
    if any(tensor.external_data for tensor in proto.graph.initializer):
        sys.modules["onnx"].load_external_data_for_model(proto, os.path.dirname(os.path.abspath(path)))
    return proto


def _run(source: str, result: str, command: Any, quiet: bool, flags: Dict[str, Any]) -> None:
    words, environment = _command(command)
    source, result = os.path.abspath(source), os.path.abspath(result)
    os.makedirs(os.path.dirname(result), exist_ok=True)  # As tf2onnx does.
    before = _stamp(result)
    try:
        done = subprocess.run(
            [*words, "repair", source, "-o", result, *_flags(flags)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise RepairError(f"Cannot run {words[0]!r}: {error.strerror}. Give the path of an onnxfix command.") from None
    said = done.stdout.decode("utf-8", "replace").strip()
    # A Python that fails to start onnxfix exits with 1 too.
    if done.returncode not in (_DONE, _ERRORS_REMAIN) or _stamp(result) in (None, before):
        raise RepairError(f"onnxfix wrote nothing (exit {done.returncode}):\n{said}")
    if not quiet:
        print(said, file=sys.stderr)
    if done.returncode == _ERRORS_REMAIN:
        detail = f":\n{said}" if quiet else "; see its summary."
        warnings.warn(f"onnxfix could not repair everything for the target{detail}", RepairWarning, stacklevel=3)


def _stamp(path: str) -> Optional[Tuple[int, int]]:
    return (os.stat(path).st_ino, os.stat(path).st_mtime_ns) if os.path.exists(path) else None


def _command(command: Any) -> Tuple[List[str], Dict[str, str]]:
    """How to start onnxfix, and the environment to start it in."""
    environment = dict(os.environ, PYTHONIOENCODING="utf-8")
    command = command or os.environ.get("ONNXFIX_COMMAND")
    if not command and __package__ == "onnxfix":
        return [sys.executable, "-m", "onnxfix"], environment
    command = command or shutil.which("onnxfix")
    if not command:
        raise RepairError(
            "Cannot find the onnxfix command. Install onnxfix under Python 3.10 or later, in an environment of its "
            "own, and put its `onnxfix` on PATH or set ONNXFIX_COMMAND to that file."
        )
    for name in ("PYTHONPATH", "PYTHONHOME"):  # They would hand this environment's packages to that one.
        environment.pop(name, None)
    return [os.fspath(word) for word in (command if isinstance(command, (list, tuple)) else [command])], environment


def _flags(flags: Dict[str, Any]) -> List[str]:
    words = []
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if name == "verify":
            words += [] if value else ["--no-verify"]
        elif value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [f"{flag}={each}" for each in (value if isinstance(value, (list, tuple)) else [value])]
    return words
