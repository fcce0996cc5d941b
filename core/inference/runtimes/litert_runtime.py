"""Running a .tflite file on LiteRT."""

import os
import threading
from pathlib import Path

import numpy as np

from ...formats import pb
from ...utils.extras import import_extra
from ...utils.forking import ForkGuard
from ...utils.native_logs import suppress_native_stderr
from ...utils.parallel import WORKER_COUNT


class LiteRtRuntime:
    """A `Runtime` for a .tflite file."""

    name = "LiteRT"
    square_only = False

    def __init__(self, path: Path) -> None:
        litert = import_extra("ai_edge_litert.interpreter")
        self.model_config = pb.read_required_metadata(path)
        try:
            self._interpreter = litert.Interpreter(str(path), num_threads=WORKER_COUNT)
            with suppress_native_stderr():
                self._interpreter.allocate_tensors()
        except ValueError, RuntimeError:
            raise pb.create_unreadable_error(path) from None
        dtypes = {tensor["dtype"] for tensor in self._interpreter.get_tensor_details()}
        self.precision = "int8" if np.int8 in dtypes else "float32"
        self._input_index = self._interpreter.get_input_details()[0]["index"]
        output_details = self._interpreter.get_output_details()
        self._output_indices = [output["index"] for output in output_details]
        self._input_shape: tuple[int, ...] = ()
        self._fork_guard = ForkGuard(self.name, os.getpid())
        self._lock = threading.Lock()

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        self._fork_guard.check_process()
        with self._lock:
            if images.shape != self._input_shape:
                self._interpreter.resize_tensor_input(self._input_index, images.shape)
                self._interpreter.allocate_tensors()
                self._input_shape = images.shape
            self._interpreter.set_tensor(self._input_index, images)
            self._interpreter.invoke()
            return [self._interpreter.get_tensor(index) for index in self._output_indices]
