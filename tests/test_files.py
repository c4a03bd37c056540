"""Output files are complete or untouched."""

import os

import pytest

from narrowcast.errors import Error
from narrowcast.files import replacing


def write(path, content, fault=None):
    with replacing(path) as stream:
        stream.write(content)
        stream.flush()
        if fault:
            raise fault


def test_a_failure_leaves_nothing_behind(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", b"half", KeyboardInterrupt)
    assert os.listdir(tmp_path) == []


def test_a_link_and_its_targets_permissions_stay(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o600)
    link.symlink_to(target)
    write(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe, b"through")
        assert reader.read() == b"through"
    assert pipe.is_fifo()


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(Error, match="cannot write it: it is a folder"):
        write(tmp_path, b"")
