"""How well a pretrained detector already detects the objects of a dataset."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from ..data.detection_dataset import DetectionDataset, Sample
from ..data.image_io import decode_image
from ..data.letterbox import LetterboxTransform
from ..model import Yolo
from ..structures.boxes import box_iou, convert_cxcywh_to_xyxy
from ..structures.classes import match_classes
from ..structures.model_config import OBJECTNESS_INDEX
from ..structures.scores import compute_class_scores
from .dataset_statistics import select_balanced_samples, select_box_indices

MAX_IMAGE_COUNT = 48
BATCH_SIZE = 4
MIN_OBJECTNESS = 0.01
MIN_IOU = 0.5
MIN_SCORE = 0.2
# The evaluation stops after this many batches if the class-agnostic recall is below this value.
EARLY_EXIT_BATCH_COUNT = 3
EARLY_EXIT_RECALL = 0.1
# A class is matched by predictions if one pretrained class detects this many of its boxes.
MIN_MATCH_RECALL = 0.5
MIN_MATCH_BOX_COUNT = 2


class PretrainedEvaluation(NamedTuple):
    """The result of `evaluate_pretrained_model`.

    Attributes:
        class_mapping: The pretrained class id, or None, for each class of the dataset.
        recall: The mean over the dataset's classes, at MIN_SCORE and MIN_IOU.
    """

    class_mapping: list[int | None]
    recall: float


def evaluate_pretrained_model(model: Yolo, dataset: DetectionDataset) -> PretrainedEvaluation:
    """Run `model` on up to MAX_IMAGE_COUNT images. Match classes by name, then by predictions."""
    class_mapping = match_classes(dataset.class_names, model.model_config.class_names)
    recall_by_class: dict[int, float] = {}
    for class_id, box_scores in enumerate(_collect_box_scores(model, dataset)):
        if not box_scores:
            continue
        recalls = (np.array(box_scores) >= MIN_SCORE).mean(axis=0)  # per pretrained class
        detected_count = recalls.max() * len(box_scores)
        has_match = recalls.max() >= MIN_MATCH_RECALL and detected_count >= MIN_MATCH_BOX_COUNT
        if class_mapping[class_id] is None and has_match:
            class_mapping[class_id] = int(recalls.argmax())
        pretrained_id = class_mapping[class_id]
        recall_by_class[class_id] = 0 if pretrained_id is None else recalls[pretrained_id]

    for class_id in recall_by_class:
        if class_mapping.count(class_mapping[class_id]) > 1:
            recall_by_class[class_id] = 0  # one pretrained class cannot distinguish two classes
    return PretrainedEvaluation(class_mapping, float(np.mean(list(recall_by_class.values()))))


def _collect_box_scores(model: Yolo, dataset: DetectionDataset) -> list[list[np.ndarray]]:
    """Return, for each class of `dataset`, the `_score_boxes` of its sampled boxes."""
    scores_by_class: list[list[np.ndarray]] = [[] for _ in dataset.class_names]
    samples = select_balanced_samples(dataset, MAX_IMAGE_COUNT)
    for batch_index, batch in enumerate(batched(samples, BATCH_SIZE, strict=False)):
        if batch_index == EARLY_EXIT_BATCH_COUNT:
            is_detected = [scores.max() >= MIN_SCORE for scores in chain(*scores_by_class)]
            if np.mean(is_detected) < EARLY_EXIT_RECALL:
                break
        for class_id, scores in _score_boxes(model, batch):
            scores_by_class[class_id].append(scores)
    return scores_by_class


def _score_boxes(model: Yolo, samples: Sequence[Sample]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the class id of ground-truth boxes, and each pretrained class's best score for it."""
    model_config = model.model_config
    letterboxes = []
    images = []
    for sample in samples:
        image_size = sample.image_size or (1, 1)
        letterbox = LetterboxTransform.from_model_config(image_size, model_config, pad_fully=True)
        letterboxes.append(letterbox)
        with decode_image(sample.image_path, model_config.input_size) as (image, _):
            images.append(letterbox.create_network_input(image))
    outputs = [np.asarray(output) for output in model(np.concatenate(images))]

    for index, (sample, letterbox) in enumerate(zip(samples, letterboxes, strict=True)):
        predictions = np.concatenate([_filter_by_objectness(output[index]) for output in outputs])
        predicted_boxes = convert_cxcywh_to_xyxy(predictions[:, :4])
        class_scores = compute_class_scores(predictions)
        for box_index in select_box_indices(sample):
            gt_box = letterbox.apply_boxes(sample.boxes[box_index])
            is_match = box_iou(predicted_boxes, gt_box) >= MIN_IOU
            yield sample.class_ids[box_index], class_scores[is_match].max(axis=0, initial=0)


def _filter_by_objectness(predictions: np.ndarray) -> np.ndarray:
    return predictions[predictions[..., OBJECTNESS_INDEX] > MIN_OBJECTNESS]
