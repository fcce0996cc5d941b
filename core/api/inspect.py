"""`tf_yolo.inspect`: the summary of a model or a dataset."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError
from ..utils.files import check_output_paths, write_json
from ..utils.options import format_flag
from . import define_command

if TYPE_CHECKING:
    from ..data.summary import DatasetSummary
    from ..model import Yolo

# Dataset configs and archives. The annotation formats declare their own suffixes.
_DATASET_SUFFIXES = (".yaml", ".yml", ".data", ".zip", ".tar")


@dataclass(frozen=True, kw_only=True)
class InspectConfig:
    subject: str
    """A model file, a pretrained name, or a dataset in any format."""
    json: Path | None = None
    """Also write the summary to this JSON file."""
    report: Path | None = None
    """For a dataset: write index.html, with sample images and their boxes, to this directory."""
    images: Path | None = None
    """For a dataset: the image directory, if it cannot be inferred from the annotations."""
    classes: str | None = None
    """For a dataset: voc, coco, or a file with one name per line. By default, its classes."""


@dataclass(frozen=True)
class ModelSummary:
    """The result of `inspect` for a model. The attribute names are the keys of --json.

    Attributes:
        kind: "detector", "backbone" or "classifier".
        anchors: The widths and heights in pixels, by output name and stride.
        weights: The number of parameters.
        operations: The FLOPs for one image of the full input size.
        tensors: The shapes in the frozen graph by tensor name, with the input first.
    """

    architecture: str
    kind: str
    classes: list[str]
    input_size: int
    resize: str
    anchors: dict[str, list[tuple[float, float]]]
    weights: int
    operations: int
    tensors: dict[str, str]


@define_command(InspectConfig)
def inspect(subject: Any, **options: Any) -> ModelSummary | DatasetSummary:
    """Summarize a model, or validate and summarize a dataset.

    Args:
        subject: A model file, a pretrained name, or a dataset in any format.
        **options: The flags of scripts/inspection.py, as keywords.
    """
    config = parse_config(InspectConfig, {"subject": subject, **options})
    check_output_paths(config.json)
    model_path = _find_model_path(config.subject)
    for name in ("report", "images", "classes"):
        if model_path and getattr(config, name):
            flag = format_flag(name, getattr(config, name))
            raise YoloError(f"{model_path} is a model, but {flag} applies only to datasets.")
    summary = _summarize_model(model_path) if model_path else _inspect_dataset(config)
    if config.json:
        write_json(config.json, asdict(summary))
    return summary


def _find_model_path(subject: str) -> Path | None:
    """Return the model file that `subject` refers to, or None if it is a dataset."""
    from ..formats.resolve import resolve_model_path

    is_directory = os.path.isdir(subject)
    if not is_directory and _is_dataset_file(subject):
        return None
    try:
        return resolve_model_path(subject)
    except YoloError as error:
        if is_directory:
            return None
        raise YoloError(f"{error} For a dataset, specify its directory.") from None


def _is_dataset_file(path: str) -> bool:
    from ..data.formats.registry import get_annotation_suffixes, read_head_and_tail

    if not path.lower().endswith((*_DATASET_SUFFIXES, *get_annotation_suffixes())):
        return False
    is_openvino_model = "<net " in read_head_and_tail(Path(path))[:200]
    return not is_openvino_model


def _inspect_dataset(config: InspectConfig) -> DatasetSummary:
    from ..data.summary import summarize_dataset
    from ..evaluation.data_report import write_data_report

    summary, splits = summarize_dataset(Path(config.subject), config.images, config.classes)
    if config.report:
        write_data_report(config.report, summary, splits)
    return summary


def _summarize_model(model_path: Path) -> ModelSummary:
    from ..config import RuntimeConfig
    from ..formats import pb
    from ..formats.model_files import load_pretrained_model
    from ..inference.runtimes.factory import create_runtime, is_frozen
    from ..model import Yolo, count_flops

    if is_frozen(model_path):
        model_config = create_runtime(model_path, RuntimeConfig(), quick_start=True).model_config
        # Parameters and FLOPs are counted on an untrained model of the same architecture.
        model = Yolo(replace(model_config, shape=None, end_to_end=None))
        model_type = "detector"
    else:
        model = load_pretrained_model(model_path)
        model_config = model.model_config
        model_type = _get_model_type(model)
    anchors = {
        f"{output_spec.name}, stride {scale.stride}": list(scale.anchors)
        for output_spec, scale in zip(model_config.output_specs, model_config.scales, strict=False)
    }
    return ModelSummary(
        architecture=model_config.architecture,
        kind=model_type,
        classes=list(model_config.class_names),
        input_size=model_config.input_size,
        resize=model_config.resize,
        anchors=anchors,
        weights=model.count_params(),
        operations=count_flops(model),
        tensors=pb.describe_tensors(model_config),
    )


def _get_model_type(model: Yolo) -> str:
    if not model.model_config.head_spec.is_detector:
        return "classifier"
    return "detector" if model.is_fully_pretrained else "backbone"
