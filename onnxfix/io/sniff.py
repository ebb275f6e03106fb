"""Say what a file is when it is not an ONNX model, and what to do about it."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

_CONVERT = "not an ONNX model. `onnxfix convert` turns it into a repaired one."
_PYTORCH = "not an ONNX model. Load it in PyTorch and export it with torch.onnx.export."
_UNPACK = "not an ONNX model. Unpack it, and give the .onnx file inside."
_SAVED_MODEL = "not an ONNX model. `onnxfix convert` turns its folder into a repaired one."

# Tried in order on the first bytes, and only once a file has failed to read as a model.
_SIGNATURES = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the model itself. Run `git lfs pull` to fetch it."),
    (rb"\x89HDF\r\n", f"a Keras HDF5 file, {_CONVERT}"),
    (rb"....TFL3", f"a TFLite model, {_CONVERT}"),
    (rb"....ORTM", "in ONNX Runtime's .ort format. Give the .onnx file that it was made from."),
    (rb"\x80[\x02-\x05]", f"a pickle, such as a PyTorch checkpoint, {_PYTORCH}"),
    (rb"....\0\0\0\0\{\s*\"", f"a safetensors file, which holds weights but no graph, {_PYTORCH}"),
    (
        rb"[fp]trt|.\0\0\0\{.{0,4000}\}[fp]trt",
        "a TensorRT engine, not an ONNX model. Give the .onnx file that it was built from.",
    ),
    (rb"TRT-\d+-", "a TensorRT calibration cache, not an ONNX model. `onnxfix calib show` reads it."),
    (rb"GGUF", "a GGUF file, not an ONNX model. Export the original model to ONNX."),
    (rb"\x93NUMPY", "a NumPy array, not an ONNX model. Give sample inputs with --sample."),
    (rb"\x89PNG|\xff\xd8\xff", "an image, not an ONNX model. Give sample inputs with --sample."),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar", f"an archive, {_UNPACK}"),
    (rb"PK\x03\x04", "a zip archive (as PyTorch and Keras files are) that is cut short. Copy or download it again."),
    (rb"\x08\x01\x12.{1,5}\x0a", f"a TensorFlow SavedModel's graph, {_SAVED_MODEL}"),
    (rb"\x0a.{1,5}\x0a.{2,300}\x12.(Placeholder|Const|NoOp|Var)", f"a TensorFlow frozen graph, {_CONVERT}"),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|meta|script|\?xml)",
        "a web page, not an ONNX model. Download the model again, from its raw or download link.",
    ),
    (
        rb"\s*(<\s*|\{\s*\")?ir_?[vV]ersion",
        "an ONNX model in text form. Load it with onnx.load and save it under a name that ends in .onnx.",
    ),
    (rb"\s*[{\[]\s*[\"{]", "a JSON file, not an ONNX model. If it was downloaded, it may hold the server's error."),
    (rb"\0+\Z", "filled with zeros, as a download that never finished is. Copy or download it again."),
    (rb"[^\0-\x08\x0e-\x1a\x1c-\x1f]+\Z", "a text file, not an ONNX model. Give the .onnx file."),
)
HEAD_BYTES = 4096


def describe_file(head: bytes) -> str | None:
    """What a file with these first bytes is, if it is of a known kind."""
    return next((f"is {what}" for pattern, what in _SIGNATURES if re.match(pattern, head, re.DOTALL)), None)


def starts_like_onnx(head: bytes) -> bool:
    """A model opens with its IR version, and goes on with one of its other fields."""
    return re.match(rb"\x08([\x01-\x20]([\x12\x1a\x22\x28\x32\x3a\x42]|\Z)|\Z)", head) is not None


def describe_zip(names: Collection[str]) -> str:
    files = {name.rpartition("/")[2] for name in names}
    if files & {"data.pkl", "constants.pkl", "archive_format"}:
        return f"is a PyTorch file, {_PYTORCH}"
    if "config.json" in files and files & {"model.weights.h5", "model.weights.npz"}:
        return f"is a Keras file, {_CONVERT}"
    if files and all(name.endswith(".npy") for name in files):
        return "is a NumPy .npz archive, not an ONNX model. Give sample inputs with --sample."
    return f"is a zip archive, {_UNPACK}"


def describe_folder(folder: Path) -> str:
    if (folder / "saved_model.pb").exists() or (folder / "saved_model.pbtxt").exists():
        return f"is a TensorFlow SavedModel directory, {_CONVERT}"
    return "is a directory, not an ONNX model. Give the .onnx file itself."
