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
STEPS = [(7, 13, 99), (9, 11, 99), (9, 13, 99), (11, 13, 99), (13, 18, 99), (13, 23, 99), (17, 28, 99)]
STEPS += [(11, 9, 80), (11, 10, 80), (13, 11, 90), (17, 11, 90), (18, 13, 90), (20, 17, 90), (28, 11, 80), (28, 17, 80)]


def restamped(model, opset):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    next(entry for entry in copy.opset_import if entry.domain == "").version = opset
    copy.ir_version = min(copy.ir_version, 11) if copy.ir_version > 3 else 4
    return copy


def valid_at(opset):
    """Each test with its later inputs made weights, and what ONNX Runtime computes for it at this opset."""
    for test in node_tests():
        plain = all(isinstance(as_array(value), np.ndarray | np.generic) for value in test.data_sets[0][0])
        if not plain or "_expanded" in test.name or not any(entry.domain == "" for entry in test.model.opset_import):
            continue
        with contextlib.suppress(Exception):
            *_, (model, feed) = forms(test)
            model = restamped(model, opset)
            onnx.checker.check_model(model, full_check=True)
            found = runner(model)(feed)
            for name, again in runner(model)(feed).items():
                assert_close(again, found.pop(name), 0)  # Random operators and strings are left out.
                found[name] = again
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
@pytest.mark.parametrize(("source", "target", "least"), STEPS)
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
