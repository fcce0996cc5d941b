"""The loss on a few validation images, which shows overfitting when it rises."""

from functools import partial
from itertools import batched

from ..data.detection_dataset import DetectionDataset
from ..data.pipeline.resizing import load_resized_example
from ..model import Yolo
from ..utils.parallel import prefetch_map
from .keras_dataset import convert_to_keras_batch, remap_to_model_classes
from .validation_budget import LOSS_IMAGES, select_subset

BATCH_SIZE = 4


def compute_validation_loss(model: Yolo, dataset: DetectionDataset) -> float:
    """Return the total loss per image on a fixed subset of `dataset`, without augmentation."""
    samples = remap_to_model_classes(select_subset(dataset, LOSS_IMAGES), model).samples
    loss_sum = 0.0
    examples = prefetch_map(partial(load_resized_example, model_config=model.model_config), samples)
    for batch_examples in batched(examples, BATCH_SIZE, strict=False):
        losses = model.compute_losses(*convert_to_keras_batch(batch_examples))
        loss_sum += len(batch_examples) * float(sum(losses.values()))
    return loss_sum / max(len(samples), 1)
