"""onnx's node tests, restamped to one opset where they are valid there, moved to another, judged by ONNX Runtime."""

import collections
import contextlib

import numpy as np
import onnx
import pytest

from onnxfix.errors import UsageError
from tests.helpers import LONG, assert_close, runner
from tests.opset.moving import moved
from tests.trust.test_node_tests import as_array, forms, node_tests

# With the least share of the models that must arrive, in percent.
UP = [(7, 13, 99), (9, 11, 99), (9, 13, 99), (11, 13, 99), (13, 23, 99)]
DOWN = [(11, 9, 90), (13, 11, 97), (17, 11, 96), (18, 13, 97), (20, 17, 95), (28, 11, 90)]
# Function bodies written out, and Mod with infinite operands, which the tests of its lowering cover.
LEFT_OUT = ("_expanded", "mod_float_edge_cases")


def restamped(model, opset):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    next(entry for entry in copy.opset_import if entry.domain == "").version = opset
    copy.ir_version = min(copy.ir_version, 11) if copy.ir_version > 3 else 4
    return copy


def valid_at(opset):
    """Each test with its later inputs made weights, and what ONNX Runtime computes for it at this opset."""
    for test in node_tests():
        plain = all(isinstance(as_array(value), np.ndarray | np.generic) for value in test.data_sets[0][0])
        standard = any(entry.domain == "" for entry in test.model.opset_import)
        if not plain or not standard or any(word in test.name for word in LEFT_OUT):
            continue
        with contextlib.suppress(Exception):
            *_, (model, feed) = forms(test)
            model = restamped(model, opset)
            onnx.checker.check_model(model, full_check=True)
            run = runner(model)
            found = run(feed)
            for name, again in run(feed).items():
                assert_close(again, found[name], 0)  # Random operators and strings drop out here.
            yield test.name, model, feed, found


def outcome(model, feed, expected, target):
    try:
        result = moved(model, target, lowerings=True)
    except UsageError:
        return "refused"
    onnx.checker.check_model(result, full_check=True)
    try:
        run = runner(result)
    except Exception as error:
        if "NOT_IMPLEMENTED" not in str(error):
            raise
        return "without a kernel"
    for name, actual in run(feed).items():
        assert actual.dtype == expected[name].dtype
        assert_close(actual, expected[name], 1e-2 if actual.dtype == np.float16 else 1e-4, name)
    return "same"


@pytest.mark.skipif(not LONG, reason="takes minutes; run by `make test-long`")
@pytest.mark.parametrize(("source", "target", "least"), UP + DOWN)
def test_node_tests_compute_the_same_at_another_opset(source, target, least):
    outcomes, failures = collections.defaultdict(list), []
    for name, model, feed, expected in list(valid_at(source)):
        try:
            outcomes[outcome(model, feed, expected, target)].append(name)
        except Exception as error:
            failures.append(f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
    print(f"\n{source} to {target}:", {kind: len(names) for kind, names in outcomes.items()}, f"wrong: {len(failures)}")
    print(*(f"{kind}: {' '.join(names)}" for kind, names in outcomes.items() if kind != "same"), sep="\n")

    assert not failures, "\n".join(failures)
    assert 100 * len(outcomes["same"]) >= least * (len(outcomes["same"]) + len(outcomes["refused"])) > 0
