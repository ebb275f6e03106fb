"""Errors of the ONNX parser. The first entry that fits a message wins, so narrow ones come before wide ones."""

from onnxfix.explain.causes import Cause

MISSING_OPERATOR = Cause(
    "missing-operator",
    (
        "No importer registered for op",
        "No checker registered for op",
        "could not find plugin",
        "Cannot find plugin:",
        "Plugin not found",
        "UNSUPPORTED_NODE: false",
        "[8] false",
    ),
    "This TensorRT does not implement the operator. The talk of a plugin is only the parser's last resort "
    "for any operator that it lacks.",
    "A standard ONNX operator has to be written with older ones. Only a custom operator needs its plugin "
    "library loaded: trtexec --plugins=LIB.so, or --staticPlugins from 8.6.",
    repairable=True,
)

PARSER_ERRORS = (
    Cause(
        "standard-plugin-missing",
        ("plugin was not found in the plugin registry", "plugin creator ... was not found in plugin registry"),
        "The parser imports this operator through one of TensorRT's standard plugins, and that plugin is not loaded.",
        "Call initLibNvInferPlugins (Python: trt.init_libnvinfer_plugins) before parsing. TensorRT-RTX has no "
        "standard plugins: there the operator has to leave the model.",
        repairable=True,
    ),
    MISSING_OPERATOR,
    Cause(
        "resize-scales-not-constant",
        (
            "scales_input.is_weights()",
            "scales.is_weights()",
            "Resize scales must be an init",
            "The scales input must be an init",
            "<Resize> ... is a shape tensor and must have type",
            "<Upsample> ... is a shape tensor and must have type",
        ),
        "The scales of this Upsample or Resize are computed while the model runs, or pass through another node. "
        "This TensorRT takes them only as a stored constant, and folds nothing by itself.",
        "Store the scales as an initializer. Exporters often compute them from the input's shape although they "
        "are the same for every size, so dynamic dims can stay.",
        repairable=True,
    ),
    Cause(
        "resize-mode",
        (
            "only supports asymmetric",
            "floor nearest_mode",
            "round_prefer_floor nearest mode",
            "transformationMode ==",
            "transformationMode !=",
            "Assertion ... transformationMode",
            "Unsupported coordinate transformation mode",
            "cubic interpolation",
            "pytorch_half_pixel resizing",
            "Antialiasing is not supported",
            "keep_aspect_ratio_policy",
            "canUseLinearResize",
            "resizing on the outermost",
            "(nbDims >= 1) && (nbDims <= 3)",
        ),
        "This TensorRT lacks the way of resizing that the node asks for: its interpolation, coordinate or "
        "rounding mode.",
        "Use a mode or other operators that give the same values. Failing that, move to a newer TensorRT or "
        "accept slightly different results.",
        repairable=True,
    ),
    Cause(
        "resize-empty-input",
        ("<Resize> ... tensors().count(inputName)",),
        "An input of this Resize, usually its unused roi, is an empty Constant. TensorRT 7.0 drops empty constants "
        "and then misses them.",
        "Give the node a roi that is not empty, and scales in place of sizes.",
        repairable=True,
    ),
    Cause(
        "undefined-input",
        ("tensors().count(inputName)", "tensors.count(input_name)", "Node input was not registered"),
        "The node reads a tensor that the parser does not have: no node makes it, it is an empty Constant on 7.0, "
        "or the parser is older than the model's format and skipped the weights.",
        "Remove empty constants and dangling names, and sort the nodes.",
        repairable=True,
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
        repairable=True,
    ),
    Cause(
        "double",
        ("Unsupported ONNX data type: DOUBLE", "Found unsupported datatype (11)"),
        "The model has a DOUBLE tensor, often a Python number that the exporter left as it was. TensorRT before 8.0 "
        "refuses DOUBLE.",
        "Make it FLOAT.",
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
    ),
    Cause(
        "initializer-refused",
        (
            "convertOnnxWeights(",
            "Failed to import initial",
            "Size mismatch when importing initializer",
            "Unable to convert ONNX weights",
        ),
        "The parser could not read a stored tensor: it is empty (7.0), has a type that this TensorRT lacks, or lies "
        "in an external file that is missing or that 7.0 cannot read.",
        "Remove empty tensors, change the type, and keep the weights inside the model file.",
        repairable=True,
        vague=True,
    ),
    Cause(
        "axes-as-input",
        ("Attribute not found: axes",),
        "From opset 13, Squeeze and Unsqueeze take their axes as an input. TensorRT 7 knows only the attribute.",
        "Take the whole model down to opset 11. Mending this node alone is not enough: TensorRT 7 reads opset 13's "
        "Softmax, Split and ReduceSum wrongly without a word.",
        repairable=True,
    ),
    Cause(
        "pads-as-input",
        ("Attribute not found: pads",),
        "From opset 11, Pad takes its pads as an input. TensorRT 7.0 knows only the attribute.",
        "Write Pad in its opset 10 form, or merge it into the convolution after it.",
        repairable=True,
    ),
    Cause(
        "allowzero-missing",
        ("Attribute not found: allowzero",),
        "TensorRT 8.0 to 8.4.1 demands the optional allowzero attribute on every Reshape from opset 14 on.",
        "Write allowzero=0 on each Reshape.",
        repairable=True,
    ),
    Cause(
        "constant-form",
        ("Attribute not found: value", 'attrs.count("sparse_value")'),
        "A Constant holds its data in value_float, value_ints or the like. This TensorRT reads only `value`.",
        "Store the data as a tensor.",
        repairable=True,
    ),
    Cause(
        "attribute-missing",
        ("Attribute not found:",),
        "The parser demands an attribute that the node lacks: the model's opset is newer than this TensorRT, or "
        "the node is a plugin and TensorRT 7 wants every one of its fields.",
        "Lower the opset, or write the attribute out.",
        repairable=True,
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
        "topk-k-not-constant",
        ("input K as an initializer", "<TopK> ... is_weights()"),
        "TopK's K is computed, often as min(k, size). TensorRT before 8.6 takes K only as a stored constant.",
        "Store K as an initializer; that needs a size that is fixed or known to be large enough.",
        repairable=True,
    ),
    Cause(
        "clip-bounds-not-constant",
        ("Clip min value must be an init", "Clip max value", "<Clip> ... is_weights()"),
        "A bound of this Clip is computed or left empty. TensorRT before 8.2 takes only stored constants there.",
        "Store the bounds as initializers, or write the Clip as Max and Min.",
        repairable=True,
    ),
    Cause(
        "if-condition-not-constant",
        ("cond.is_weights()", "If condition must be a"),
        "TensorRT 7 takes an If only when its condition is a stored constant. PyTorch writes an If for each "
        "squeeze of a dynamic dim.",
        "Work out the condition from the shapes, and keep only the branch that runs.",
        repairable=True,
    ),
    Cause(
        "pad-form",
        (
            'mode == "constant" && value == 0',
            '(mode == "constant") && (value == 0',
            "only supports constant 0 padding",
            "padding on the outer two",
            "2D padding",
            "Unsupported pad mode",
            "dynamic axes for pad",
            "<Pad> ... Failed to convert padding",
        ),
        "This TensorRT cannot pad in this way. Before 8.2 it pads only with zeros and only two dims; later versions "
        "still refuse some modes, axes and negative pads.",
        "Build the padding from Slice, Gather and Concat.",
        repairable=True,
    ),
    Cause(
        "input-not-constant",
        (
            ").is_weights()",
            "weights.is_weights()",
            "required to be an initializer",
            "must be an initializer",
            "must an initializer",
            "input as an initializer",
            "should be initializers",
            "should be a constant tensor",
            "multi-input conv",
            "must resolve to a build-time constant",
            "axis is not a constant",
            "does not support dynamic axes",
            "axes.valuesKnown()",
            "axes.allValuesKnown()",
        ),
        "The node has an input (weights, a bias, pads, axes) that this TensorRT takes only as a stored constant, "
        "and here another node produces it. Even an Identity or a Cast in between is too much.",
        "Store the value as an initializer.",
        repairable=True,
    ),
    Cause(
        "instancenorm-dynamic",
        ("InstanceNormalization does not support dynamic", "<InstanceNormalization> ... !isDynamic("),
        "TensorRT before 7.2 takes InstanceNormalization, which is also how GroupNorm is exported, only with every "
        "dim fixed.",
        "Write the normalization out with ReduceMean.",
        repairable=True,
    ),
    Cause(
        "squeeze-without-axes",
        ("Cannot infer squeeze dimensions",),
        "A Squeeze without axes has an input with dynamic dims, so the parser cannot tell which dims go.",
        "Write the axes out.",
        repairable=True,
    ),
    Cause(
        "needs-fixed-dims",
        (
            "!isDynamic(",
            "with dynamic spatial dimensions",
            "on dynamic shapes!",
            "for dynamically shaped tensors",
            "dynamic ReverseSequence lengths",
        ),
        "This TensorRT takes the operator only when its input has fixed dims. On 7.0 that includes global pooling "
        "and pooling with ceil_mode.",
        "Use ReduceMean or ReduceMax for global pooling and explicit pads for ceil_mode, or fix the dims.",
        repairable=True,
    ),
    Cause(
        "duplicate-name",
        ("Output name is not unique", "duplicate tensor name"),
        "Two node outputs have the same name. Two optional outputs left empty count as well.",
        "Rename one, and drop empty outputs at the end of a node's list.",
        repairable=True,
    ),
    Cause(
        "unsortable-graph",
        ("toposort(", "Failed to sort the model topologically", "Graph contains a cycle"),
        "The parser could not put the nodes in order: two outputs share a name, or the graph has a cycle.",
        "Give each output its own name. A cycle has to be mended in the tool that made it.",
        repairable=True,
        vague=True,
    ),
    Cause(
        "pooling-form",
        (
            "dilations other than 1",
            "dilations[i] == 1",
            "indices output in MaxPool",
            "outputs for MaxPool nodes",
            "asymmetric_padding_for_AveragePool",
            "form of the attribute pads",
        ),
        "TensorRT's pooling has no dilations and no indices output, and before 8.5 AveragePool takes few uneven pads.",
        "Drop an indices output that nothing reads; otherwise write the pooling with other operators.",
        repairable=True,
    ),
    Cause(
        "asymmetric-quantization",
        ("shiftIsAllZeros", "symmetric quantization", "Non-zero zero point", "must contains all zeros"),
        "A QuantizeLinear or DequantizeLinear has a zero point that is not 0, as ONNX Runtime's quantizer writes by "
        "default. TensorRT quantizes only symmetrically.",
        "Quantize the float model again, to symmetric INT8 (`onnxfix calib create`, then `onnxfix calib qdq`).",
        repairable=True,
    ),
    Cause(
        "quantized-weights",
        (
            "only activation types allowed as input",
            "invalid weights type of Int8",
            "<DequantizeLinear> ... input has type Int32",
            "DequantizeLinear ... input has type Int32",
            "input has type Int32 but must have type FP8",
        ),
        "A bias is stored as INT32, or weights as INT8, in front of a DequantizeLinear. TensorRT wants a FLOAT bias, "
        "and 8.x also wants FLOAT weights followed by a QuantizeLinear and a DequantizeLinear.",
        "Store them as FLOAT.",
        repairable=True,
    ),
    Cause(
        "optional-input-missing",
        (
            "vector::_M_range_check",
            "requires 3 inputs for the",
            "<QuantizeLinear> ... inputs.size() == 3",
            "<DequantizeLinear> ... inputs.size() == 3",
            "!isNullTensor()",
        ),
        "The node leaves out an input that ONNX makes optional and this parser does not, such as Gemm's C or a "
        "zero point.",
        "Write the input out, with its default value.",
        repairable=True,
    ),
    Cause(
        "convtranspose-form",
        (
            "asymmetrical padding for 3D deconv",
            "<ConvTranspose> ... dilations.d[",
            "<ConvTranspose> ... padding.nbDims == 2",
        ),
        "This TensorRT's ConvTranspose lacks that padding or dilation.",
        "Use a plain ConvTranspose, and crop its result with Slice.",
        repairable=True,
    ),
    Cause(
        "range-type",
        ("For range operator with dynamic inputs", "input types for Range"),
        "Range gets inputs of a type that this TensorRT cannot count in. Before 8.4, computed bounds must be integers.",
        "Count in integers, and cast the result.",
        repairable=True,
    ),
    Cause(
        "einsum-form",
        ("in Einsum equation", "<Einsum> ... ellipsis"),
        "This TensorRT does not take the Einsum's equation: capital letters, and before 10 an ellipsis or more than "
        "two inputs.",
        "Write it with MatMul, Transpose and ReduceSum.",
        repairable=True,
    ),
    Cause(
        "scatter-reduction",
        ("Attribute reduction is not supported", "with reduction is not supported", "Unsupported reduction type"),
        "This TensorRT's scatter can only overwrite, and the node has a reduction attribute.",
        "Drop reduction=none. Any other reduction needs other operators or a plugin.",
        repairable=True,
    ),
    Cause(
        "extra-outputs",
        (
            "more output tensors than TRT expected",
            "than ... outputs for ... nodes!",
            "<Dropout> ... getOpsetVersion() < 10",
        ),
        "The node has optional outputs, such as training statistics, that TensorRT does not compute.",
        "Drop the outputs that nothing reads, or compute them with other operators.",
        repairable=True,
    ),
    Cause(
        "constant-output",
        ("at(output.name()).is_tensor()",),
        "An output of the model is a constant. TensorRT before 7.2 takes only computed outputs.",
        "Put an Identity between the constant and the output.",
        repairable=True,
    ),
    Cause(
        "output-type",
        ("the output type must also be INT32", "output_trt_dtype == nvinfer1::DataType::kINT32"),
        "An output's declared type is not the one that TensorRT computes for it.",
        "Declare the type that the output has, or put a Cast in front of it.",
        repairable=True,
    ),
    Cause(
        "rank-too-low",
        ("dimensions are required for input",),
        "The node's input has fewer dims than TensorRT's layer needs, as with a Softmax or an ArgMax of a vector.",
        "Add a dim before the node, and remove it after.",
        repairable=True,
    ),
    Cause(
        "recurrent-form",
        ("Coupled input/forget", "for the reverse pass of the"),
        "TensorRT's LSTM, GRU and RNN have no input_forget, and use the same activations in both directions.",
        "Export the layer without that option, or as two layers of one direction each.",
    ),
    Cause(
        "nms-boxes-dynamic",
        ("last dimension of the Boxes tensor",),
        "NonMaxSuppression needs boxes whose last dim is known to be 4 while parsing.",
        "Reshape the boxes with a constant 4 before the node.",
        repairable=True,
    ),
    Cause(
        "rank-above-8",
        ("Dims::MAX_DIMS", "rank of the input tensor exceeds the maximum"),
        "A tensor has more than the 8 dims that TensorRT allows.",
        "Merge dims that move together.",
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
