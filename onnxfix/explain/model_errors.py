"""The parser's errors about the file, its types and its wiring."""

from onnxfix.explain.causes import Cause

MODEL_ERRORS = (
    Cause(
        "undefined-input",
        ("tensors().count(inputName)", "tensors.count(input_name)", "Node input was not registered"),
        "The node reads a tensor that the parser does not have: no node makes it, it is an empty Constant on 7.0, "
        "or the parser is older than the model's format and skipped the weights.",
        "Remove empty constants and dangling names, and sort the nodes.",
        rules=("empty-tensor", "unsorted-capture", "loop-iteration-number", "loop-condition-missing"),
        repairable=True,
    ),
    Cause(
        "undefined-output",
        ("tensors.count(output.name())", "tensors().count(output.name())"),
        "The model declares an output that no node makes, usually after a script changed or renamed the last nodes.",
        "Declare the tensors that the last nodes really give; `onnxfix check` names the one that is missing.",
    ),
    Cause(
        "uint8",
        (
            "Unsupported ONNX data type: UINT8",
            "legalUINT8",
            "does not support UINT8",
            "input type of UINT8",
            "!= DataType::kUINT8",
            "<Cast> ... == DataType::kFLOAT ||",
            "Found unsupported datatype (2)",
            "input has type UInt8 but",
            'notInvalidType ... {"UINT8"}',
        ),
        "The model has a UINT8 tensor. TensorRT takes UINT8 only from 8.5 on, and only as an input or output "
        "that is cast to or from a float at once.",
        "Make the tensor FLOAT. If it is an input, your program then has to feed floats.",
        rules=(
            "io-type",
            "uint8-operand",
            "uint8-intermediate",
            "uint8-cast",
            "uint8-output",
            "unsupported-type",
            "weights-type",
        ),
        repairable=True,
    ),
    Cause(
        "double",
        ("Unsupported ONNX data type: DOUBLE", "Found unsupported datatype (11)"),
        "The model has a DOUBLE tensor, often a Python number that the exporter left as it was. TensorRT before 8.0 "
        "refuses DOUBLE.",
        "Make it FLOAT.",
        rules=("io-type", "unsupported-type", "weights-type"),
        repairable=True,
    ),
    Cause(
        "unsupported-type",
        (
            "Unsupported ONNX data type",
            "Unsupported cast",
            "Unsupported data type for the Cast",
            "Found unsupported datatype",
            "convertDtype(",
        ),
        "An input, an output or a Cast has an element type that this TensorRT lacks, typically UINT8 or DOUBLE.",
        "Use FLOAT or INT32 in its place.",
        rules=("io-type", "unsupported-type"),
        repairable=True,
        vague=True,
    ),
    Cause(
        "external-data",
        (
            "Failed to open file",
            "Failed to read weights from external file",
            "size for the external weights",
            "are not allowed in ONNX external weights",
        ),
        "The model keeps its weights in other files, and the parser could not read one. It looks for them beside "
        "the model, which it can do only when it is given the model's path.",
        "Copy the data files with the model, and call parse_from_file in place of parse.",
        rules=("external-data",),
    ),
    Cause(
        "initializer-refused",
        (
            "convertOnnxWeights(",
            "convert_onnx_weights(",
            "Failed to import initial",
            "Size mismatch when importing initializer",
            "Unable to convert ONNX weights",
        ),
        "The parser could not read a stored tensor: it is empty (7.0), has a type that this TensorRT lacks, or lies "
        "in an external file that is missing or that 7.0 cannot read.",
        "Remove empty tensors, change the type, and keep the weights inside the model file.",
        rules=("empty-tensor", "weights-type", "external-data"),
        repairable=True,
        vague=True,
    ),
    Cause(
        "implicit-batch",
        ("only supports TensorRT INetworkDefinitions with an explicit batch", "hasImplicitBatchDimension()"),
        "The network was created in implicit-batch mode, which the ONNX parser does not take. The model is not at "
        "fault.",
        "Add --explicitBatch to trtexec. In Python: "
        "builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)).",
    ),
    Cause(
        "duplicate-name",
        ("Output name is not unique", "duplicate tensor name"),
        "Two node outputs have the same name. Two optional outputs left empty count as well.",
        "Rename one, and drop empty outputs at the end of a node's list.",
        rules=("duplicate-tensor", "omitted-outputs"),
        repairable=True,
    ),
    Cause(
        "unsortable-graph",
        ("toposort(", "Failed to sort the model topologically", "Graph contains a cycle"),
        "The parser could not put the nodes in order: two outputs share a name, or the graph has a cycle.",
        "Give each output its own name. A cycle has to be mended in the tool that made it.",
        rules=("duplicate-tensor", "omitted-outputs"),
        repairable=True,
        vague=True,
    ),
    Cause(
        "constant-output",
        ("at(output.name()).is_tensor()",),
        "An output of the model is a constant. TensorRT before 7.2 takes only computed outputs.",
        "Put an Identity between the constant and the output.",
        rules=("constant-output",),
        repairable=True,
    ),
    Cause(
        "output-type",
        ("the output type must also be INT32", "output_trt_dtype == nvinfer1::DataType::kINT32"),
        "An output's declared type is not the one that TensorRT computes for it.",
        "Declare the type that the output has, or put a Cast in front of it.",
        rules=("output-type-mismatch", "uint8-output"),
        repairable=True,
    ),
    Cause(
        "rank-above-8",
        ("Dims::MAX_DIMS", "rank of the input tensor exceeds the maximum"),
        "A tensor has more than the 8 dims that TensorRT allows.",
        "Merge dims that move together.",
        rules=("rank-limit",),
        repairable=True,
    ),
    Cause(
        "unreadable-model",
        (
            "Failed to parse ONNX model from file",
            "Failed to parse the ONNX model.",
            "Failed to parse the ONNX model;",
            "MODEL_DESERIALIZE_FAILED",
            "ParseFromCodedStream",
            "Error parsing text-format",
            "Could not open file",
            "Failed to read from file",
            "is not a regular file",
        ),
        "The parser could not read the file as an ONNX model: the path is wrong, or the file is cut short, a Git LFS "
        "pointer or something else altogether.",
        "Check the path and the file's size. `onnxfix check` says what the file really is.",
        may_be_echo=True,
    ),
)
