"""The export formats. Each is converted from a frozen .pb."""

import importlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..formats import pb
from ..utils.errors import YoloError
from ..utils.extras import require_installed
from ..utils.files import atomic_write
from ..utils.streams import is_stream


class Exporter(NamedTuple):
    module_name: str | None  # in this package, with a function `write_model`
    dependencies: tuple[str, ...] = ()
    supports_int8: bool = False
    int8_dependencies: tuple[str, ...] = ()


EXPORTERS = {
    ".pb": Exporter(None),
    ".savedmodel": Exporter("saved_model"),
    ".onnx": Exporter("onnx_file", ("tf2onnx", "onnxruntime")),
    ".tflite": Exporter("litert_file", ("ai_edge_litert",), supports_int8=True),
    ".xml": Exporter("openvino_ir", ("openvino",), supports_int8=True, int8_dependencies=("nncf",)),
}


def check_export_path(output_path: Path, int8: bool) -> Path:
    """Raise `YoloError` before any conversion if `output_path` cannot be written.

    Returns:
        The export's main file: `output_path`, or the .pb inside a SavedModel directory.
    """
    suffix = _get_format_suffix(output_path)
    if suffix not in EXPORTERS:
        raise YoloError(f"{output_path}: --output must end in one of {', '.join(EXPORTERS)}")
    exporter = EXPORTERS[suffix]
    dependencies = exporter.dependencies
    if int8:
        if not exporter.supports_int8:
            raise YoloError(f"{output_path}: with --int8, --output must end in .xml or .tflite")
        dependencies += exporter.int8_dependencies
    require_installed(*dependencies)
    for weights_path in list_weights_files(output_path):
        _check_overwrite(output_path, weights_path, b"<tf_yolo>")
    if suffix != ".savedmodel":
        return output_path
    if output_path.is_file():
        raise YoloError(f"{output_path} is a file, but a SavedModel is a directory")
    model_path = output_path / pb.SAVED_MODEL_FILENAME
    _check_overwrite(model_path, output_path / "variables", pb.METADATA_NODE.encode())
    return model_path


@contextmanager
def stage_export(
    pb_path: Path, output_path: Path, calibration_inputs: Sequence[np.ndarray] = ()
) -> Iterator[Path]:
    """Export under a temporary name, and rename to `output_path` unless the block raises.

    Args:
        pb_path: The frozen model. It is moved if `output_path` is also a .pb.
        output_path: Its suffix selects the format.
        calibration_inputs: Network inputs [1, H, W, 3]. If there are any, the export is int8.

    Yields:
        The temporary path, for verification.
    """
    model_path = check_export_path(output_path, bool(calibration_inputs))
    exporter = EXPORTERS[_get_format_suffix(output_path)]
    with (
        atomic_write(model_path) as temporary_path,
        _replace_weights_files(model_path, temporary_path),
    ):
        write_model = _import_writer(exporter)
        if calibration_inputs:
            write_model(pb_path, temporary_path, calibration_inputs)
        else:
            write_model(pb_path, temporary_path)
        yield temporary_path


def list_weights_files(output_path: Path) -> list[Path]:
    """List the .bin files of an .xml. A symlink and its target each need their own."""
    if _get_format_suffix(output_path) != ".xml":
        return []
    weights_path = output_path.with_suffix(".bin")
    target_weights_path = output_path.resolve().with_suffix(".bin")
    if is_stream(output_path) or target_weights_path.resolve() == weights_path.resolve():
        return [weights_path]
    return [weights_path, target_weights_path]


def _import_writer(exporter: Exporter) -> Callable[..., object]:
    if exporter.module_name is None:
        return shutil.move
    return importlib.import_module(f".{exporter.module_name}", __package__).write_model


@contextmanager
def _replace_weights_files(output_path: Path, temporary_path: Path) -> Iterator[None]:
    """OpenVINO writes and reads the .bin under the stem of the .xml, so it is copied afterwards."""
    weights_paths = list_weights_files(output_path)
    if not weights_paths:
        yield
        return
    temporary_weights_path = temporary_path.with_suffix(".bin")
    with ExitStack() as stack:
        stack.callback(temporary_weights_path.unlink, missing_ok=True)
        if weights_paths[0].exists():
            temporary_weights_path.touch(0o600)  # the previous mode may be private
        yield
        for weights_path in weights_paths:
            staged_path = stack.enter_context(atomic_write(weights_path))
            shutil.copyfile(temporary_weights_path, staged_path)


def _get_format_suffix(output_path: Path) -> str:
    return output_path.suffix.lower() or ".savedmodel"  # a name without a suffix is a directory


def _check_overwrite(model_path: Path, sidecar_path: Path, marker: bytes) -> None:
    """Allow overwriting only if `model_path` contains `marker`.

    An existing model.xml or model.bin could be an annotation, or the weights of another tool.
    """
    if model_path.is_file() and marker in model_path.read_bytes():
        return
    for path in (model_path, sidecar_path):
        if path.exists() and not is_stream(path):
            raise YoloError(
                f"{path} already exists and was not written by tf-yolo. Move it or change --output."
            )
