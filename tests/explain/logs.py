"""Logs made up in the shapes that TensorRT's versions and the programs around it print."""

from onnxfix.explain import explain_log

STAMP = "[03/14/2023-09:26:53]"
INT64_WARNING = (
    "Your ONNX model has been generated with INT64 weights, while TensorRT does not natively support INT64. "
    "Attempting to cast down to INT32."
)
NAME, OUTPUT, INDEX = "/neck/step.1/Node_7", "/neck/step.1/out:0", 41


def explain(log, **options):
    return explain_log(log if isinstance(log, bytes) else log.encode(), "test.log", **options)


def causes(log):
    return [error.cause for error in explain(log).errors]


def dump(op):
    return (
        f'input: "features"\ninput: "operand"\noutput: "{OUTPUT}"\nname: "{NAME}"\nop_type: "{op}"\n'
        'attribute {\n  name: "flavour"\n  s: "plain"\n  type: STRING\n}\n'
    )


def trtexec_7(op, reason, flags="--explicitBatch"):
    banner = f"TensorRT.trtexec # trtexec --onnx=nets/my net.onnx {flags}"
    return f"""&&&& RUNNING {banner}
{STAMP} [I] Workspace: 16 MiB
Input filename:   nets/my net.onnx
Opset version:    11
{STAMP} [W] [TRT] onnx2trt_utils.cpp:220: {INT64_WARNING}
While parsing node number {INDEX} [{op} -> "{OUTPUT}"]:
--- Begin node ---
{dump(op)}
--- End node ---
ERROR: builtin_op_importers.cpp:1234 In function import{op}:
[8] {reason}
{STAMP} [E] Failed to parse onnx file
{STAMP} [E] Parsing model failed
{STAMP} [E] Engine creation failed
{STAMP} [E] Engine set up failed
&&&& FAILED {banner}
"""


def parser_block(tag, op, reason, file="builtin_op_importers.cpp"):
    return f"""{tag} ModelImporter.cpp:773: While parsing node number {INDEX} [{op} -> "{OUTPUT}"]:
{tag} ModelImporter.cpp:774: --- Begin node ---
{tag} ModelImporter.cpp:775: {dump(op)}
{tag} ModelImporter.cpp:776: --- End node ---
{tag} ModelImporter.cpp:779: ERROR: {file}:1234 In function import{op}:
[8] {reason}"""


def trtexec_8(op, reason, flags="--fp16"):
    banner = f"TensorRT.trtexec [TensorRT v8401] # trtexec --onnx=net.onnx {flags}"
    return f"""&&&& RUNNING {banner}
{STAMP} [W] [TRT] onnx2trt_utils.cpp:369: {INT64_WARNING}
{parser_block(f"{STAMP} [E] [TRT]", op, reason)}
{STAMP} [E] Failed to parse onnx file
{STAMP} [I] Finish parsing network model
{STAMP} [E] Parsing model failed
{STAMP} [E] Failed to create engine from model or file.
{STAMP} [E] Engine set up failed
&&&& FAILED {banner}
"""


def deepstream(op, reason):
    element = "0:00:07.1 311 0x55 ERROR nvinfer gstnvinfer.cpp:640:gst_nvinfer_logger:<pgie> NvDsInferContext[UID 1]:"
    return f"""ERROR: Deserialize engine failed because file path: /app/net.engine open error
WARNING: [TRT]: onnx2trt_utils.cpp:366: {INT64_WARNING}
{parser_block("ERROR: [TRT]:", op, reason)}
ERROR: Failed to parse onnx file
ERROR: failed to build network since parsing model errors.
{element} Error in NvDsInferContextImpl::buildModel() <nvdsinfer_context_impl.cpp:1934> [UID = 1]: build engine file failed
** ERROR: <main:716>: Failed to set pipeline to PAUSED
App run failed
"""  # noqa: E501


def python_7(op, reason):
    return f"""[TensorRT] WARNING: onnx2trt_utils.cpp:220: {INT64_WARNING}
In node {INDEX} (import{op}): UNSUPPORTED_NODE: {reason}
[TensorRT] ERROR: Network must have at least one output
[TensorRT] ERROR: Network validation failed.
Traceback (most recent call last):
  File "build.py", line 30, in <module>
    out.write(engine.serialize())
AttributeError: 'NoneType' object has no attribute 'serialize'
"""


def python_10(op, reason):
    api = f"In node {INDEX} with name: {NAME} and operator: {op} (import{op}): UNSUPPORTED_NODE: {reason}"
    return f"""{STAMP} [TRT] [W] ModelImporter.cpp:420: Make sure input ids has Int64 binding.
{parser_block(f"{STAMP} [TRT] [E]", op, reason, "onnxOpImporters.cpp")}
{api}
RuntimeError: Failed to parse onnx, {api}
"""


def polygraphy(op, reason):
    return f"""[W] onnx2trt_utils.cpp:374: {INT64_WARNING}
{parser_block("[E]", op, reason)}
[E] In node {INDEX} (import{op}): UNSUPPORTED_NODE: {reason}
[!] Could not parse ONNX correctly
"""


def onnx2trt(op, reason):
    return f"""Parsing model
[2020-05-04 10:11:12 WARNING] onnx2trt_utils.cpp:198: {INT64_WARNING}
While parsing node number {INDEX} [{op} -> "{OUTPUT}"]:
ERROR: /src/onnx-tensorrt/builtin_op_importers.cpp:1234 In function import{op}:
[8] {reason}
"""


PARSER_SHAPES = [trtexec_7, trtexec_8, deepstream, python_7, python_10, polygraphy, onnx2trt]
LIBRARY_SHAPES = [
    STAMP + " [E] [TRT] {}",
    STAMP + " [E] [TRT] ../builder/step.cpp (91) - Shape Error in check: 0 ({})",
    STAMP + " [E] Error[4]: [step.cpp::check::91] Error Code 4: Internal Error ({})",
    STAMP + " [TRT] [E] 4: {}",
    STAMP + " [TRT] [E] IBuilder::buildSerializedNetwork: Error Code 4: API Usage Error ({} In check at /s/x.cpp:9)",
    "[TensorRT] ERROR: {}",
    "ERROR: [TRT]: 4: {}",
    "[E] {}",
    "[2021-02-03 04:05:06   ERROR] {}",
    "E0203 04:05:06.123456 1 logging.cc:43] {}",
    "{}",
]
