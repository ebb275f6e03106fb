"""What a log says about the run itself: the command, the model and how it ended."""

import re
from dataclasses import dataclass, field

_BANNER = re.compile(r"^&&&& (RUNNING|PASSED|FAILED) TensorRT[^#\n]{0,100}(?:# (.*))?", re.MULTILINE)
_TYPED_COMMAND = re.compile(r"trtexec(?:\.exe)?\"? --.*")
_MODEL_PATHS = [
    re.compile(r"^Input filename: +(.+?)(?: +ONNX IR version.*)?$", re.MULTILINE),
    re.compile(r"^Model: (.{1,1000}\.onnx)$", re.MULTILINE),
    re.compile(r"--onnx=[\"']?(.{1,1000}?)[\"']?(?: --| [|>]| 2>|$)", re.MULTILINE),
    re.compile(r"\bonnx2trt (\S{1,1000}\.onnx)"),
    re.compile(r"parse ONNX model (?:from file: |')(.{1,1000}\.onnx)"),
]
_OPSET = re.compile(r"Opset version: +(\d{1,3})\b")
_PRODUCER = re.compile(r"Producer name: +(\S{1,80})\sProducer version: *(\d\S{0,40})?")
_NETWORK_INPUT = re.compile(r"Adding network input: (.{1,600}?) with dtype: \w+, dimensions: \(([-\d, ]{0,200})\)")
_DYNAMIC_TENSOR = re.compile(r" -> \((?:\d{1,12}, ){0,8}-1[,)]")
_CREATED_PLUGIN = re.compile(r"Successfully created plugin: (\w+)")
_WORKSPACE = re.compile(r"^Workspace: (\d{1,9}) Mi?B", re.MULTILINE)


@dataclass(frozen=True)
class Run:
    command: str | None = None  # trtexec's, where the log has it
    passed: bool | None = None
    model_path: str | None = None
    opset: int | None = None
    producer: str | None = None
    dynamic_inputs: dict[str, str] = field(default_factory=dict)  # name: dims as the parser printed them
    dynamic: bool | None = None  # only a verbose log tells
    plugins: tuple[str, ...] = ()
    workspace_mib: int | None = None

    def has_flag(self, *flags: str) -> bool:
        return any(word.strip("\"'").partition("=")[0] in flags for word in (self.command or "").split())


def read_run(messages: str) -> Run:
    banners = _BANNER.findall(messages)
    typed = _TYPED_COMMAND.search(messages)
    ending = next((state for state, _ in reversed(banners) if state != "RUNNING"), None)
    inputs = dict(_NETWORK_INPUT.findall(messages))
    dynamic_inputs = {name: dims for name, dims in inputs.items() if "-1" in dims}
    opset, producer, workspace = _OPSET.search(messages), _PRODUCER.search(messages), _WORKSPACE.search(messages)
    return Run(
        command=max((command for _, command in banners), key=len, default="") or (typed[0] if typed else None),
        passed=ending == "PASSED" if ending else None,
        model_path=next((match[1].strip() for pattern in _MODEL_PATHS if (match := pattern.search(messages))), None),
        opset=int(opset[1]) if opset else None,
        producer=" ".join(filter(None, producer.groups())) if producer else None,
        dynamic_inputs=dynamic_inputs,
        dynamic=bool(dynamic_inputs) if inputs else True if _DYNAMIC_TENSOR.search(messages) else None,
        plugins=tuple(dict.fromkeys(_CREATED_PLUGIN.findall(messages))),
        workspace_mib=int(workspace[1]) if workspace else None,
    )
