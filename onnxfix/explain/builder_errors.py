"""Errors of TensorRT's library and of trtexec. From 8.0 on, shape and type errors also stop the parser."""

from onnxfix.explain.causes import Cause

UNKNOWN_OPTION = Cause(
    "unknown-option",
    ("Unknown option",),
    "This version of trtexec does not have that flag.",
    "Remove or respell it; `trtexec --help` lists the flags of your version.",
)

BUILDER_ERRORS = (
    Cause(
        "network-without-output",
        ("Network must have at least one output", "index < getNbInputs()"),
        "The network is empty because parsing failed and the program went on to build it anyway. The real error "
        "came earlier and is not in this log.",
        "Check what parser.parse returns, and print parser.get_error(i) for each i below parser.num_errors. "
        "`onnxfix check` finds the cause from the model alone.",
        may_be_echo=True,
    ),
    Cause(
        "profile-missing",
        (
            "no optimization profile has been defined",
            "is missing dimensions in profile",
            "is missing values in profile",
        ),
        "The model has dynamic dims, and the builder was not told which sizes to expect for every such input.",
        "Give trtexec --minShapes, --optShapes and --maxShapes, or call add_optimization_profile in your program. "
        "Or fix the dims with `onnxfix repair --shape`.",
    ),
    Cause(
        "shapes-for-static-model",
        ("Static model does not take explicit shapes",),
        "The command has shape flags, but every dim of the model is fixed.",
        "Drop --shapes, --minShapes, --optShapes and --maxShapes. For other batch sizes, free the batch first with "
        "`onnxfix repair --dynamic-batch`.",
    ),
    Cause(
        "unknown-input-name",
        ("Cannot find input tensor with name",),
        "A shape flag names an input that the model does not have.",
        "Use the model's own input name. One with a colon needs inner quotes: \"--optShapes='input:0':1x3x224x224\".",
    ),
    Cause(
        "profile-inconsistent",
        (
            "do not satisfy MIN <= OPT <= MAX",
            "dimension number ... in profile",
            "Required optimization profile is invalid",
            "optimizationProfile.cpp:: ... setDimensions",
            "IOptimizationProfile::setDimensions",
            "Must specify only --optShapes or all of",
        ),
        "The shape profile is incomplete or contradicts itself or the model.",
        "Give all three shapes for each dynamic input, with min <= opt <= max, and repeat the model's fixed dims "
        "exactly.",
    ),
    Cause(
        "batch-flag",
        ("--batch and --maxBatch flags should not be used", "dynamic shapes enabled with implicit"),
        "--batch and --maxBatch belong to implicit-batch networks. An ONNX model carries its batch as a dim.",
        "Drop them, and set the batch with --minShapes, --optShapes and --maxShapes.",
    ),
    UNKNOWN_OPTION,
    Cause(
        "shape-tensor-rank",
        ("must have 0 or 1 reshape dimensions", "shape tensor must be 0D or 1D", "Shape tensor ... must have 0 or 1"),
        "A shape is computed through a 2-D tensor, as in the Reshape to [-1, 2] that PyTorch writes for every Pad. "
        "TensorRT before 8.5 computes shapes only in 0 or 1 dims.",
        "Store the result as a constant, or compute it with 1-D operators.",
        rules=("shape-tensor-not-1d",),
        repairable=True,
    ),
    Cause(
        "shape-tensor-producer",
        (
            "can not be used as shape tensor",
            "cannot be used to compute a shape tensor",
            "unsupported shape-tensor producing layer",
            "as a shape tensor output from a layer that does not support it",
            "shape tensor must have type",
            "is a shape tensor and must have type",
        ),
        "A shape is computed with floats, with an operator that this TensorRT does not allow in shape arithmetic "
        "(such as Floor, TopK, OneHot or a scatter), or from the data itself.",
        "Store the shape as a constant or compute it with integer arithmetic. If it depends on the data, fix the size.",
        rules=("shape-tensor-producer", "shape-tensor-float", "shape-tensor-bool", "size-from-data"),
        repairable=True,
    ),
    Cause(
        "if-branches-differ",
        ("IIfConditionalOutputLayer", "equal ranks", "<If> ... Cannot broadcast shapes"),
        "The two branches of an If give different shapes, which TensorRT does not allow. PyTorch writes such an If "
        "for each squeeze of a dynamic dim.",
        "Work out the condition from the shapes, and keep only the branch that runs.",
        rules=("if-branch-shapes-differ",),
        repairable=True,
    ),
    Cause(
        "topk-k-too-large",
        ("K exceeds the maximum value", "Invalid TopK K", "MAX_TOPK_K"),
        "TopK's K is above 3840, the most that TensorRT takes.",
        "Export the model with a smaller K, such as fewer candidates before NMS. That changes the results.",
        rules=("topk-limit",),
    ),
    Cause(
        "tensor-too-large",
        ("volume exceeds", "volume of a tensor cannot exceed"),
        "At the largest size of the profile, a tensor has 2^31 elements or more.",
        "Lower --maxShapes, or process the input in tiles or smaller batches.",
        rules=("input-size",),
    ),
    Cause(
        "dim-name-shared",
        ("all named dimensions that share the same name", "Dimensions with name ... must be equal"),
        "From 8.2, input dims that have the same name must have the same size, and the shapes given make two of "
        "them differ.",
        "Give each independent dim a name of its own, or give those dims equal sizes.",
        rules=("shared-dim-name",),
        repairable=True,
    ),
    Cause(
        "channels-dynamic",
        ("number of channels in ... must not be dynamic", "number of channels in input tensor"),
        "TensorRT cannot tell how many channels go into this convolution. It loses track after a Reshape with -1 "
        "or a Resize by sizes.",
        "Write the channel count into the Reshape, resize by scales, or fix the input's channel dim.",
        rules=("conv-dynamic-channels",),
        repairable=True,
    ),
    Cause(
        "dims-disagree",
        (
            "all concat input tensors must have the same dimensions",
            "broadcast dimensions must be conformable",
            "dimensions not compatible for",
            "dimensions must be equal for non-concatenation",
            "elementwise inputs must have same dimensions",
            "incompatible shapes for tensors that need to be broadcastable",
        ),
        "Two tensors that meet here differ in size. Usually an input size is not a multiple of the network's total "
        "stride; otherwise this TensorRT misread a node further up.",
        "Use sizes that the model takes, such as multiples of 32, in all of --minShapes, --optShapes and --maxShapes. "
        "`onnxfix check` lists the nodes that a version misreads.",
    ),
    Cause(
        "reshape-mismatch",
        (
            "reshape changes volume",
            "reshape would change volume",
            "reshaping failed for tensor",
            "wildcard -1 has no integer solution",
            "dimension of -1 has no solution",
            "uninferred dimensions are not an exact divisor",
            "has out of bounds access on axis",
            "violate shape constraints",
        ),
        "The model does not work at one of the sizes asked for. Usually the exporter wrote a fixed batch or image "
        "size into a Reshape or a Slice.",
        "Build for the size that the model was exported with, or free the batch with `onnxfix repair --dynamic-batch`.",
    ),
    Cause(
        "mixed-types",
        (
            "has incompatible input types",
            "must have same input types",
            "incompatible types",
            "must have the same data type",
            "must be identical. Type of",
        ),
        "The node's inputs differ in type. TensorRT 10 no longer treats INT64 as INT32, and a strongly typed build "
        "does not mix FLOAT with FLOAT16.",
        "Cast the inputs to one type, or start again from the model as it was before its types were edited.",
        rules=("mixed-types",),
        repairable=True,
    ),
    Cause(
        "type-not-allowed",
        (
            "does not support BOOL",
            "BOOL is unsupported",
            "activations on INT32",
            "invalid input type",
            "unsupported input type",
            "not support INT32",
            "doesn't support INT32",
            "must not be Int32",
            "given operator with the given input data type",
            "does not support the given inputs and operator",
            "elementwiseCheck(",
            "validUnaryType",
            "only supports FLOAT or INT32 inputs",
            "input has type ... but must have type",
            "getType() != nvinfer1::DataType::kINT32",
            "isBool()",
            "kBOOL",
        ),
        "This TensorRT does not run the operator on that element type, typically BOOL or an integer.",
        "Cast to a type that it takes before the node, and back after it.",
        rules=("bool-operand", "integer-operand", "integer-power", "int8-operand"),
        repairable=True,
    ),
    Cause(
        "precision-flag-missing",
        ("is not configured in the builder",),
        "The model is quantized or in FP16, but the builder was not allowed that precision.",
        "Add --int8 or --fp16 to trtexec, as the message says, or set the matching BuilderFlag.",
    ),
    Cause(
        "no-implementation",
        ("Could not find any implementation for node", "could not find any supported formats"),
        "The builder found no kernel for this layer. Most often the workspace or the GPU's memory is too small; "
        "otherwise it is a fusion that TensorRT cannot build, or a fault in TensorRT.",
        "Raise the workspace (--workspace=4096 up to 8.2, --memPoolSize=workspace:4096 later). Then try without "
        "--fp16 and --int8, with smaller --maxShapes, and with a newer TensorRT.",
    ),
    Cause(
        "calibration-cache-rejected",
        (
            "does not match calibrator algorithm",
            "no scaling factors detected",
            "open provided calibration cache file",
        ),
        "The INT8 calibration cache is missing or was thrown away: its header names another algorithm or another "
        "major version of TensorRT, or it has no scale for this model.",
        "`onnxfix calib check CACHE --model MODEL --target VERSION` says what is wrong with it.",
    ),
    Cause(
        "zero-scale",
        ("Assertion getter(i) != 0", "Scale coefficients must all be positive"),
        "An INT8 scale is zero or negative: the tensor or a channel of weights was all zeros during calibration.",
        "`onnxfix calib check CACHE` names the zero scales of a cache. Calibrate again with real samples.",
        rules=("qdq-scale",),
    ),
    Cause(
        "qdq-placement",
        ("incorrectly marked as an int8 node", "qdqGraphOptimizer.cpp ... Assertion"),
        "The builder has no INT8 kernel for a layer that the model's Q/DQ nodes put in INT8.",
        "Take the pairs off that layer (`onnxfix calib qdq --exclude NODE`), or try a newer TensorRT.",
    ),
    Cause(
        "plugin-needs-fixed-dims",
        ("PluginV2Layer must be V2DynamicExt",),
        "The plugin was written for fixed dims, and its input has dynamic ones.",
        "Fix the dims with `onnxfix repair --shape`, or use the plugin's dynamic form, such as BatchedNMSDynamic_TRT.",
    ),
    Cause(
        "plugin-failed",
        ("pluginV2 ... Runner.cpp ... status == kSTATUS_SUCCESS",),
        "A plugin reported an error when it ran: it got shapes or types that it does not handle, or was built for "
        "another GPU or TensorRT.",
        "Compare its inputs with what it documents, and build it again on this machine.",
    ),
    Cause(
        "loop-body",
        ("not supported within a loop body",),
        "This TensorRT cannot run that operation inside a Loop. tf2onnx writes a Loop for each Keras recurrent "
        "layer that it does not recognise.",
        "Unroll the loop, or export the layer as one LSTM or GRU node. Otherwise it needs a newer TensorRT.",
    ),
    Cause(
        "bindings-not-set",
        ("allInputDimensionsSpecified", "allInputShapesSpecified", "profileObliviousBindings", "Address is not set"),
        "The engine was built, and the program ran it before giving every input its shape and every input and "
        "output its buffer. The model is not at fault.",
        "Call set_input_shape and set_tensor_address (before 8.5, set_binding_shape) for each of them first.",
    ),
    Cause(
        "shape-outside-profile",
        ("::setBindingDimensions", "::setInputShape", "profileMaxDims.d[i] >=", "profileMinDims.d[i] <="),
        "The engine was built, and the program gave it an input shape that its profile or its fixed dims rule out.",
        "Feed a shape between --minShapes and --maxShapes, or build again with a range that holds this one.",
    ),
    Cause(
        "engine-incompatible",
        (
            "Version tag does not match",
            "Magic tag does not match",
            "engine plan file is not compatible",
            "engine plan file is generated on an incompatible device",
        ),
        "The engine file was built by another TensorRT version or for another GPU, or it is not an engine.",
        "Build the engine again from the ONNX model, on the machine and with the TensorRT that will run it.",
    ),
    Cause(
        "out-of-memory",
        ("out of memory", "OutOfMemory", "could not be allocated. There may not be enough free memory"),
        "The GPU ran out of memory.",
        "Stop other programs that use it, and lower the workspace or --maxShapes.",
    ),
    Cause(
        "no-usable-gpu",
        (
            "CUDA driver version is insufficient",
            "no CUDA-capable device",
            "CUDA initialization failure",
            "is not supported by this TensorRT release",
            "Unsupported SM",
        ),
        "TensorRT cannot use this machine's GPU: there is none, its driver is too old, or this release does not "
        "support it. The model is not at fault.",
        "Check nvidia-smi, and start containers with --gpus all.",
        may_be_echo=True,
    ),
)
