"""`tf_yolo.evaluate`: the mAP of one or more models, or of saved detections."""

import logging
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..config import RuntimeConfig
from ..evaluation.metrics import Metrics
from ..evaluation.option_errors import prefix_errors
from ..structures.classes import COCO_CLASSES, match_classes, read_class_names
from ..training.config import DEFAULT_TEST_LIST
from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError, check_value
from ..utils.files import check_output_paths, write_json
from ..utils.options import ZERO_TO_ONE, define_option, format_flag
from . import define_command
from .defaults import DEFAULT_MODEL_PATH, find_latest_model

if TYPE_CHECKING:
    from ..data.detection_dataset import DetectionDataset
    from ..data.layout import DatasetLayout
    from ..evaluation.output_paths import OutputPaths
    from ..evaluation.split_selection import Selection
    from ..inference.detector import Detector
    from ..structures.model_config import ModelConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(RuntimeConfig):
    weights: tuple[str, ...] | None = None
    """Any model file, or a pretrained name. Several are compared in one table, on the same images.
    By default the latest model in checkpoint/."""
    detections: Path | None = None
    """Evaluate saved detections instead of a model: image_demo's JSON, COCO results, or a
    directory of comp4_det_* files."""
    data: Path = DEFAULT_TEST_LIST
    """An annotated dataset in any format. If it has several splits, the test split is used. If it
    is the model's training data, the held-out images are used."""
    split: Literal["train", "val", "test", "all"] | None = None
    """Evaluate this split instead. If the dataset has no val split, val is the images that the
    model held out, and train is the others."""
    images: Path | None = None
    """The image directory, if the annotations do not locate it."""
    classes: str | None = None
    """The dataset's class names: voc, coco, or a file with one name per line."""
    score: float | None = define_option(None, valid_range=ZERO_TO_ONE)
    """The score threshold: boxes with a lower score are discarded. By default 0.005, and none for
    --detections. A higher value gives precision and recall at that threshold, and an mAP that is
    lower than the standard one."""
    iou: float | None = define_option(None, valid_range=ZERO_TO_ONE)
    """The IoU threshold of non-maximum suppression (NMS), by default 0.45. It does not change the
    IoU at which a detection matches the ground truth."""
    json: Path | None = None
    """Also write the metrics, the protocol and the errors of each image to this JSON file."""
    report: Path | None = None
    """Write index.html into this directory: precision-recall curves, F1 against the score,
    errors by type, and the images with the most errors."""
    save_coco: Path | None = None
    """Write the detections to this file, as COCO results."""
    save_devkit: Path | None = None
    """Write the detections into this directory, as the VOC devkit's comp4_det_* files."""

    def __post_init__(self) -> None:
        super().__post_init__()
        runtime_options = [runtime_field.name for runtime_field in fields(RuntimeConfig)]
        for name in ("weights", "iou", *runtime_options):
            value = getattr(self, name)
            if self.detections and value != getattr(EvaluateConfig, name):
                raise YoloError(
                    f"{format_flag(name, value)} and --detections {self.detections} are mutually "
                    "exclusive"
                )
        if self.json and self.save_coco and self.json.resolve() == self.save_coco.resolve():
            raise YoloError(f"--json and --save-coco must be different files, not both {self.json}")
        if self.weights is not None:
            weights = list(self.weights)
            check_value(bool(weights) and all(weights), "weights", weights, "one or more models")
            check_value(len(set(weights)) == len(weights), "weights", weights, "distinct models")


@define_command(EvaluateConfig)
def evaluate(**options: Any) -> Any:
    """Compute the mAP of one or more models, or of saved detections.

    Args:
        **options: The fields of `EvaluateConfig`, which are also the command's flags. `weights`
            is one model, or a list of models.

    Returns:
        The `Metrics`. If `weights` is a list, a dictionary of them by model path, in its order.
    """
    weights = options.get("weights")
    is_model_list = isinstance(weights, list | tuple)
    if weights is not None and not is_model_list:
        is_path = isinstance(weights, str | os.PathLike)
        check_value(is_path, "weights", weights, "a path, a pretrained name or a list of them")
        options["weights"] = [weights]
    config = parse_config(EvaluateConfig, options)
    _check_dataset_options(config)

    if config.detections:
        metrics_by_model = {"": _evaluate_saved_detections(config, config.detections)}
    else:
        metrics_by_model = _evaluate_models(config)
    first_metrics, *other_metrics = metrics_by_model.values()
    if config.json and first_metrics.best_f1:
        json_by_model = {name: metrics.to_dict() for name, metrics in metrics_by_model.items()}
        write_json(config.json, json_by_model if other_metrics else first_metrics.to_dict())
    return metrics_by_model if is_model_list else first_metrics


def _check_dataset_options(config: EvaluateConfig) -> None:
    """Check them before a model is loaded, which takes seconds."""
    if config.images:
        check_value(config.images.is_dir(), "images", str(config.images), "a directory")
    if config.classes is not None:
        with prefix_errors("--classes"):
            read_class_names(config.classes)


def _evaluate_saved_detections(config: EvaluateConfig, path: Path) -> Metrics:
    from ..evaluation.protocol import describe_saved_detections
    from ..evaluation.read_results import read_results
    from ..evaluation.scoring import evaluate_detections
    from ..evaluation.split_selection import SplitSelector

    selector = SplitSelector(_discover_dataset(config), None, config.classes, require_images=False)
    selection = selector.select_images(config.split)
    dataset = selection.dataset
    _check_ground_truth(config, dataset, dataset.class_names)
    with prefix_errors("--detections"):
        detections_per_image = read_results(path, dataset)
    [output_paths] = _declare_outputs(config, dataset, labels=[])
    if config.score is not None:
        detections_per_image = [
            detections[detections.scores >= config.score] for detections in detections_per_image
        ]
    protocol = describe_saved_detections(path, sum(map(len, detections_per_image)), config.score)
    return evaluate_detections(
        selection, detections_per_image, protocol, output_paths, config.score
    )


def _evaluate_models(config: EvaluateConfig) -> dict[str, Metrics]:
    from ..evaluation.output_paths import create_model_label
    from ..evaluation.report import write_comparison_report

    model_paths = config.weights or (_find_default_model(),)
    is_comparison = len(model_paths) > 1
    # Every model is validated before any is run. Several are loaded twice, to hold one at a time.
    detector = None if is_comparison else _load_detector(config, model_paths[0])
    model_configs = {
        path: (detector or _load_detector(config, path)).model_config for path in model_paths
    }
    selections = _select_images(config, model_configs)
    dataset = selections[model_paths[0]].dataset
    for model_path, model_config in model_configs.items():
        class_names = _resolve_class_names(config, model_config.class_names, dataset.class_names)
        if class_names != model_config.class_names:
            log.info(
                "No class name of %s matches --classes, so the classes are matched by index.",
                model_path,
            )
        with prefix_errors(f"--weights {model_path}" if is_comparison else ""):
            _check_ground_truth(config, dataset, class_names)
    labels = [create_model_label(index, path) for index, path in enumerate(model_paths)]
    outputs_per_model = _declare_outputs(config, dataset, labels)

    metrics_by_model = {
        path: _evaluate_model(
            config, path, detector or _load_detector(config, path), selections[path], output_paths
        )
        for path, output_paths in zip(model_paths, outputs_per_model, strict=True)
    }
    if is_comparison and config.report and dataset.count_boxes_per_class().any():
        write_comparison_report(config.report, metrics_by_model, labels)
    return metrics_by_model


def _evaluate_model(
    config: EvaluateConfig,
    model_path: str,
    detector: Detector,
    selection: Selection,
    output_paths: OutputPaths,
) -> Metrics:
    from ..evaluation.evaluator import detect_dataset
    from ..evaluation.protocol import describe_inference
    from ..evaluation.scoring import evaluate_detections
    from .detectors import format_detector_summary, suggest_tiling

    dataset = selection.dataset
    model_classes = detector.model_config.class_names
    class_names = _resolve_class_names(config, model_classes, dataset.class_names)
    if class_names != model_classes:
        detector.rename_classes(class_names)
    suggest_tiling(detector, [sample.image_size for sample in dataset.samples if sample.image_size])
    detections_per_image = detect_dataset(detector, dataset)
    protocol = describe_inference(format_detector_summary(model_path, detector), detector)
    return evaluate_detections(
        selection, detections_per_image, protocol, output_paths, config.score
    )


def _find_default_model() -> str:
    model_path = find_latest_model()
    if not model_path:
        raise YoloError(f"{DEFAULT_MODEL_PATH} does not exist. Train a model, or set --weights.")
    return model_path


def _load_detector(config: EvaluateConfig, model_path: str) -> Detector:
    from ..evaluation.evaluator import MAP_DETECTION_OPTIONS
    from .detectors import create_detector

    score_option = {} if config.score is None else {"score": config.score}
    detection_options = MAP_DETECTION_OPTIONS | score_option
    with prefix_errors("--weights"):
        return create_detector(model_path, config, in_bulk=True, **detection_options)


def _discover_dataset(config: EvaluateConfig) -> DatasetLayout:
    from ..data.discovery.finder import discover_dataset

    with prefix_errors("--data"):
        return discover_dataset(config.data, config.images)


def _select_images(
    config: EvaluateConfig, model_configs: dict[str, ModelConfig]
) -> dict[str, Selection]:
    from ..evaluation.split_selection import SplitSelector, select_common_images

    layout = _discover_dataset(config)
    # Annotations without class names probably use those of a custom model, but not those of COCO.
    custom_classes = {
        path: model_config.class_names
        for path, model_config in model_configs.items()
        if model_config.class_names != COCO_CLASSES
    }
    first_custom_classes = next(iter(custom_classes.values()), None)
    selectors = {}
    for path, model_config in model_configs.items():
        fallback_class_names = custom_classes.get(path, first_custom_classes)
        split_record = model_config.split_record
        selectors[path] = SplitSelector(layout, split_record, config.classes, fallback_class_names)
    return select_common_images(selectors, config.split)


def _resolve_class_names(
    config: EvaluateConfig, model_classes: tuple[str, ...], dataset_classes: tuple[str, ...]
) -> tuple[str, ...]:
    """Return the names of the model's outputs: its own, or by index those of `--classes`."""
    has_no_common_class = set(match_classes(model_classes, dataset_classes)) == {None}
    if config.classes and has_no_common_class and len(model_classes) == len(dataset_classes):
        return dataset_classes
    return model_classes


def _check_ground_truth(
    config: EvaluateConfig, dataset: DetectionDataset, model_classes: tuple[str, ...]
) -> None:
    from ..evaluation.evaluator import check_class_coverage

    # The official test sets have no public annotations, so their detections are only saved.
    if dataset.count_boxes_per_class().any() or not (config.save_coco or config.save_devkit):
        check_class_coverage(dataset, model_classes)


def _declare_outputs(
    config: EvaluateConfig, dataset: DetectionDataset, labels: list[str]
) -> list[OutputPaths]:
    """Check every output, and return each model's paths. Only several `labels` appear in them."""
    from ..evaluation.output_paths import OutputPaths

    with prefix_errors("--json"):
        check_output_paths(config.json)
    output_paths = OutputPaths(config.report, config.save_coco, config.save_devkit)
    outputs_per_model = [output_paths]
    if len(labels) > 1:
        OutputPaths(config.report, None, None).declare_outputs(dataset)  # the comparison page
        outputs_per_model = [output_paths.derive_for_model(label) for label in labels]
    for model_outputs in outputs_per_model:
        model_outputs.declare_outputs(dataset)
    return outputs_per_model
