import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import op_types
from tests.lower.math.single_node import (
    SIZES,
    among,
    assert_kept,
    assert_lowered,
    assert_repairs,
    flag,
    floats,
    model_of,
    oldest,
    shape_and_axis,
    shapes,
    weights,
)
from tests.runtime_limits import discard_without

epsilons = st.sampled_from([None, 1e-2, 1e-6])


def like(shape, seed=0):
    """A weight if its shape is fixed, else an input."""
    return weights(*shape, seed=seed) if all(isinstance(dim, int) for dim in shape) else floats(*shape)


@given(shape_and_axis(), flag, st.sampled_from([1, 3]), epsilons, st.sampled_from(["7.0", "8.2", "8.5"]))
def test_layernorm(shape_axis, has_bias, outputs, epsilon, target):
    shape, axis = shape_axis
    fewest = min(math.prod(sizes.get(dim, dim) for dim in shape[axis:]) for sizes in SIZES)
    discard_without("normalization of one element", when=fewest == 1)
    discard_without("the variance of two close numbers", when=fewest == 2)
    parameters = like(shape[axis:]), like(shape[axis:], 1) if has_bias else None
    case = model_of(
        "LayerNormalization", floats(*shape), *parameters, opset=17, outputs=outputs, axis=axis, epsilon=epsilon
    )
    assert_lowered(case, target, tolerance=1e-4)


def test_layernorm_stays_where_the_target_has_it():
    assert_kept(model_of("LayerNormalization", floats("A", 8), weights(8), weights(8), opset=17), "8.6")


def test_float16_statistics_do_not_overflow():
    x = floats("A", 8, low=-900, high=900, dtype=np.float16)
    result = assert_lowered(
        model_of("LayerNormalization", x, weights(8, dtype=np.float16), opset=17), "8.4", tolerance=2e-3
    )
    assert op_types(result.model)[:2] == ["Cast", "ReduceMean"]


@pytest.mark.parametrize(("target", "kept"), [("7.2", False), ("8.5", False), ("8.6", True)])
def test_layernorm_of_onnx_runtime_below_opset_17(target, kept):
    case = model_of("LayerNormalization", floats("A", "B", 8), weights(8), weights(8), opset=12, axis=-1)
    assert ("LayerNormalization" in op_types(assert_repairs(case, target).model)) == kept


@given(st.sampled_from([("RMSNormalization", 23), ("SimplifiedLayerNormalization", 14)]), shape_and_axis(), epsilons)
def test_rmsnorm(operator, shape_axis, epsilon):
    (op_type, opset), (shape, axis) = operator, shape_axis
    discard_without("normalization of one element", when=set(shape[axis:]) <= {1, "A"})  # A is 1 in one run.
    assert_lowered(
        model_of(op_type, floats(*shape), like(shape[axis:]), opset=opset, axis=axis, epsilon=epsilon), "8.6"
    )


@given(shapes(1, 3), flag, epsilons, st.sampled_from(["7.0", "7.1"]))
def test_instancenorm(spatial, computed, epsilon, target):
    scale = floats(3) if computed else weights(3)
    case = model_of("InstanceNormalization", floats("A", 3, *spatial), scale, weights(3), opset=11, epsilon=epsilon)
    assert_lowered(case, target, tolerance=1e-3)


def test_instancenorm_keeps_a_small_epsilon_on_the_version_that_raises_it():
    case = model_of("InstanceNormalization", floats(1, 3, 4, 4, low=0, high=0.01), weights(3), weights(3), opset=11)
    assert_lowered(case, "7.0")
    assert_kept(case, "7.1")


@given(shapes(0, 3), st.sampled_from([1, 2, 3]), st.sampled_from([18, 21]), st.sampled_from(["7.0", "8.5"]))
def test_groupnorm(spatial, groups, opset, target):
    count = 12 if opset == 21 else groups
    operands = floats("A", 12, *spatial), weights(count), weights(count, seed=1)
    assert_lowered(model_of("GroupNormalization", *operands, opset=opset, num_groups=groups), target, tolerance=1e-4)


@given(shapes(0, 3), flag, oldest)
def test_batchnorm_with_computed_parameters_or_in_training(spatial, training, target):
    operands = floats(4, 3, *spatial), floats(3), weights(3), floats(3), floats(3, low=0.1)
    case = model_of(
        "BatchNormalization", *operands, opset=15, outputs=1 + 2 * training, training_mode=training, momentum=0.8
    )
    assert_lowered(case, target)


def test_batchnorm_with_statistics_per_element():
    parameters = weights(3, 4), weights(3, 4, seed=1), weights(3, 4, seed=2), weights(3, 4) + 2
    assert_lowered(model_of("BatchNormalization", floats("A", 3, 4), *parameters, opset=7, spatial=0), "7.2")


@given(shape_and_axis(), st.sampled_from([1, 2]), st.sampled_from([9, 11]))
def test_lpnorm_gives_zeros_for_zeros(shape_axis, p, opset):
    shape, axis = shape_axis
    assert_lowered(model_of("LpNormalization", among([0, 0, 0, 1, -2], *shape), opset=opset, axis=axis, p=p), "7.2")


@given(st.sampled_from([None, [1], [1, 2], [0, 3], [-1]]), st.sampled_from([9, 13]))
def test_mean_variance(axes, opset):
    case = model_of("MeanVarianceNormalization", floats("B", 5, "C", 6), opset=opset, axes=axes)
    assert_lowered(case, "8.4", tolerance=1e-4)
