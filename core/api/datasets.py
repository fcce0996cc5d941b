"""tf_yolo.load_dataset"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..data.pipeline.config import AugmentationConfig, DataLoaderConfig
from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError, check_value, format_value
from ..utils.options import POSITIVE, define_option, get_option_specs
from . import define_command

if TYPE_CHECKING:
    from ..model import Yolo
    from ..utils.framework import tf


@dataclass(frozen=True, kw_only=True)
class LoadDatasetConfig(DataLoaderConfig):
    data: Path
    """A dataset in any annotation format."""
    split: Literal["train", "val", "test", "all"] = "train"
    """train is shuffled and augmented. The others are only resized."""
    val: str = "auto"
    """As train.py's --val: which images are held out of train and make up val."""
    images: Path | None = None
    """The image directory, if the annotations do not locate it."""
    classes: str | None = None
    """voc, coco or a names file, for annotations that have only class ids."""
    batch_size: int = define_option(8, valid_range=POSITIVE)
    """Images per batch."""


@define_command(LoadDatasetConfig)
def load_dataset(data: Any, model: Yolo, split: str = "train", **options: Any) -> tf.data.Dataset:
    """Return one epoch of `(images, ground_truth)` batches for `model.fit` or `model.evaluate`.

    The images are RGB in 0..1, [N, H, W, 3]. For `ground_truth`, see `Yolo.compute_losses`.
    Loading the train split records it in `model`, so `evaluate` later scores the held-out images.

    Args:
        data: A dataset in any annotation format.
        model: Its input size and its class names apply.
        split: train, val, test, or all for a dataset that is only evaluated.
        **options: The fields of `LoadDatasetConfig`, which include train.py's augmentation.
    """
    if "val" in options:
        options["val"] = "none" if options["val"] in (0, False) else str(options["val"])
    check_value(data is not None, "data", data, "a path")
    config = parse_config(LoadDatasetConfig, {"data": data, "split": split, **options})

    from ..model import Yolo
    from ..training.config import TrainConfig
    from ..training.keras_dataset import load_keras_dataset

    check_value(isinstance(model, Yolo), "model", model, "a model of create_model or load_model")
    loader_options = {name for name in get_option_specs(DataLoaderConfig) if name in options}
    for name in sorted(loader_options):
        argument = f"{name}={format_value(options[name])}"
        if not model.model_config.has_option(name):
            raise YoloError(f"{argument} does not apply to {model.model_config.head_spec.title}")
        if config.split != "train" and name in get_option_specs(AugmentationConfig):
            raise YoloError(f"{argument} applies only to split='train', not to {config.split!r}")
    train_config = TrainConfig(
        train=(config.data,),
        val=config.val,
        images=config.images,
        classes=config.classes,
        **{name: getattr(config, name) for name in get_option_specs(DataLoaderConfig)},
    )
    return load_keras_dataset(train_config, model, config.split, "flip" in loader_options)
