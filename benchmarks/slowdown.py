"""How long each repaired architecture runs in ONNX Runtime, as a multiple of the original's time.

Usage: python -m benchmarks.slowdown
"""

from __future__ import annotations

import time

import onnx

import onnxfix
from tests.helpers import cases, onnxruntime, random_feed

BATCH = 16
ROUNDS = 30


def slowdown(original: onnx.ModelProto, repaired: onnx.ModelProto, feed: dict, optimise: bool) -> float:
    """The ratio of the best times, taken in turns so that both see the same machine."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    sessions = [onnxruntime.InferenceSession(model.SerializeToString(), options) for model in (original, repaired)]
    best = [float("inf")] * 2
    for _ in range(ROUNDS):
        for index, session in enumerate(sessions):
            start = time.perf_counter()
            session.run(None, feed)
            best[index] = min(best[index], time.perf_counter() - start)
    return best[1] / best[0]


def main() -> None:
    print("| Model | Target | Optimiser on | Optimiser off |\n|---|---|---|---|")
    for case in (case for case in cases() if case["kind"] == "architecture"):
        original = onnx.load(case["path"])
        repaired = onnxfix.repair(original, target=case["target"]).model
        shapes = {name: [BATCH, *shape[1:]] for name, shape in case["shapes"][1].items()}
        feed = random_feed(original, shapes=shapes, ranges=case.get("ranges"))
        ratios = " | ".join(f"{slowdown(original, repaired, feed, optimise):.2f}" for optimise in (True, False))
        print(f"| {case['name']} | {case['target']} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
