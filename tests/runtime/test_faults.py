"""Older releases of ONNX Runtime miscompute some nodes. That must neither fail a right repair nor pass a wrong one."""

import numpy as np
import onnx
import pytest

import onnxfix
from onnxfix.runtime import RuntimeFailure, process
from onnxfix.runtime.session import Session, evaluate
from onnxfix.verify import compare_files
from tests.helpers import onnxruntime, parse, random_floats
from tests.runtime_limits import runtime_lacks

POOL = "AveragePool<kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, count_include_pad=1>"
NO_AXES = {"axes": np.zeros(0, np.int64)}


@pytest.fixture
def release(monkeypatch):
    return lambda version: monkeypatch.setattr(process, "version", lambda: version)


@pytest.fixture
def compare(tmp_path):
    def run(*bodies, opset=18):
        paths = [tmp_path / "a.onnx", tmp_path / "b.onnx"]
        for body, path in zip(bodies, paths, strict=True):
            onnx.save(parse(f"(float[1, 2, 8] x) => (float[1, 2, ?] y, float[1, 2, 8] z) {{ {body} }}", opset), path)
        return compare_files(*paths)

    return run


def test_the_version_is_that_of_the_installed_module():
    assert process.version() == onnxruntime.__version__


def test_an_input_that_is_also_an_output_comes_back_whole():
    x = random_floats(200_000)
    with Session(parse("(float[N] x) => (float[N] x, float[N] y) { y = Neg(x) }")) as session:
        np.testing.assert_array_equal(session.run({"x": x})["x"], x)


def test_a_constant_is_not_computed_by_a_release_that_gets_it_wrong(release):
    text = "() => (float[2] y) { y = ReduceL1<noop_with_empty_axes=1>(w, axes) }"
    w = {"w": np.float32([-1, 2])}
    release("1.23.2")

    with pytest.raises(RuntimeFailure, match=r"1\.23\.2 computes a reduction over no axis wrongly.*1\.24"):
        evaluate(parse(text, 18, w | NO_AXES))
    assert evaluate(parse(text, 18, w | {"axes": np.array([0])}))["y"].tolist() == [3]


def test_a_difference_behind_a_miscomputed_node_is_no_verdict(release, compare):
    bodies = f"p = {POOL}(x) y = Neg(p) z = Neg(x)", f"p = {POOL.replace('pad=1', 'pad=0')}(x) y = Neg(p) z = Neg(x)"

    release("1.28.0")
    result = compare(*bodies)
    assert result.verdict == "unchecked"
    assert "1.28.0 computes AveragePool" in result.reason and "Upgrade it to 1.29" in result.reason
    assert compare(*bodies, opset=19).verdict == "different"
    release("1.29.0")
    assert compare(*bodies).verdict == "different"


@pytest.mark.parametrize(
    "candidate",
    [
        pytest.param(f"t = Neg(x) p = {POOL}(t) y = Abs(p) z = Neg(x)", id="the node was kept"),
        pytest.param(f"t = Neg(x) p = {POOL.replace('pad=1', 'pad=0')}(t) y = Neg(p) z = Abs(x)", id="beside it"),
        pytest.param(f"t = Abs(x) p = {POOL.replace('pad=1', 'pad=0')}(t) y = Neg(p) z = Neg(x)", id="before it"),
    ],
)
def test_other_differences_still_count(release, compare, candidate):
    release("1.23.2")

    assert compare(f"t = Neg(x) p = {POOL}(t) y = Neg(p) z = Neg(x)", candidate).verdict == "different"


@pytest.mark.parametrize(
    ("node", "opset", "feature"),
    [
        ("ReduceL1<noop_with_empty_axes=1>(x, axes)", 18, "reductions over no axis"),
        ("Attention<is_causal=1, softcap=2.0>(x, x, x)", 23, "Attention with softcap and a mask"),
    ],
)
def test_a_right_repair_is_never_called_a_mismatch(node, opset, feature):
    model = parse(f"(float[N, 2, 5, 4] x) => (float[N, 2, 5, 4] y) {{ y = {node} }}", opset, NO_AXES)

    result = onnxfix.repair(model, target="7.2")

    assert result.report.verification.verdict == ("unchecked" if runtime_lacks(feature) else "same")
