"""The example of a compiler that embeds narrowcast."""

import runpy
from pathlib import Path

import numpy as np
from xdsl.parser import Parser

EXAMPLE = str(Path(__file__).parents[1] / "examples" / "embedding.py")


def test_the_example(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    *layers, error = capsys.readouterr().out.splitlines()
    assert layers == [
        "dense1: tensor<?x32xf16> by tensor<32x64xf16> -> tensor<?x64xf32>",
        "dense2: tensor<?x64xf16> by tensor<64x64xf16> -> tensor<?x64xf32>",
        "dense3: tensor<?x64xf32> by tensor<64x4xf32> -> tensor<?x4xf32>",
    ]
    assert 1e-5 < float(error.split()[-1]) < 0.005


def test_xdsl_alone_reads_back_what_it_prints():
    example = runpy.run_path(EXAMPLE)
    module, _ = example["front_end"]("dense 3, relu, dense 2", 4, np.random.default_rng(0))
    example["optimize"](module, "infer-types,amp-convert,lower-net,amp-convert{dtype=bf16}")
    again = Parser(example["new_context"](), str(module)).parse_module()
    again.verify()
    assert "xbf16>" in str(again)
    assert again.is_structurally_equivalent(module)
