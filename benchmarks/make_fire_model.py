"""Make the full 246 MB fire model: the narrow one's graph, with YOLOv3's channel counts and seeded random weights.

Usage: python benchmarks/make_fire_model.py OUT.onnx [--widen N]
"""

import argparse
from pathlib import Path

import numpy as np
import onnx_ir as ir

from onnxfix.io import read_model, write_model

NARROW_MODEL = Path(__file__).resolve().parents[1] / "models" / "fire_model.onnx"
FULL_WIDTH = 16
# The image's channels and each head's, which do not grow with the width.
FIXED_CHANNELS = (3, 18)


def random_weights(shape: tuple[int, ...], seed: int) -> ir.LazyTensor:
    """Scaled by the fan-in, so that activations neither die nor overflow. Drawn only as the file is written."""
    scale = np.float32(0.1 if len(shape) == 1 else 1.15 / np.sqrt(np.prod(shape[1:])))

    def draw() -> ir.Tensor:
        return ir.Tensor(np.random.default_rng(seed).standard_normal(shape, np.float32) * scale)

    return ir.LazyTensor(draw, ir.DataType.FLOAT, ir.Shape(shape))


def widened(factor: int) -> ir.Model:
    model = read_model(NARROW_MODEL)
    weights = [value for node in model.graph if node.op_type == "Conv" for value in node.inputs[1:]]
    for seed, value in enumerate(weights):
        narrow = value.const_value.shape.numpy()
        shape = (*(size if size in FIXED_CHANNELS else size * factor for size in narrow[:2]), *narrow[2:])
        value.const_value, value.shape = random_weights(shape, seed), ir.Shape(shape)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--widen", type=int, default=FULL_WIDTH, help="multiply channel counts by this (default: 16)")
    args = parser.parse_args()
    args.output.parent.mkdir(parents=True, exist_ok=True)
    write_model(widened(args.widen), args.output)


if __name__ == "__main__":
    main()
