"""Running a .pb, .onnx or .xml file on OpenVINO, which loads and runs faster than TensorFlow."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from ...formats import pb
from ...structures.architectures import ARCHITECTURES
from ...structures.model_config import ModelConfig
from ...utils.errors import YoloError
from ...utils.extras import import_extra
from ...utils.files import get_cache_directory
from ...utils.forking import OPENVINO_FORK_GUARD
from ...utils.hardware import get_core_quota
from ...utils.parallel import WORKER_COUNT
from .conv2d_converter import ConvolutionConverter

ov = import_extra("openvino")

# Concurrent images. One image per core scales better than one image on all cores.
MAX_STREAMS = 4

# OpenVINO's bindings can deadlock if two threads convert their first arrays concurrently.
_ARRAY_CONVERSION_LOCK = threading.Lock()
_READ_ERRORS = (
    RuntimeError,
    ValueError,
    ov.frontend.GeneralFailure,
    ov.frontend.OpConversionFailure,
)


class OpenVinoRuntime:
    """A `Runtime` on the CPU.

    In bfloat16, OpenVINO keeps the operations after the last layers in float32, so boxes are
    decoded at full precision.

    Args:
        path: A .pb, .onnx or .xml file.
        precision: `auto`, `float32` or `bfloat16`. Without hardware support, float32 is used.
        quick_start: Disable Winograd convolutions, which increase the startup time.
        in_bulk: Run up to MAX_STREAMS images concurrently.
        output_names: The nodes to return instead of the decoded predictions.
    """

    name = "OpenVINO"
    square_only = False

    def __init__(
        self,
        path: Path,
        precision: str,
        quick_start: bool,
        in_bulk: bool = False,
        output_names: Sequence[str] = (),
    ) -> None:
        OPENVINO_FORK_GUARD.check_not_forked()  # converting a model may use the thread pool
        self._path = path.absolute()
        self._requested_precision = precision
        self._file_version = _get_file_version(self._path)
        self._core = ov.Core()
        has_bfloat16 = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        use_bfloat16 = has_bfloat16 and precision != "float32"
        self._supports_winograd = not use_bfloat16 and path.suffix.lower() == ".pb"
        self._uses_winograd = self._supports_winograd and not quick_start
        try:
            self._model, self.model_config = _read_model(self._core, path, self._uses_winograd)
            self._output_names = output_names or pb.get_output_names(self.model_config)
            self._output_indices = _find_output_indices(self._model, self._output_names)
        except _READ_ERRORS:
            raise pb.create_unreadable_error(path) from None
        if self.model_config.end_to_end:
            use_bfloat16 = False  # it would also round the box coordinates

        if any(node.get_type_name() == "FakeQuantize" for node in self._model.get_ops()):
            self.precision = "int8"
        else:
            self.precision = "bfloat16" if use_bfloat16 else "float32"
        self._stream_count = _get_stream_count(in_bulk)
        self._compile_options = {
            "INFERENCE_PRECISION_HINT": "bf16" if use_bfloat16 else "f32",
            "NUM_STREAMS": self._stream_count,
            "INFERENCE_NUM_THREADS": get_core_quota(),
        }
        self._compile_lock = threading.Lock()
        self._compiled_shape: tuple[int, ...] | None = None
        self._idle_requests: SimpleQueue[Any] = SimpleQueue()

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        OPENVINO_FORK_GUARD.check_process()
        idle_requests = self._get_request_pool(images.shape)
        request = idle_requests.get()
        try:
            with _ARRAY_CONVERSION_LOCK:
                request.start_async(images, share_inputs=True)
            request.wait()
            with _ARRAY_CONVERSION_LOCK:
                return [
                    request.get_output_tensor(index).data.copy() for index in self._output_indices
                ]
        finally:
            idle_requests.put(request)

    def reconfigure_runtime(self, quick_start: bool, in_bulk: bool) -> OpenVinoRuntime:
        """Return a runtime of the same model with these options, or this one if the file is gone.

        Winograd convolutions are created when the file is converted, so it is read again. A file
        that has been modified is not used, because it may hold other weights.
        """
        OPENVINO_FORK_GUARD.check_process()
        uses_winograd = self._supports_winograd and not quick_start
        stream_count = _get_stream_count(in_bulk)
        if (uses_winograd, stream_count) == (self._uses_winograd, self._stream_count):
            return self
        with suppress(OSError, YoloError):
            if _get_file_version(self._path) == self._file_version:
                runtime = OpenVinoRuntime(
                    self._path, self._requested_precision, quick_start, in_bulk, self._output_names
                )
                if _get_file_version(self._path) == self._file_version:  # also during the read
                    return runtime
        return self

    def _get_request_pool(self, input_shape: tuple[int, ...]) -> SimpleQueue[Any]:
        """Return the idle inference requests of a compiled model that accepts `input_shape`.

        The model is first compiled for a static shape, which is faster. A second shape recompiles
        it once, for dynamic shapes.
        """
        with self._compile_lock:
            if self._model is not None and input_shape != self._compiled_shape:
                model = self._model.clone()
                if self._compiled_shape is None:
                    model.reshape(input_shape)
                else:
                    self._model = None  # no further compilation is needed
                self._idle_requests = SimpleQueue()  # frees the previous compiled model first
                compiled_model = self._core.compile_model(model, "CPU", self._compile_options)
                for _ in range(self._stream_count):
                    self._idle_requests.put(compiled_model.create_infer_request())
                self._compiled_shape = input_shape
            return self._idle_requests


def convert_frozen_graph(path: Path, use_winograd: bool) -> Any:
    """Convert a TensorFlow .pb file to an `openvino.Model`."""
    frontend = ov.frontend.FrontEndManager().load_by_framework("tf")
    if use_winograd:
        tensorflow_frontend = import_extra("openvino.frontend.tensorflow")
        extension = tensorflow_frontend.ConversionExtension("Conv2D", ConvolutionConverter())
        frontend.add_extension(extension)
    return frontend.convert(frontend.load(str(path)))


def _get_stream_count(in_bulk: bool) -> int:
    return min(WORKER_COUNT, MAX_STREAMS) if in_bulk else 1


def _get_file_version(path: Path) -> list[tuple[int, ...]]:
    """Return a value that changes when the model at `path` is modified or deleted."""
    # A cached graph is named by its contents, and its modification time records its last use.
    if path.is_relative_to(get_cache_directory().absolute() / "frozen"):
        return [(path.exists(),)]
    paths = [path, path.with_suffix(".bin")] if path.suffix.lower() == ".xml" else [path]
    statuses = [file_path.stat() for file_path in paths if file_path.exists()]
    return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]


def _read_model(core: Any, path: Path, use_winograd: bool) -> tuple[Any, ModelConfig]:
    """Return the `openvino.Model` in `path`, and its configuration."""
    suffix = path.suffix.lower()
    if suffix == ".xml":
        model = core.read_model(path)
        metadata = model.get_rt_info(pb.METADATA_NODE.split("/")).astype(str)
        return model, ModelConfig.from_json(metadata, path)
    model_config = pb.read_required_metadata(path)
    if suffix == ".onnx":
        return core.read_model(path), model_config
    # Grouped convolutions need channels first, and the transposes cost more than Winograd saves.
    if model_config.end_to_end or _has_grouped_convolutions(model_config):
        use_winograd = False
    return convert_frozen_graph(path, use_winograd), model_config


def _has_grouped_convolutions(model_config: ModelConfig) -> bool:
    if not model_config.darknet_config:
        return ARCHITECTURES[model_config.architecture].has_grouped_convolutions
    return any(
        layer.parameter_count and layer.options.get("groups", 1) > 1
        for layer in model_config.darknet_config.layers
    )


def _find_output_indices(model: Any, output_names: Sequence[str]) -> list[int]:
    """Return the index in `model.outputs` of each expected output, or raise `ValueError`."""
    names_by_output = [
        {name.removesuffix(":0") for name in output.names} for output in model.outputs
    ]
    output_indices = []
    for expected_name in output_names:
        is_match = [expected_name in names for names in names_by_output]
        output_indices.append(is_match.index(True))
    return output_indices
