"""The child of `installed`: parse and build one model, and write each answer down as soon as it is known."""

from __future__ import annotations

import importlib
import json
import re
import sys
from typing import Any

_PROFILE_SIZES = (64, 1, 224)  # Tried in turn for every dynamic dim but the batch.
_NO_DEVICE = re.compile(r"cuda (runtime|driver|initialization)|cudaError|driver version|no CUDA-capable", re.IGNORECASE)


def _ask(package: str, path: str, answers: str, goal: str) -> None:
    def say(**facts: Any) -> None:
        with open(answers, "a", encoding="utf-8") as file:
            file.write(json.dumps(facts) + "\n")

    trt = importlib.import_module(package)
    say(version=trt.__version__)
    errors: list[str] = []

    def log(self: Any, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.Severity.ERROR) and not _NO_DEVICE.search(message):
            errors.append(message.strip()[:1000])

    logger = type("Logger", (trt.ILogger,), {"log": log})()
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(logger, "")
    try:
        builder = trt.Builder(logger)
    except (RuntimeError, TypeError):
        say(note="it could not create a builder; this package needs a GPU and its driver")
        return
    explicit_batch = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if explicit_batch is None else 1 << int(explicit_batch))
    parser = trt.OnnxParser(network, logger)
    say(step="parses")
    parses = bool(parser.parse_from_file(path))
    say(parses=parses, errors=[str(parser.get_error(index))[:1000] for index in range(min(parser.num_errors, 10))])
    if not parses or goal != "build":
        return

    ports = [network.get_input(index) for index in range(network.num_inputs)]
    if any(port.is_shape_tensor for port in ports):
        say(note="it was not built, since the profile needs values for an input that is used as a size")
        return
    say(step="builds")
    dynamic = [port for port in ports if -1 in tuple(port.shape)]
    first_errors: list[str] = []
    for size in _PROFILE_SIZES if dynamic else _PROFILE_SIZES[:1]:
        errors.clear()
        if _build(trt, builder, network, dynamic, size):
            say(builds=True)
            return
        first_errors = first_errors or errors[:10]
    if dynamic and any(re.search("profile|shape constraint", error, re.IGNORECASE) for error in first_errors):
        say(builds=None, errors=first_errors, note="it was not built, since no guessed input size suits the model")
    else:
        say(builds=False, errors=first_errors)


def _build(trt: Any, builder: Any, network: Any, dynamic: list[Any], size: int) -> bool:
    config = builder.create_builder_config()
    if hasattr(config, "set_compute_capability"):  # With one named, TensorRT-RTX needs no GPU.
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    elif hasattr(trt.BuilderFlag, "INT8"):
        quantize = getattr(trt.LayerType, "DEQUANTIZE", None)
        if any(network.get_layer(index).type == quantize for index in range(network.num_layers)):
            config.set_flag(trt.BuilderFlag.INT8)
    if dynamic:
        profile = builder.create_optimization_profile()
        for port in dynamic:
            shape = [dim if dim >= 0 else size if axis else 1 for axis, dim in enumerate(port.shape)]
            profile.set_shape(port.name, shape, shape, shape)
        config.add_optimization_profile(profile)
    build = getattr(builder, "build_serialized_network", None) or builder.build_engine
    return build(network, config) is not None


if __name__ == "__main__":
    _ask(*sys.argv[1:])
