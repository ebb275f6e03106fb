import ast
import inspect

from onnxfix.passes.lower.lowerings import LOWERINGS


def names_tested_against_refusals(source):
    return {
        part.value
        for test in ast.walk(ast.parse(source))
        if isinstance(test, ast.Compare | ast.Call) and "build.refusals" in ast.unparse(test)
        for part in ast.walk(test)
        if isinstance(part, ast.Constant) and isinstance(part.value, str)
    }


def test_a_target_rule_that_a_lowering_asks_about_is_among_its_cures():
    asked = {lowering: names_tested_against_refusals(inspect.getsource(lowering.function)) for lowering in LOWERINGS}
    assert any(asked.values())
    assert [lowering.name for lowering, names in asked.items() if not names <= set(lowering.cures)] == []
