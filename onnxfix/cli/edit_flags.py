"""The flags of `repair` that edit a model's interface."""

from __future__ import annotations

import argparse
import re
from typing import Any

from onnxfix.errors import UsageError
from onnxfix.text import quoted

_SHAPE = re.compile(r"(?:(?P<name>.+?):)?(?P<dims>-?[0-9]{1,12}(?:x-?[0-9]{1,12})*)(?:,|\Z)", re.DOTALL)
_NMS_SETTINGS = ("iou_threshold", "score_threshold", "max_boxes", "center_boxes")


def add_edit_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("edits")

    def repeatable(flag: str, metavar: str, description: str) -> None:
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=description)

    repeatable("--shape", "NAME:1x3x416x416", "fix an input's dims, spelled as for trtexec; -1 keeps one dynamic")
    group.add_argument("--dynamic-batch", action="store_true", help="free a batch size that is baked into the model")
    group.add_argument("--nchw", action="store_true", help="make NHWC inputs and outputs channels-first")
    repeatable("--inputs", "NAME,...", "cut the graph so that it starts at these tensors")
    repeatable("--outputs", "NAME,...", "cut the graph so that it ends at these tensors")
    repeatable("--rename", "OLD=NEW", "rename an input, an output or another tensor")
    group.add_argument(
        "--normalize",
        metavar="MEAN,STD",
        help="compute (x - MEAN) / STD in the model; per channel: 123.7:116.3:103.5,58.4:57.1:57.4",
    )
    group.add_argument("--uint8-input", action="store_true", help="take images as uint8 (TensorRT 8.5 and later)")
    group.add_argument(
        "--nms",
        nargs="?",
        const="",
        metavar="BOXES,SCORES",
        help="end the model with the target's NMS plugin: in place of its NonMaxSuppression, or after these tensors",
    )
    group.add_argument("--nms-iou-threshold", type=float, metavar="T", help="default: the model's own, or 0.45")
    group.add_argument("--nms-score-threshold", type=float, metavar="T", help="default: the model's own, or 0.25")
    group.add_argument("--nms-max-boxes", type=int, metavar="K", help="per image; default: the model's own, or 100")
    group.add_argument("--nms-center-boxes", action="store_const", const=True, help="BOXES holds centres and sizes")


def edit_options(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "shape": _unique("--shape", [pair for text in args.shape for pair in _shapes(text)]),
        "dynamic_batch": args.dynamic_batch,
        "nchw": args.nchw,
        "inputs": args.inputs,
        "outputs": args.outputs,
        "rename": _unique("--rename", [pair for text in args.rename for pair in _renamings(text)]),
        "normalize": None if args.normalize is None else mean_and_std(args.normalize),
        "uint8_input": args.uint8_input,
        "nms": _nms(args),
    }


def _shapes(text: str) -> list[tuple[str, list[int]]]:
    """Names may hold colons, and stand in quotes. No name means the only input."""
    shapes: list[tuple[str, list[int]]] = []
    position = 0
    while position < len(text) or not shapes:
        if (match := _SHAPE.match(text, position)) is None or (shapes and not match["name"]):
            raise UsageError(f"--shape {quoted(text)} is not NAME:DIMS. Write it like input:1x3x416x416.")
        name = re.sub(r"""^(['"])(.*)\1$""", r"\2", match["name"] or "")
        shapes.append((name, [int(dim) for dim in match["dims"].split("x")]))
        position = match.end()
    return shapes


def _renamings(text: str) -> list[tuple[str, str]]:
    """Commas separate pairs, unless they can only be part of a name."""
    parts = text.split(",")
    pairs = [part.rpartition("=")[::2] for part in (parts if all("=" in part for part in parts) else [text])]
    if not all(old and new for old, new in pairs):
        raise UsageError(f"--rename {quoted(text)} is not OLD=NEW. Write it like input_1:0=images.")
    return pairs


def _unique(flag: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise UsageError(f"{flag} names {quoted(name)} twice. Keep one of them.")
    return found


def mean_and_std(text: str) -> tuple[list[float], list[float]]:
    """Two lists with a comma between them, or the means and as many deviations with commas throughout."""
    try:
        parts = [[float(number) for number in re.split(r"[:/;\s]+", part.strip())] for part in text.split(",")]
    except ValueError:
        parts = []
    if len(parts) == 2:
        return parts[0], parts[1]
    numbers = [number for part in parts for number in part]
    if not numbers or len(numbers) % 2:
        raise UsageError(
            f"--normalize {quoted(text)} is not MEAN,STD. "
            "Write it like 127.5,127.5 or 0.485:0.456:0.406,0.229:0.224:0.225."
        )
    return numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]


def _nms(args: argparse.Namespace) -> bool | dict[str, Any]:
    settings = {name: value for name in _NMS_SETTINGS if (value := getattr(args, f"nms_{name}")) is not None}
    if args.nms is None:
        if settings:
            raise UsageError(f"--nms-{next(iter(settings)).replace('_', '-')} has no effect without --nms. Add it.")
        return False
    if args.nms:
        if args.nms.count(",") != 1:
            raise UsageError(f"--nms {quoted(args.nms)} is not BOXES,SCORES. Name two tensors, or none.")
        settings["boxes"], settings["scores"] = args.nms.split(",")
    return settings or True
