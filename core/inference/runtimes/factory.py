"""The `Runtime` protocol, and the selection of a runtime for a model file."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

import numpy as np

from ...config import RuntimeConfig, RuntimeName
from ...formats import pb
from ...formats.frozen_cache import open_frozen_graph
from ...formats.resolve import resolve_model_path
from ...structures.model_config import ModelConfig
from ...utils.errors import YoloError
from ...utils.extras import is_installed
from ...utils.hardware import has_gpu
from ...utils.system_errors import check_readable, report_read_errors
from .litert_runtime import LiteRtRuntime
from .onnx_runtime import OnnxRuntime

_RUNTIMES_BY_SUFFIX: dict[str, tuple[RuntimeName, ...]] = {
    ".pb": ("openvino", "tensorflow"),
    ".onnx": ("openvino", "onnxruntime"),
    ".xml": ("openvino",),
    ".tflite": ("litert",),
}


class Runtime(Protocol):
    """Runs a frozen model.

    Attributes:
        name: The library's name, for display.
        precision: `float32`, `bfloat16` or `int8`.
        model_config: The configuration that the model file stores.
        square_only: Whether the model requires a square input.
    """

    name: str
    precision: str
    model_config: ModelConfig
    square_only: bool

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        """Run the model. This method is thread-safe.

        Args:
            images: RGB float32 [N, H, W, 3] from 0 to 1, or uint8 for an end-to-end model.

        Returns:
            The decoded predictions of each output, [N, rows, columns, anchors, 5 + classes].
            An end-to-end model returns its boxes, scores, class ids and box counts instead.
        """


def create_runtime(
    model: str | Path,
    config: RuntimeConfig,
    quick_start: bool,
    in_bulk: bool = False,
    class_names: tuple[str, ...] | None = None,
    output_names: Sequence[str] = (),
) -> Runtime:
    """Load a model. An unfrozen model is frozen first, so that all formats run equally fast.

    Args:
        model: Any model file, or the name of pretrained weights.
        config: The requested runtime and precision.
        quick_start: Skip the optimizations that increase the startup time.
        in_bulk: Optimize for throughput instead of latency.
        class_names: The class names for a model file that stores none.
        output_names: The nodes of a .pb to return instead of the decoded predictions.
    """
    model_path = resolve_model_path(model)
    if is_frozen(model_path):
        frozen_context: AbstractContextManager[Path] = nullcontext(model_path)
    else:
        frozen_context = open_frozen_graph(model_path, class_names)
    with report_read_errors(model_path), frozen_context as frozen_path:
        if frozen_path.suffix.lower() == ".xml":
            check_readable(frozen_path, frozen_path.with_suffix(".bin"))
        runtime_name = _select_runtime(model, frozen_path, config)
        if runtime_name == "openvino":
            from .openvino_runtime import OpenVinoRuntime

            return OpenVinoRuntime(
                frozen_path, config.precision, quick_start, in_bulk, output_names
            )
        if runtime_name == "tensorflow":
            from .tensorflow_runtime import TensorFlowRuntime

            return TensorFlowRuntime(frozen_path, config.precision, output_names=output_names)
        if runtime_name == "onnxruntime":
            return OnnxRuntime(frozen_path)
        return LiteRtRuntime(frozen_path)


def is_frozen(path: Path) -> bool:
    """Return whether a runtime can load `path` without conversion."""
    return path.suffix.lower() in _RUNTIMES_BY_SUFFIX


def get_supported_runtimes(path: Path) -> tuple[RuntimeName, ...]:
    """Return a frozen file's runtimes: the fastest on a CPU first, the format's native one last."""
    suffix = path.suffix.lower()
    if suffix == ".pb" and (pb.is_saved_model(path) or not pb.read_metadata(path)):
        return ("tensorflow",)
    return _RUNTIMES_BY_SUFFIX[suffix]


def _select_runtime(model: str | Path, frozen_path: Path, config: RuntimeConfig) -> RuntimeName:
    """Resolve or validate `config.runtime`. `model` is the user's name for the file, for errors."""
    supported_runtimes = get_supported_runtimes(frozen_path)
    if config.runtime == "auto":
        native_runtime = supported_runtimes[-1]
        if not is_installed("openvino") or (native_runtime == "tensorflow" and has_gpu()):
            return native_runtime
        return supported_runtimes[0]
    if config.runtime not in supported_runtimes:
        if frozen_path.suffix.lower() == ".pb":
            pb.read_required_metadata(frozen_path)  # missing metadata is the more likely cause
        raise YoloError(
            f"{model} requires --runtime {' or '.join(supported_runtimes)}, not {config.runtime}"
        )
    return config.runtime
