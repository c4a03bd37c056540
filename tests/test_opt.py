"""`narrowcast-opt` as a user runs it, and our dialects and passes in stock `xdsl-opt`."""

import os
import re
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest
from llvmlite import binding as llvm
from xdsl.dialects import get_all_dialects
from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes

from narrowcast.registry import DIALECTS, PASSES
from narrowcast.remarks import remark
from narrowcast.tools import opt, pipeline

GOOD = "%c = arith.constant 1 : i8"
BAD = "%c = arith.constant dense<300> : tensor<i8>"
LSTM = """
func.func @main(%x: tensor<?x1x8xf32>, %p: tensor<224xf32>, %h: tensor<1x1x4xf32>)
    -> tensor<?x1x4xf32> {
  %y = "rnn.lstm"(%x, %p, %h, %h) <{state_size = 4, num_layers = 1}>
      : (tensor<?x1x8xf32>, tensor<224xf32>, tensor<1x1x4xf32>, tensor<1x1x4xf32>)
      -> tensor<?x1x4xf32>
  return %y : tensor<?x1x4xf32>
}
"""


@dataclass(frozen=True)
class NotePass(ModulePass):
    name = "note"
    amount: float = 0.0
    label: str = "left alone"

    def apply(self, ctx, op):
        for inner in op.ops:
            remark(inner, self.label)


@pytest.fixture(autouse=True)
def note_pass(monkeypatch):
    monkeypatch.setitem(PASSES, "note", lambda: NotePass)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the tool on a text; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        Path("in.mlir").write_text(text)
        try:
            status = opt.main(["in.mlir", *arguments])
        except SystemExit as exit:
            status = exit.code
        return status, *capfd.readouterr()

    return run


def installed(tool, *arguments, text=""):
    command = [Path(sysconfig.get_path("scripts"), tool), *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def test_a_syntax_error_is_one_line_with_its_place():
    done = installed("narrowcast-opt", text="\n\n%e = tensor.empty() : tensor<4xf32 loc(unknown)")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"<stdin>:3:36: error: .*'>'.*\n", done.stderr)


def test_an_ill_typed_op_is_reported_at_its_own_location(run):
    status, _, errors = run(GOOD + '\n%n = "arith.negf"(%c) : (i8) -> i8 loc("m.py":7:9)')
    assert status == 1
    assert re.fullmatch(r"m\.py:7:9: error: arith\.negf: .*\n", errors)


def test_remarks_go_to_standard_error(run):
    status, output, errors = run(GOOD, "-p", "note")
    assert (status, errors) == (0, "in.mlir:1:6: remark: left alone\n")
    assert GOOD in output


@pytest.mark.parametrize(
    "text",
    [
        BAD + " // expected-error {{out of range}}",
        "// expected-error@+2 {{300}}\n\n" + BAD,
        BAD + "\n// expected-error @-1 {{300}}",
        "// expected-error @below {{300}}\n" + BAD,
        BAD + "\n// expected-error @above {{300}}",
        BAD + " // expected-error-re {{{{[0-9]+}} is out of range}}",
        "// expected-remark @below {{left}}\n// expected-remark @below {{alone}}\n"
        + f"{GOOD} %d = arith.constant 2 : i8",
        '"test.op"() {a = "// expected-error {{a string}}"} : () -> () // expected-remark {{}}',
        GOOD + ' loc("node") // expected-remark @unknown {{left alone}}',
    ],
)
def test_expected_diagnostics_pass(run, text):
    status, _, errors = run(text, "--verify-diagnostics", "-p", "note")
    assert (status, errors) == (0, "")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (BAD, "in.mlir:1:27: error: unexpected error: 300 is out of range"),
        (GOOD, "in.mlir:1:6: error: unexpected remark: left alone"),
        ("module {} // expected-error {{x}}", 'in.mlir:1:14: error: expected error "x" was not'),
        ("module {} // expected-remark {{x}}", 'expected remark "x" was not produced'),
        (BAD + " // expected-error {{other words}}", "unexpected error"),
        (BAD + " // expected-error {{3.0}}", "unexpected error"),
        (BAD + " // expected-remark {{300}}", "unexpected error"),
        ("// expected-error {{300}}\n" + BAD, "unexpected error"),
        ("// expected-error @+1 {{300}}\n" + BAD + " // expected-error {{300}}", "not produced"),
        (GOOD + ' loc("m.py":1:1) // expected-remark {{left}}', "unexpected remark"),
        ("module {} // expected-error {300}", "in.mlir:1: write this as"),
        (BAD + " // expected-error-re {{{{(}} }}", "bad regular expression"),
    ],
)
def test_wrong_expectations_fail(run, text, complaint):
    status, _, errors = run(text, "--verify-diagnostics", "-p", "note")
    assert status == 1
    assert complaint in errors


def test_each_piece_has_its_own_expectations(run):
    text = f"// expected-error @+2 {{{{300}}}}\n// -----\n{BAD}"
    status, _, errors = run(text, "--verify-diagnostics", "--split-input-file")
    assert status == 1
    assert "in.mlir:3:27: error: unexpected error" in errors
    assert "was not produced" in errors


@pytest.mark.parametrize(
    ("written", "amount"),
    [("1e-5", 1e-5), ("1.0e-5", 1e-5), ("-2E+3", -2000.0), ("3", 3.0), ("0.5", 0.5)],
)
def test_float_options_in_any_spelling(written, amount):
    passes = pipeline.parse(f'note{{amount={written} label="a=1e-5 b"}},note')
    assert passes == [NotePass(amount, "a=1e-5 b"), NotePass()]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["-p", "quant-covert"], "unknown pass 'quant-covert'; did you mean 'quant-convert'?"),
        (["-p", "note{size=1}"], "note has no option 'size'; it has amount, label"),
        (["-p", "note{amount=much}"], "bad option in note"),
        (["-p", "note{amount=1"], "cannot read the passes"),
        (["-p", "note,,note"], "cannot read the passes"),
        (["-p", "note{label=a/b}"], 'the form is pass,pass{option=1 names="a/b,c"}'),
        (["-t", "cobol"], "invalid choice: 'cobol'"),
        (["--nonsense"], "unrecognized arguments"),
        (["-o", "absent/out.mlir"], "absent/out.mlir: cannot write it"),
        (["-o", "model.onnx"], "model.onnx: the output is text, not ONNX"),
        (["-f", "onnx"], "in.mlir"),
    ],
)
def test_bad_arguments_give_one_line(run, arguments, complaint):
    status, output, errors = run(GOOD, *arguments)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert complaint in errors


def test_the_output_file_changes_only_on_success(run):
    Path("out.mlir").write_text("before")
    assert run(f"{GOOD}\n// -----\n{BAD}", "--split-input-file", "-o", "out.mlir")[0] == 1
    assert Path("out.mlir").read_text() == "before"
    assert run(GOOD, "-o", "out.mlir") == (0, "", "")
    assert GOOD in Path("out.mlir").read_text()
    assert sorted(os.listdir()) == ["in.mlir", "out.mlir"]


def test_the_output_may_be_the_input(run):
    assert run(GOOD, "-o", "in.mlir")[0] == 0
    assert Path("in.mlir").read_text() == f"builtin.module {{\n  {GOOD}\n}}\n"


def test_syntax_highlighting(run):
    _, output, _ = run(
        "%z = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>", "--syntax-highlight"
    )
    assert re.search(r"\x1b\[\d+m%z\x1b.*-0\.0", output)


def test_onnx_input(tmp_path, capfd):
    from onnx import TensorProto, helper, save

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3]) for name in "xy")
    node = helper.make_node("Transpose", ["x"], ["y"], "the node", perm=[0, 1])
    save(helper.make_model(helper.make_graph([node], "g", [x], [y])), tmp_path / "m.onnx")
    assert opt.main([str(tmp_path / "m.onnx")]) == 0
    assert '%x: tensor<2x3xf32> {narrowcast.name = "x", ' in capfd.readouterr().out


def test_llvm_output(run):
    status, output, errors = run(LSTM, "-p", "quant-convert", "-t", "llvm")
    assert (status, errors) == (0, "")
    assert "define " in str(llvm.parse_assembly(output))


def test_every_flag_of_xdsl_opt_is_ours_too():
    theirs, ours = (
        set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", installed(tool, "-h").stdout.split("\n\n")[0]))
        for tool in ("xdsl-opt", "narrowcast-opt")
    )
    assert "--split-input-file" in theirs
    assert theirs <= ours


def test_stock_xdsl_opt_has_our_dialects_and_passes():
    done = installed("xdsl-opt", "-p", "quant-convert", text=LSTM)
    assert done.returncode == 0, done.stderr
    assert "quant.lstm" in done.stdout


def test_what_we_lower_from_rank_0_passes_the_stock_verifier():
    text = """
    func.func @main(%x: tensor<4xf32>) -> tensor<1xf32> {
      %q, %scale, %shift = "quant.quantize_asym"(%x)
          : (tensor<4xf32>) -> (tensor<4xui8>, tensor<1xf32>, tensor<1xf32>)
      return %scale : tensor<1xf32>
    }"""
    done = installed("xdsl-opt", "-p", "convert-to-linalg,lower-to-cpu", text=text)
    assert done.returncode == 0, done.stderr
    assert "machine.result" in done.stdout


def test_our_names_do_not_clash_with_xdsls():
    """One clash would stop xdsl-opt from starting at all."""
    assert not DIALECTS.keys() & get_all_dialects().keys()
    assert not PASSES.keys() & get_all_passes().keys()


@pytest.mark.parametrize(("name", "load"), (DIALECTS | PASSES).items())
def test_the_registry_names_what_it_loads(name, load):
    assert load().name == name


def test_scalar_to_rank1_passes_the_stock_verifier():
    text = """
    func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = arith.addf %x, %x : tensor<f32>
      return %y : tensor<f32>
    }"""
    done = installed("xdsl-opt", "-p", "scalar-to-rank1,convert-to-linalg", text=text)
    assert done.returncode == 0, done.stderr
    assert "tensor<1xf32>" in done.stdout
