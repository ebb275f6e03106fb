"""Local functions."""

import numpy as np
import onnx
import pytest

from onnxfix import repair
from onnxfix.errors import InputError
from tests.helpers import assert_equivalent, op_types, parse, random_floats, run
from tests.runtime_limits import skip_without
from tests.structure.repairing import repaired


def function(text, opset=16):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {text}'


def calling(nodes, *functions, opset=16):
    model = parse(
        f"(float[N, 3, 4] x) => (float[N, 3, 4] y) {{ {nodes} }} {' '.join(functions)}", opset, domains={"local": 1}
    )
    model.ir_version = 10
    return model


LEAKY = function("Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }")


def test_nested_calls_with_referred_and_default_attributes_are_inlined():
    twice = function("Twice <k> (a) => (b) { t = local.Leaky<slope: float = @k>(a) u = Neg(t) b = local.Leaky(u) }")
    model = calling("h = local.Twice<k=0.25>(x) y = local.Twice<k=0.75>(h)", LEAKY, twice)

    result = repaired(model, "8.2").model

    assert [node.attribute[0].f for node in result.graph.node if node.attribute] == [0.25, 0.5, 0.75, 0.5]
    assert result.graph.node[2].output == ["h"]
    assert not result.functions
    assert [entry.domain for entry in result.opset_import] == [""]


def test_missing_inputs_unused_outputs_and_attributes_inside_a_branch():
    body = """Pick <k> (a, low, c) => (b, spare) {
        b = If(c) <then_branch = t () => (float[] p) { p = Elu<alpha: float = @k>(a) },
                   else_branch = e () => (float[] q) { q = Clip(a, low) }>
        spare = Erf(a)
    }"""
    condition = "m = ReduceMean<keepdims=0>(x) z = Constant<value_float=0.0>() c = Less(m, z)"
    model = calling(f'{condition} h, r = local.Pick<k=2.0>(x, "", c) y, s = local.Pick<k=3.0>(h, z, c)', function(body))
    x = random_floats(2, 3, 4)

    assert op_types(repaired(model, feeds=[{"x": x}, {"x": -x}]).model).count("If") == 2


def test_overloads_are_told_apart():
    skip_without("function overloads")
    model = calling(
        "h = local.F(x) y = local.F(h)", *(function(f"F (a) => (b) {{ b = {op}(a) }}") for op in ("Neg", "Relu"))
    )
    for name, *pair in zip("uv", model.functions, model.graph.node, strict=True):
        for item in pair:
            item.overload = name

    assert op_types(repaired(model).model) == ["Neg", "Relu"]


def test_a_function_keeps_the_meaning_of_its_own_opset():
    model = calling("y = local.F(x)", function("F (a) => (b) { b = Softmax<axis=1>(a) }", 11))
    x = random_floats(2, 3, 4)

    result = repair(model, target="8.6", verify=False).model

    onnx.checker.check_model(result, full_check=True)
    np.testing.assert_allclose(run(result, {"x": x})["y"], np.exp(x) / np.exp(x).sum((1, 2), keepdims=True), atol=1e-6)


def test_a_function_that_the_models_opset_cannot_say_is_refused():
    model = calling("y = local.F(x)", function("F (a) => (b) { b = Det(a) }", 17), opset=9)

    with pytest.raises(InputError, match="'Det' of opset 17"):
        repair(model, verify=False)


def test_a_function_named_like_a_declared_plugin_stays_with_what_it_calls():
    mine = function("Mine (a) => (b) { b = local.Leaky(a) }")
    model = calling("h = local.Mine(x) y = local.Leaky(h)", LEAKY, mine, function("Unused (a) => (b) { b = Neg(a) }"))

    result = repair(model, target="8.6", plugins=["Mine"], verify=False).model

    assert_equivalent(model, result)
    assert op_types(result) == ["Mine", "LeakyRelu"]
    assert [item.name for item in result.functions] == ["Leaky", "Mine"]
