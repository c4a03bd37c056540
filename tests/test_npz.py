"""A damaged `.npz` file is never read as other numbers."""

import os
import zipfile
from io import BytesIO

import numpy as np
import pytest

from narrowcast import Error, npz


def test_a_damaged_shape_is_refused_although_it_would_fit(tmp_path):
    np.savez(path := tmp_path / "in.npz", x=np.ones(9000))
    path.write_bytes(path.read_bytes().replace(b"(9000,)", b"(1000,)"))
    with pytest.raises(Error, match=r"in.npz: array 'x': .* more data than its shape \[1000\]"):
        npz.read(path)


def test_a_name_that_comes_twice_is_refused(tmp_path):
    np.save(stream := BytesIO(), np.ones(2))
    with zipfile.ZipFile(path := tmp_path / "in.npz", "w") as archive:
        for name in "x.npy", "x":
            archive.writestr(name, stream.getvalue())
    with pytest.raises(Error, match="array 'x': the file holds it twice"):
        npz.read(path)


def test_a_device_gets_a_whole_file(tmp_path):
    arrays = {"y": np.arange(15.0)}
    npz.write(os.devnull, arrays)
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        npz.write(pipe, arrays)
        np.testing.assert_array_equal(np.load(BytesIO(reader.read()))["y"], arrays["y"])


def test_a_small_file_may_unpack_to_far_more_than_its_size(tmp_path):
    np.savez_compressed(path := tmp_path / "in.npz", x=np.zeros(1 << 18))
    assert npz.read(path)["x"].nbytes > npz.MAX_GROWTH * path.stat().st_size
