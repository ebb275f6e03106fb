"""Models as text, and a judge of equivalence that shares no code with the product's verifier."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

import onnxfix
from onnxfix.passes.lower.lowerings import LOWERINGS

ROOT = Path(__file__).resolve().parents[1]
FIRE_MODEL = ROOT / "models" / "fire_model.onnx"
LONG = bool(os.environ.get("ONNXFIX_LONG_TESTS"))
# Older releases of ONNX Runtime read out of bounds on some short or empty tensors, and return what they find.
JUDGES_EDGES = tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 32)


def parse(text, opset=13, weights=None, domains=None):
    """A model from `(inputs) => (outputs) { nodes }`, with `weights` ({name: array}) as initializers."""
    imports = ", ".join(f'"{domain}": {version}' for domain, version in {"": opset, **(domains or {})}.items())
    ir_version = 7 if opset <= 14 else 8 if opset <= 18 else 10
    model = onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> test {text}")
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def op_types(model):
    return [node.op_type for node in model.graph.node]


def opset_of(model):
    return next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def cases():
    """The entries of models/cases/index.json, each with the `path` of its model."""
    folder = ROOT / "models" / "cases"
    entries = json.loads((folder / "index.json").read_text())
    for entry in entries:
        entry["path"] = FIRE_MODEL if entry["name"] == "fire-model-narrow" else folder / f"{entry['name']}.onnx"
    return entries


def probes():
    return [json.loads(line) for line in (ROOT / "tests" / "data" / "probes.jsonl").read_text().splitlines()]


def fed_inputs(model):
    weights = {tensor.name for tensor in model.graph.initializer}
    return [info for info in model.graph.input if info.name not in weights]


def dtype_of(info):
    return onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)


def dims_of(info):
    """Fixed dims as numbers, dynamic ones as their name or None."""
    dims = info.type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims]


def random_feed(model, dims=None, shapes=None, ranges=None, seed=0):
    """Inputs sized by `shapes` ({input: shape}) or `dims` ({dim: size}); values in `ranges`, else -1 to 1."""
    rng = np.random.default_rng(seed)
    feed = {}
    for info in fed_inputs(model):
        declared = [dim if isinstance(dim, int) else (dims or {}).get(dim, 3) for dim in dims_of(info)]
        shape = (shapes or {}).get(info.name, declared)
        dtype = dtype_of(info)
        low, high = (ranges or {}).get(info.name, (0, 1) if dtype.kind in "bu" else (-1, 1))
        draw = rng.integers(low, high, shape, endpoint=True) if dtype.kind in "biu" else rng.uniform(low, high, shape)
        feed[info.name] = np.asarray(draw).astype(dtype)
    return feed


def probe_feed(probe, model):
    """The values that a probe prescribes; else small positive integers, or floats from -3 to 3."""
    rng, feed = np.random.default_rng(0), {}
    for info in fed_inputs(model):
        given, dtype = probe["feed"][info.name], dtype_of(info)
        if "values" in given:
            feed[info.name] = np.array(given["values"], dtype).reshape(given.get("shape", np.shape(given["values"])))
        else:
            low, high = {"b": (0, 2), "i": (1, 4), "u": (1, 4)}.get(dtype.kind, (-3, 3))
            draw = rng.integers if dtype.kind in "biu" else rng.uniform
            feed[info.name] = np.asarray(draw(low, high, given["shape"])).astype(dtype)
    return feed


def runner(model, reuse_buffers=True):
    """A function from a feed to {output: array}; inputs are cast to the types the model declares."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_mem_reuse = reuse_buffers
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    dtypes = {info.name: dtype_of(info) for info in fed_inputs(model)}
    names = [info.name for info in model.graph.output]

    def run_once(feed):
        cast = {name: np.asarray(feed[name]).astype(dtype) for name, dtype in dtypes.items()}
        return dict(zip(names, session.run(None, cast), strict=True))

    return run_once


def run(model, feed):
    return runner(model)(feed)


def assert_close(actual, expected, tolerance=1e-4, name=""):
    """Integers exactly; floats within `tolerance` of the largest finite expected value."""
    assert actual.shape == expected.shape, f"{name}: shape {actual.shape}, expected {expected.shape}"
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=name)


def assert_equivalent(original, repaired, dims=None, feeds=None, ranges=None, tolerance=1e-4, same_types=True):
    """The repaired model is valid, keeps the interface, and computes the same. Returns the feeds.

    `dims` gives each dynamic dim's sizes, one per run: {"N": [1, 70]}. `feeds` gives whole inputs instead.
    """
    onnx.checker.check_model(repaired, full_check=True)
    before, after = fed_inputs(original), fed_inputs(repaired)
    assert [(info.name, dims_of(info)) for info in after] == [(info.name, dims_of(info)) for info in before]
    assert [info.name for info in repaired.graph.output] == [info.name for info in original.graph.output]
    if same_types:
        assert [dtype_of(info) for info in [*after, *repaired.graph.output]] == [
            dtype_of(info) for info in [*before, *original.graph.output]
        ]
    if feeds is None:
        sizes = [dict(zip(dims, row, strict=True)) for row in zip(*dims.values(), strict=True)] if dims else [{}]
        feeds = [random_feed(original, size, ranges=ranges, seed=seed) for seed, size in enumerate(sizes)]
    run_original, run_repaired = runner(original), runner(repaired)
    for feed in feeds:
        actual = run_repaired(feed)
        for name, expected in run_original(feed).items():
            assert_close(actual[name], expected, tolerance, name)
    return feeds


_LOWERINGS = {lowering.name for lowering in LOWERINGS}
_COMPARISON = ("dims", "feeds", "ranges", "tolerance", "same_types")


def repaired(model, target="8.6", rule=None, may_stay=False, compare=True, **options):
    """The result of a repair that leaves no error, rewrote something, and computes the same.

    `rule` names a rewrite that must have fired. `may_stay` lets a model that the target takes go unchanged.
    Where a lowering fired, the inputs of tests/edges.py are tried too.
    The arguments of `assert_equivalent` go there, and all others to `onnxfix.repair`.
    """
    comparison = {name: options.pop(name) for name in _COMPARISON if name in options}
    result = onnxfix.repair(model, target=target, verify=False, **options)
    left = [finding.message for finding in result.report.after.findings]
    assert result.ok, (target, result.declined, left, onnx.printer.to_text(model)[:2000])
    assert rule in result.applied if rule else result.applied or may_stay, f"{rule or 'no rewrite'}: {result.applied}"
    if compare:
        feeds = assert_equivalent(model, result.model, **comparison)
        if JUDGES_EDGES and _LOWERINGS.intersection(result.applied):
            from tests.edges import assert_holds_at_the_edges  # It builds on this module.

            tolerance = max(comparison.get("tolerance", 0), 1e-4)
            assert_holds_at_the_edges(model, result, feeds[-1], tolerance, target=target, **options)
    return result
