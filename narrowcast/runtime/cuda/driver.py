"""One GPU, through the CUDA driver API."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Any

from narrowcast.dialects.arrays import Array
from narrowcast.errors import Error

PER_THREAD_STREAM = 2

# Our code calls the driver's functions as this version of CUDA declares them.
_API_VERSION = 12000
_LEGACY_DEFAULT_STREAM = 1
_LOG_BYTES = 4096

_NO_GPU = "the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES"
_OLD_DRIVER = "the NVIDIA driver is too old; install one for CUDA 12.0 or later"
_CAUSES = {
    "CUDA_ERROR_NO_DEVICE": _NO_GPU,
    "CUDA_ERROR_STUB_LIBRARY": "libcuda is the toolkit's stub; install the NVIDIA driver",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "the NVIDIA driver is too old for our PTX; update it",
    "CUDA_ERROR_OUT_OF_MEMORY": "the GPU has no memory left",
    "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED": (
        "the program reads a value back from the GPU, so a CUDA graph cannot capture it"
    ),
}


class Device:
    """A GPU's primary context, which PyTorch and CuPy use too.

    As in those, it lasts as long as the process: making it again would take most of a second.
    """

    def __init__(self, index: int | None) -> None:
        """Without an index: the GPU that is current on this thread, or else the first."""
        self.api = _start_driver()
        count = self.call("cuDeviceGetCount")
        if index is None:
            has_context = int(self.call("cuCtxGetCurrent"))
            index = int(self.call("cuCtxGetDevice")) if has_context else 0
        if index >= count:
            raise Error(f"there is no cuda:{index}; the GPUs here are cuda:0 to cuda:{count - 1}")
        self.index: int = index
        self._handle = self.call("cuDeviceGet", index)
        self.context = int(self.call("cuDevicePrimaryCtxRetain", self._handle))

    def call(self, function: str, *arguments: object) -> Any:
        """The function's first output, if it has one."""
        status, *outputs = getattr(self.api, function)(*arguments)
        if status:
            raise Error(f"{self.explain(status)} (in {function})")
        return outputs[0] if outputs else None

    def explain(self, status: int) -> str:
        return _explain(self.api, status)

    @contextmanager
    def current(self) -> Generator[None]:
        self.call("cuCtxPushCurrent", self.context)
        try:
            yield
        finally:
            self.api.cuCtxPopCurrent()

    @property
    def name(self) -> str:
        return self.call("cuDeviceGetName", 256, self._handle).partition(b"\0")[0].decode()

    @property
    def capability(self) -> tuple[int, int]:
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        return major, minor

    def attribute(self, name: str) -> int:
        attribute = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return self.call("cuDeviceGetAttribute", attribute, self._handle)

    def address_of(self, function: str) -> int:
        address = self.call(
            "cuGetProcAddress", function.encode(), _API_VERSION, _LEGACY_DEFAULT_STREAM
        )
        if not address:
            raise Error(f"{_OLD_DRIVER}: it lacks {function}")
        return address

    def is_capturing(self, stream: int) -> bool:
        if stream < PER_THREAD_STREAM:  # The legacy stream cannot be captured.
            return False
        failed, capture = self.api.cuStreamIsCapturing(stream)
        return not failed and bool(capture)

    def upload(self, address: int, array: Array, stream: int) -> None:
        """The driver has its own copy of a pageable array when this returns."""
        if array.nbytes:
            self.call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, stream)

    def download(self, array: Array, address: int, stream: int) -> None:
        if array.nbytes:
            self.call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, stream)

    def load_module(self, ptx: str) -> Any:
        log, option = bytearray(_LOG_BYTES), self.api.CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        values = [log, _LOG_BYTES]
        try:
            return self.call("cuModuleLoadDataEx", ptx.encode() + b"\0", 2, options, values)
        except Error as error:
            details = log.partition(b"\0")[0].decode(errors="replace")
            raise Error(f"{error}\n{details}".strip()) from None

    def load_kernel(self, module: Any, name: str) -> int:
        """A kernel that may be launched with all the shared memory that a block can have."""
        kernel = self.call("cuModuleGetFunction", module, name.encode())
        kinds = self.api.CUfunction_attribute
        static = self.call("cuFuncGetAttribute", kinds.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel)
        room = self.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - static
        most = kinds.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.call("cuFuncSetAttribute", kernel, most, room)
        return int(kernel)


class Allocation:
    """Device memory of our own. No stream may still be using it when it is dropped."""

    def __init__(self, device: Device, size: int) -> None:
        self._device, self.address = device, 0
        self.address = int(device.call("cuMemAlloc", max(size, 1)))

    def __del__(self) -> None:
        if self.address and not sys.is_finalizing():
            with suppress(Error), self._device.current():
                self._device.call("cuMemFree", self.address)


def _start_driver() -> Any:
    try:
        api: Any = importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise Error(
            "device 'cuda' needs cuda-bindings: pip install 'cuda-bindings>=12.9'"
        ) from None
    try:
        (status,) = api.cuInit(0)
    except RuntimeError as error:
        raise Error(
            "device 'cuda' needs the NVIDIA driver, for CUDA 12.0 or later, and none can be loaded"
        ) from error
    if status:
        raise Error(f"device 'cuda' cannot be used: {_explain(api, status)}")
    if api.cuDriverGetVersion()[1] < _API_VERSION:
        raise Error(f"device 'cuda' cannot be used: {_OLD_DRIVER}")
    return api


def _explain(api: Any, status: int) -> str:
    code = api.CUresult(status)
    if code.name in _CAUSES:
        return _CAUSES[code.name]
    _, text = api.cuGetErrorString(code)
    return f"{code.name}: {(text or b'no details').decode()}"
