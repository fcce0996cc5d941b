"""`tf_yolo.freeze`: export to a frozen .pb, or to the format of another runtime."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..config import DetectionConfig
from ..structures.model_config import MAX_INPUT_SIZE, EndToEndConfig, ModelConfig, check_input_size
from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError, check_value
from ..utils.files import check_output_paths
from ..utils.system_errors import create_temporary_directory, report_read_errors
from . import define_command
from .default_outputs import (
    SUFFIXES_FROZEN_IN_PLACE,
    check_default_output,
    get_checkpoint_stem,
    record_source,
)
from .defaults import DEFAULT_MODEL_PATH


@dataclass(frozen=True, kw_only=True)
class FreezeConfig:
    model: str = str(DEFAULT_MODEL_PATH)
    """A .keras, Darknet or .pb file, or a pretrained name."""
    output: Path | None = None
    """A .pb, .onnx, .tflite, .xml (OpenVINO) or .savedmodel. By default a .pb; .xml with --int8."""
    end_to_end: bool = False
    """Include resizing and NMS in the graph, so that it maps image pixels to final boxes."""
    score: float | None = None
    """With --end-to-end, the score threshold. By default 0.3."""
    shape: tuple[int, int] | None = None
    """A static input width and height, which some runtimes require."""
    int8: Path | None = None
    """Quantize an .xml or .tflite, calibrated on this image directory or training dataset."""
    images: Path | None = None
    """The image directory, if the annotations of --int8 do not locate it."""

    def __post_init__(self) -> None:
        if self.score is not None:
            check_value(self.end_to_end, "score", self.score, "given only with --end-to-end")
            check_value(0 <= self.score <= 1, "score", self.score, "from 0 to 1")
        if self.images:
            check_value(bool(self.int8), "images", self.images, "given only with --int8")
        if self.int8 and self.end_to_end:
            raise YoloError(
                f"--int8 {self.int8} and --end-to-end are mutually exclusive: box coordinates "
                "require float32"
            )

    @property
    def wraps_graph(self) -> bool:
        """Whether the export changes the network's input or outputs."""
        return self.end_to_end or bool(self.shape)


@dataclass(frozen=True)
class ExportResult:
    """A path-like result, which can be passed to `Detector`, `evaluate` or `open`.

    Attributes:
        path: The exported file or directory.
        tensors: The shape of the input, then of each output, by name.
        verification_summary: A sentence with the result of the verification.
    """

    path: Path
    tensors: dict[str, str]
    verification_summary: str = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


@define_command(FreezeConfig)
def freeze(model: Any = None, **options: Any) -> ExportResult:
    """Freeze a model to a .pb, or export it for another runtime.

    Args:
        model: A model file, or a pretrained name.
        **options: The other fields of `FreezeConfig`, which are also the command's flags.

    Returns:
        The path and the tensors of the verified export.
    """
    config = parse_config(FreezeConfig, {"model": model, **options})
    from ..export.calibration import select_calibration_images
    from ..export.exporters import check_export_path, list_weights_files
    from ..formats.resolve import resolve_model_path

    source_path = resolve_model_path(config.model)
    output_path = config.output or _get_default_output(config, source_path)
    if _is_frozen(source_path):
        _check_frozen_source(config, source_path, output_path)
    main_file_path = check_export_path(output_path, bool(config.int8))
    check_output_paths(main_file_path, *list_weights_files(output_path))
    if not config.output:
        check_default_output(output_path, source_path)
    calibration_paths = select_calibration_images(config.int8, config.images) if config.int8 else []

    result = _export_model(config, source_path, output_path, calibration_paths)
    if not config.output and source_path.suffix not in SUFFIXES_FROZEN_IN_PLACE:
        record_source(output_path, source_path)
    return result


def _export_model(
    config: FreezeConfig, source_path: Path, output_path: Path, calibration_paths: list[Path]
) -> ExportResult:
    """Convert and verify the model. TensorFlow is imported only here, after the validation."""
    from ..export.calibration import load_calibration_inputs
    from ..export.end_to_end import wrap_graph
    from ..export.exporters import stage_export
    from ..export.verification import verify_export, verify_int8_export
    from ..formats import pb
    from ..formats.frozen_graph import write_pb

    network = _load_network(source_path)
    model_config = _create_export_config(network.model_config, config)
    calibration_inputs = load_calibration_inputs(calibration_paths, model_config)
    with create_temporary_directory() as temporary_directory:
        pb_path = source_path
        if not _is_frozen(source_path):
            pb_path = write_pb(network, Path(temporary_directory, "network.pb"))
        if config.wraps_graph:
            pb_path = wrap_graph(pb_path, model_config, Path(temporary_directory, "wrapped.pb"))
        with stage_export(pb_path, output_path, calibration_inputs) as staged_path:
            if calibration_inputs:
                change = verify_int8_export(staged_path, network, model_config, calibration_inputs)
                summary = (
                    f"Quantized to int8, with {len(calibration_paths)} images. "
                    f"The top scores change by {change:.3f} on average."
                )
            else:
                difference = verify_export(staged_path, network, model_config)
                subject = "its top score differs" if config.end_to_end else "its outputs differ"
                summary = f"Verified: {subject} from {config.model} by at most {difference:.1e}."
    return ExportResult(output_path, pb.describe_tensors(model_config), summary)


def _is_frozen(path: Path) -> bool:
    return path.suffix.lower() == ".pb"


def _check_frozen_source(config: FreezeConfig, source_path: Path, output_path: Path) -> None:
    """Reject a .pb that is already an export, or that would only be copied."""
    from ..formats import pb

    source_config = pb.read_required_metadata(source_path)
    is_copy = _is_frozen(output_path) and not config.wraps_graph
    if is_copy or pb.is_saved_model(source_path) or source_config.end_to_end or source_config.shape:
        raise YoloError(f"{source_path} is already frozen. Export its source .keras file instead.")


def _load_network(source_path: Path) -> Any:
    """Return a callable model with a `model_config`."""
    from ..formats.model_files import load_detector
    from ..inference.runtimes.tensorflow_runtime import TensorFlowRuntime

    if not _is_frozen(source_path):
        return load_detector(source_path)
    with report_read_errors(source_path):
        return TensorFlowRuntime(source_path, "float32", optimize=False)


def _get_default_output(config: FreezeConfig, source_path: Path) -> Path:
    if source_path.suffix in SUFFIXES_FROZEN_IN_PLACE:
        stem = str(source_path.with_suffix(""))
    else:
        stem = str(get_checkpoint_stem(Path(config.model).stem, source_path))
    if config.end_to_end:
        stem += "_end_to_end"
    if config.shape:
        width, height = config.shape
        stem += f"_{width}x{height}"
    return Path(f"{stem}_int8.xml" if config.int8 else f"{stem}.pb")


def _create_export_config(model_config: ModelConfig, config: FreezeConfig) -> ModelConfig:
    if config.shape:
        _check_shape(config.shape, model_config, config.end_to_end)
    input_size = model_config.input_size
    end_to_end_config = None
    if config.end_to_end:
        score = DetectionConfig.score if config.score is None else config.score
        end_to_end_config = EndToEndConfig(score, DetectionConfig.iou)
    elif config.shape:  # only an end-to-end graph resizes its input
        input_size = max(config.shape)
    return replace(
        model_config, input_size=input_size, shape=config.shape, end_to_end=end_to_end_config
    )


def _check_shape(shape: tuple[int, int], model_config: ModelConfig, end_to_end: bool) -> None:
    for length in shape:
        if end_to_end:
            check_value(0 < length <= MAX_INPUT_SIZE, "shape", shape, f"up to {MAX_INPUT_SIZE}")
        else:
            check_input_size(length, "shape", model_config.size_divisibility)
            fixed_size = model_config.fixed_input_size
            check_value(fixed_size in (None, shape), "shape", shape, f"{fixed_size} for this model")
