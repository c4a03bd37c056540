"""`expand-layers` and `quant-convert`, run on the reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.comparisons import assert_equal
from support.recurrent import (
    build,
    converted,
    expanded,
    float_layer,
    float_stack,
    int8_stack,
    layer_arrays,
    op_names,
    stack_arrays,
)

from narrowcast.dialects.recurrent import LayerForm, Stack
from narrowcast.errors import Error
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.reference import Reference

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
sizes = st.integers(1, 6)


@st.composite
def stacks(draw, make_stack, projections=False):
    """A module with one stack of layers, of any sizes, each static or dynamic; and its inputs."""
    projection = draw(st.none() | sizes) if projections else None
    stack = Stack(draw(sizes), draw(st.integers(1, 3)), draw(st.booleans()), projection)
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    arrays = stack_arrays(rng, stack, draw(st.integers(0, 4)), draw(st.integers(0, 3)), draw(sizes))
    dynamic = {name: draw(st.sets(st.integers(0, 2))) for name in arrays}
    if 0 in dynamic["parameters"]:
        dynamic["data"].discard(2)
    constants = draw(st.sets(st.sampled_from(["parameters", "h", "c"])))
    make_ops = make_stack(stack, results=draw(st.sampled_from([1, 3])))
    return build(make_ops, arrays, constants=constants, dynamic=dynamic)


def assert_same_results(first, second, inputs):
    assert_equal(Reference(first)(*inputs), Reference(second)(*inputs))


@seeded
@given(stacks(float_stack, projections=True) | stacks(int8_stack))
def test_expanding_changes_no_bit(sample):
    module, inputs = sample
    layers = parse(to_text(expanded(module)))
    assert not op_names(layers) & {"rnn.lstm", "quant.lstm"}
    assert_same_results(module, layers, inputs)


@seeded
@given(stacks(float_stack))
def test_the_two_passes_commute(sample):
    module, inputs = sample
    assert_same_results(expanded(converted(module)), converted(expanded(module)), inputs)


@seeded
@given(stacks(float_stack), st.booleans())
def test_converting_stays_close_and_happens_once(sample, expand_first):
    module, inputs = sample
    once = converted(expanded(module) if expand_first else module)
    assert not op_names(once) & {"rnn.lstm", "rnn.layer"}
    assert to_text(converted(once)) == to_text(once)
    for result, wanted in zip(Reference(once)(*inputs), Reference(module)(*inputs)):
        assert_allclose(result, wanted, rtol=0, atol=0.03)


@pytest.mark.parametrize("transform", [lambda module: module, expanded], ids=["flat", "expanded"])
@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("name", ["parameters", "h", "c"])
def test_a_dynamic_operand_that_is_too_long_is_refused(name, layers, transform):
    stack = Stack(state_size=3, num_layers=layers)
    arrays = stack_arrays(np.random.default_rng(0), stack, steps=2, batch=2, inputs=4)
    arrays[name] = np.concatenate([arrays[name]] * 2)
    module, inputs = build(float_stack(stack), arrays, dynamic={name: [0]})
    with pytest.raises(Error, match=f"axis 0 of (initial_)?{name}"):
        Reference(transform(module))(*inputs)


def test_a_remark_carries_its_op_and_text(caplog):
    arrays = layer_arrays(np.random.default_rng(0), 1, steps=1, batch=1, inputs=2, hidden=2)
    module, _ = build(float_layer(LayerForm("ifgo"), coupled=True), arrays)
    result = converted(module)
    (record,) = caplog.records
    assert (
        record.text == "rnn.layer stays in float: int8 cannot take coupled input and forget gates"
    )
    assert record.op in list(result.walk())
