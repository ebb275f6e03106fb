"""A model that is not valid ONNX is never called fit, and a model that ONNX Runtime merely cannot run is not blamed."""

import numpy as np
import onnx
import pytest

from onnxfix import InputError, check, repair
from onnxfix.report.summary import summary
from onnxfix.targets import version_ranges
from onnxfix.targets.display import report_text
from tests.helpers import parse
from tests.runtime_limits import skip_without


def errors(report):
    return [finding.rule for finding in report.findings if finding.blocks]


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("(int32[N,3] x) => (int32[N,3] y) { y = Mod(x, w) }", {"w": np.int32(0)}),
        ("(float[2,3] x) => (float[2,3] y) { y = CumSum(x, w) }", {"w": np.int64(4)}),
        ("(float[N,3] x) => (float[N,3] y) { y = CumSum(x, w) }", {"w": np.int64(4)}),
    ],
)
def test_what_only_the_runtime_refuses_is_not_fit(text, weights):
    skip_without("an integer Mod by zero", when="Mod" in text)
    result = repair(parse(text, 17, weights), target="10.3")

    assert not result.ok
    assert errors(result.report.after) == ["invalid-node"]


@pytest.mark.parametrize(
    "text",
    [
        "(float[2,3] x) => (float[?,?] y) { z = Sub(x, x) i = NonZero(z) f = Cast<to=1>(i) y = Reshape(f, k) }",
        "(float[2,3] x) => (float[2,3] y) { y = custom.Plugin(x) }",
    ],
)
def test_a_failure_that_may_come_of_the_values_or_of_a_missing_kernel_blames_no_model(text):
    model = parse(text, 17, {"k": np.array([2, 3])}, domains={"custom": 1})

    report = repair(model, target="10.3", plugins=["Plugin"]).report

    assert not report.verified and "invalid-node" not in errors(report.after)


def test_only_the_runtime_objects_to_the_shapes_in_a_branch_that_never_runs():
    text = """(float[2,3] x) => (float[2,3] y) {
        n = Size(x) c = Equal(n, size)
        y = If(c) <then_branch = a() => (float[2,3] p) { p = MatMul(x, x) },
                   else_branch = b() => (float[2,3] q) { q = Neg(x) }>
    }"""

    dead, taken = (parse(text, weights={"size": np.int64(size)}) for size in (4, 6))

    assert [(finding.op, finding.cure) for finding in check(dead, "10.3").findings] == [(None, "may")]
    assert repair(dead, target="10.3").ok
    assert "MatMul" in [finding.op for finding in check(taken, "10.3").findings if finding.rule == "invalid-node"]


def test_a_repair_that_fails_on_an_invalid_model_blames_the_model_and_not_a_pass():
    model = parse("(float[2,3] x) => (int64[2,3] y) { y = Relu(x) }")

    assert [(finding.rule, finding.cure) for finding in check(model, "10.3").findings] == [("stale-declaration", "no")]
    with pytest.raises(InputError, match="declares 'y' as int64, but it is float"):
        repair(model, target="10.3")


def doubts(report):
    return [finding.rule for finding in report.findings if not finding.blocks]


def test_check_asks_the_runtime_about_a_light_model_only():
    text = "(float[1,1,4,4] x) => (float[?,?,?,?] y) { z = Add(x, b) y = Resize(x, , scales) }"
    weights = {"scales": np.float32([1, 1, -1, 2]), "b": np.float32(1)}

    report = check(parse(text, 17, weights), "10.3")

    assert errors(report) == ["invalid-node"] and "ONNX Runtime" in report.findings[0].message
    assert "10.3  not valid ONNX" in report_text(report)
    assert check(parse(text, 17, weights), "10.3", ignore=["invalid-node"]).ok
    assert check(parse(text, 17, weights | {"b": np.zeros((2**21, 1, 1, 1), np.float32)}), "10.3").ok


def test_check_asks_the_checker_about_a_file_of_any_weight(tmp_path):
    weights = {"w": np.zeros((2**21, 1), np.float32)}
    model = parse("(float[2] x) => (float[?,2] y) { z = Add(x, w) y = Softmax<axis=1>(z) }", weights=weights)
    model.graph.node[1].attribute.append(model.graph.node[1].attribute[0])
    onnx.save(model, tmp_path / "twice.onnx")

    assert errors(check(tmp_path / "twice.onnx", "10.3")) == ["invalid-node"]


def test_what_only_the_checker_refuses_is_said_and_does_not_block():
    model = parse("(float[2] x) => (float[2] y) { y = Neg(z) z = Abs(x) }")

    report = check(model, "10.3")

    assert report.ok and doubts(report) == ["validity-in-doubt"]
    assert "may not be valid ONNX" in report_text(report)
    assert doubts(check(repair(model, target="10.3").model, "10.3")) == []


def test_a_model_that_never_ran_is_not_called_fit():
    text = "(float[2,3] x) => (float[?,?] y) { z = Sub(x, x) i = NonZero(z) f = Cast<to=1>(i) y = Reshape(f, k) }"
    model = parse(text, 17, {"k": np.array([2, 3])})

    report = repair(model, target="10.3").report

    assert doubts(check(model, "10.3")) == doubts(report.after) == ["validity-in-doubt"]
    assert "never ran" in summary(report, version_ranges) and "fit for" not in summary(report, version_ranges)
