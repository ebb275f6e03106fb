"""`onnxfix convert`: run tf2onnx in a child process, repair what it wrote, and compare that with TensorFlow."""

from __future__ import annotations

import contextlib
import shlex
import sys
import zipfile
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer

from onnxfix.cli.repair import repair_file
from onnxfix.cli.repair_flags import with_repair_flags
from onnxfix.errors import InputError, UsageError
from onnxfix.text import listed, printable, quoted

_EXPORT = "The export"


def _print_hook(asked: bool) -> None:
    if asked:
        sys.stdout.write(resources.files("onnxfix").joinpath("hook.py").read_text(encoding="utf-8"))
        raise typer.Exit


def _export_flag(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, show_default=False, rich_help_panel=_EXPORT)


@with_repair_flags
def run(
    model: Annotated[
        str, typer.Argument(metavar="TF_MODEL", help="A SavedModel folder, or a .keras, .h5, .pb or .tflite file.")
    ],
    python: Annotated[str, _export_flag("PATH", "The Python that has TensorFlow and tf2onnx (default: this).")] = "",
    signature: Annotated[str, _export_flag("NAME", "The SavedModel's signature (default: its first).")] = "",
    tf_inputs: Annotated[str, _export_flag("A:0,B:0", "TensorFlow's input tensors (default: the model's own).")] = "",
    tf_outputs: Annotated[str, _export_flag("Y:0", "TensorFlow's output tensors (default: the model's own).")] = "",
    tf2onnx_args: Annotated[str, _export_flag("'FLAGS'", "More flags: --tf2onnx-args='--tag gpu'.")] = "",
    print_hook: Annotated[
        bool,
        typer.Option(
            "--print-hook",
            callback=_print_hook,
            is_eager=True,
            help="Print the hook for conversion scripts, to copy, and exit.",
            rich_help_panel=_EXPORT,
        ),
    ] = False,
    from_hook: Annotated[bool, typer.Option("--from-hook", hidden=True)] = False,
    **flags: Any,
) -> int:
    """Turn a TensorFlow, Keras or TFLite model into a repaired ONNX model."""
    from onnxfix.cli.convert_parent import TensorFlow, ask_hook
    from onnxfix.io import atomic
    from onnxfix.targets import resolve_targets

    if from_hook:  # It has made the export, and answers for TensorFlow on standard input.
        _mention_unconverted(Path(model))
        return repair_file(model, model, tensorflow=ask_hook, **flags)
    kind, path = _identify(Path(model))
    if signature and kind != "SavedModel":
        raise UsageError(f"--signature is for a SavedModel, and {quoted(model)} is a {kind} file. Leave it out.")
    named = {"--signature_def": signature, "--inputs": tf_inputs, "--outputs": tf_outputs}
    arguments = [word for flag, value in named.items() if value for word in (flag, value)] + _words(tf2onnx_args)
    resolve_targets(flags["target"] or ())  # Refuse a wrong one before the long export.
    atomic.ensure_writable(flags["output"])
    target = atomic.destination(flags["output"])
    own_files = [path, path / "saved_model.pb", *path.glob("variables/*")] if path.is_dir() else [path]
    if target in (file.resolve() for file in own_files):
        raise UsageError(f"-o names {quoted(model)} itself, which would be lost. Choose another name.")
    with atomic.workspace(target) as folder, contextlib.closing(TensorFlow(python)) as tensorflow:
        print(f"Exporting {quoted(model)} ({kind}) with tf2onnx...", file=sys.stderr, flush=True)
        exported = folder / "exported.onnx"
        tensorflow.export(kind, path, arguments, exported)
        _mention_unconverted(exported)
        return repair_file(exported, model, tensorflow=tensorflow.ask, **flags)


def _identify(path: Path) -> tuple[str, Path]:
    """The kind of a model, by its content, and the path that tf2onnx takes for it."""
    from onnxfix.io import sniff

    name = quoted(str(path))
    wanted = "Give a SavedModel folder, a .keras or .h5 file, a frozen graph or a TFLite file."
    try:
        if path.name in ("saved_model.pb", "saved_model.pbtxt") and path.is_file():
            path = path.parent
        if path.is_dir():
            if not sniff.is_saved_model(path):
                raise InputError(f"{name} is a folder without a saved_model.pb. {wanted}")
            return "SavedModel", path
        if not path.is_file():
            raise InputError(f"{name} {'is not a file' if path.exists() else 'does not exist'}. {wanted}")
        with open(path, "rb") as file:
            head = file.read(sniff.HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    if kind := sniff.tensorflow_kind(head):
        return kind, path
    if head.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sniff.is_keras_zip(archive.namelist()):
                return "Keras", path
        raise InputError(f"{name} is a zip archive that holds no Keras model. {wanted}")
    what = sniff.name_file(head)
    if not head:
        raise InputError(f"{name} is empty (0 bytes). Copy, download or save it again.")
    if what is None and sniff.starts_like_onnx(head):
        raise InputError(f"{name} is an ONNX model already. Give it to `onnxfix repair`.")
    if what is None and head.startswith(b"\x0a"):  # A graph may open with any operator.
        return "frozen graph", path
    raise InputError(f"{name} is {what or 'not a TensorFlow model'}. {wanted}")


def _words(tf2onnx_args: str) -> list[str]:
    try:
        return shlex.split(tf2onnx_args)
    except ValueError as error:
        raise UsageError(f"--tf2onnx-args cannot be split into words: {str(error).lower()}.") from None


def _mention_unconverted(exported: Path) -> None:
    """tf2onnx only logs an operator that it cannot convert, and leaves it in the model under TensorFlow's name."""
    import onnx.defs

    from onnxfix.io import read_model
    from onnxfix.ir.traversal import walk
    from onnxfix.passes.lower.lowerings import LOWERINGS

    standard = {node.op_type for node in walk(read_model(exported).graph) if not node.domain}
    standard -= {op_type for rule in LOWERINGS for op_type in rule.on}
    if left := sorted(printable(op_type) for op_type in standard if not onnx.defs.has(op_type)):
        print(
            f"tf2onnx could not convert TensorFlow's {listed(left)}, and left that in the model. "
            "Replace it in TensorFlow, try a newer tf2onnx, or supply a TensorRT plugin.",
            file=sys.stderr,
        )
