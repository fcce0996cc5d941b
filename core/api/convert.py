"""`tf_yolo.convert`: conversion between model file formats."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..structures.architectures import ResizeRule
from ..structures.classes import VOC_CLASSES, match_classes, read_class_names
from ..structures.model_config import ModelConfig
from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError, format_value
from ..utils.files import check_output_path
from . import define_command
from .default_outputs import check_default_output, get_checkpoint_stem, record_source

if TYPE_CHECKING:
    from ..model import Yolo

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ConvertConfig:
    source: str
    """Darknet weights, a TensorFlow 1 checkpoint, a .keras file, or a pretrained name."""
    cfg: Path | None = None
    """The Darknet .cfg of the weights. By default, one with the same stem, else a built-in one."""
    classes: str | None = None
    """voc, coco, or a file with one name per line: the source's classes, or the new classes."""
    train_from_coco: bool = False
    """Reset the output layers to --classes (by default voc). Shared classes keep their weights."""
    anchors: Path | None = None
    """The anchors that the source was trained with, if no .cfg or .meta file stores them."""
    anchor_unit: Literal["auto", "pixels", "cells"] = "auto"
    """The unit of --anchors. auto fails if the unit is ambiguous."""
    checkpoint_weights: Literal["auto", "average", "raw"] = "auto"
    """Which weights of a TensorFlow 1 checkpoint to read. auto: the EMA, if it has converged."""
    resize: ResizeRule | None = None
    """The resize mode used in training. By default, that of the Darknet version in the header."""
    output: Path | None = None
    """A .keras file, or .weights for Darknet. By default, checkpoint/NAME.keras."""


@dataclass(frozen=True)
class ConversionResult:
    """The outcome of `convert`. It is path-like, so it can be passed to the next function.

    Attributes:
        path: The model file.
        files: All files written, including Darknet's .cfg and .names.
        description: The model's configuration.
        backbone_only: Whether the model needs training before it can detect.
    """

    path: Path
    files: list[Path]
    description: ModelConfig
    backbone_only: bool

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


@define_command(ConvertConfig)
def convert(source: Any, **options: Any) -> ConversionResult:
    """Convert between Darknet, TensorFlow 1 and .keras models.

    Args:
        source: A model file, or a pretrained name.
        **options: The flags of convert_weight.py, as keywords.
    """
    config = parse_config(ConvertConfig, {"source": source, **options})
    from ..formats.resolve import resolve_model_path

    class_names = read_class_names(config.classes) if config.classes else None
    source_path = resolve_model_path(config.source)
    output_path = _resolve_output_path(config, source_path)
    _check_source_options(config, source_path)

    from ..formats.darknet_export import write_darknet
    from ..formats.model_files import save_model

    model = _load_source_model(config, source_path, class_names)
    is_trained_detector = model.is_fully_pretrained and model.model_config.head_spec.is_detector
    if config.train_from_coco:
        model = _replace_classes(model, class_names or VOC_CLASSES)
    elif class_names and class_names != model.model_config.class_names:
        raise YoloError(
            f"{source_path} stores class names {format_value(model.model_config.class_names)} "
            f"that differ from --classes {config.classes}. To replace its classes, add "
            "--train_from_coco."
        )

    if output_path.suffix == ".weights":
        written_paths = write_darknet(model, output_path)
    else:
        written_paths = [save_model(model, output_path)]
    if not config.output:
        record_source(output_path, source_path)
    return ConversionResult(
        path=output_path,
        files=written_paths,
        description=model.model_config,
        backbone_only=not is_trained_detector,
    )


def _resolve_output_path(config: ConvertConfig, source_path: Path) -> Path:
    if source_path.suffix == ".index":
        source_name = source_path.stem
    else:
        source_name = Path(config.source).absolute().name
    stem = source_name.removesuffix(".weights").removesuffix(".keras")
    output_path = config.output or Path(f"{get_checkpoint_stem(stem, source_path)}.keras")
    if output_path.suffix not in (".keras", ".weights"):
        raise YoloError(
            f"{output_path}: --output must end in .keras or .weights. To write a .pb, use freeze."
        )
    check_output_path(output_path)
    if not config.output:
        check_default_output(output_path, source_path)
    return output_path


def _check_source_options(config: ConvertConfig, source_path: Path) -> None:
    if config.anchor_unit != "auto" and not config.anchors:
        raise YoloError(f"--anchor-unit {config.anchor_unit} requires --anchors")
    if config.checkpoint_weights != "auto" and source_path.suffix != ".index":
        raise YoloError(
            f"--checkpoint-weights {config.checkpoint_weights} applies only to TensorFlow 1 "
            f"checkpoints, not to {source_path}"
        )


def _load_source_model(
    config: ConvertConfig, source_path: Path, class_names: tuple[str, ...] | None
) -> Yolo:
    """Load the source, and apply --anchors and --resize to its configuration."""
    from ..formats.anchor_file import read_anchors
    from ..formats.model_files import load_pretrained_model

    source_class_names = None if config.train_from_coco else class_names
    model = load_pretrained_model(
        source_path, source_class_names, None, config.cfg, config.checkpoint_weights
    )
    model_config = model.model_config
    anchors = model_config.anchors
    if config.anchors:
        anchors = read_anchors(config.anchors, model_config, source_path, config.anchor_unit)
    resize = config.resize or model_config.resize
    model.model_config = replace(model_config, anchors=anchors, resize=resize)
    return model


def _replace_classes(model: Yolo, class_names: tuple[str, ...]) -> Yolo:
    from ..training.transfer import format_class_transfer, reset_classes

    source_config = model.model_config
    has_trained_classes = model.is_fully_pretrained
    new_model = reset_classes(model, replace(source_config, class_names=class_names))
    if has_trained_classes:
        class_mapping = match_classes(class_names, source_config.class_names)
        log.info(format_class_transfer(source_config, class_mapping))
    return new_model
