"""The disk cache of compiled programs."""

import errno
import logging
import os
import pwd
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from logging.handlers import BufferingHandler
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.comparisons import assert_same_bits
from support.onnx_models import lstm_graph, lstm_weights, normal

import narrowcast
from narrowcast import npz, version
from narrowcast.dialects.value_names import write_name
from narrowcast.frontends.mlir import parse
from narrowcast.runtime.cache import entries, folder
from narrowcast.runtime.cache.keys import Key, UncacheableError
from narrowcast.runtime.options import Options
from narrowcast.tools.cli import main

ADD = """
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %c = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %y = arith.addf %x, %c : tensor<3xf32>
  return %y : tensor<3xf32>
}"""
X = np.zeros(3, np.float32)


class Cache:
    """Runs `narrowcast.compile` with a cache of the test's own, and counts its misses."""

    def __init__(self, tmp_path):
        self.misses, self.folder = 0, tmp_path / "cache" / "programs"
        self.model = tmp_path / "add.mlir"
        self.model.write_text(ADD)

    def adds(self, model=None, **options):
        return narrowcast.compile(model or self.model, **options)(X)[0].tolist()

    def entries(self):
        return list(self.folder.iterdir())


@pytest.fixture
def cache(tmp_path, monkeypatch):
    cache, compile = Cache(tmp_path), narrowcast._object_code

    def counted(*arguments):
        cache.misses += 1
        return compile(*arguments)

    monkeypatch.setattr(narrowcast, "_object_code", counted)
    monkeypatch.setattr(version, "fingerprint", lambda: "1")
    monkeypatch.setattr(version, "is_edited", lambda: False)
    monkeypatch.setenv("NARROWCAST_CACHE", str(cache.folder.parent))
    monkeypatch.delenv("NARROWCAST_CACHE_MB", raising=False)
    return cache


def lstm(seed=0, **attributes):
    return lstm_graph({"X": normal(3, 2, 4)}, lstm_weights(4, 5, seed=seed), **attributes)


def test_a_hit_is_the_same_program_with_the_same_remarks(cache, tmp_path, caplog):
    graph = lstm(input_forget=1)
    path = graph.save(tmp_path)
    with caplog.at_level(logging.ERROR, "narrowcast"):  # Remarks are kept even if they go unseen.
        first = narrowcast.compile(path, "int8")
    second = narrowcast.compile(path, "int8")
    replayed = list(caplog.messages)
    narrowcast.compile(path, "int8", cache=False)
    assert cache.misses == 2
    assert "stays in" in replayed[0]
    assert caplog.messages == replayed * 2
    assert vars(second) == vars(first)
    assert_same_bits(second(**graph.inputs), first(**graph.inputs))
    with pytest.raises(narrowcast.Error, match="'X' must have dtype float32"):
        second(np.zeros((3, 2, 4)))


def test_a_handler_of_remarks_always_gets_their_ops(cache, tmp_path, monkeypatch):
    path, handler = lstm(input_forget=1).save(tmp_path), BufferingHandler(99)
    monkeypatch.setattr(logging.getLogger("narrowcast"), "handlers", [handler])
    for precision in "int8", "f32", "int8", "f32":
        narrowcast.compile(path, precision)
    assert [record.op.name for record in handler.buffer] == ["rnn.layer"] * 2
    assert cache.misses == 3  # In f32 there is nothing to remark on.


def test_a_fresh_process_runs_it_without_the_compiler(cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (graph := lstm()).save(".")
    npz.write("in.npz", graph.inputs)
    words = ["run", "model.onnx", "--inputs", "in.npz", "-o"]
    assert main([*words, "first.npz"]) == 0
    code = """
import sys, narrowcast.tools.cli
narrowcast.version.fingerprint = lambda: "1"
print(narrowcast.tools.cli.main(), {"xdsl", "onnx"} & set(sys.modules))"""
    said = subprocess.check_output([sys.executable, "-c", code, *words, "second.npz"], text=True)
    assert said == "0 set()\n"
    assert_same_bits(npz.read("second.npz").values(), npz.read("first.npz").values())


def test_a_module_is_known_by_its_contents(cache):
    assert cache.adds(parse(ADD)) == cache.adds(parse(ADD)) == [1, 2, 3]
    assert cache.misses == 1
    assert cache.adds(parse(ADD.replace("3.0", "4.0"))) == [1, 2, 4]
    assert narrowcast.compile(parse(ADD.replace("%x", "%z")))(z=X)[0].tolist() == [1, 2, 3]


def test_the_names_of_values_count():
    # A layer may go by the name of its result, and printing would make these two the same.
    twins, apart = parse(ADD), parse(ADD)
    for module, names in (twins, ["y", "y"]), (apart, ["y", "y_1"]):
        for op, name in zip(module.body.block.first_op.body.ops, names):
            write_name(op.results[0], name)
    assert Key(twins, Options()).name != Key(apart, Options()).name


def test_every_dtype_comes_back(cache):
    text = "func.func @main(%a: tensor<?xbf16>, %b: i1, %c: tensor<ui8>) -> tensor<?xbf16> {"
    module = parse(text + "return %a : tensor<?xbf16> }")
    first, second = narrowcast.compile(module), narrowcast.compile(module)
    assert (cache.misses, second.signature) == (1, first.signature)
    halves = np.ones(2, ml_dtypes.bfloat16)
    assert_same_bits(second(halves, True, 1), [halves])


def test_a_file_is_known_by_its_bytes_and_not_its_time(cache):
    status = cache.model.stat()
    assert cache.adds() == [1, 2, 3]
    cache.model.write_text(ADD.replace("3.0", "4.0"))
    os.utime(cache.model, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cache.adds() == [1, 2, 4]


def test_external_data_counts(cache, tmp_path):
    (models := tmp_path / "models").mkdir()
    path, data = models / "model.onnx", models / "weights"
    for seed in 0, 1, 1:
        data.unlink(missing_ok=True)
        graph = lstm(seed)
        form = {"save_as_external_data": True, "location": data.name, "size_threshold": 0}
        onnx.save(graph.model(), path, **form)
        results = narrowcast.compile(path)(**graph.inputs)
        np.testing.assert_allclose(results[0], graph.expected()[0], atol=1e-5)
    assert (cache.misses, len(cache.entries())) == (2, 1)
    data.symlink_to(data.rename(tmp_path / "outside"))
    with pytest.raises(narrowcast.Error, match="outside the model's folder"):
        narrowcast.compile(path)


def options_with(**changes):
    """Unchecked, as only the key looks at them."""
    options = Options()
    for name, value in changes.items():
        object.__setattr__(options, name, value)
    return options


def test_each_option_the_cpu_and_the_version_count(cache, monkeypatch):
    def key(**changes):
        return Key(cache.model, options_with(**changes)).name

    keys = [key(), *(key(**{each.name: 7}) for each in fields(Options))]
    for function, value in [
        ("narrowcast.version.fingerprint", "2"),
        ("llvmlite.binding.get_host_cpu_name", "other"),
        ("narrowcast.runtime.cache.keys.host_features", {}),
    ]:
        monkeypatch.setattr(function, lambda value=value: value)
        keys.append(key())
    assert len(set(keys)) == len(keys)


def test_calibration_data_counts(cache, tmp_path):
    def key(calibration):
        return Key(cache.model, options_with(calibration=calibration)).name

    (samples := tmp_path / "samples").mkdir()
    keys = []
    for array in X, X + 1, X.view(np.int32), X[None]:
        npz.write(samples / "a.npz", {"x": array})
        keys += [key(samples), key(str(samples / "a.npz")), key([{"x": array}])]
    npz.write(samples / ".npz", {"x": X})
    keys.append(key(samples))
    assert len(set(keys)) == len(keys)
    assert key([{"x": X.copy()}]) == keys[2]
    with pytest.raises(UncacheableError):  # Reading it would use it up.
        key(iter([{"x": X}]))


def test_the_version_follows_the_source(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, "xdsl")
    (xdsl := tmp_path / "site" / "xdsl").mkdir(parents=True)
    (ours := tmp_path / "ours").mkdir()
    monkeypatch.setattr(version, "__file__", str(ours / "version.py"))
    seen = set()
    for file in xdsl / "__init__.py", xdsl / "ir.py", ours / "a.py", ours / "a.py":
        assert version.is_edited() == (ours / "a.py").exists()
        file.write_text(str(len(seen)))
        seen.add(version.fingerprint.__wrapped__())
    assert len(seen) == 4
    os.utime(ours / "a.py", (0, 0))  # Some installers keep a file's time.
    assert version.is_edited()


@pytest.mark.parametrize("what", ["model", "source"])
def test_nothing_is_kept_if_something_changes_meanwhile(cache, monkeypatch, what):
    compile = narrowcast._object_code
    if what == "source":
        monkeypatch.setattr(version, "is_edited", lambda: True)
    else:
        monkeypatch.setattr(
            narrowcast, "_object_code", lambda *x: cache.model.write_text(ADD + " ") and compile(*x)
        )
    assert (cache.adds(), cache.entries()) == ([1, 2, 3], [])


def test_a_damaged_entry_is_a_miss_and_is_replaced(cache):
    cache.adds()
    (path,) = cache.entries()
    data = path.read_bytes()
    assert entries.decode(path.name, data) is not None
    assert entries.decode("another name", data) is None
    for at in range(0, len(data), 7):
        assert entries.decode(path.name, data[:at]) is None
        flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        assert entries.decode(path.name, flipped) is None
    path.write_bytes(data[:-1])
    assert cache.adds() == cache.adds() == [1, 2, 3]
    assert cache.misses == 2


def test_readers_see_only_whole_entries_of_rival_writers(cache):
    store, name = folder.open_folder(), "0" * 64
    versions = [bytes([n]) * 100_000 for n in range(4)]

    def work(data):
        for _ in range(50):
            store.write(name, [data[:50_000], data[50_000:]])
            assert store.read(name) in versions

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, versions))
    assert [path.name for path in cache.entries()] == [name]


def test_the_least_recently_used_go_first(cache, monkeypatch):
    monkeypatch.setenv("NARROWCAST_CACHE_MB", "1")
    store = folder.open_folder()
    (cache.folder / "not ours").write_bytes(bytes(2 << 20))
    (cache.folder / ".narrowcast-0123").write_bytes(bytes(300_000))
    os.utime(cache.folder / ".narrowcast-0123", (0, 0))
    for time, letter in enumerate("ab", 1):
        store.write(letter * 64, [bytes(360_000)])
        os.utime(cache.folder / (letter * 64), (time, time))
    store.read("a" * 64)
    store.write("c" * 64, [bytes(360_000)])
    store.write("d" * 64, [bytes(2 << 20)])
    assert sorted(path.name[0] for path in cache.entries()) == ["a", "c", "n"]


def test_it_is_private_and_a_shared_folder_is_not_trusted(cache, caplog):
    cache.adds()
    modes = [path.stat().st_mode & 0o777 for path in (cache.folder, *cache.entries())]
    assert modes == [0o700, 0o600]
    cache.folder.chmod(0o777)
    assert (cache.adds(), cache.misses) == ([1, 2, 3], 2)
    assert "other users can write here" in caplog.text


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_takes_nothing_does_no_harm(cache, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fchmod", refuse)
    assert (cache.adds(), cache.entries()) == ([1, 2, 3], [])
    shutil.rmtree(cache.folder)
    cache.folder.write_text("not a folder")
    assert cache.adds() == [1, 2, 3]


def test_a_user_with_no_home_can_compile(cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "NARROWCAST_CACHE", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert cache.adds() == [1, 2, 3]
    assert list(tmp_path.iterdir()) == [cache.model]


def test_where_it_is(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("NARROWCAST_CACHE", "off")
    assert folder.open_folder() is None
    monkeypatch.delenv("NARROWCAST_CACHE")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert folder.open_folder().path.is_relative_to(Path(tmp_path))
    monkeypatch.setenv("NARROWCAST_CACHE_MB", "lots")
    with pytest.raises(narrowcast.Error, match="NARROWCAST_CACHE_MB must be a whole number"):
        cache.adds()
