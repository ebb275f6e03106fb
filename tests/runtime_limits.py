"""What the older releases of ONNX Runtime cannot referee. Python 3.10 gets none after 1.23."""

import pytest
from hypothesis import assume

from tests.helpers import onnxruntime

FIRST_RELEASE_FOR = {
    "opset 24": (1, 24),
    "Max on int8": (1, 24),
    "normalization of one element": (1, 24),
    "reductions over no axis": (1, 24),
    "AveragePool with count_include_pad on several axes": (1, 25),
    "Attention with softcap and a mask": (1, 27),
    "the variance of two close numbers": (1, 27),
    "Resize with negative axes": (1, 27),
    "function overloads": (1, 27),
    "Attention whose mask hides every key": (1, 28),
    "AveragePool with ceil_mode and count_include_pad": (1, 29),
    # Seen to fail in 1.23 and to work in 1.32; the releases between were not tried.
    "Q/DQ of opset 23": (1, 32),
    "an integer Mod by zero": (1, 32),
    "overflow in an integer MatMul": (1, 32),
    "MaxPool over negative infinity": (1, 32),
    "the maximum of no integers": (1, 32),
}
TRANSFORMING_REDUCTIONS = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare")


def runtime_lacks(feature):
    return tuple(map(int, onnxruntime.__version__.split(".")[:2])) < FIRST_RELEASE_FOR[feature]


def skip_without(feature, when=True):
    """Skip the test `when` its case needs a feature that the installed release lacks or gets wrong."""
    if runtime_lacks(feature) and when:
        pytest.skip(f"ONNX Runtime {onnxruntime.__version__} cannot referee {feature}")


def discard_without(feature, when):
    """The same for one example of a property test, whose other examples still run."""
    assume(not (runtime_lacks(feature) and when))
