"""What FileCheck cannot show of `infer-types`."""

import numpy as np
import pytest
from support.amp import Function, tensor
from support.passes import transformed
from xdsl.context import Context

import narrowcast
from narrowcast.dialects import amp
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.signature import find_entry
from narrowcast.transforms.amp_infer_unknown import AmpInferUnknownPass
from narrowcast.transforms.infer_types import InferTypesPass

OPEN = tensor(None, None)


@pytest.mark.parametrize("step", [InferTypesPass(), AmpInferUnknownPass()])
def test_a_conflict_leaves_the_module_as_it_was(step):
    function = Function()
    value = function.cast(function.argument(tensor("f32", [4])), "f16", OPEN)
    value = function.cast(value, "f32", OPEN)
    module = function.module([function.cast(value, "f16", tensor("f16", [5]))])
    before = to_text(module)
    with pytest.raises(narrowcast.Error, match=r"\[4\], but .*5x.* at <input>:4:.* at <input>:3:"):
        step.apply(Context(), module)
    assert to_text(module) == before


@pytest.mark.parametrize("length", [50, 400])
def test_each_op_is_asked_a_few_times_however_long_the_program(length, monkeypatch):
    """Dtypes go down a chain, sizes come back up, and one multicast and one callee see them all."""
    function, helper = Function(), Function("helper")
    chain = [function.argument(tensor("f32", None))]
    for _ in range(length):
        chain.append(function.cast(chain[-1], "f32", OPEN))
        function.op("func.call", "callee = @helper", chain[-1:], [OPEN])
    function.multicast(chain, False, [OPEN] * len(chain))
    text = function.text([function.cast(chain[-1], "f32", tensor("f32", [7]))])
    module = parse(text + helper.text([helper.cast(helper.argument(OPEN), "f16", OPEN)]))
    work = []
    for kind in (amp.CastOp, amp.MulticastOp):

        def counted(op, original=kind.implied_types):
            work.append(len(op.operands))
            return original(op)

        monkeypatch.setattr(kind, "implied_types", counted)
    inferred = transformed(module, InferTypesPass())
    assert str(find_entry(inferred).args[0].type) == tensor("f32", [7])
    assert "?" not in to_text(inferred)
    assert 2 * length <= sum(work) <= 16 * length


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_an_lstm_runs_with_inferred_types(precision):
    def module(parameters, state, output):
        function = Function()
        types = [tensor("f32", [5, 2, 3]), parameters, state, state]
        properties = "state_size = 4, num_layers = 1"
        operands = list(map(function.argument, types))
        return function.module(
            function.op("rnn.lstm", properties, operands, [output, state, state])
        )

    stated = module(*(tensor("f32", shape) for shape in ([144], [1, 2, 4], [5, 2, 4])))
    rng = np.random.default_rng(0)
    inputs = [rng.random(shape, np.float32) for shape in [(5, 2, 3), 144, (1, 2, 4), (1, 2, 4)]]
    found, wanted = (
        narrowcast.compile(x, precision)(*inputs) for x in (module(*[OPEN] * 3), stated)
    )
    np.testing.assert_equal(found, wanted)


def test_a_guarded_cast_does_not_fix_the_size_of_an_argument():
    program = narrowcast.compile(
        parse("""func.func @main(%x: tensor<?xf32>, %four: i1) -> tensor<*x!amp.unknown> {
      %y = scf.if %four -> (tensor<*x!amp.unknown>) {
        %fixed = amp.cast %x to f16 : tensor<?xf32> -> tensor<4x!amp.unknown>
        %a = tensor.cast %fixed : tensor<4x!amp.unknown> to tensor<*x!amp.unknown>
        scf.yield %a : tensor<*x!amp.unknown>
      } else {
        %b = amp.cast %x to f16 : tensor<?xf32> -> tensor<*x!amp.unknown>
        scf.yield %b : tensor<*x!amp.unknown>
      }
      return %y : tensor<*x!amp.unknown>
    }""")
    )
    for size in (4, 7):
        np.testing.assert_equal(program(np.ones(size, np.float32), size == 4), [[1] * size])
    with pytest.raises(narrowcast.Error):
        program(np.ones(7, np.float32), True)
