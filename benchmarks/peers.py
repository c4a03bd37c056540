"""ONNX Runtime, oneDNN and OpenVINO, each set up to run a case at its best."""

import ctypes
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from cases import Case, Feeds
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

Call = Callable[[], Sequence[np.ndarray]]

EXACT = "ort f32"


def onnxruntime(model: Path, feeds: Feeds, threads: int) -> Call:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def onnxruntime_int8(case: Case, threads: int) -> Call:
    with tempfile.TemporaryDirectory() as folder:
        source, quantized = Path(folder, "f32.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(case.model.read_bytes())
        quantize_dynamic(
            source,
            quantized,
            op_types_to_quantize=["LSTM"],
            per_channel=True,
            weight_type=QuantType.QInt8,
            extra_options={"EnableSubgraph": True},
        )
        return onnxruntime(quantized, case.feeds, threads)


def openvino(case: Case, threads: int) -> Call:
    import openvino as ov

    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = ov.Core().compile_model(case.model, "CPU", config).create_infer_request()
    return lambda: request.infer(case.feeds, share_inputs=True, share_outputs=True).to_tuple()


def onednn_int8(case: Case, threads: int) -> Call:
    """oneDNN at its best: fixed shapes, a known data range, and buffers bound beforehand."""
    weights = {t.name: numpy_helper.to_array(t) for t in onnx.load(case.model).graph.initializer}
    x, h, c = (case.feeds[name] for name in "xhc")
    (steps, batch, inputs), (directions, _, hidden) = x.shape, h.shape

    def by_gate(array: np.ndarray) -> np.ndarray:
        gates = array.reshape(directions, 4, hidden, -1)[:, [0, 2, 3, 1]]
        return np.ascontiguousarray(gates.transpose(0, 3, 1, 2))

    w, r = by_gate(weights["W"]), by_gate(weights["R"])
    bias = by_gate(weights["B"].reshape(directions, 2, -1).sum(1))
    row_scales = 127 / np.maximum(np.abs(w).max((0, 1)), np.abs(r).max((0, 1)))
    low, high = min(x.min(), -1), max(x.max(), 1)
    scale = 255 / (high - low)
    y = np.empty((steps, batch, directions, hidden), np.float32)
    hn, cn = np.empty_like(h), np.empty_like(c)

    library = ctypes.CDLL(os.environ["ONEDNN_LSTM"])
    library.lstm_create.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(
        library.lstm_create(
            threads,
            *map(ctypes.c_long, (steps, batch, inputs, hidden, directions)),
            *(ctypes.c_void_p(array.ctypes.data) for array in (w, r, bias, row_scales)),
            ctypes.c_float(scale),
            ctypes.c_float(-low * scale),
            (ctypes.c_void_p * 6)(*(array.ctypes.data for array in (x, h, c, y, hn, cn))),
        )
    )
    run, results = library.lstm_run, (y.transpose(0, 2, 1, 3), hn, cn)

    def call(_keep_alive: np.ndarray = bias) -> Sequence[np.ndarray]:
        run(handle)
        return results

    return call


def peers(case: Case, threads: int, precision: str) -> dict[str, Call]:
    calls = {EXACT: onnxruntime(case.model, case.feeds, threads)}
    if precision == "int8":
        calls["ort int8"] = onnxruntime_int8(case, threads)
    if precision == "int8" and case.lone_lstm:
        calls["onednn int8"] = onednn_int8(case, threads)
    else:
        calls["openvino f32"] = openvino(case, threads)
    return calls
