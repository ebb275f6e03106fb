"""Every example model, repaired for its target with no other flag."""

import onnx
import pytest

from onnxfix import check, repair
from tests.helpers import assert_equivalent, cases, random_feed

REPAIRABLE = [case for case in cases() if case["repairable"]]
BEYOND_REPAIR = [case for case in cases() if not case["repairable"]]


def feeds_for(case, model):
    return [random_feed(model, shapes=shapes, ranges=case.get("ranges")) for shapes in case["shapes"]]


@pytest.mark.parametrize("case", REPAIRABLE, ids=lambda case: case["name"])
def test_a_repairable_case_is_repaired_verified_and_then_left_alone(case):
    original = onnx.load(case["path"])

    result = repair(case["path"], target=case["target"])

    assert result.ok
    assert result.report.verification.verdict == "same"
    assert check(result.model, case["target"]).ok
    assert_equivalent(original, result.model, feeds=feeds_for(case, original), same_types=not result.report.retyped)
    again = repair(result.model, target=case["target"], verify=False)
    assert again.model.SerializeToString() == result.model.SerializeToString()


@pytest.mark.parametrize("case", BEYOND_REPAIR, ids=lambda case: case["name"])
def test_a_case_beyond_repair_gets_a_best_effort_and_a_way_out_that_works(case):
    original = onnx.load(case["path"])

    result = repair(case["path"], target=case["target"])

    assert not result.ok
    assert_equivalent(original, result.model, feeds=feeds_for(case, original))
    (upgrade,) = [way for way in result.report.ways_out if way.flags[0] == "--target"]
    assert repair(case["path"], target=upgrade.flags[1], verify=False).ok
