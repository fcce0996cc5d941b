"""Workloads of tf-yolo itself, each configured as the corresponding command configures it."""

import itertools
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tf_yolo.data.reader import read_dataset
from tf_yolo.inference.detector import Detector
from tf_yolo.structures.architectures import Architecture
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.training.config import Hyperparameters
from tf_yolo.utils.runtime import enable_onednn
from timing import TimedCall

LEARNING_RATE = 1e-4
EMA_DECAY = 0.9995
LOSS_SCALE = 1.0
PRELOADED_BATCH_COUNT = 4

enable_onednn()


def create_detection(model_path: str, image_path: str, options: dict[str, Any]) -> TimedCall:
    """From a JPEG file to detections."""
    detector = Detector(model_path, quick_start=False, **options)
    return partial(detector, image_path)


def create_forward_pass(model_path: str, width: int, height: int) -> TimedCall:
    """The network alone, without preprocessing or postprocessing."""
    images = np.random.default_rng(0).random((1, height, width, 3), np.float32)
    return partial(Detector(model_path, quick_start=False).runtime, images)


def create_train_step(
    annotation_path: str,
    architecture: Architecture,
    batch_size: int,
    heads_only: bool = False,
    aspect_ratio: tuple[int, int] = (1, 1),
) -> TimedCall:
    """A step on preloaded batches: loss, gradients, the finiteness check, Adam and the EMA."""
    # These import TensorFlow, which would add to the memory of the detection workloads.
    from tf_yolo.data.pipeline.loader import DataLoader
    from tf_yolo.dataset import collate_batch
    from tf_yolo.model import create_model, get_ordered_weights
    from tf_yolo.training.distributed import DistributedContext, select_precision
    from tf_yolo.training.weights import TrainingWeights

    model_config = ModelConfig.from_architecture(architecture, VOC_CLASSES)
    context = DistributedContext()
    hyperparameters = Hyperparameters(
        batch_size=batch_size, precision=select_precision(), xla=context.has_gpu
    )
    train_state = TrainingWeights(model_config, hyperparameters, context)
    train_state.begin_stage(heads_only)
    weights = [weight.numpy() for weight in get_ordered_weights(create_model(model_config))]
    train_state.load_state_dict({"weights": weights, "average": weights})

    samples = read_dataset(Path(annotation_path), "train", "voc").samples
    loader = DataLoader(
        samples, model_config, Hyperparameters(batch_size=batch_size, zoom=0, colour=0)
    )
    loader.aspect_ratio = aspect_ratio
    assign_targets = partial(train_state.model.head.assign_targets, loss_config=hyperparameters)
    batches = itertools.cycle(
        [
            collate_batch(loader.load_examples(step), assign_targets)
            for step in range(PRELOADED_BATCH_COUNT)
        ]
    )

    def run_step() -> None:
        losses = train_state.train_step([next(batches)], LEARNING_RATE, EMA_DECAY, LOSS_SCALE)
        assert losses is not None, "The step was skipped because its loss is not finite"

    return run_step
