"""onnx's node tests through `repair` with verification off, judged by each test's own data."""

import functools
import warnings

import numpy as np
import onnx
import pytest

from onnxfix import repair
from tests.helpers import LONG, assert_close, runner

SHARDS = 16


@functools.cache
def node_tests():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def forms(test):
    """The model and its feed, as given and with the later inputs made weights."""
    given = dict(zip((info.name for info in test.model.graph.input), map(as_array, test.data_sets[0][0]), strict=False))
    yield test.model, given
    if len(given) > 1:
        frozen = onnx.ModelProto.FromString(test.model.SerializeToString())
        del frozen.graph.input[1:]
        later = list(given.items())[1:]
        frozen.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in later)
        yield frozen, given


def judge(model, feed, expected):
    results = runner(model)(feed)
    for (name, actual), wanted in zip(results.items(), expected, strict=True):
        assert_close(actual, np.asarray(wanted), 1e-2 if wanted.dtype == np.float16 else 1e-3, name)


def runnable(test):
    tensors = [as_array(value) for side in test.data_sets[0] for value in side]
    if not all(
        isinstance(value, np.ndarray | np.generic) and value.dtype.type.__module__ == "numpy" for value in tensors
    ):
        return
    expected = tensors[len(test.data_sets[0][0]) :]
    for model, feed in forms(test):
        try:
            judge(model, feed, expected)
        except Exception:
            continue
        yield model, feed, expected


@pytest.mark.skipif(not LONG, reason="takes minutes; run by `make test-long`")
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("target", ["7.0", "8.2", "11"])
def test_node_tests_keep_their_results(target, shard):
    failures, count = [], 0
    for test in node_tests()[shard::SHARDS]:
        for model, feed, expected in runnable(test):
            count += 1
            try:
                repaired = repair(model, target=target, verify=False).model
                onnx.checker.check_model(repaired, full_check=True)
                judge(repaired, feed, expected)
            except Exception as error:
                failures.append(f"{test.name}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
    assert count > 50
    assert not failures, "\n".join(failures)
