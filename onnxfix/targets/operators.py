"""Which releases have an importer for each operator."""

from onnxfix.targets.versions import Versions, span

_ARRIVALS = {
    "6.0+": """
        Abs Acos Acosh Add ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip Concat
        Constant Conv ConvTranspose Cos Cosh DepthToSpace Div Dropout Elu Exp Flatten Floor Gather Gemm
        GlobalAveragePool GlobalMaxPool HardSigmoid Identity ImageScaler InstanceNormalization LRN LeakyRelu Log
        LogSoftmax MatMul Max MaxPool Mean Min Mul Neg PRelu Pad ParametricSoftplus Pow Reciprocal ReduceL1 ReduceL2
        ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape
        Resize ScaledTanh Selu Shape Sigmoid Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub
        Sum Tan Tanh ThresholdedRelu TopK Transpose Unsqueeze Upsample
    """,
    "6.0": "SpatialBN",
    "7.0+": """
        And ConstantOfShape DequantizeLinear Equal Erf Expand GRU Greater LSTM Less Loop Not Or QuantizeLinear RNN
        RandomUniform RandomUniformLike Range Scan Sin Sinh Tile Where
    """,
    "7.1+": "GlobalLpPool If",
    "8.0+": """
        Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool NonMaxSuppression
        ReverseSequence ScatterND
    """,
    "8.2+": "Einsum GatherND IsNaN Round Scatter ScatterElements Sign",
    "8.4+": "HardSwish Shrink Xor",
    "8.5+": """
        GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu
    """,
    "8.6+": "GroupNormalization IsInf LayerNormalization",
    "10.0+": "CastLike Gelu Hardmax Mish",
    "10.1-11": "DeformConv",
    "10.4+": "BlackmanWindow HammingWindow HannWindow",
    "10.5+": "STFT",
    "10.14+": "Attention",
    "10.15+": "RMSNormalization RotaryEmbedding TensorScatter",
    "11.0+": "Swish",
    "rtx": "CausalConvWithState LinearAttention",
}
IMPORTERS: dict[str, Versions] = {op: span(text) for text, ops in _ARRIVALS.items() for op in ops.split()}

# The plugins in NVIDIA's own library that a model can name. TensorRT-RTX has none.
STANDARD_PLUGINS: dict[str, Versions] = {
    "BatchedNMS_TRT": span("7.1-10"),
    "BatchedNMSDynamic_TRT": span("7.2-10"),
    "EfficientNMS_TRT": span("8.0-11"),
}
