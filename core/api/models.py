"""tf_yolo.create_model and tf_yolo.load_model"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..structures.model_config import check_architecture, check_input_size
from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError, check_value
from ..utils.options import NON_NEGATIVE, POSITIVE, check_option_values, define_option
from ..utils.runtime import enable_onednn
from ..utils.signatures import validate_call
from . import define_command, enter_command_context

if TYPE_CHECKING:
    from ..model import Yolo


@dataclass(frozen=True, kw_only=True)
class CreateModelConfig:
    architecture: str | None = define_option(None, validator=check_architecture)
    """A built-in architecture. By default that of `weights`, or else yolov3."""
    cfg: Path | None = None
    """A Darknet .cfg, instead of `architecture`. Its output layers are resized for `classes`."""
    weights: str | None = None
    """A model file or a pretrained name. Its matching layers and classes are transferred."""
    size: int | None = define_option(None, validator=check_input_size)
    """The long edge of the input. By default that of `weights`, or of the architecture."""
    grid: int | None = define_option(None, valid_range=POSITIVE)
    """YOLOv1's grid size."""
    predictors: int | None = define_option(None, valid_range=POSITIVE)
    """YOLOv1's boxes per cell."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto: mixed bfloat16 if the hardware supports it. The weights are always float32."""
    seed: int = define_option(0, valid_range=NON_NEGATIVE)
    """Initializes the layers that `weights` does not."""

    def __post_init__(self) -> None:
        check_option_values(self)
        if self.architecture and self.cfg:
            raise YoloError(
                f"architecture ({self.architecture}) and cfg ({self.cfg}) are mutually exclusive"
            )


@define_command(CreateModelConfig)
def create_model(architecture: str | None = None, classes: Any = None, **options: Any) -> Yolo:
    """Return a `keras.Model` that is ready for `compile` and `fit`.

    Args:
        architecture: A built-in architecture. By default that of `weights`, or else yolov3.
        classes: A list of names, voc, coco or a names file. By default those of `weights`.
        **options: The fields of `CreateModelConfig`.
    """
    config = parse_config(CreateModelConfig, {"architecture": architecture, **options})
    enable_onednn()

    from ..inference.class_arguments import parse_class_names

    class_names = parse_class_names(classes)
    if not (class_names or config.weights):
        raise YoloError("classes is required without weights: a list of names, voc, coco or a file")

    from ..training.config import TrainConfig
    from ..training.keras_model import create_keras_model

    train_config = TrainConfig(
        model=config.architecture,
        cfg=config.cfg,
        weights=config.weights,
        size=config.size,
        grid=config.grid,
        predictors=config.predictors,
        precision=config.precision,
        seed=config.seed,
    )
    return create_keras_model(train_config, class_names)


@validate_call
@enter_command_context()
def load_model(path: str | os.PathLike[str]) -> Yolo:
    """Return the `keras.Model` of a .keras or Darknet file, a run directory or a pretrained name.

    It rebuilds the network from the file's description, so the file cannot name code to run.
    """
    check_value(isinstance(path, str | os.PathLike), "path", path, "a path or a pretrained name")
    enable_onednn()

    from ..formats import model_files
    from ..formats.resolve import resolve_model_path

    return model_files.load_model(resolve_model_path(os.fspath(path)))
