"""Running an .onnx file on ONNX Runtime."""

import os
from pathlib import Path

import numpy as np

from ...formats import pb
from ...utils.extras import import_extra
from ...utils.forking import ForkGuard
from ...utils.hardware import count_usable_cores


class OnnxRuntime:
    """A `Runtime` for an .onnx file."""

    name = "ONNX Runtime"
    precision = "float32"
    square_only = False

    def __init__(self, path: Path) -> None:
        onnxruntime = import_extra("onnxruntime")
        self.model_config = pb.read_required_metadata(path)
        self._fork_guard = ForkGuard(self.name, os.getpid())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = count_usable_cores()
        # Busy-waiting threads would take CPU time from image decoding.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception:  # ONNX Runtime's exceptions have no more specific base class
            raise pb.create_unreadable_error(path) from None

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        self._fork_guard.check_process()
        input_name = self._session.get_inputs()[0].name
        return self._session.run(None, {input_name: images})
