"""The flags that `repair` and `convert` share. A flag is the option of the same name, unless it gives another."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from onnxfix.cli.flags import Many, option, switch, target_names
from onnxfix.errors import UsageError

Command = Callable[..., int]


class Flag(NamedTuple):
    usage: str  # "--opset N", with any other names after a `|`; a switch has no value
    description: str
    kind: Any = str  # the value's type; `Many` may be repeated
    option: str = ""

    def parameter(self, section: str, taken: set[str]) -> inspect.Parameter:
        names, _, metavar = self.usage.partition(" ")
        flag = " ".join(name for name in names.split("|") if name not in taken)
        name = self.option or flag.split()[0].removeprefix("--").replace("-", "_")
        if metavar:
            offer = target_names if name == "target" else None
            info = option(flag, metavar, self.description, rich_help_panel=section, autocompletion=offer)
            annotation, default = Annotated[self.kind | None, info], None
        else:
            annotation, default = Annotated[bool, switch(flag, self.description, rich_help_panel=section)], False
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


SIZE_FLAGS = [
    Flag("--min-shapes|--minShapes NAME:DIMS", "The smallest input shapes, spelled as for trtexec.", Many),
    Flag("--opt-shapes|--optShapes NAME:DIMS", "The usual ones.", Many),
    Flag("--max-shapes|--maxShapes NAME:DIMS", "The largest; some repairs need a bound.", Many),
]
FLAGS = {
    "Options": [
        Flag("--target V", "A TensorRT version or platform, such as 8.2 (default: every one from 7.0 on).", Many),
        Flag("--report FILE", "Also write the report, as FILE.json or FILE.html.", Many),
    ],
    "Rewriting": [
        Flag("--opset N", "The result's opset (default: the best for the target).", int),
        Flag("--only P", "Run only these passes (see `onnxfix passes`).", Many),
        Flag("--skip P", "Leave these passes out.", Many),
        Flag("--allow RULE", "Allow a repair that changes the results; its error is measured and shown.", Many),
        Flag("--ignore RULE", "Treat a target rule as not applying.", Many),
        Flag("--plugin OP", "An operator that you have a TensorRT plugin for.", Many, option="plugins"),
        Flag("--lower OP-OR-NODE", "Write this operator or node in other operators, though the target takes it.", Many),
        Flag("--simplify", "Also run onnxsim, verified like any other step."),
        Flag("--int32-io", "Make int64 inputs and outputs int32."),
    ],
    "Sizes": SIZE_FLAGS,
    "Verification": [
        Flag("--sample PATH", "Real inputs: a .npy, .npz or image file, or a folder of them.", Many),
        Flag("--tolerance T", "The error allowed, as a share of an output's largest value.", float),
        Flag("--no-verify", "Do not compare in ONNX Runtime."),
        Flag("--require-verified", "Exit 1 if the result could not be compared."),
        Flag("--test-data DIR", "Write inputs and expected outputs here, to check the real engine with."),
    ],
    "The real builder": [
        Flag("--with-tensorrt", "Build the result with the installed TensorRT, and repair what it refuses."),
        Flag("--tensorrt-python|--python PATH", "The Python that has TensorRT (default: this)."),
        Flag("--minimal-model FILE", "If it still fails, write the smallest model that fails, for a bug report."),
    ],
    "Edits": [
        Flag("--shape NAME:DIMS", "Fix an input's dims, such as images:1x3x416x416; -1 keeps one dynamic.", Many),
        Flag("--dynamic-batch", "Free a batch size that is baked into the model."),
        Flag("--freeze NAME=VALUES", "Turn an input into a constant, such as size=480,640.", Many),
        Flag("--nchw", "Make NHWC inputs and outputs channels-first."),
        Flag("--nhwc", "Take images channels-last."),
        Flag("--bgr", "Take images with blue first, as OpenCV gives them."),
        Flag("--inputs NAME,...", "Cut the graph so that it starts at these tensors.", Many),
        Flag("--outputs NAME,...", "Cut the graph so that it ends at these tensors.", Many),
        Flag("--rename OLD=NEW", "Rename an input, an output or another tensor.", Many),
        Flag("--normalize MEAN,STD", "Compute (x - MEAN) / STD in the model; per channel: 124:116:104,58:57:57."),
        Flag("--uint8-input", "Take images as uint8, where the target can."),
    ],
    "Detection": [
        Flag("--detections", "End in the model's own detections, of fixed size: a count, boxes, scores and classes."),
        Flag("--nms [BOXES,SCORES]", "End in the target's NMS plugin: for NonMaxSuppression, or after these tensors."),
        Flag("--nms-iou-threshold T", "Default: the model's own, or 0.45.", float),
        Flag("--nms-score-threshold T", "Default: the model's own, or 0.25.", float),
        Flag("--nms-max-boxes K", "Per image; default: the model's own, or 100.", int),
        Flag("--nms-center-boxes", "The boxes are centres and sizes."),
        Flag("--nms-corner-boxes", "The boxes are two corners."),
        Flag("--nms-objectness", "For --detections: the column after the boxes is an objectness."),
        Flag("--nms-no-objectness", "For --detections: it is the first class."),
        Flag("--nms-background-class C", "The column of the scores that is no object; -1 for none.", int),
    ],
    "Precision": [
        Flag("--fp16", "Convert to FP16, except where the samples show harm."),
        Flag("--calib CACHE", "An INT8 calibration cache; its match is written beside OUT."),
    ],
}
_OUTPUT = Annotated[str, option("-o --output", "OUT", "Where to write the repaired model.")]
_COMMA_LISTS = ("only", "skip", "allow", "ignore", "plugins", "lower")
_OPPOSITES = {"center_boxes": "corner_boxes", "objectness": "no_objectness"}


def with_repair_flags(command: Command) -> Command:
    output = inspect.Parameter("output", inspect.Parameter.KEYWORD_ONLY, annotation=_OUTPUT)
    return _with_flags(command, FLAGS, output)


def with_size_flags(command: Command) -> Command:
    return _with_flags(command, {"Sizes": SIZE_FLAGS})


def _with_flags(command: Command, sections: dict[str, list[Flag]], *more: inspect.Parameter) -> Command:
    """Show typer these flags in place of the command's `**flags`. The command's own names come first."""
    *own, _ = inspect.signature(command, eval_str=True).parameters.values()
    taken = {f"--{parameter.name}" for parameter in own}
    shared = [flag.parameter(section, taken) for section, flags in sections.items() for flag in flags]
    vars(command)["__signature__"] = inspect.Signature([*own, *more, *shared])
    command.__annotations__ = {}  # The signature has them, and Python 3.10 would wrap these in Optional.
    return command


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the keywords of `onnxfix.repair`."""
    given = {name: value for name, value in flags.items() if value is not None and value is not False}
    for name in given.keys() & _COMMA_LISTS:
        given[name] = [item for text in given[name] for item in text.split(",") if item]
    settings = {name.removeprefix("nms_"): given.pop(name) for name in list(given) if name.startswith("nms_")}
    for name, opposite in _OPPOSITES.items():
        if settings.pop(opposite, False) and settings.setdefault(name, False):
            raise UsageError(f"--nms-{opposite} contradicts --nms-{name}. Choose one.".replace("_", "-"))
    if given.get("detections"):
        given["detections"], settings = settings or True, {}
    given["nms"] = _nms(given.get("nms"), settings)
    given["python"] = given.pop("tensorrt_python", None)
    given["verify"] = not given.pop("no_verify", False)
    return given


def _nms(tensors: str | None, settings: dict[str, Any]) -> bool | dict[str, Any]:
    from onnxfix.options.spelling import boxes_and_scores

    if tensors is None:
        if settings:
            name, value = next(iter(settings.items()))
            flag = _OPPOSITES[name] if value is False else name
            raise UsageError(f"--nms-{flag.replace('_', '-')} has no effect without --nms or --detections. Add one.")
        return False
    return (settings | boxes_and_scores(tensors) if tensors else settings) or True
