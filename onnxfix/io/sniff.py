"""Say what a file is when it is not an ONNX model, and what to do about it."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

HEAD_BYTES = 4096

_CONVERT = "`onnxfix convert` turns it into a repaired one."
_EXPORT = "Load it in PyTorch and export it with torch.onnx.export."
_UNPACK = "Unpack it, and give the .onnx file inside."
_SAMPLE = "Give sample inputs with --sample."
_SOURCE = "Give the .onnx file that it was made from."

_TENSORFLOW = {
    "Keras": rb"\x89HDF\r\n",
    "TFLite": rb"....TFL3",
    "frozen graph": rb"\x0a.{1,5}\x0a.{2,300}\x12.(Placeholder|Const|NoOp|Var)",
}

# How a file starts, what it then is, and what to do. Tried in order, and only once it has failed to read as a model.
_KINDS = (
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to fetch the file that it stands for."),
    (_TENSORFLOW["Keras"], "a Keras HDF5 file", _CONVERT),
    (_TENSORFLOW["TFLite"], "a TFLite model", _CONVERT),
    (_TENSORFLOW["frozen graph"], "a TensorFlow frozen graph", _CONVERT),
    (rb"\x08\x01\x12.{1,5}\x0a", "the graph of a TensorFlow SavedModel", "Give its folder to `onnxfix convert`."),
    (rb"....ORTM", "in ONNX Runtime's .ort format", _SOURCE),
    (rb"\x80[\x02-\x05]", "a pickle, such as a PyTorch checkpoint", _EXPORT),
    (rb"....\0\0\0\0\{\s*\"", "a safetensors file (weights without a graph)", _EXPORT),
    (rb"[fp]trt|..\0\0\{.*\}[fp]trt", "a TensorRT engine", _SOURCE),
    (rb"TRT-\d+-", "a TensorRT calibration cache", "`onnxfix calib show` reads it."),
    (rb"GGUF", "a GGUF file", "Export the original model to ONNX."),
    (rb"\x93NUMPY", "a NumPy array", _SAMPLE),
    (rb"\x89PNG|\xff\xd8\xff", "an image", _SAMPLE),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar", "an archive", _UNPACK),
    (rb"PK\x03\x04", "a zip archive (as PyTorch and Keras files are) that is cut short", "Download it again."),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|meta|script|\?xml)",
        "a web page (HTML)",
        "Download the model again, from its raw or download link.",
    ),
    (
        rb"\s*(<\s*|\{\s*\")?ir_?[vV]ersion",
        "a model's text form",
        "Load it with onnx.load, and save it under a name that ends in .onnx.",
    ),
    (rb"\s*[{\[]\s*[\"{]", "a JSON file", "If it was downloaded, it may hold the server's error."),
    (rb"\0+\Z", "filled with zeros, like a download that never finished", "Copy or download it again."),
    (rb"[^\0-\x08\x0e-\x1a\x1c-\x1f]+\Z", "a text file", "Give the .onnx file."),
)


def _match(head: bytes) -> tuple[str, str] | None:
    return next(((what, advice) for pattern, what, advice in _KINDS if re.match(pattern, head, re.DOTALL)), None)


def _sentence(what: str, advice: str) -> str:
    return f"is {what}, not an ONNX model. {advice}"


def name_file(head: bytes) -> str | None:
    """What a file with these first bytes is, if it is of a known kind: "a Git LFS pointer"."""
    return found[0] if (found := _match(head)) else None


def describe_file(head: bytes) -> str | None:
    return _sentence(*found) if (found := _match(head)) else None


def describe_zip(names: Collection[str]) -> str:
    files = {name.rpartition("/")[2] for name in names}
    if files & {"data.pkl", "constants.pkl", "archive_format"}:
        return _sentence("a PyTorch file", _EXPORT)
    if is_keras_zip(names):
        return _sentence("a Keras file", _CONVERT)
    if files and all(name.endswith(".npy") for name in files):
        return _sentence("a NumPy .npz archive", _SAMPLE)
    return _sentence("a zip archive", _UNPACK)


def describe_folder(folder: Path) -> str:
    if is_saved_model(folder):
        return _sentence("a TensorFlow SavedModel directory", _CONVERT)
    return _sentence("a directory", "Give the .onnx file itself.")


def starts_like_onnx(head: bytes) -> bool:
    """A model opens with its IR version, and goes on with one of its other fields."""
    return re.match(rb"\x08([\x01-\x20]([\x12\x1a\x22\x28\x32\x3a\x42]|\Z)|\Z)", head) is not None


def tensorflow_kind(head: bytes) -> str | None:
    return next((kind for kind, pattern in _TENSORFLOW.items() if re.match(pattern, head, re.DOTALL)), None)


def is_keras_zip(names: Collection[str]) -> bool:
    return "config.json" in names and any(name.startswith("model.weights") for name in names)


def is_saved_model(folder: Path) -> bool:
    return (folder / "saved_model.pb").exists() or (folder / "saved_model.pbtxt").exists()
